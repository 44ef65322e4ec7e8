"""CSV and its relatives, however a spreadsheet saved them, and compressed or not."""

import csv
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cl_lightning.data.intake import warn
from cl_lightning.data.tables._file import Hints, column_key
from cl_lightning.data.tables._rows import FIRST_ROWS, Row, RowsFile
from cl_lightning.errors import UserError

_MAX_LINE = 2**22
_DELIMITERS = ",;\t|"
_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_UNICODE = ("utf-8", *_MARKED, "utf-16-le", "utf-16-be")
_WESTERN = "windows-1252"
_BLOCK, _MOST_BLOCKS = 2**20, 16
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


def detect_encoding(content: bytes) -> str:
    """A Unicode encoding, or else Windows-1252. With more candidates, small Western files get garbled."""
    import chardet

    found = chardet.detect(content, include_encodings=[*_UNICODE, _WESTERN], max_bytes=len(content) + 1)
    return (found["encoding"] or _WESTERN).lower()


class TextFile(RowsFile):
    def __init__(self, path: Path, hints: Hints, compression: str | None) -> None:
        super().__init__(path, hints)
        self._compression = compression
        detected = detect_encoding(self._telling_bytes())
        if detected in _MARKED or (detected in _UNICODE and not hints.encoding):
            self._encoding = detected
        else:
            self._encoding = hints.encoding or hints.earlier_encoding or detected
        self._start = "".join(islice(self._lines(), 4 * FIRST_ROWS))
        if re.search(r"^@relation\s", self._start, re.IGNORECASE | re.MULTILINE):
            raise UserError(
                f"{path} is in the ARFF format, which cannot be read. Download it as CSV, or convert it with "
                "pandas.DataFrame(scipy.io.arff.loadarff(path)[0])."
            )
        readings: dict[str, list[Row]] = {delimiter: [] for delimiter in _DELIMITERS}
        for delimiter, rows in readings.items():
            with suppress(csv.Error):  # quotes make no sense under the wrong delimiter
                rows.extend(islice(self._rows(delimiter, strict=False), FIRST_ROWS))
        self.delimiter = self._take_header(readings)
        if detected == _WESTERN and not (hints.encoding or hints.earlier_encoding):
            self._warn_of_guess()

    def _rows_below_header(self) -> Iterator[Row]:
        return self._rows(str(self.delimiter), strict=True, after=self._header_line)

    def _rows(self, delimiter: str, strict: bool, after: int = 0) -> Iterator[Row]:
        """The rows that begin past the line `after`. If `strict`, a quote that is left open is refused."""
        # Only where a quote follows them, as otherwise spaces before a label deserve a warning.
        spaced = re.search(f'[{delimiter}] +"', self._start) is not None
        reader, line = csv.reader(self._lines(), delimiter=delimiter, skipinitialspace=spaced), 1
        try:
            for cells in reader:
                text = "".join(cells)
                # An open quote swallows the rows below it, which would otherwise go unnoticed.
                if strict and reader.line_num > line > after and self._holds_rows(cells, delimiter):
                    raise csv.Error("a cell holds what look like further rows")
                if line > after and text.strip(" \t\u00a0\x1a"):
                    yield Row(line, cells)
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
            with self._bytes() as raw, io.TextIOWrapper(raw, self._encoding, newline="") as file:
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
                f"Save it as CSV in UTF-8{self.advice(', or name its encoding with {encoding}')}."
            ) from None

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        from pandas.io.common import get_handle

        try:
            handles = get_handle(self.path.absolute(), "rb", compression=self._compression, is_text=False)
        except (
            *_DAMAGE,
            ValueError,
            ImportError,
            RuntimeError,
        ) as error:  # also several files, or a password
            raise self._cannot_unpack(error) from None
        try:
            with handles:
                yield handles.handle
        except _DAMAGE as error:
            raise self._cannot_unpack(error) from None

    def _cannot_unpack(self, error: Exception) -> UserError:
        return UserError(f"{self.path} cannot be read ({error}). Give one whole table, unpacked if need be.")

    def _telling_bytes(self) -> bytes:
        """The file without its long stretches of ASCII, which tell nothing and need not fit in memory."""
        with self._bytes() as file:
            blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
            first = next(blocks, b"")
            return first + b"".join(islice((block for block in blocks if not block.isascii()), _MOST_BLOCKS))

    def _warn_of_guess(self) -> None:
        """No detector tells Windows-1252 from its like on a small table, so the user must look."""
        if all(line.isascii() for line in self._lines()):
            return
        label = column_key(self.hints.label or "")
        places = sorted(range(len(self.header)), key=lambda place: column_key(self.header[place]) != label)
        cells = (cell for chunk in self.chunks() for place in places for cell in chunk.columns[place])
        if example := next((cell for cell in chain(cells, self.header) if not cell.isascii()), None):
            warn(
                f"{self.path} is not UTF-8, so its encoding is taken to be Windows-1252, which gives "
                f"{example.strip()[:60]!r}. If that is garbled, save it as UTF-8"
                f"{self.advice(', or set {encoding}')}."
            )
