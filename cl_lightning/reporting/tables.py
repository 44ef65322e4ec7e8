"""The figures that a table can show, and the words that name a setting."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cl_lightning.reporting._comparison import Cell, telling_keys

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


def usual_metrics(cells: Sequence[Cell]) -> list[str]:
    return [key for key in _USUAL if any(value is not None for cell in cells for value in cell.values(key))]


def heading(metric: str) -> str:
    """A column's heading, with its unit."""
    return COSTS[metric][0] if metric in COSTS else f"{METRICS[metric]} %"


def unit_factor(metric: str) -> float:
    """From the unit in `results.json` to the one in the heading."""
    return COSTS[metric][1] if metric in COSTS else 100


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
        f"{run['split']} data",
    ]
    return ", ".join(part for part in parts if part)
