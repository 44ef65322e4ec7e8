"""A table's feature columns: which kind each is, and how its cells become numbers."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cl_lightning.data.intake import warn
from cl_lightning.data.tables import _cells
from cl_lightning.data.tables._file import Chunk, TableFile, column_key
from cl_lightning.errors import UserError

MAX_CATEGORIES = 10_000
_MAX_SLOTS = 1_024
_SPARE_SLOTS = 8
_HEAD_CHUNKS = 2
_LEAST_FOR_IDS = 50

Column = dict[str, Any]
"""Its "name"; if it is categorical, its "categories" in order of arrival and the "slots" that encode them."""

Problems = dict[int, tuple[str, str]]
"""What is wrong with a row, and the fix, by the row's place in its chunk."""


def head_of(table: TableFile) -> Chunk:
    """The first sound rows, which decide each column's kind. A later row that disagrees is a bad row."""
    lines: list[int] = []
    columns: list[list[str]] = [[] for _ in table.header]
    for _, chunk in zip(range(_HEAD_CHUNKS), table.chunks(), strict=False):
        sound = [place for place in range(len(chunk.lines)) if place not in chunk.misshapen]
        lines += [chunk.lines[place] for place in sound]
        for column, cells in zip(columns, chunk.columns, strict=True):
            column += [cells[place] for place in sound]
    return Chunk(lines, columns, {})


def infer_column(table: TableFile, name: str, cells: Sequence[str], categorical: bool) -> Column:
    present = [cell for cell in cells if not _cells.is_missing(cell)]
    if not categorical:
        if 2 * sum(map(_cells.is_number, present)) >= len(present):
            return {"name": name}
        fixes = {"dates": "Give it as scenario.time", "numbers with units": "Leave only the numbers"}
        for kind, fix in fixes.items():
            found = [cell for cell in present if _cells.disguise(cell) == kind]
            if 2 * len(found) >= len(present):
                raise UserError(
                    f"The column {name!r} of {table.path} holds {kind}, such as {found[0]!r}. {fix}, or list "
                    "it in scenario.ignore or scenario.categorical."
                )
        if len(present) >= _LEAST_FOR_IDS and len(set(present)) > 0.9 * len(present):
            warn(
                f"The column {name!r} has other text in nearly every row. If it is an id, add it to "
                "scenario.ignore."
            )
    return {"name": name, "categories": []}


def infer_decimal(
    table: TableFile, places: Collection[int], option: str, earlier: Mapping[str, Any]
) -> str | None:
    """The decimal mark of the numeric columns at `places`; None if nothing shows it, or speaks against ".".

    It is never guessed from 1,234 alone. Then the mark that the user named for an `earlier` file counts, if
    that had the same delimiter.
    """
    before = earlier.get("decimal")
    point_is_usual = table.delimiter is None or (table.delimiter != ";" and before != ",")
    doubt = None
    for chunk in table.chunks():
        cells = [cell for place in places for cell in chunk.columns[place]]
        evidence = _cells.decimal_evidence(cells)
        if evidence["."] or evidence[","]:
            return max(".,", key=lambda mark: len(evidence[mark]))
        for place in evidence["either"]:
            if "," in cells[place] or not point_is_usual:
                line = chunk.lines[place % len(chunk.lines)]
                doubt = doubt or f"{table.place(line)}: {cells[place].strip()!r}"
        if evidence["either"] and not doubt:
            break
    if earlier.get("named_decimal") == [before, table.delimiter]:
        return before
    if doubt:
        raise UserError(
            f"{doubt} may have a decimal mark or a thousands mark. Say which the decimal mark is: "
            f"{option}point or {option}comma."
        )
    return None


class FeatureReader:
    """Turns chunks into rows of float32, with NaN where a value is missing.

    Args:
        learn_categories: Whether a new category is added to its column. Otherwise it counts as missing.
    """

    def __init__(
        self, table: TableFile, columns: Sequence[Column], decimal: str, learn_categories: bool
    ) -> None:
        self._table, self._columns, self._decimal = table, columns, decimal
        self._learn = learn_categories
        self._places = find_features(table, columns)
        self._codes = [
            {text: code for code, text in enumerate(column["categories"])} if "categories" in column else None
            for column in columns
        ]
        self.unseen: dict[str, str] = {}
        """For each column that had any, a category that was not learned."""

    def read(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray, Problems]:
        """The rows, a hash of each that does not depend on the order of the columns, and the bad ones."""
        width = len(self._table.header)
        problems = {
            place: (
                f"it has {cells} cells, and the header has {width}",
                "Quote any cell that holds the delimiter",
            )
            for place, cells in chunk.misshapen.items()
        }
        x = np.empty((len(chunk.lines), len(self._columns)), np.float32)
        hashes = np.zeros(len(x), np.uint64)
        for number, (column, place, codes) in enumerate(
            zip(self._columns, self._places, self._codes, strict=True)
        ):
            name, cells = column["name"], chunk.columns[place]
            if codes is None:
                x[:, number] = self._numbers(name, cells, problems)
                bits = x[:, number].view(np.uint32).astype(np.uint64)
            else:
                x[:, number], bits = self._categories(name, cells, codes, problems)
            hashes += _mix(bits ^ np.uint64(_text_hash(column_key(name))))
        return x, _mix(hashes), problems

    def columns(self) -> Iterator[Column]:
        """The columns with the categories met so far. Spare slots leave room for those of later files."""
        for column, codes in zip(self._columns, self._codes, strict=True):
            if codes is None:
                yield column
                continue
            slots = column.get("slots") or min(2 * len(codes) + _SPARE_SLOTS, _MAX_SLOTS)
            if len(codes) > max(slots, len(column["categories"])):
                warn(
                    f"The column {column['name']!r} has {len(codes):,} categories and the learner has room "
                    f"for {slots:,}, so it cannot tell some of them apart."
                )
            yield {"name": column["name"], "categories": list(codes), "slots": slots}

    def _numbers(self, name: str, cells: Sequence[str], problems: Problems) -> np.ndarray:
        numbers, wrong = _cells.to_numbers(cells, self._decimal)
        for place in wrong:
            cell, mark = cells[place].strip()[:60], "point" if self._decimal == "." else "comma"
            if _cells.is_number(cell):
                problem = f"{name!r} is {cell!r}, and other numbers have a decimal {mark}", "Use one mark"
            else:
                fix = "Mend it, list the column in scenario.categorical from the first run on"
                problem = f"{name!r} is {cell!r}, in a column of numbers", fix if self._learn else "Mend it"
            problems.setdefault(place, problem)
        infinite = np.abs(numbers) > 1e37  # differences of such values must still fit a float32
        for place in np.flatnonzero(infinite).tolist():
            what = f"{name!r} is {cells[place].strip()[:60]!r}, which is infinite or too large"
            problems.setdefault(place, (what, "Leave the cell empty if the value is missing"))
        # One bit pattern for zero, and one for NaN.
        return np.where(infinite | np.isnan(numbers), np.nan, numbers).astype(np.float32) + 0

    def _categories(
        self, name: str, cells: Sequence[str], codes: dict[str, int], problems: Problems
    ) -> tuple[list[float], np.ndarray]:
        texts = {cell: _cells.to_category(cell) for cell in dict.fromkeys(cells)}
        sound = (cell for place, cell in enumerate(cells) if place not in problems) if problems else texts
        for text in (texts[cell] for cell in sound if texts[cell] and texts[cell] not in codes):
            if self._learn:
                codes[text] = len(codes)
            else:
                self.unseen.setdefault(name, text)
        if len(codes) > MAX_CATEGORIES:
            raise UserError(
                f"The column {name!r} of {self._table.path} has more than {MAX_CATEGORIES:,} distinct texts, "
                "as ids or free text would. Add it to scenario.ignore."
            )
        hashes = np.array([_text_hash(texts[cell]) for cell in cells], np.uint64)
        return [codes.get(texts[cell], np.nan) for cell in cells], hashes


def find_features(table: TableFile, columns: Sequence[Column]) -> list[int]:
    names = [column["name"] for column in columns]
    return table.find(
        names, "which the learner was trained on", "Add what is missing; the cells may be empty"
    )


@lru_cache(2 * MAX_CATEGORIES)
def _text_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def _mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser. Which rows are held out depends on it, so it must never change."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))
