"""Limits for the columns in which a few values, such as 999999, lie far from all others.

One such value would set a column's scale for good. A column remembers the "range" of its ordinary values and,
once it has had an outlier, the "limits" to which all its values are cut, in training and in prediction alike.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cl_lightning.data.encode import starts_of
from cl_lightning.data.intake import listed, warn
from cl_lightning.data.tables._kinds import Column

_GAP = 10  # times as far from the centre as every ordinary value; a long tail has no such gap
_LEAST_ORDINARY = 10  # values away from the centre, before anything is known of a column's spread
_FEW, _RARE = 3, 0.02
_MOST_PLACEHOLDERS = 0.25  # the share of outliers if they are all one value, so that cutting loses nothing


def find_outliers(values: np.ndarray, known: Sequence[float] | None) -> np.ndarray:
    """A mask over `values`, given the `known` range of the column's earlier ones."""
    centre, reach = (np.median(values), 0.0) if known is None else (sum(known) / 2, (known[1] - known[0]) / 2)
    distances = np.abs(values - centre)
    ladder = np.concatenate([[reach], np.sort(distances).clip(min=reach)])
    for step in np.flatnonzero(ladder[1:] > _GAP * ladder[:-1]):
        far = distances > ladder[step]
        if known is not None or np.count_nonzero(ladder[: step + 1]) >= _LEAST_ORDINARY:
            share = _MOST_PLACEHOLDERS if np.ptp(values[far]) == 0 else _RARE
            if far.sum() <= max(_FEW, share * len(values)):
                return far
    return np.zeros(len(values), bool)


def with_limits(columns: Sequence[Column], blocks: Iterable[np.ndarray], source: object) -> list[Column]:
    """The columns, with their ranges and limits widened for the `blocks` of rows from `source`."""
    columns = [dict(column) for column in columns]
    numeric = {
        start: column
        for start, column in zip(starts_of(columns), columns, strict=False)
        if column["kind"] in ("number", "date", "empty")
    }
    outliers: dict[int, set[float]] = {start: set() for start in numeric}
    for block in blocks if numeric else ():
        for start, column in numeric.items():
            outliers[start].update(_widen(column, block[:, start].astype(float)))
    examples = {}
    for start, column in numeric.items():
        if "range" in column:
            low, high = column["range"]
            limits = [2 * low - high, 2 * high - low]
            beyond = [value for value in outliers[start] if not limits[0] <= value <= limits[1]]
            if beyond:
                examples[column["name"]] = _as_written(max(beyond, key=abs), column)
            if beyond or "limits" in column:
                column["limits"] = limits
    if examples:
        name, example = next(iter(examples.items()))
        warn(
            f"{source} has values far from all others in {listed(examples)}, such as {example} in {name!r}. "
            "They are moved closer to the others, so that they cannot spoil the scaling. If they stand for "
            "missing values, leave those cells empty."
        )
    return columns


def limits_of(columns: Sequence[Mapping[str, Any]]) -> tuple[np.ndarray, np.ndarray] | None:
    """The least and the greatest row; None if no column has limits."""
    if not any("limits" in column for column in columns):
        return None
    pairs = np.array([column.get("limits", (-np.inf, np.inf)) for column in columns], np.float32)
    low, high = pairs.repeat(np.diff(starts_of(columns)), axis=0).T
    return low, high


def _widen(column: Column, values: np.ndarray) -> list[float]:
    """Widen the column's range to the ordinary `values`, and return the others."""
    values, known = values[~np.isnan(values)], column.get("range")
    if len(values) == 0 or (known and known[0] <= values.min() and values.max() <= known[1]):
        return []
    far = find_outliers(values, known)
    ordinary = np.concatenate([values[~far], known or []])
    if known or far.any() or np.count_nonzero(ordinary != np.median(ordinary)) >= _LEAST_ORDINARY:
        column["range"] = [float(ordinary.min()), float(ordinary.max())]
    return values[far].tolist()


def _as_written(value: float, column: Column) -> str:
    value += column.get("offset", 0.0)
    return str(np.datetime64(round(value), "D")) if column["kind"] == "date" else f"{value:.7g}"
