"""Numbers that come with a unit, a currency, a percent sign or an accountant's brackets."""

import re
from typing import NamedTuple

from cl_lightning.data.tables._cells import cell_of, is_number

_CODES = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_CURRENCY = r"[$€£¥₹]|US\$|R\$|USD|EUR|GBP|JPY|INR|CHF|CAD|AUD|CNY"
_QUANTITY = re.compile(
    rf"(?P<sign>[-+\u2212]?)(?P<before>{_CURRENCY})?\s?(?P<number>[-+\u2212]?[\d.,](?:[\d.,'\s]*\d)?)"
    r"\s?(?P<after>(?:[^\W\d_]|[%‰°$€£¥₹])[^\d\s.,()]{0,11}[23]?)?"
)
_SIZES = (
    {"mg": 1e-3, "g": 1, "kg": 1e3, "oz": 28.349523125, "lb": 453.59237, "lbs": 453.59237},
    {"mm": 1e-3, "cm": 1e-2, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1609.344},
    {"ms": 1e-3, "s": 1, "sec": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600, "day": 86400},
    {"ml": 1, "mL": 1, "cl": 10, "l": 1e3, "L": 1e3},
)
_DURATION = re.compile(r"(-?\d{1,9}) days \+?(\d\d):(\d\d):(\d\d(?:\.\d+)?)")  # as pandas writes it
_LONGEST = 60


class Quantity(NamedTuple):
    number: str
    """As text, since the whole file decides which mark is the decimal one."""
    unit: str
    """Empty if there is none."""


def to_quantity(cell: str) -> Quantity | None:
    """The number and the unit in "523 g", "-$5", or the negative amounts "(1,200)" and "1,200-"."""
    text = cell.strip()
    if is_number(cell):
        return Quantity(cell, "")
    if duration := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = map(float, duration.groups())
        return Quantity(cell_of(86400 * days + 3600 * hours + 60 * minutes + seconds), "s")
    bracketed = text[:1] == "(" and text[-1:] == ")"
    negative = bracketed or text[-1:] == "-"
    match = _QUANTITY.fullmatch(text[bracketed : len(text) - negative]) if len(text) <= _LONGEST else None
    if not match or (match["before"] and match["after"]):
        return None
    number, unit = "-" * negative + match["sign"] + match["number"], match["before"] or match["after"] or ""
    if len(unit) > 3 and unit.isalpha():
        unit = unit.lower().removesuffix("s")  # 1 day, 2 days
    return Quantity(number, _CODES.get(unit, unit)) if is_number(number) else None


def is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit) is not None


def factor(unit: str, column_unit: str) -> float | None:
    """What a number in `unit` is multiplied by, in a column of `column_unit`; None if it cannot be converted.

    A percentage becomes a fraction, which is what a workbook holds for it.
    """
    if unit in ("", column_unit):
        return 0.01 if unit == "%" else 1.0
    sizes = next((sizes for sizes in _SIZES if unit in sizes and column_unit in sizes), None)
    return sizes[unit] / sizes[column_unit] if sizes else None
