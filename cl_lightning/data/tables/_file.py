"""A table in any format, as a header and chunks of cells."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cl_lightning.data.intake import BadSamples, listed, loosely
from cl_lightning.data.tables._cells import is_missing
from cl_lightning.errors import UserError, setting, suggestion

MAX_COLUMNS = 20_000
BLOCK_ROWS = 100
"""A sample is of blocks of rows, which keep the runs and the repeats that single rows would lose."""
_CELLS_PER_CHUNK = 100_000
_SAMPLED_CELLS = 400_000
_POSITIONS = {"first": 0, "last": -1, "label": -1}

Problems = dict[int, tuple[str, str]]
"""What is wrong with a row, and the fix, by the row's place in its chunk."""


class Chunk(NamedTuple):
    lines: Sequence[int]
    """Where each row begins in the file."""
    columns: Sequence[Sequence[str]]
    problems: Problems
    """The rows that could not be split into cells. They are cut or padded."""


@dataclass(frozen=True)
class Hints:
    """What is known of a file before it is opened."""

    label: str | None = None
    expected: Sequence[str] = ()
    """Other columns that it should have. The header is the row with the most of these names."""
    header: bool | None = None
    """Whether it has one. By default it has, unless the earlier file had none."""
    names: Sequence[str] = ()
    """All columns of an earlier file, in order. A file without a header has them in that order."""
    encoding: str | None = None
    """It holds for text that is not Unicode."""
    layout: str = "auto"
    """What the top folders are, in a folder of texts."""
    known: Collection[str] = ()
    """The labels learned so far."""
    for_testing: bool = False
    """Whether it is only scored. Of a folder that has test data, those are then read."""


def column_key(name: str) -> str:
    """Petal width, petal_width and PetalWidth name the same column."""
    return loosely(name).replace("_", "") or name.strip()


def numbered_names(count: int) -> list[str]:
    return [f"column_{number}" for number in range(1, count + 1)]


class TableFile:
    header: list[str]
    has_header = True
    delimiter: str | None = None
    """None unless the table is text."""
    unit = "line"

    def __init__(self, path: Path, hints: Hints) -> None:
        self.path, self.hints = path, hints

    def chunks(self, most_rows: int | None = None) -> Iterator[Chunk]:
        """The rows that are not empty."""
        usual = self._usual_rows(len(self.header))
        return self._chunks(min(usual, most_rows or usual))

    def sample(self, places: Iterable[int]) -> dict[int, list[str]]:
        """Cells that are not missing, from all over the table, by the place of their column."""
        blocks: list[Chunk] = []
        stride, places = 1, list(places)
        first: dict[int, list[str]] = {}  # for a column with so few values that the blocks have none
        for number, block in enumerate(self._chunks(BLOCK_ROWS)):
            first |= {
                place: cells for place in places if place not in first and (cells := _present(block, place))
            }
            if number % stride == 0:
                blocks.append(block)
            if len(blocks) > self._sampled_blocks:
                blocks, stride = blocks[::2], 2 * stride
        return {
            place: [cell for block in blocks for cell in _present(block, place)] or first.get(place, [])
            for place in places
        }

    def place(self, line: int) -> str:
        return f"{self.path}, {self.unit} {line}"

    def advice(self, text: str) -> str:
        """`text` with each {setting} as the user would type it."""
        return re.sub(r"\{(\w+)\}", lambda match: setting(match[1]), text)

    def find(self, names: Sequence[str], role: str, fix: str) -> list[int]:
        """The places of columns, or a refusal that lists those that there are.

        Without a header, a column may also be named "first", "last", or by its position from 1.
        """
        exact = {name: place for place, name in enumerate(self.header) if name}
        others = [(column_key(name), exact[name]) for name in exact.keys() - set(names)]
        counts = Counter(key for key, _ in others)
        loose = {} if self.has_header else self._positions()
        loose |= {key: place for key, place in others if counts[key] == 1}
        places = [exact.get(name, loose.get(column_key(name), -1)) for name in names]
        if missing := [name for name, place in zip(names, places, strict=True) if place < 0]:
            raise UserError(
                f"{self.path} has no column {listed(missing)} ({role}).{suggestion(missing[0], self.header)} "
                f"Its columns are {listed(filter(None, self.header), 40)}. {fix}."
            )
        return places

    def find_option(self, name: str, values: Sequence[str]) -> list[int]:
        """The places of the columns that the setting `name` lists."""
        return self.find(values, setting(name), f"Choose {setting(name)} from them")

    def problems_of(self, chunk: Chunk, required: Sequence[int] = ()) -> Problems:
        """The chunk's own, and the rows with an empty cell in a `required` column."""
        problems = dict(chunk.problems)
        for place in required:
            for row, cell in enumerate(chunk.columns[place]):
                if not cell.strip():
                    problems.setdefault(row, (f"{self.header[place]!r} is empty", "Fill it in"))
        return problems

    def sound_rows(self, chunk: Chunk, problems: Problems, bad: BadSamples) -> list[int]:
        """The rows without problems. The others go to `bad`."""
        for row, (problem, fix) in sorted(problems.items()):
            bad.add(f"{self.place(chunk.lines[row])}: {problem}", fix)
        return [row for row in range(len(chunk.lines)) if row not in problems]

    def without_rows(self, bad: BadSamples) -> UserError:
        reason = f" that can be used; {bad.examples[0]}" if bad.count else " below its header"
        return UserError(f"{self.path} has no rows{reason}. Give a table with samples.")

    def _chunks(self, rows: int) -> Iterator[Chunk]:
        raise NotImplementedError

    @staticmethod
    def _usual_rows(width: int) -> int:
        return max(BLOCK_ROWS, _CELLS_PER_CHUNK // max(1, width))

    @property
    def _sampled_blocks(self) -> int:
        return max(2, _SAMPLED_CELLS // (BLOCK_ROWS * len(self.header)))

    def _positions(self) -> dict[str, int]:
        width = len(self.header)
        positions = {str(place + 1 if place >= 0 else place): place for place in range(-width, width)}
        return {name: place % width for name, place in (positions | _POSITIONS).items()}

    def _set_header(self, cells: Sequence[str]) -> None:
        if len(cells) > MAX_COLUMNS:
            raise UserError(
                f"{self.path} has {len(cells):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Give each sample a row, and each feature a column."
            )
        self.header = [" ".join(cell.replace("\ufeff", "").split()) for cell in cells]
        if twice := [name for name, count in Counter(self.header).items() if name and count > 1]:
            raise UserError(f"{self.path} has columns of the same name: {listed(twice)}. Rename one.")

    def _set_names_by_position(self, width: int) -> None:
        """The earlier file's names, of which a file to predict may lack the label or all that are unused."""
        hints, self.has_header = self.hints, False
        expected = set(hints.expected)
        choices = [
            hints.names or numbered_names(width),
            [name for name in hints.names if name != hints.label],
            [name for name in hints.names if name in expected],
        ]
        names = next((names for names in choices if len(names) == width), None)
        if names is None:
            raise UserError(
                f"{self.path} has {width:,} columns and no header, and the learner's first table had "
                f"{len(hints.names):,}. Give it the same columns in the same order, or a header."
            )
        self._set_header(names)


def _present(chunk: Chunk, place: int) -> list[str]:
    cells = enumerate(chunk.columns[place])
    return [cell for row, cell in cells if row not in chunk.problems and not is_missing(cell)]
