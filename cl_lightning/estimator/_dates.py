"""Dates that only say when a row arrived.

A label that comes in a later update then has later dates than all others. The model learns that in place of
the content, gives that label to every future row, and has a perfect leave-one-out accuracy all the while.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cl_lightning.data.intake import warn
from cl_lightning.data.tables import date_features

_SIGNIFICANCE = 0.001


def tells_the_label(days: np.ndarray, labels: Sequence[Any]) -> bool:
    """Whether the labels differ in their dates, or times of year, week or day, by more than chance."""
    from scipy.stats import f

    known = ~np.isnan(days)
    values = pd.DataFrame(date_features(days[known]))
    groups = values.groupby(np.array(labels, object)[known], sort=False)
    freedom = groups.ngroups - 1, len(values) - groups.ngroups
    if min(freedom) < 1:
        return False
    means = groups.transform("mean")
    between, within = ((means - values.mean()) ** 2).sum(), ((values - means) ** 2).sum()
    varies = values.std() > 1e-6
    return bool(
        (varies & (between * freedom[1] > f.isf(_SIGNIFICANCE, *freedom) * within * freedom[0])).any()
    )


def warn_if_later(name: str, days: np.ndarray, stored_days: np.ndarray) -> None:
    """For the rows of an update that brings a new label."""
    if pd.Series(days).min() > pd.Series(stored_days).median():
        warn(
            f"The new label's rows are later in {name!r} than most stored rows. If that column says when a "
            "row arrived, the model may learn the date in place of the content. Learn into a new folder "
            f"with --ignore (in Python, columns={{{name!r}: 'ignore'}})."
        )
