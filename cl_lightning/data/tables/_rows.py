"""Tables that are only rows of cells, as text files and workbooks are, so that the header must be found."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from cl_lightning.data.intake import listed, warn
from cl_lightning.data.tables._cells import is_missing, is_number
from cl_lightning.data.tables._file import Chunk, Problems, TableFile, column_key, numbered_names
from cl_lightning.errors import UserError

FIRST_ROWS = 50


class Row(NamedTuple):
    line: int
    """The line on which it begins."""
    cells: list[str]
    has_open_quote: bool = False


def find_header(readings: Mapping[str, Sequence[Row]], keys: Collection[str]) -> tuple[str, int]:
    """Which way to read a file, such as a delimiter or a sheet, and which of its rows is then the header.

    The header has the most of the column `keys`, and failing that the usual number of cells. `csv.Sniffer`
    fails on title lines and ragged rows.
    """
    ranks = {}
    for way, rows in readings.items():
        widths = Counter(len(row.cells) for row in rows)
        for place, (line, cells, _) in enumerate(rows):
            filled = _filled(cells)
            # One name alone is a title, unless it heads the only column, or the one beside pandas' index.
            is_plausible = len(filled) > 1 or (len(keys) == 1 and max(widths) == 1 + (not cells[0].strip()))
            found = _count_keys(filled, keys) * is_plausible
            ranks[way, place] = (
                found,
                len(filled) > 1,
                widths[len(cells)],
                len(filled) > len(cells) / 2,
                -line,
            )
    return max(ranks, key=ranks.__getitem__)


def looks_like_data(cells: Sequence[str], below: Sequence[Row]) -> bool:
    """Whether a row has numbers where the rows below have, or else repeats most of their texts."""
    columns = zip(*(row.cells for row in below if len(row.cells) == len(cells)), strict=True)
    numbers, texts = [], []
    for cell, column in zip(cells, columns, strict=False):
        if present := [other.strip() for other in column if not is_missing(other)]:
            if all(map(is_number, present)):
                numbers.append(is_number(cell))
            else:
                texts.append(cell.strip() in present)
    counts_columns = _filled(cells)[:2] == ["0", "1"] and _filled(cells)[2:3] in ([], ["2"])  # as pandas does
    return not counts_columns and (all(numbers) if numbers else 2 * sum(texts) >= len(texts) > 0)


class RowsFile(TableFile):
    _header_line: int

    def _rows_below_header(self) -> Iterator[Row]:
        raise NotImplementedError

    def _take_header(self, readings: Mapping[str, Sequence[Row]]) -> str:
        """Find the header among the first rows of each way to read the file. Returns the way chosen."""
        if not any(readings.values()):
            raise UserError(f"{self.path} is empty. Give a table with a header and rows.")
        hints = self.hints
        keys = {column_key(name) for name in (hints.label, *hints.expected) if name is not None}
        way, place = find_header(readings, () if hints.header is False else keys)
        rows = readings[way]
        found = _count_keys(rows[place].cells, keys)
        had_none = bool(hints.names) and list(hints.names) == numbered_names(len(hints.names))
        if hints.header is False or (hints.header is None and had_none and not found):
            width = len(rows[place].cells)
            is_table = (row for row in rows if len(_filled(row.cells)) > 1 and 2 * len(row.cells) > width)
            self._header_line = next(is_table, rows[0]).line - 1
            if width != len(hints.names) and width > 1 and not _filled([row.cells[-1] for row in rows]):
                width -= 1  # each line ends in the delimiter
            self._set_names_by_position(width)
            return way
        if not found and place and _lacks_first_name(rows[place - 1].cells, rows[place:]):
            place -= 1
        (self._header_line, cells, _), below = rows[place], rows[place + 1 :]
        below = [row for row in below if sorted(row.cells) != sorted(cells) or any(map(is_number, cells))]
        if _lacks_first_name(cells, below):
            cells = [self._name_first_column(cells), *cells]
        elif hints.header is None and looks_like_data(cells, below):
            self._doubt_header(cells, below, keys)
        self._set_header(cells)
        return way

    def _name_first_column(self, names: Sequence[str]) -> str:
        label = self.hints.label
        if label is None or _count_keys(names, {column_key(label)}):
            return ""
        if label not in self.hints.names:
            warn(f"The header of {self.path} has no name for the first column, which is taken as the label.")
        return label

    def _doubt_header(self, cells: Sequence[str], below: Sequence[Row], keys: Collection[str]) -> None:
        doubt = f"{self.path} seems to have no header: its first row is {listed(map(str.strip, cells))}."
        fix = " Add a row of column names." + self.advice(
            " Or set {header}=false; the label is then the last column, unless {label} gives its position."
        )
        if keys and not _count_keys(cells, keys):
            raise UserError(doubt + fix)
        # Names such as 2023 and 2024 are fine, as long as those that the user gave are not also values.
        values = {(place, cell) for row in below for place, cell in enumerate(row.cells)}
        if all((place, cell) in values for place, cell in enumerate(cells) if column_key(cell) in keys):
            warn(f"{doubt} It is read as the header all the same.{fix}")

    def _chunks(self, rows: int) -> Iterator[Chunk]:
        width = len(self.header)
        least = max((place + 1 for place, name in enumerate(self.header) if name), default=0)
        remaining = self._without_headers(self._rows_below_header())
        while chunk := list(islice(remaining, rows)):
            problems: Problems = {}
            for place, (_, cells, has_open_quote) in enumerate(chunk):
                if has_open_quote:
                    problems[place] = "a quote is not closed as it should be", "Close or remove it"
                elif len(cells) < least or (len(cells) > width and "".join(cells[width:]).strip()):
                    problems[place] = (
                        f"it has {len(cells)} cells, and the {'header' if self.has_header else 'table'} "
                        f"has {width}",
                        "Quote any cell that holds the delimiter",
                    )
                if len(cells) != width:
                    cells[:] = (cells + [""] * width)[:width]
            lines, cells_by_row, _ = zip(*chunk, strict=True)
            yield Chunk(lines, list(zip(*cells_by_row, strict=True)), problems)

    def _without_headers(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Files that were joined end to end repeat their header."""
        header = [column_key(name) for name in self.header if name]
        first_cells = {"", *(name.casefold() for name in self.header)}
        if all(is_number(name) for name in self.header):  # a row of data may well look like these
            first_cells = set()
        for row in rows:
            suspect = row.cells[0].strip().casefold() in first_cells
            keys = [column_key(cell) for cell in _filled(row.cells)] if suspect else []
            if not keys or sorted(keys) != sorted(header):
                yield row
            elif keys != header:
                raise UserError(
                    f"{self.place(row.line)}: the header comes again, with its columns in another order. "
                    "Give the parts of the file one order, or learn them one at a time."
                )


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _count_keys(cells: Sequence[str], keys: Collection[str]) -> int:
    return len({key for key in map(column_key, cells) if key in keys})


def _lacks_first_name(names: Sequence[str], below: Sequence[Row]) -> bool:
    """R and some published data sets give no name to a first column of labels or row numbers."""
    firsts = [row.cells[0].strip() for row in below]
    return (
        len(below) > 1 < len(names)
        and not any(map(is_number, names))
        and all(len(row.cells) == len(names) + 1 for row in below)
        and any(row.cells[-1].strip() for row in below)
        and any(map(is_number, below[0].cells[1:]))
        and (not any(map(is_number, firsts)) or firsts == [str(row + 1) for row in range(len(below))])
    )
