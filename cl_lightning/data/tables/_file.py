"""A table in any format, as a header and chunks of text cells."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cl_lightning.data.intake import BadSamples, listed, loosely, option
from cl_lightning.errors import UserError, suggestion

MAX_COLUMNS = 20_000
_CELLS_PER_CHUNK = 100_000
_POSITIONS = {"first": 0, "last": -1, "label": -1}

Problems = dict[int, tuple[str, str]]
"""What is wrong with a row, and the fix, by the row's place in its chunk."""


class Chunk(NamedTuple):
    lines: Sequence[int]
    """Where each row begins in the file."""
    columns: Sequence[Sequence[str]]
    misshapen: dict[int, int]
    """The number of cells of each row that has too many or too few, by its place. It is cut or padded."""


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
    earlier_encoding: str | None = None
    """It holds for text that is not Unicode."""
    keys: str | None = "scenario."
    """What the user types before the name of an option; None if the user has no options."""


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

    def __init__(self, path: Path, hints: Hints) -> None:
        self.path, self.hints = path, hints

    def chunks(self, most_rows: int | None = None) -> Iterator[Chunk]:
        """The rows that are not empty."""
        usual = max(100, _CELLS_PER_CHUNK // max(1, len(self.header)))
        return self._chunks(min(usual, most_rows or usual))

    def place(self, line: int) -> str:
        return f"{self.path}, line {line}"

    def advice(self, text: str) -> str:
        """`text` with each {option} as the user would type it, or nothing if the user has no options."""
        keys = self.hints.keys
        return "" if keys is None else re.sub(r"\{(\w+)\}", lambda match: option(keys, match[1]), text)

    def find(self, names: Sequence[str], role: str, fix: str) -> list[int]:
        """The places of columns, or a refusal that lists those that there are.

        Without a header, a column may also be named "first", "last", or by its position from 1.
        """
        places = {} if self.has_header else self._positions()
        places |= {column_key(name): place for place, name in enumerate(self.header) if name}
        if missing := [name for name in names if column_key(name) not in places]:
            raise UserError(
                f"{self.path} has no column {listed(missing)} ({role}).{suggestion(missing[0], self.header)} "
                f"Its columns are {listed(filter(None, self.header), 40)}. {fix}."
            )
        return [places[column_key(name)] for name in names]

    def find_option(self, name: str, values: Sequence[str]) -> list[int]:
        """The places of the columns that the option `name` lists."""
        key = option(self.hints.keys or "", name)
        return self.find(values, key, f"Choose {key} from them")

    def problems_of(self, chunk: Chunk, required: Sequence[int] = ()) -> Problems:
        """The rows of the wrong length, and those with an empty cell in a `required` column."""
        width, fix = len(self.header), "Quote any cell that holds the delimiter"
        problems = {
            row: (
                f"it has {cells} cells, and the {'header' if self.has_header else 'table'} has {width}",
                fix,
            )
            for row, cells in chunk.misshapen.items()
        }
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
        keys = Counter(column_key(name) for name in self.header if name)
        if twice := [name for name in self.header if keys[column_key(name)] > 1]:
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
