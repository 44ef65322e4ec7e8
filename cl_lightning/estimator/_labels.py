"""Labels and ids as users pass them, and as they get them back."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cl_lightning.errors import UserError


def as_list(values: Any) -> list[Any]:
    """Several values, or a single one, as a list of Python values."""
    if hasattr(values, "tolist"):
        values = values.tolist()
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def as_labels(y: Any, count: int, known: Sequence[Any] = ()) -> list[Any]:
    """`count` labels. One that is spelled like a `known` label is that label, as "3" from a file is 3."""
    from sklearn.utils import column_or_1d

    if y is None:
        raise UserError("Classifier requires y to be passed, but the target y is None.")
    try:
        labels = as_list(column_or_1d(np.asarray(y, dtype=object), warn=True))
    except ValueError as error:
        raise UserError(f"{error} Give each sample one label.") from None
    if len(labels) != count:
        raise UserError(
            f"There are {len(labels):,} labels for {count:,} samples. Give each sample one label."
        )
    spelled = {str(label): label for label in known}
    for row, label in enumerate(labels):
        if pd.isna(label) is True or label == "":
            raise UserError(
                f"The label of sample {row} is missing (NaN or empty). Fill it in, or drop the sample."
            )
        if isinstance(label, float) and not label.is_integer():
            raise UserError(
                f"Unknown label type: continuous, such as {label}. A label is a string or a whole number."
            )
        labels[row] = spelled.setdefault(str(label), label)
    return labels


def sorted_classes(labels: Sequence[Any]) -> tuple[np.ndarray, list[int]]:
    """The labels in order, numbers before strings, and the place that each had."""
    order = sorted(range(len(labels)), key=lambda place: (isinstance(labels[place], str), labels[place]))
    numeric = len(set(map(type, labels))) == 1 and not isinstance(labels[0], str)
    return np.array([labels[place] for place in order], None if numeric else object), order
