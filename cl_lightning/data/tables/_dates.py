"""Dates and times in their usual spellings, as days since 1970."""

import re
from collections.abc import Sequence

import numpy as np

DATE_ORDERS = ("auto", "day_first", "month_first")
PERIODS = (365.2425, 7.0, 1.0)
"""A year, a week and a day, in days."""

_SIGNIFICANCE = 0.001
_CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_TIME = rf"(?P<time>(?:t|,? +){_CLOCK} ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR_FIRST = re.compile(rf"\d{{4}}(?:([-/.])(?:0?[1-9]|1[0-2])\1\d\d?{_TIME}|-(?:0[1-9]|1[0-2]))", re.I)
# 1.2.10 is likelier to be a version than a date.
_YEAR_LAST = re.compile(
    rf"(?!(?:\d\.\d\d?|\d\d\.\d)\.\d\d$)(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)"
    rf"(?P<year>\d{{4}}|\d\d){_TIME}",
    re.I,
)
_NAMED_MONTH = re.compile(
    rf"(?:[a-z]{{3,9}},? )??(?:(?:{_DAY}[-/ ]?{_MONTH}|{_MONTH} {_DAY}),?[-/ ]?(?:\d{{4}}|\d\d)"
    rf"|{_MONTH}[- ]\d{{4}}){_TIME}",
    re.I,
)
_TIME_OF_DAY = re.compile(_CLOCK, re.I)


def is_date(cell: str) -> bool:
    text = cell.strip()
    return any(form.fullmatch(text) for form in (_YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH, _TIME_OF_DAY))


def order_shown(cell: str) -> str | None:
    """ "day_first" or "month_first" if the cell shows which it is, "either" if it is ambiguous, or None."""
    match = _YEAR_LAST.fullmatch(cell.strip())
    if not match:
        return None
    first, second = int(match["first"]), int(match["second"])
    if second > 12:
        return "month_first" if first <= 12 else None
    if first > 12 or match["mark"] == ".":
        return "day_first"
    return None if first == second else "either"


def to_days(cells: Sequence[str], order: str | None) -> np.ndarray:
    """Days since 1970 in UTC, and NaN for a cell that is no date. A time without a date is on day 0."""
    import pandas as pd

    places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    texts = [_unambiguous(cell.strip(), order) for cell in places]
    stamps = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True)
    since = stamps.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")
    return (since / np.timedelta64(1, "D"))[[places[cell] for cell in cells]]


def date_features(days: np.ndarray) -> np.ndarray:
    """`[n, 7]`: the days themselves, then the sines and the cosines of the time of year, week and day."""
    angles = 2 * np.pi * (days[:, None] / PERIODS % 1)
    return np.column_stack([days, np.sin(angles), np.cos(angles)])


def only_dates_arrival(days: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the dates say nothing about the labels, or only that one came into the file later.

    A model would learn a late label's dates in place of its content, and give that label to all future rows.
    """
    from sklearn.feature_selection import f_classif

    days, labels = days[~np.isnan(days)], labels[~np.isnan(days)]
    names = np.unique(labels)
    if not 1 < len(names) < len(days):
        return True
    in_order = max((np.diff(days) >= 0).mean(), (np.diff(days) <= 0).mean()) >= 0.9
    firsts = ((days[labels == name].min(), np.median(days[labels != name])) for name in names)
    if in_order and any(first > usual for first, usual in firsts):
        return True
    features = date_features(days - np.floor(days.min()))
    features += np.random.default_rng(0).normal(0, 1e-4, features.shape)  # the test divides by the spread
    return bool((f_classif(features, labels)[1] > _SIGNIFICANCE).all())


def _unambiguous(text: str, order: str | None) -> str:
    """A spelling for which pandas guesses nothing, or "" for no date."""
    if _YEAR_FIRST.fullmatch(text) or _NAMED_MONTH.fullmatch(text):
        return text
    if match := _YEAR_LAST.fullmatch(text):
        day, month, year = int(match["first"]), int(match["second"]), int(match["year"])
        if order == "month_first":
            day, month = month, day
        if len(match["year"]) == 2:
            year += 2000 if year < 69 else 1900  # as POSIX has it
        return f"{year:04}-{month:02}-{day:02}{match['time'] or ''}" if 1 <= month <= 12 else ""
    return f"1970-01-01 {text}" if _TIME_OF_DAY.fullmatch(text) else ""
