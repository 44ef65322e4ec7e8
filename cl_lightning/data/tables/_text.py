"""Tables that are text, compressed or not: CSV and its relatives, however they were saved, and JSON Lines."""

import csv
import io
import json
import lzma
import re
import zipfile
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cl_lightning.data.intake import CODE_PAGES, warn
from cl_lightning.data.tables._cells import cell_of
from cl_lightning.data.tables._file import Chunk, Hints, Problems, TableFile, column_key
from cl_lightning.data.tables._rows import FIRST_ROWS, Row, RowsFile
from cl_lightning.errors import UserError, setting

_DELIMITERS = ",;\t|"
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "utf-16-le", "utf-16-be")
_BYTES_FOR_DETECTION = 2**24
_LONGEST_CELL = 2**31 - 1
# By the first bytes, as a browser may unpack a download and keep its name.
_COMPRESSIONS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\xfd7zX": "xz",
    b"PK\3\4": "zip",
    b"(\xb5/\xfd": "zstd",
}
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def detect_encoding(content: bytes, named: str | None = None) -> str:
    """The encoding of `content`. One that the user has `named` holds for all text but Unicode."""
    import chardet

    found = chardet.detect(content, include_encodings=[*_UNICODE, *CODE_PAGES], max_bytes=len(content) + 1)
    detected = (found["encoding"] or "utf-8").lower()
    return named if named and (content.isascii() or detected not in _UNICODE) else detected


class Lines:
    """The lines of a text file, with their endings."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        with self._bytes() as file:
            self.encoding = detect_encoding(file.read(_BYTES_FOR_DETECTION), encoding)
        self.is_guess = encoding is None and self.encoding not in _UNICODE

    def __iter__(self) -> Iterator[str]:
        try:
            with self._bytes() as raw, io.TextIOWrapper(raw, self.encoding, newline="") as file:
                for number, line in enumerate(file):
                    if number == 0 and "\0" in line:
                        raise UnicodeError("it holds zero bytes")
                    # Some exports pad cells with zeros, and each of several joined files may have a BOM.
                    yield line.replace("\0", "").lstrip("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise UserError(
                f"{self.path} cannot be read as {self.encoding} text ({getattr(error, 'reason', error)}). "
                f"Save it as plain text in UTF-8, or name its encoding with {setting('encoding')}."
            ) from None

    def show_guess(self, example: str) -> None:
        """No detector tells the code pages apart by a few words, so the user must look."""
        warn(
            f"{self.path} is not UTF-8. Its encoding is taken to be {self.encoding}, which gives "
            f"{example.strip()[:60]!r}. If that is garbled, save it as UTF-8, or set {setting('encoding')}."
        )

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        from fsspec.compression import compr

        try:
            with self.path.open("rb") as file:
                start = file.peek()
                kind = next((kind for mark, kind in _COMPRESSIONS.items() if start.startswith(mark)), None)
                if kind not in compr:
                    raise OSError(f"nothing is installed that unpacks {kind}")
                if kind == "zip" and len(names := zipfile.ZipFile(file).namelist()) != 1:
                    raise OSError(f"it holds {len(names)} files")
                yield compr[kind](file, mode="rb") if kind else file
        except _DAMAGE as error:
            raise UserError(
                f"{self.path} cannot be read ({error}). Give one whole table, unpacked if need be."
            ) from None


def open_text(path: Path, hints: Hints) -> TableFile:
    lines = Lines(path, hints.encoding)
    start = "".join(islice(lines, 4 * FIRST_ROWS))
    if re.match(r"(\s*%.*[\r\n])*\s*@relation\s", start, re.IGNORECASE):
        raise UserError(
            f"{path} is in the ARFF format, which cannot be read. Download it as CSV, or convert it with "
            "pandas.DataFrame(scipy.io.arff.loadarff(path)[0])."
        )
    if re.match(r"\s*__label__\S+ ", start) and hints.header is not False:
        raise UserError(
            f"{path} is in fastText's format, which cannot be read. Save it as CSV, with the labels in one "
            "column and the texts in another."
        )
    is_array = re.match(r'\s*\[\s*\{\s*"', start) is not None
    is_json = is_array or re.match(r'\s*\{\s*"', start) or {".jsonl", ".ndjson"} & set(path.suffixes)
    table = _JsonFile(lines, hints, is_array) if is_json else _CsvFile(lines, hints, start)
    if lines.is_guess:
        label = column_key(hints.label or "")
        places = sorted(range(len(table.header)), key=lambda place: column_key(table.header[place]) != label)
        cells = (cell for chunk in table.chunks() for place in places for cell in chunk.columns[place])
        if example := next((cell for cell in chain(cells, table.header) if not cell.isascii()), None):
            lines.show_guess(example)
    return table


class _CsvFile(RowsFile):
    def __init__(self, lines: Lines, hints: Hints, start: str) -> None:
        super().__init__(lines.path, hints)
        self._lines, self._start = lines, start
        csv.field_size_limit(_LONGEST_CELL)
        readings = {delimiter: list(islice(self._rows(delimiter), FIRST_ROWS)) for delimiter in _DELIMITERS}
        self.delimiter = self._take_header(readings)

    def _rows_below_header(self) -> Iterator[Row]:
        return (row for row in self._rows(str(self.delimiter)) if row.line > self._header_line)

    def _rows(self, delimiter: str) -> Iterator[Row]:
        """A row may span lines only if it is validly quoted, so that a stray quote swallows no others."""
        # Only where a quote follows them, as otherwise spaces before a label deserve a warning.
        unquoted = re.sub(f'(?<![^{delimiter}\r\n])("[^"]*("|$))+', "x", self._start)
        spaced = re.search(f'[{delimiter}] +"', unquoted) is not None
        dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": spaced}
        lines, number = _Replayed(iter(self._lines)), 1
        reader = csv.reader(lines, strict=True, **dialect)
        while True:
            try:
                row = Row(number, next(reader))
                if len(lines.taken) > 1 and _are_rows_of_tsv(lines.taken, delimiter, len(row.cells)):
                    raise csv.Error
            except StopIteration:
                return
            except csv.Error:
                row = _loose_row(number, lines.keep_first(), dialect)
            if "".join(row.cells).strip(" \t\u00a0\x1a"):
                yield row
            number += len(lines.taken)
            lines.taken.clear()


def _are_rows_of_tsv(lines: list[str], delimiter: str, width: int) -> bool:
    """In TSV without quoting, one text may begin with a quote and a later one end with it."""
    return delimiter == "\t" and width > 1 and all(line.count("\t") == width - 1 for line in lines)


def _loose_row(number: int, line: str, dialect: dict[str, Any]) -> Row:
    """A line whose quotes break the rules. Between tabs they are plain text, as much TSV has no quoting."""
    line = line.rstrip("\r\n")
    if dialect["delimiter"] == "\t":
        return Row(number, line.split("\t"))
    cells = next(csv.reader([line + "\n"], **dialect))
    return Row(number, cells, has_open_quote=cells[-1].endswith("\n"))


class _Replayed(Iterator[str]):
    """Lines, of which those `taken` for the present row can be given back."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.taken: list[str] = []
        self._lines, self._returned = lines, deque[str]()

    def __next__(self) -> str:
        self.taken.append(self._returned.popleft() if self._returned else next(self._lines))
        return self.taken[-1]

    def keep_first(self) -> str:
        self._returned.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]
        return self.taken[0]


class _JsonFile(TableFile):
    """An object on each line, or one array of objects. An object may lack some of the keys."""

    def __init__(self, lines: Lines, hints: Hints, is_array: bool) -> None:
        super().__init__(lines.path, hints)
        self._lines, self._array = lines, None
        if is_array:
            try:
                self._array, self.unit = json.loads("".join(lines)), "row"
            except (ValueError, RecursionError) as error:
                raise UserError(f"{self.path} cannot be read as JSON ({error}). Mend it.") from None
        objects = (record for _, record in self._records() if isinstance(record, dict))
        self._keys = list(dict.fromkeys(chain.from_iterable(objects)))
        if not self._keys:
            raise UserError(f"{self.path} is not JSON Lines. Write each row as one object on one line.")
        self._set_header(self._keys)

    def _records(self) -> Iterator[tuple[int, Any]]:
        if self._array is not None:
            return enumerate(self._array, 1)
        return ((number, _parsed(line)) for number, line in enumerate(self._lines, 1) if line.strip())

    def _chunks(self, rows: int) -> Iterator[Chunk]:
        records = self._records()
        while chunk := list(islice(records, rows)):
            objects = [record if isinstance(record, dict) else {} for _, record in chunk]
            problems: Problems = {
                row: ("it is not a JSON object", "Mend it")
                for row, (_, record) in enumerate(chunk)
                if not isinstance(record, dict)
            }
            columns = [[cell_of(record.get(key)) for record in objects] for key in self._keys]
            yield Chunk([number for number, _ in chunk], columns, problems)


def _parsed(line: str) -> Any:
    try:
        return json.loads(line, strict=False)
    except (ValueError, RecursionError):
        return None
