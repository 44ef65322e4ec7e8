"""Which kind each column of a classifier's table has: what the user says, or else what its cells show."""

import shlex
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cl_lightning.data.intake import listed, warn
from cl_lightning.data.tables import column_key, infer_columns, only_dates_arrival, parse_columns
from cl_lightning.errors import DataWarning, UserError, check_choice, settings_are_typed, suggestion

Column = dict[str, Any]
"""As `infer_columns` gives it, with any of these flags.

"declared": the user has chosen its kind, and if that is "id", its cells are not stored. "late": the first
table did not have it, so later inputs need not either. "partial": it is used, and some rows lack its cell.
"""

KIND_OPTIONS = {
    "text": "text",
    "category": "categorical",
    "number": "numeric",
    "date": "dates",
    "ignore": "ignore",
}
_UPDATES_JUDGED = 3  # the largest


def is_used(column: Column) -> bool:
    return column["kind"] not in ("id", "empty")


def is_ignored(column: Column) -> bool:
    return column["kind"] == "id" and column.get("declared", False)


def reading_of(column: Column) -> tuple[Any, ...]:
    """What its values depend on, beside its cells."""
    return column["name"], column["kind"], column.get("unit"), column.get("width")


def name_in(name: Any, names: Sequence[str]) -> str | None:
    """The one of `names` that a user's spelling means."""
    return name if name in names else next((n for n in names if column_key(n) == column_key(str(name))), None)


def wish(name: str, kind: str) -> str:
    """How the user names a column's kind."""
    return (
        f"--{KIND_OPTIONS[kind]} {shlex.quote(name)}" if settings_are_typed() else f"columns={ {name: kind} }"
    )


def with_wishes(
    columns: Sequence[Column], wishes: Mapping[Any, str] | None, earlier: Mapping[Any, str] | None
) -> list[Column]:
    """With the kinds that the user names now, and without those that they no longer do."""
    by_name, wishes, earlier = {column["name"]: column for column in columns}, wishes or {}, earlier or {}
    for given in [*(name for name in earlier if name not in wishes), *wishes]:
        if (kind := wishes.get(given)) == earlier.get(given):
            continue
        if (name := name_in(given, list(by_name))) is None:
            raise UserError(
                f"The table has no column {given!r}.{suggestion(given, by_name)} Its columns are "
                f"{listed(by_name, 40)}."
            )
        column = {key: value for key, value in by_name[name].items() if key != "declared"}
        if kind is not None:
            check_choice(f"The kind of the column {name!r}", kind, KIND_OPTIONS)
            column |= {"kind": "id" if kind == "ignore" else kind, "declared": True}
        by_name[name] = column
    return list(by_name.values())


def judged(
    columns: Sequence[Column], cells: pd.DataFrame, labels: np.ndarray, updates: np.ndarray, **spelling: str
) -> list[Column]:
    """The columns with the kinds that these cells show, whose rows came with the `updates`."""
    said: dict[str, Any] = {option: [] for option in KIND_OPTIONS.values()}
    for column in columns:
        if is_ignored(column) or (column.get("late") and not column.get("declared")):
            said["ignore"].append(column["name"])
        elif column.get("declared"):
            said[KIND_OPTIONS[column["kind"]]].append(column["name"])
    dates = said.pop("dates")
    found = {column["name"]: column for column in infer_columns(cells, **said, **spelling)}
    if wrong := [name for name in dates if found[name]["kind"] not in ("date", "empty")]:
        raise UserError(f"The table has no column of dates named {wrong[0]!r}. Check its name and its cells.")
    used = [column for column in found.values() if is_used(column)]
    for column in used if any(other["kind"] != "date" for other in used) else ():
        if column["kind"] == "date" and (name := column["name"]) not in dates:
            days = parse_columns(cells, [column], **spelling)[name]
            if _dates_the_arrival(days, labels, updates):
                column["kind"] = "id"
                warn(
                    f"The dates in {name!r} are left out. They say nothing about the labels, and would tie "
                    f"later labels to their day of arrival. To use them, add {wish(name, 'date')}."
                )
    first, *others = [column for column in used if is_used(column)] or [{}]
    if not others and first.get("kind") == "category" and not first.get("declared"):
        values = parse_columns(cells, [first])[first["name"]]
        if len(set(values)) == len(values):  # categories that never repeat would teach nothing
            first["kind"] = "text"
    return [_updated(column, found[column["name"]]) for column in columns]


def judged_again(columns: Sequence[Column], *stored: Any) -> list[Column]:
    """`judged` for the cells of several files, which may spell numbers and dates in several ways."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # they were given for the first file
        try:
            return judged(columns, *stored)
        except UserError:
            found = judged(columns, *stored, decimal="point", date_order="day_first")
    return [
        new | {"order": old["order"]} if "order" in old else _without_order(new)
        for old, new in zip(columns, found, strict=True)
    ]


def _without_order(column: Column) -> Column:
    return {key: value for key, value in column.items() if key != "order"}


def _updated(column: Column, found: Column) -> Column:
    """What is known of a column's spelling stays while its kind does."""
    if column.get("declared") and found["kind"] == "empty":
        return column
    flags = {key: column[key] for key in ("declared", "late", "partial") if key in column}
    return found | column if reading_of(column) == reading_of(found) else found | flags


def _dates_the_arrival(days: np.ndarray, labels: np.ndarray, updates: np.ndarray) -> bool:
    """Whether the dates say nothing of the labels within an update, or a late label has later ones."""
    rows = pd.DataFrame({"day": days, "label": pd.factorize(labels)[0], "update": updates})
    firsts = rows.groupby("label").min()
    late = firsts["day"][firsts["update"] > updates.min()]
    if any(day > rows["day"][rows["label"] != label].median() for label, day in late.items()):
        return True
    parts = (rows[updates == update] for update in rows["update"].value_counts().index[:_UPDATES_JUDGED])
    return all(only_dates_arrival(part["day"].to_numpy(), part["label"].to_numpy()) for part in parts)
