"""From a table's typed values to the rows of float32 that a learner takes.

The learner's schema has a `Column` for each part of a row. To what the parser needs, encoding adds:

- numbers and dates: an "offset" that is subtracted, so that float32 keeps their differences;
- dates: the "periods", in days, of the cycles that the learner sees;
- categories: the "categories" in order of arrival, and the number of "slots" that encode them;
- free text: the "encoder" and its "width".
"""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from itertools import accumulate
from typing import Any

import numpy as np

from cl_lightning.data.intake import listed, loosely, warn
from cl_lightning.data.tables import _cells
from cl_lightning.data.tables._dates import PERIODS
from cl_lightning.data.tables._file import Chunk, Problems, TableFile, column_key
from cl_lightning.data.tables._kinds import Column, kind_of
from cl_lightning.data.tables._values import ColumnParser
from cl_lightning.errors import UserError
from cl_lightning.text import text_encoder

MAX_CATEGORIES = 10_000
_MAX_SLOTS = 1_024
_SPARE_SLOTS = 8
_VALUES_PER_CHUNK = 2**22
_LARGE_OFFSET = 1e5  # times the spread; beyond it, float32 has under a hundred steps across the spread


def starts_of(columns: Sequence[Mapping[str, Any]]) -> list[int]:
    """Where each column begins in a row, and at the end the row's length."""
    return list(accumulate((column.get("width", 1) for column in columns), initial=0))


def plan_encoding(columns: Sequence[Column], text_model: str) -> list[Column]:
    """The schema's columns for a first table whose kinds are known."""
    planned = []
    for column in columns:
        kind = column["kind"]
        if kind == "category":
            planned.append({**column, "categories": []})
        elif kind == "date":
            planned.append({**column, "periods": list(PERIODS)})
        elif kind == "text":
            encoder = text_encoder(text_model)
            planned.append({**column, "width": encoder.size, "encoder": encoder.describe()})
        elif kind == "empty":  # a learner's input cannot grow, so it gets room for numbers and for categories
            planned += [{**column}, {**column, "kind": "category", "categories": [], "spare": True}]
        elif kind != "id":
            planned.append({**column})
    return planned


def as_used(columns: Sequence[Column]) -> Iterator[Column]:
    """The columns, with those that started empty under the kind that they have turned out to have."""
    filled = {column["name"] for column in columns if column.get("spare") and column["categories"]}
    for column in columns:
        if kind_of(column) == "empty" and "offset" in column:
            yield {**column, "kind": "number"}
        elif (column["name"] in filled) == bool(column.get("spare")):
            yield column


class RowEncoder:
    """Turns chunks into rows of float32, with NaN where a value is missing.

    Args:
        learn: Whether a column may take on new categories and its offset. Otherwise a new category counts as
            missing.
    """

    def __init__(self, parser: ColumnParser, learn: bool) -> None:
        self._parser, self._learn = parser, learn
        self._columns = [dict(column) for column in parser.columns]
        self._starts = starts_of(self._columns)
        self.width = self._starts[-1]
        self._vocabularies = {
            number: _Vocabulary(column, parser.table, parser.places[number])
            for number, column in enumerate(self._columns)
            if "categories" in column
        }

    def chunks(self) -> Iterator[Chunk]:
        """The table's chunks, small enough to encode at once."""
        return self._parser.table.chunks(max(100, _VALUES_PER_CHUNK // self.width))

    def encode(self, chunk: Chunk, problems: Problems) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and a hash of each that does not depend on the order of the columns."""
        x = np.empty((len(chunk.lines), self.width), np.float32)
        hashes = np.zeros(len(x), np.uint64)
        for number, values in enumerate(self._parser.parse(chunk, problems)):
            column, part = self._columns[number], x[:, self._starts[number] : self._starts[number + 1]]
            if number in self._vocabularies:
                part[:, 0], bits = self._vocabularies[number].encode(values, problems, self._learn)
            elif kind_of(column) == "text":
                part[:] = text_encoder(column["encoder"]).encode(values.tolist(), progress=self._learn)
                bits = np.array([_hash(text.encode(errors="replace")) for text in values], np.uint64)
            elif kind_of(column) == "vector":
                part[:] = values
                bits = np.array([_hash(vector.tobytes()) for vector in values], np.uint64)
            else:
                part[:, 0], bits = self._numbers(column, values)
            hashes += _mix(bits ^ np.uint64(_text_hash(column_key(column["name"]))))
        return x, _mix(hashes)

    def columns(self) -> list[Column]:
        """The columns with all that was learned of them."""
        return [
            column | self._vocabularies[number].describe() if number in self._vocabularies else column
            for number, column in enumerate(self._columns)
        ]

    def report(self) -> None:
        """Warn of the cells that were taken as missing."""
        self._parser.report()
        for vocabulary in self._vocabularies.values():
            vocabulary.report(self._learn)

    def _numbers(self, column: Column, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_new = self._learn and "kind" in column and "offset" not in column
        if is_new and len(present := values[~np.isnan(values)]):
            centre = float(np.median(present))
            distances = np.abs(present - centre)
            spread = np.median(distances[distances > 0]) if distances.any() else np.inf
            column["offset"] = centre if "periods" in column or abs(centre) > _LARGE_OFFSET * spread else 0.0
        numbers = (values - column.get("offset", 0.0)).astype(np.float32) + 0
        # The hash of a missing value must not change when a column that started empty gets an offset.
        bits = np.where(np.isnan(numbers), np.float32("nan"), numbers).view(np.uint32).astype(np.uint64)
        return numbers, np.where(np.isnan(values), bits, values.view(np.uint64)) if column.get(
            "offset"
        ) else bits


class _Vocabulary:
    """A column's categories. They go into checkpoints and exports, so free text is kept out of them."""

    def __init__(self, column: Column, table: TableFile, place: int) -> None:
        self._column, self._table = column, table
        self._texts: list[str] = list(column["categories"])
        self._codes = {_cells.without_zero_fraction(text): code for code, text in enumerate(self._texts)}
        self._codes |= {text: code for code, text in enumerate(self._texts)}
        self._free_text = cache(partial(_free_text_in, table, place))  # it takes a pass over the file
        self._left_out: str | None = None

    def encode(self, values: np.ndarray, problems: Problems, learn: bool) -> tuple[list[float], np.ndarray]:
        """Each value's code, or NaN, and its hash."""
        texts: list[str] = values.tolist()
        if self._column.get("spare"):
            texts = ["" if _cells.is_number(text) else text for text in texts]
        counts = Counter(text for row, text in enumerate(texts) if row not in problems)
        for text, count in counts.items():
            if not text or text in self._codes:
                continue
            if learn and self._may_store(text, count):
                self._codes[text] = len(self._texts)
                self._texts.append(text)
            else:
                self._left_out = self._left_out or text
        _check_distinct(len(self._texts), self._column["name"], self._table)
        codes = self._codes
        hashes = {
            text: _text_hash(self._texts[codes[text]] if text in codes else text) for text in set(texts)
        }
        return [codes.get(text, np.nan) for text in texts], np.array(
            [hashes[text] for text in texts], np.uint64
        )

    def describe(self) -> Column:
        """Spare slots leave room for the categories of later files."""
        column, count = self._column, len(self._texts)
        slots = column.get("slots") or min(2 * count + _SPARE_SLOTS, _MAX_SLOTS)
        if count > max(slots, len(column["categories"])):
            warn(
                f"The column {column['name']!r} has {count:,} categories and the learner has room for "
                f"{slots:,}, so it cannot tell some of them apart."
            )
        return {"categories": list(self._texts), "slots": slots}

    def report(self, learn: bool) -> None:
        name, known = self._column["name"], len(self._column["categories"])
        firsts: dict[str, str] = {}
        for code, text in enumerate(self._texts if len(self._texts) > known else ()):
            first = firsts.setdefault(loosely(unicodedata.normalize("NFKC", text)).rstrip("."), text)
            if first != text and code >= known:
                warn(
                    f"In the column {name!r}, {listed([first, text])} look alike, and are learned as "
                    "different categories. If they are one, spell them alike."
                )
                break
        if self._left_out and learn:
            warn(
                f"The column {name!r} holds categories, but some of its cells look like free text, names or "
                "phone numbers. These are not stored, and count as missing."
                + self._table.advice(" To learn from them, list the column in {text} in a new run.")
            )
        elif self._left_out:
            warn(
                f"The column {name!r} has categories that were never learned, such as "
                f"{listed([self._left_out])}. They count as missing."
            )

    def _may_store(self, text: str, count: int) -> bool:
        if self._column.get("declared"):
            return True
        return not _cells.has_contact(text) and (count > 1 or text not in self._free_text())


def is_personal(text: str) -> bool:
    """Whether a text that occurs only once may tell of a person: a sentence, a long number or an address."""
    return len(text.split()) >= 4 or sum(map(str.isdigit, text)) >= 7 or _cells.has_contact(text)


def _free_text_in(table: TableFile, place: int) -> set[str]:
    """The cells that occur only once, if they look personal or are too many to be rare categories."""
    counts: Counter[str] = Counter()
    for chunk in table.chunks():
        for cell, count in Counter(chunk.columns[place]).items():
            counts[_cells.without_zero_fraction(_cells.to_category(cell))] += count
        _check_distinct(len(counts), table.header[place], table)
    single = [text for text, count in counts.items() if count == 1 and not _cells.is_missing(text)]
    filled = sum(count for text, count in counts.items() if not _cells.is_missing(text))
    if len(single) >= 20 and 2 * len(single) > filled:
        return set(single)
    like_names = {text for text in single if " " in text}
    return set(filter(is_personal, single)) | (like_names if len(like_names) >= 5 else set())


def _check_distinct(count: int, name: str, table: TableFile) -> None:
    if count > MAX_CATEGORIES:
        raise UserError(
            f"The column {name!r} of {table.path} has more than {MAX_CATEGORIES:,} distinct texts, as ids or "
            f"free text would.{table.advice(' List it in {ignore} or {text}.')}"
        )


def _hash(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little")


@lru_cache(2 * MAX_CATEGORIES)
def _text_hash(text: str) -> int:
    return _hash(text.encode())


def _mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser. Which rows are held out depends on it, so it must never change."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))
