"""From a report's DataFrames to rows of text with a header, for people and for spreadsheets."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import isnan

import pandas as pd

from cl_lightning.reporting._formats import Rows
from cl_lightning.reporting.tables import METRICS, decimals, heading, unit_factor


def plus_minus(mean: float, spread: float, places: int = 2) -> str:
    if isnan(mean):
        return "n/a"
    return f"{mean:.{places}f}" + ("" if isnan(spread) else f" ± {spread:.{places}f}")


def results_rows(results: pd.DataFrame, metrics: Sequence[str], apart: bool = False) -> Rows:
    """With `apart`, each mean and each deviation has a column of its own."""
    columns = {key: list(map(str, results[key])) for key in ("scenario", "learner", "settings", "seeds")}
    for metric in [*metrics, *(["published"] if results["published"].notna().any() else [])]:
        title, factor = (heading(metric), unit_factor(metric)) if metric in metrics else ("published %", 100)
        means, spreads = (factor * results[key] for key in (metric, f"{metric}_std"))
        places = decimals(metric, means) if metric in metrics else 2
        if apart:
            columns[title] = _numbers(means, f".{places}f")
            columns[f"{title.rpartition(' ')[0] or title} std"] = _numbers(spreads, f".{places}f")
        else:
            show = partial(plus_minus, places=places) if metric in metrics else _as_published
            columns[title] = list(map(show, means, spreads))
    if not any(columns["settings"]):
        del columns["settings"]
    return _rows({**columns, "protocol": list(results["protocol"])})


def differences_rows(differences: pd.DataFrame, metric: str, apart: bool = False) -> Rows:
    """With `apart`, each end of the interval has a column of its own. No rows at all for an empty table."""
    columns = {key: list(map(str, differences[key])) for key in ("scenario", "learner", "against", "pairs")}
    factor, form = unit_factor(metric), f"+.{decimals(metric, differences['difference'])}f"
    gaps, lows, highs = (_numbers(factor * differences[key], form) for key in ("difference", "low", "high"))
    columns[f"{METRICS[metric]}, points" if metric in METRICS else metric] = gaps
    if apart:
        columns.update({"95% interval low": lows, "95% interval high": highs})
    else:
        ends = zip(lows, highs, strict=True)
        columns["95% interval"] = [f"{low} to {high}" if low else "n/a" for low, high in ends]
    return _rows(columns) if gaps else []


def ranks_rows(ranks: pd.DataFrame) -> Rows:
    """No rows at all for an empty table."""
    columns = {key: list(map(str, ranks[key])) for key in ("learner", "streams")}
    columns.update({"mean rank": _numbers(ranks["mean_rank"]), "best on": list(map(str, ranks["best"]))})
    return _rows(columns) if len(ranks) else []


def _as_published(mean: float, spread: float) -> str:
    """A paper's whole numbers get no decimals that it did not give."""
    whole = all(isnan(value) or abs(value - round(value)) < 1e-9 for value in (mean, spread))
    return "" if isnan(mean) else plus_minus(mean, spread or float("nan"), 0 if whole else 2)


def _numbers(values: pd.Series, form: str = ".2f") -> list[str]:
    return ["" if isnan(value) else format(value, form) for value in values]


def _rows(columns: Mapping[str, Sequence[str]]) -> Rows:
    return [list(columns), *zip(*columns.values(), strict=True)]
