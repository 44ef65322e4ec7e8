"""The figures that a table can show, and the words that name a setting."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cl_lightning.reporting.comparison import Cell, Results, telling_keys

PREQUENTIAL = {
    "prequential_accuracy": "prequential",
    "repeat_last_label_accuracy": "no change",
    "windowed_accuracy": "windowed",
    "windowed_repeat_accuracy": "windowed no change",
    "fading_accuracy": "fading",
    "kappa": "kappa",
    "kappa_temporal": "temporal kappa",
}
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
    **PREQUENTIAL,
    "unknown_auroc": "unknown AUROC",
}
"""The shares in `results.json`, with their headings."""

COSTS = {
    "memory_bytes": ("memory MB", 1e-6),
    "train_seconds": ("training s", 1.0),
    "train_flops": ("training GFLOP", 1e-9),
}
"""Its other figures that a table can show, with their headings and the factor to those units."""

_LOWER_IS_BETTER = ("forgetting", "windowed_forgetting", *COSTS)
_REPEATS = {"learner.epochs", "learner.max_epochs", "learner.steps_per_task"}
_USUAL = (
    "validation_accuracy",
    "accuracy",
    "mean_task_accuracy",
    "mean_subclass_accuracy",
    "tracked_accuracy",
    "constant_accuracy",
    "forgetting",
    "prequential_accuracy",
    "repeat_last_label_accuracy",
    "kappa_temporal",
)


def usual_metrics(cells: Sequence[Cell]) -> list[str]:
    return [key for key in _USUAL if any(value is not None for cell in cells for value in cell.values(key))]


def main_metric(cells: Sequence[Cell]) -> str:
    """The accuracy on held-out data, unless more of the cells have a prequential one."""
    candidates = ("accuracy", "prequential_accuracy")
    return max(candidates, key=lambda key: sum(cell.mean(key) is not None for cell in cells))


def with_direction(metric: str) -> tuple[str, bool]:
    """The key, and whether lower is better. The user says so of a metric of their own with `KEY:min`."""
    return metric.removesuffix(":min"), metric.endswith(":min") or metric in _LOWER_IS_BETTER


def heading(metric: str) -> str:
    """A column's heading, with its unit."""
    return COSTS[metric][0] if metric in COSTS else f"{METRICS[metric]} %" if metric in METRICS else metric


def unit_factor(metric: str) -> float:
    """From the unit in `results.json` to the one in the heading."""
    return COSTS[metric][1] if metric in COSTS else 100 if metric in METRICS else 1


def decimals(metric: str, values: Iterable[float], usual: int = 2) -> int:
    """The `usual` number, or for a metric of the user's own, enough for four digits of the largest value."""
    largest = max((abs(value) for value in values if not math.isnan(value)), default=0)
    if metric in METRICS or metric in COSTS or not largest:
        return usual
    return max(0, 3 - math.floor(math.log10(largest)))


def cell_names(cells: Sequence[Cell]) -> dict[Cell, str]:
    """Each cell's learner, followed by what tells it from that learner's other cells."""
    return {cell: f"{cell.learner} {variant}".strip() for cell, variant in variant_names(cells).items()}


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
    models = [
        settings.get(f"learner.{key}") for key in ("features", "features.name", "network", "network.name")
    ]
    parts = [
        "iid" if settings.get("scenario.iid") else f"{settings.get('scenario.paradigm', 'data')}-incremental",
        f"{run['samples']:,} samples " + (f"in batches of {batch}" if in_batches else "in whole tasks"),
        in_batches and ("one pass" if epochs == 1 else f"{epochs} passes"),
        settings.get("learner.iterations", 1) > 1 and f"{settings['learner.iterations']} iterations a batch",
        not in_batches and not _REPEATS.isdisjoint(settings) and "many passes",
        settings.get("learner.memory_size") is not None and f"{settings['learner.memory_size']:,} exemplars",
        "learner.memory_passes" in settings and f"{settings['learner.memory_passes']} passes over them",
        settings.get("learner.augment") and "augmented",
        any(str(model).startswith("timm:") for model in models) and "pretrained",
        settings.get("init_from") and "carried on from an earlier run",
        not run["finished"] and "stopped early",
        "mixed" in run["precision"] and run["precision"].removesuffix("-mixed"),
        settings.get("scenario.si_blurry") and "Si-Blurry",
        settings.get("scenario.label_delay") and f"labels {settings['scenario.label_delay']:,} samples late",
        settings.get("evaluator.warm_up") and f"scored after the first {settings['evaluator.warm_up']:,}",
        scored_on(run),
    ]
    return ", ".join(part for part in parts if part)


def scored_on(run: Results) -> str:
    online = run.get("accuracy") is None and run.get("prequential_accuracy") is not None
    return "samples not yet learned" if online else f"{run['split']} data"
