"""A report's tables as DataFrames. Figures keep the units of `results.json`, and NaN where undefined."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from cl_lightning.reporting._published import published
from cl_lightning.reporting.comparison import Cell, baselines, figure_of, paired_difference
from cl_lightning.reporting.tables import COSTS, METRICS, cell_names, main_metric, protocol, variant_names

Presets = Callable[[str, str], Mapping[str, Any]]
"""Gives, for a learner and a scenario, the values beside which a published figure may stand."""


def results_frame(cells: Sequence[Cell], metrics: Sequence[str], preset_of: Presets | None) -> pd.DataFrame:
    """Without `preset_of`, there are no published figures."""
    variants, rows = variant_names(cells), []
    for cell in cells:
        figure = published(cell.settings, preset_of(cell.learner, cell.scenario)) if preset_of else None
        mean, spread = (None if percent is None else percent / 100 for percent in figure or (None, None))
        rows.append(
            {
                **{"scenario": cell.scenario, "learner": cell.learner, "settings": variants[cell]},
                "seeds": len(cell.runs),
                **over_seeds(cell, metrics),
                **_numbers({"published": mean, "published_std": spread}),
                "protocol": protocol(cell),
            }
        )
    return pd.DataFrame(rows)


def differences_frame(cells: Sequence[Cell], metric: str, baseline: str | None) -> pd.DataFrame:
    """Each cell against its baseline, seed by seed. Empty if no two cells share a stream and a seed."""
    names, rows = cell_names(cells), []
    for cell, other in baselines(cells, baseline, main_metric(cells)).items():
        if gap := paired_difference(cell, other, metric):
            width = float("nan") if gap.half_width is None else gap.half_width
            ends = gap.mean - width, gap.mean + width
            rows.append([cell.scenario, names[cell], names[other], gap.pairs, gap.mean, *ends])
    return pd.DataFrame(
        rows, columns=["scenario", "learner", "against", "pairs", "difference", "low", "high"]
    )


def runs_frame(cells: Sequence[Cell], metrics: Sequence[str]) -> pd.DataFrame:
    variants = variant_names(cells)
    return pd.DataFrame(
        {
            **{"scenario": cell.scenario, "learner": cell.learner, "settings": variants[cell], "seed": seed},
            **_numbers({metric: figure_of(run, metric) for metric in (*METRICS, *COSTS, *metrics)}),
            "path": run.get("path"),
        }
        for cell in cells
        for seed, run in cell.runs.items()
    )


def ranks_frame(means: pd.DataFrame, lower_is_better: bool) -> pd.DataFrame:
    """From `[learner, stream]`: the mean rank and the first places of the learners that met every stream."""
    complete = means.dropna(axis=1, how="all").dropna()
    ranks = (complete if min(complete.shape) > 1 else complete[:0]).rank(ascending=lower_is_better)
    columns = {
        "streams": ranks.count(axis=1),
        "mean_rank": ranks.mean(axis=1),
        "best": ranks.eq(ranks.min()).sum(axis=1),
    }
    return pd.DataFrame(columns).sort_values("mean_rank", kind="stable").reset_index()


def over_seeds(cell: Cell, metrics: Sequence[str]) -> dict[str, float]:
    """Each metric's mean under its own name, and its standard deviation under that name with `_std`."""
    figures = {}
    for metric in metrics:
        figures.update({metric: cell.mean(metric), f"{metric}_std": cell.spread(metric)})
    return _numbers(figures)


def _numbers(figures: Mapping[str, float | None]) -> dict[str, float]:
    return {key: float("nan") if value is None else float(value) for key, value in figures.items()}
