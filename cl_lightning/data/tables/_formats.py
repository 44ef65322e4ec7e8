"""Opening a table by its format. Typed cells become text too, so that a table means the same in each."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cl_lightning.data.intake import listed, warn
from cl_lightning.data.tables._cells import cell_of
from cl_lightning.data.tables._file import Chunk, Hints, TableFile, numbered_names
from cl_lightning.data.tables._rows import FIRST_ROWS, Row, RowsFile
from cl_lightning.data.tables._text import TextFile
from cl_lightning.errors import UserError

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_ARCHIVES = (".gz", ".bz2", ".xz", ".zip", ".zst", ".tar")
# A browser may unpack a download and keep its name.
_ARCHIVE_STARTS = (b"\x1f\x8b", b"BZh", b"\xfd7zX", b"PK", b"\x28\xb5")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", *_WORKBOOKS, *_ARCHIVES)
_ROWS_OF_LISTS = 2_000


def open_table(path: Path, hints: Hints) -> TableFile:
    if not path.is_file():
        images = "; for images, use scenario=folder" if hints.keys == "scenario." else ""
        raise UserError(f"{path} is not a file. Check the path{images}.")
    try:
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Make it readable.") from None
    suffix = path.suffix.lower()
    if start == b"PAR1":
        return _ParquetFile(path, hints)
    if start == b"\xd0\xcf\x11\xe0" or (start == b"PK\x03\x04" and suffix != ".zip"):
        return _Workbook(path, hints)
    if suffix == ".tar" or (suffix in _ARCHIVES and start.startswith(_ARCHIVE_STARTS)):
        return TextFile(path, hints, "infer")
    return TextFile(path, hints, "gzip" if start.startswith(b"\x1f\x8b") else None)


class _Workbook(RowsFile):
    """The sheet that has the expected columns."""

    def __init__(self, path: Path, hints: Hints) -> None:
        super().__init__(path, hints)
        import pandas as pd

        try:
            sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
        except ImportError as error:
            raise UserError(
                f"{path} is a workbook, whose reader is not installed ({error}). Save it as CSV, or for "
                ".xlsx files, pip install 'cl_lightning[excel]'."
            ) from None
        except Exception as error:  # the readers fail in many ways
            raise UserError(f"{path} cannot be read as a workbook ({error}). Save it as CSV.") from None
        filled = {name: rows for name, sheet in sheets.items() if (rows := _rows_of(sheet))}
        self._sheet = self._take_header({name: rows[:FIRST_ROWS] for name, rows in filled.items()})
        self._rows = filled.pop(self._sheet)
        if filled:
            warn(f"Only the sheet {self._sheet!r} of {path} is read, and not {listed(filled)}.")

    def place(self, line: int) -> str:
        return f"{self.path}, row {line}"

    def _rows_below_header(self) -> Iterator[Row]:
        return (row for row in self._rows if row.line > self._header_line)


def _rows_of(sheet: Any) -> list[Row]:
    values = sheet.where(sheet.notna(), None).itertuples(index=False, name=None)
    rows = (Row(line, list(map(cell_of, row))) for line, row in enumerate(values, 1))
    return [row for row in rows if "".join(row.cells).strip()]


class Frame(TableFile):
    """A pandas DataFrame. One from `load_table` knows its file and its lines."""

    def __init__(self, frame: Any, hints: Hints) -> None:
        self._from_file = "table_file" in frame.attrs
        path, self.delimiter = frame.attrs.get("table_file", ("the DataFrame", None))
        super().__init__(Path(path), hints)
        self._frame = frame
        unnamed = list(frame.columns) == list(range(frame.shape[1]))
        if unnamed and hints.names and list(hints.names) == numbered_names(len(hints.names)):
            self._set_names_by_position(frame.shape[1])
        else:
            self._set_header(list(map(str, frame.columns)))

    def place(self, line: int) -> str:
        if self._from_file:
            return super().place(self._frame.index[line])
        return f"The DataFrame's row at position {line}"

    def _chunks(self, rows: int) -> Iterator[Chunk]:
        for start in range(0, len(self._frame), rows):
            part = self._frame.iloc[start : start + rows]
            yield Chunk(range(start, start + len(part)), [_cells_of(each) for _, each in part.items()], {})


def _cells_of(column: Any) -> list[str]:
    if column.dtype == "float32":  # as it would be saved, without the digits that float64 would add
        return column.astype(str).where(column.notna(), "").tolist()
    return ["" if gap else cell_of(value) for value, gap in zip(column, column.isna(), strict=True)]


class _ParquetFile(TableFile):
    def __init__(self, path: Path, hints: Hints) -> None:
        super().__init__(path, hints)
        try:
            import pyarrow.parquet
        except ImportError:
            raise UserError("Parquet files need pyarrow: pip install 'cl_lightning[parquet]'.") from None
        self._arrow = pyarrow
        try:
            self._file = pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
        except (pyarrow.ArrowException, OSError) as error:
            raise self._damaged(error) from None
        fields = [field for field in self._file.schema_arrow if not field.name.startswith("__index_level_")]
        self._names = [field.name for field in fields]
        self._has_lists = any(pyarrow.types.is_nested(field.type) for field in fields)
        self._set_header(self._names)

    def place(self, line: int) -> str:
        return f"{self.path}, row {line}"

    def _chunks(self, rows: int) -> Iterator[Chunk]:
        start, size = 1, min(rows, _ROWS_OF_LISTS) if self._has_lists else rows
        try:
            for batch in self._file.iter_batches(size, columns=self._names, use_threads=False):
                numbered = enumerate(zip(*map(self._as_text, batch.columns), strict=True), start)
                start += len(batch)
                if filled := [(number, cells) for number, cells in numbered if any(cells)]:
                    numbers, cells_by_row = zip(*filled, strict=True)
                    yield Chunk(numbers, list(zip(*cells_by_row, strict=True)), {})
        except (self._arrow.ArrowException, OSError) as error:
            raise self._damaged(error) from None

    def _as_text(self, column: Any) -> list[str]:
        try:
            return column.cast(self._arrow.string()).fill_null("").to_pylist()
        except self._arrow.ArrowException:  # lists and the like
            return list(map(cell_of, column.to_numpy(zero_copy_only=False)))

    def _damaged(self, error: Exception) -> UserError:
        return UserError(f"{self.path} cannot be read as Parquet ({error}). Write it again.")
