"""Tables of mean and spread over seeds, as rows of text with a header."""

import json
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from cl_lightning.reporting._comparison import (
    Cell,
    Results,
    baselines,
    gather,
    paired_difference,
    telling_keys,
)
from cl_lightning.reporting._published import describe, published
from cl_lightning.reporting.text import aligned

Table = list[list[str]]

METRICS = {
    "validation_accuracy": "validation",
    "accuracy": "accuracy",
    "balanced_accuracy": "label mean",
    "mean_task_accuracy": "task mean",
    "mean_subclass_accuracy": "subclass mean",
    "tracked_accuracy": "tracked",
    "constant_accuracy": "constant",
    "anytime_accuracy": "anytime",
    "average_incremental_accuracy": "incremental",
    "worst_case_accuracy": "worst case",
    "min_accuracy": "minimum",
    "forgetting": "forgetting",
    "backward_transfer": "backward transfer",
    "forward_transfer": "forward transfer",
    "windowed_forgetting": "windowed forgetting",
    "windowed_plasticity": "windowed plasticity",
    "prequential_accuracy": "prequential",
    "unknown_auroc": "unknown AUROC",
}
"""The shares in `results.json`, with their headings."""

COSTS = {"memory_bytes": ("memory MB", 1e-6), "train_seconds": ("training s", 1.0)}
"""Its other figures that a table can show, with their headings and the factor to those units."""

_REPEATS = {"learner.epochs", "learner.max_epochs", "learner.steps_per_task"}
_USUAL = (
    "validation_accuracy",
    "accuracy",
    "mean_task_accuracy",
    "mean_subclass_accuracy",
    "tracked_accuracy",
    "constant_accuracy",
    "forgetting",
)


def mean_and_spread(values: Sequence[float | None], factor: float = 100) -> str:
    """By default in percent, with the sample standard deviation if there is more than one value."""
    known = [factor * value for value in values if value is not None]
    if len(known) < len(values) or not known:
        return "n/a"
    return f"{statistics.mean(known):.2f}" + (f" ± {statistics.stdev(known):.2f}" if len(known) > 1 else "")


def sweep_table(runs: Iterable[Results]) -> str:
    """One row for each setting, with a column for each key that tells rows apart."""
    cells = gather(runs)
    keys = [
        "learner",
        "scenario",
        *dict.fromkeys(key for keys in telling_keys(cells).values() for key in keys),
    ]
    metrics = usual_metrics(cells)
    rows = [
        [*(cell.settings.get(key, "") for key in keys), len(cell.runs), *_figures(cell, metrics)]
        for cell in cells
    ]
    return aligned([[*keys, "seeds", *_headings(metrics)], *rows])


def usual_metrics(cells: Sequence[Cell]) -> list[str]:
    return [key for key in _USUAL if any(value is not None for cell in cells for value in cell.values(key))]


def results_table(
    cells: Sequence[Cell], metrics: Sequence[str], preset_of: Callable[[str, str], Mapping[str, Any]]
) -> Table:
    """`preset_of(learner, scenario)` gives the values beside which a published figure may stand."""
    variants = variant_names(cells)
    header = ["scenario", "learner", "settings", "seeds", *_headings(metrics), "published %", "protocol"]
    rows = [
        [
            *(cell.scenario, cell.learner, variants[cell], str(len(cell.runs))),
            *_figures(cell, metrics),
            *(describe(published(cell.settings, preset_of(cell.learner, cell.scenario))), protocol(cell)),
        ]
        for cell in cells
    ]
    return _without_empty_columns([header, *rows])


def differences_table(cells: Sequence[Cell], metric: str, baseline: str | None) -> Table:
    """Each cell against its baseline, seed by seed. Empty if no two cells share a stream and a seed."""
    variants, rows = variant_names(cells), []
    for cell, other in baselines(cells, baseline).items():
        if gap := paired_difference(cell, other, metric):
            width = gap.half_width
            ends = () if width is None else (gap.mean - width, gap.mean + width)
            interval = " to ".join(f"{100 * end:+.2f}" for end in ends) or "n/a"
            names = (f"{each.learner} {variants[each]}".strip() for each in (cell, other))
            rows.append([cell.scenario, *names, str(gap.pairs), f"{100 * gap.mean:+.2f}", interval])
    header = ["scenario", "learner", "against", "pairs", f"{METRICS[metric]}, points", "95% interval"]
    return [header, *rows] if rows else []


def variant_names(cells: Sequence[Cell]) -> dict[Cell, str]:
    """What tells each cell from its like."""
    return {cell: spell(cell.settings, keys) for cell, keys in telling_keys(cells).items()}


def spell(settings: Mapping[str, Any], keys: Iterable[str]) -> str:
    def value_of(key: str) -> str:
        value = settings[key]
        return (
            value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        )

    return " ".join(f"{key.removeprefix('learner.')}={value_of(key)}" for key in keys if key in settings)


def protocol(cell: Cell) -> str:
    """What the learner was given and what it was scored on, in a few words."""
    settings, run = cell.settings, next(iter(cell.runs.values()))
    epochs, batch = settings.get("scenario.epochs", 1), settings.get("scenario.batch_size", 1)
    in_batches = run["samples"] <= batch * run["steps"]
    features = settings.get("learner.features", settings.get("learner.features.name"))
    parts = [
        "iid" if settings.get("scenario.iid") else f"{settings.get('scenario.paradigm', 'data')}-incremental",
        f"{run['samples']:,} samples " + (f"in batches of {batch}" if in_batches else "in whole tasks"),
        in_batches and ("one pass" if epochs == 1 else f"{epochs} passes"),
        settings.get("learner.iterations", 1) > 1 and f"{settings['learner.iterations']} iterations a batch",
        not in_batches and not _REPEATS.isdisjoint(settings) and "many passes",
        "learner.memory_size" in settings and f"{settings['learner.memory_size']:,} exemplars",
        settings.get("learner.augment") and "augmented",
        str(features).startswith("timm:") and "pretrained",
        settings.get("init_from") and "carried on from an earlier run",
        not run["finished"] and "stopped early",
        "mixed" in run["precision"] and run["precision"].removesuffix("-mixed"),
        f"{run['split']} data",
    ]
    return ", ".join(part for part in parts if part)


def _headings(metrics: Sequence[str]) -> list[str]:
    return [COSTS[key][0] if key in COSTS else f"{METRICS[key]} %" for key in metrics]


def _figures(cell: Cell, metrics: Sequence[str]) -> list[str]:
    return [mean_and_spread(cell.values(key), COSTS[key][1] if key in COSTS else 100) for key in metrics]


def _without_empty_columns(table: Table) -> Table:
    columns = [column for column in zip(*table, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*columns, strict=True)]
