"""What the text in a table's cells means."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from cl_lightning.data.intake import composed

_MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "none", "?", "-", "\u2013", "."})
_SPACES = " '\u2019\u00a0\u202f"
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))[.,]00?")
_CONTACT = re.compile(
    r"[^\s@]@[\w-]+\.\w|\+\d[\d ()./-]{7,}\d|\b\d{3}\)?[ .-]\d{3}[ .-]\d{4}\b|\b0\d{2,4}[ /-]\d[\d -]{4,}\d"
)


def _number_pattern(decimal: str, other: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+|\d+"
    return re.compile(
        rf"[-+]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?|[-+]?inf(?:inity)?"
    )


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PLAIN = {".": str.maketrans("", "", f",{_SPACES}"), ",": str.maketrans(",", ".", f".{_SPACES}")}
_TO_ASCII = {0x2212: "-", **{wide: chr(wide - 0xFEE0) for wide in range(0xFF0B, 0xFF1A)}}  # full-width forms


def is_missing(cell: str) -> bool:
    """In a column of numbers. Among categories and labels, NA is text like any other."""
    return cell.strip().lower() in _MISSING


def to_number(cell: str, decimal: str) -> float | None:
    """NaN if the value is missing, and None if it is no number. Thousands may be grouped."""
    text = cell.strip().lower()
    text = text if text.isascii() else text.translate(_TO_ASCII)
    if text in _MISSING:
        return math.nan
    return float(text.translate(_TO_PLAIN[decimal])) if _NUMBER[decimal].fullmatch(text) else None


def to_numbers(cells: Sequence[str], decimal: str) -> tuple[np.ndarray, list[int]]:
    """`to_number` for a column, and the places of the cells that are no numbers."""
    if decimal == "." and "_" not in "".join(cells):  # Python reads 1_0 as ten
        try:
            return np.array([float(cell) if cell else math.nan for cell in cells]), []
        except ValueError:
            pass
    numbers = [to_number(cell, decimal) for cell in cells]
    return np.array(numbers, float), [place for place, number in enumerate(numbers) if number is None]


def is_number(cell: str) -> bool:
    return to_number(cell, ".") is not None or to_number(cell, ",") is not None


def decimal_evidence(cells: Iterable[str]) -> dict[str, list[int]]:
    """The places of the cells that make sense only under ".", only under ",", and under "either"."""
    places: dict[str, list[int]] = {".": [], ",": [], "either": []}
    for place, cell in enumerate(cells):
        if ("." in cell or "," in cell) and not is_missing(cell):
            marks = [mark for mark in ".," if to_number(cell, mark) is not None]
            if marks:
                places[marks[0] if len(marks) == 1 else "either"].append(place)
    return places


def to_category(cell: str) -> str:
    """Spreadsheets respell true and false; all other text keeps its case."""
    text = composed(cell.strip())
    return text.lower() if text.lower() in ("true", "false") else text


def without_zero_fraction(category: str) -> str:
    """One empty cell is enough to make pandas write the code 10 as 10.0."""
    match = _WHOLE.fullmatch(category)
    return match[1] if match else category


def has_contact(cell: str) -> bool:
    """Whether it holds an email address or a phone number."""
    return _CONTACT.search(cell) is not None


class VectorCell(str):
    """A cell whose numbers are known already, which saves writing them out and reading them back."""

    values: np.ndarray


def cell_of(value: object) -> str:
    """A value from a workbook, a Parquet file or a DataFrame, as a cell."""
    if isinstance(value, list | tuple | np.ndarray):
        try:
            values = np.array(value, np.float32)
        except (TypeError, ValueError):
            return str(value)
        cell = VectorCell(f"[{values.size} numbers]" if values.size else "")
        cell.values = values.ravel()
        return cell
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "" if value is None else str(value)


def to_vector(cell: str) -> np.ndarray | None:
    """The numbers of a list, such as [0.1, 0.2] or [0.1 0.2]; None if it is no such list."""
    if isinstance(cell, VectorCell):
        return cell.values
    text = cell.strip()
    if text[:1] != "[" or text[-1:] != "]":
        return None
    try:
        return np.array(text[1:-1].replace(",", " ").split(), float)
    except ValueError:
        return None
