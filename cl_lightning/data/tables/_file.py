"""A CSV, TSV or Parquet file as a header and chunks of text cells, however a spreadsheet saved it."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from cl_lightning.data.intake import listed, loosely
from cl_lightning.data.tables._cells import is_number
from cl_lightning.errors import UserError, suggestion

MAX_COLUMNS = 20_000
_MAX_LINE = 2**22
_CELLS_PER_CHUNK = 100_000
_HEADER_ROWS = 50
_DELIMITERS = ",;\t|"
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}

_Row = tuple[int, list[str]]
"""The line on which it begins, and its cells."""


class Chunk(NamedTuple):
    lines: Sequence[int]
    """Where each row begins in the file."""
    columns: Sequence[Sequence[str]]
    misshapen: dict[int, int]
    """The number of cells of each row that has too many or too few, by its place. It is cut or padded."""


def column_key(name: str) -> str:
    """Petal width, petal_width and PetalWidth name the same column."""
    return loosely(name).replace("_", "") or name.strip()


class TableFile:
    header: list[str]
    delimiter: str | None = None
    """None unless the table is text."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def chunks(self) -> Iterator[Chunk]:
        """The rows that are not empty."""
        raise NotImplementedError

    def place(self, line: int) -> str:
        return f"{self.path}, line {line}"

    def find(self, names: Sequence[str], role: str, fix: str) -> list[int]:
        """The places of columns, or a refusal that lists those that there are."""
        places = {column_key(name): place for place, name in enumerate(self.header) if name}
        if missing := [name for name in names if column_key(name) not in places]:
            raise UserError(
                f"{self.path} has no column {listed(missing)} ({role}).{suggestion(missing[0], self.header)} "
                f"Its columns are {listed(filter(None, self.header), 40)}. {fix}."
            )
        return [places[column_key(name)] for name in names]

    def _set_header(self, cells: Sequence[str]) -> None:
        if len(cells) > MAX_COLUMNS:
            raise UserError(
                f"{self.path} has {len(cells):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Give each sample a row, and each feature a column."
            )
        self.header = [" ".join(cell.replace("\ufeff", "").split()) for cell in cells]
        self._chunk_rows = max(100, _CELLS_PER_CHUNK // max(1, len(cells)))
        keys = Counter(column_key(name) for name in self.header if name)
        if twice := [name for name in self.header if keys[column_key(name)] > 1]:
            raise UserError(f"{self.path} has columns of the same name: {listed(twice)}. Rename one.")


def open_table(
    path: Path, expected: Sequence[str], encoding: str | None = None, unless_unicode: str | None = None
) -> TableFile:
    """The header is the row that has the most of the `expected` names.

    Without an `encoding`, text that is not Unicode is read as `unless_unicode`, or else as Windows-1252.
    """
    if not path.is_file():
        raise UserError(f"{path} is not a file. Check the path; for images, use scenario=folder.")
    try:
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Make it readable.") from None
    if start == b"PAR1":
        return _ParquetFile(path)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise UserError(f"{path} is a workbook or an archive. Save or unpack it as CSV, TSV or Parquet.")
    marked = next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)
    encoding = marked or encoding or ("utf-8" if _is_utf8(path) else unless_unicode or "cp1252")
    return _TextFile(path, expected, encoding)


def _is_utf8(path: Path) -> bool:
    try:
        with path.open(encoding="utf-8", newline="") as file:
            while file.read(2**20):
                pass
    except UnicodeDecodeError:
        return False
    return True


class _TextFile(TableFile):
    def __init__(self, path: Path, expected: Sequence[str], encoding: str) -> None:
        super().__init__(path)
        self._encoding = encoding
        keys = set(map(column_key, expected))
        candidates = []
        for delimiter in _DELIMITERS:
            rows: list[_Row] = []
            with suppress(csv.Error):  # quotes make no sense under the wrong delimiter
                rows.extend(islice(self._rows(delimiter, strict=False), _HEADER_ROWS))
            widths = Counter(len(cells) for _, cells in rows)
            for line, cells in rows:
                filled = [cell for cell in cells if cell.strip()]
                found = len(keys.intersection(map(column_key, filled)))
                fit = (len(filled) > 1 or len(keys) == 1 == max(widths)) * found, len(filled) > 1
                candidates.append(
                    ((*fit, widths[len(cells)], len(filled) > len(cells) / 2, -line), delimiter, cells)
                )
        if not candidates:
            raise UserError(f"{path} is empty. Give a table with a header and rows.")
        rank, self.delimiter, cells = max(candidates, key=lambda candidate: candidate[0])
        self._header_line = -rank[-1]
        self._set_header(cells)

    def chunks(self) -> Iterator[Chunk]:
        width = len(self.header)
        least = max(place for place, name in enumerate(self.header) if name) + 1
        rows = self._without_headers(self._rows(str(self.delimiter), strict=True, after=self._header_line))
        while chunk := list(islice(rows, self._chunk_rows)):
            misshapen = {}
            for place, (_, cells) in enumerate(chunk):
                if len(cells) != width:
                    if len(cells) < least or "".join(cells[width:]).strip():
                        misshapen[place] = len(cells)
                    cells[:] = (cells + [""] * width)[:width]
            lines, cells_by_row = zip(*chunk, strict=True)
            yield Chunk(lines, list(zip(*cells_by_row, strict=True)), misshapen)

    def _without_headers(self, rows: Iterator[_Row]) -> Iterator[_Row]:
        """Files that were joined end to end repeat their header."""
        header = [column_key(name) for name in self.header if name]
        first_cells = {"", *(name.casefold() for name in self.header)}
        if all(is_number(name) for name in self.header):  # a row of data may well look like these
            first_cells = set()
        for line, cells in rows:
            suspect = cells[0].strip().casefold() in first_cells
            keys = [column_key(cell) for cell in cells if cell.strip()] if suspect else []
            if not keys or sorted(keys) != sorted(header):
                yield line, cells
            elif keys != header:
                raise UserError(
                    f"{self.place(line)}: the header comes again, with its columns in another order. "
                    "Give the parts of the file one order, or learn them one at a time."
                )

    def _rows(self, delimiter: str, strict: bool, after: int = 0) -> Iterator[_Row]:
        """The rows that begin past the line `after`. If `strict`, a quote that is left open is refused."""
        # Only where a quote follows them, as otherwise spaces before a label deserve a warning.
        spaced = re.search(f'[{delimiter}] +"', "".join(islice(self._lines(), _HEADER_ROWS))) is not None
        reader, line = csv.reader(self._lines(), delimiter=delimiter, skipinitialspace=spaced), 1
        try:
            for cells in reader:
                text = "".join(cells)
                # An open quote swallows the rows below it, which would otherwise go unnoticed.
                if strict and reader.line_num > line > after and self._holds_rows(cells, delimiter):
                    raise csv.Error("a cell holds what look like further rows")
                if line > after and text.strip(" \t\u00a0\x1a"):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            if not strict:
                raise
            raise UserError(f"{self.place(line)}: {error}. Close or remove the quote there.") from None

    def _holds_rows(self, cells: list[str], delimiter: str) -> bool:
        lines = [line for cell in cells for line in cell.splitlines()[1:]]
        return (
            len(self.header) > 1
            and bool(lines)
            and (
                len(cells) != len(self.header)
                or all(line.count(delimiter) >= len(self.header) - 1 for line in lines if line.strip())
            )
            and any(delimiter in line for line in lines)
        )

    def _lines(self) -> Iterator[str]:
        try:
            with self.path.open(encoding=self._encoding, newline="") as file:
                for line in iter(partial(file.readline, _MAX_LINE), ""):
                    if len(line) == _MAX_LINE:
                        raise UserError(
                            f"{self.path} has a line of over {_MAX_LINE:,} characters. Give a table."
                        )
                    if "\0" in line:
                        raise UnicodeError("it holds zero bytes")
                    yield line.lstrip("\ufeff")  # each of several joined files may begin with one
        except (UnicodeError, LookupError) as error:
            raise UserError(
                f"{self.path} cannot be read as {self._encoding} text ({getattr(error, 'reason', error)}). "
                "Save it as CSV in UTF-8, or name its encoding (scenario.encoding; in predict, --encoding)."
            ) from None


class Frame(TableFile):
    """A pandas DataFrame, as the text that it would be saved as."""

    def __init__(self, frame: Any) -> None:
        super().__init__(Path("the DataFrame"))
        self._frame = frame
        self._set_header(list(map(str, frame.columns)))

    def chunks(self) -> Iterator[Chunk]:
        for start in range(0, len(self._frame), self._chunk_rows):
            part = self._frame.iloc[start : start + self._chunk_rows]
            texts = [column.astype(str).where(column.notna(), "").tolist() for _, column in part.items()]
            yield Chunk(range(start, start + len(part)), texts, {})

    def place(self, line: int) -> str:
        return f"The DataFrame's row at position {line}"


class _ParquetFile(TableFile):
    """Its cells become text too, so that a table means the same in either format."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            import pyarrow.parquet
        except ImportError:
            raise UserError("Parquet files need pyarrow: pip install 'cl_lightning[parquet]'.") from None
        self._arrow = pyarrow
        try:
            self._file = pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
        except (pyarrow.ArrowException, OSError) as error:
            raise self._damaged(error) from None
        self._names = [
            name for name in self._file.schema_arrow.names if not name.startswith("__index_level_")
        ]
        self._set_header(self._names)

    def chunks(self) -> Iterator[Chunk]:
        start = 1
        try:
            for batch in self._file.iter_batches(self._chunk_rows, columns=self._names, use_threads=False):
                rows = enumerate(zip(*map(self._as_text, batch.columns), strict=True), start)
                start += len(batch)
                if filled := [(number, cells) for number, cells in rows if any(cells)]:
                    numbers, cells_by_row = zip(*filled, strict=True)
                    yield Chunk(numbers, list(zip(*cells_by_row, strict=True)), {})
        except (self._arrow.ArrowException, OSError) as error:
            raise self._damaged(error) from None

    def place(self, line: int) -> str:
        return f"{self.path}, row {line}"

    def _as_text(self, column: Any) -> list[str]:
        try:
            return column.cast(self._arrow.string()).fill_null("").to_pylist()
        except self._arrow.ArrowException:  # lists and the like, which are fine in a column that is ignored
            return ["" if value is None else str(value) for value in column.to_pylist()]

    def _damaged(self, error: Exception) -> UserError:
        return UserError(f"{self.path} cannot be read as Parquet ({error}). Write it again.")
