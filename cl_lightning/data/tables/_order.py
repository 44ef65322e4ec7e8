"""The order in which rows are learned: by a column of times, or by one that names tasks."""

import re
from collections.abc import Sequence

import numpy as np

from cl_lightning.data.intake import natural_key
from cl_lightning.data.tables import _cells, _dates
from cl_lightning.data.tables._file import Problems
from cl_lightning.errors import UserError


def to_times(
    cells: Sequence[str], name: str, time_format: str | None, decimal: str, problems: Problems
) -> np.ndarray:
    """Integers in the order of the times: numbers, ISO 8601, or what `time_format` describes."""
    import pandas as pd

    numbers, wrong = _cells.to_numbers(cells, decimal)
    if time_format is None and 2 * len(wrong) < len(cells):
        invalid, bits = ~np.isfinite(numbers), (numbers + 0).view(np.int64)
        order = np.where(bits < 0, bits ^ np.int64(2**63 - 1), bits)
    else:
        try:
            stamps = pd.to_datetime(
                [cell.strip() for cell in cells],
                format=time_format or "ISO8601",
                errors="coerce",
                utc=True,
            )
        except (ValueError, re.error) as error:
            raise UserError(
                f"scenario.time_format cannot be used: {error}. Give one such as %d/%m/%Y."
            ) from None
        invalid, order = stamps.isna(), stamps.tz_localize(None).to_numpy("datetime64[us]").view(np.int64)
    form = f"of the form {time_format}" if time_format else "a number or a date like 2024-12-31"
    for row in np.flatnonzero(invalid).tolist():
        problem = f"{name!r} is {cells[row].strip()[:60]!r}, which is not {form}"
        problems.setdefault(row, (problem, "Give the form, as in scenario.time_format=%d/%m/%Y"))
    return order


def in_order_of_learning(names: list[str], decimal: str) -> list[str]:
    """Numbers, dates, versions and names such as day2 are sorted. Others, such as Monday, are not."""
    numbers, wrong = _cells.to_numbers(names, decimal)
    if wrong and all(map(_dates.is_date, names)):
        shown = set(map(_dates.order_shown, names)) - {None}
        if shown == {"either"}:
            return names
        numbers = _dates.to_days(names, "month_first" if "month_first" in shown else None)
    # 1.9 beside 1.10 is a version, as a number would be written 1.1 or 1.90.
    fractions = [name.partition(".")[2] for name in names]
    versions = not wrong and "10" in fractions and "9" in fractions
    if np.isfinite(numbers).all() and not versions:
        return [names[place] for place in numbers.argsort(kind="stable")]
    forms = {re.sub(r"\d+(\.\d+)*", "0", name.casefold()) for name in names}
    sortable = min(forms).count("0") == 1 or all(re.match(r"\D*\d{4}\D", name) for name in names)
    return sorted(names, key=natural_key) if sortable and len(forms) == 1 else names
