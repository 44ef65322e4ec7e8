"""Users' labels and ids, as plain values that a saved ledger can hold."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from cl_lightning.errors import UserError


def checked_labels(labels: Iterable[Any], count: int | None = None) -> list[Any]:
    labels = _listed("labels", labels)
    if count is not None and len(labels) != count:
        raise UserError(f"There are {count:,} samples and {len(labels):,} labels. Give one label for each.")
    for place, label in enumerate(labels):
        if not isinstance(label, str | int | float) or (
            isinstance(label, float) and not math.isfinite(label)
        ):
            raise UserError(
                f"A label must be a string or a number, and the one at index {place} is {label!r}."
            )
    return labels


def checked_ids(ids: Iterable[Any], count: int | None = None) -> list[Any]:
    """With a `count`, there must be as many, and no two alike."""
    # A column of whole numbers turns into floats once a table has a gap in it.
    ids = [int(one) if isinstance(one, float) and one.is_integer() else one for one in _listed("ids", ids)]
    for place, one in enumerate(ids):
        if not isinstance(one, str | int) or isinstance(one, bool) or one == "":
            raise UserError(
                f"An id must be a string or a whole number, and the one at index {place} is {one!r}."
            )
    if count is not None:
        if len(ids) != count:
            raise UserError(f"There are {count:,} samples and {len(ids):,} ids. Give one id for each.")
        if len(counts := Counter(map(str, ids))) < count:
            repeated, times = counts.most_common(1)[0]
            raise UserError(f"The id {repeated!r} is given {times} times. Give each sample an id of its own.")
    return ids


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise UserError(f"The {name} must be a list, such as [{values!r}].")
    values = values.tolist() if hasattr(values, "tolist") else values
    return [value.item() if isinstance(value, np.generic) else value for value in values]
