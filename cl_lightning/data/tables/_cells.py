"""What the text in a table's cells means."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from cl_lightning.data.intake import composed

_MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "none", "?", "-", "\u2013", "."})
_SPACES = " '\u2019\u00a0\u202f"
_MEASUREMENT = re.compile(r"[-+(]?[$€£¥] ?[-+]?\d[\d.,' ]*\)?|[-+]?\d[\d.,' ]*\s?[%$€£¥]|\(\d[\d.,]*\)")
_QUANTITY = re.compile(r"[-+]?\d+[.,]\d+\s?[^\d\s.,]{1,5}")
_DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?)([ T].*)?")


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


def disguise(cell: str) -> str | None:
    """What a cell is, if it is neither a number nor a plausible category."""
    text = cell.strip()
    if _DATE.fullmatch(text):
        return "dates"
    return "numbers with units" if _MEASUREMENT.fullmatch(text) or _QUANTITY.fullmatch(text) else None


def to_category(cell: str) -> str:
    """Spreadsheets respell true and false; all other text keeps its case."""
    text = composed(cell.strip())
    return text.lower() if text.lower() in ("true", "false") else text
