"""Mean and spread over seeds, for runs that differ in nothing else."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from cl_lightning._arguments import flatten
from cl_lightning.reporting.text import aligned

_COLUMNS = {
    "validation_accuracy": "validation",
    "accuracy": "accuracy",
    "mean_task_accuracy": "task mean",
    "mean_subclass_accuracy": "subclass mean",
    "tracked_accuracy": "tracked",
    "constant_accuracy": "constant",
    "forgetting": "forgetting",
}


def group_by_settings(runs: Iterable[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """Runs, as the contents of their `results.json`, gathered by everything but the seed."""
    groups = defaultdict(list)
    for run in runs:
        groups[json.dumps(_settings(run), sort_keys=True)].append(run)
    return list(groups.values())


def mean_and_spread(values: Sequence[float | None]) -> str:
    """In percent, with the sample standard deviation if there is more than one value."""
    known = [100 * value for value in values if value is not None]
    if len(known) < len(values) or not known:
        return "n/a"
    return f"{statistics.mean(known):.2f}" + (f" ± {statistics.stdev(known):.2f}" if len(known) > 1 else "")


def sweep_table(runs: Iterable[dict[str, Any]]) -> str:
    """One row for each setting, showing the keys that tell it from other rows of its learner and scenario."""
    groups = group_by_settings(runs)
    settings = [_settings(group[0]) for group in groups]
    peers = defaultdict(list)
    for setting in settings:
        peers[setting["learner"], setting["scenario"]].append(setting)
    keys = ["learner", "scenario"]
    for alike in peers.values():
        for key in dict.fromkeys(key for setting in alike for key in setting):
            if key not in keys and any(setting.get(key) != alike[0].get(key) for setting in alike):
                keys.append(key)
    columns = [key for key in _COLUMNS if any(run.get(key) is not None for group in groups for run in group)]
    rows = [
        [
            *(setting.get(key, "") for key in keys),
            len(group),
            *(mean_and_spread([run.get(key) for run in group]) for key in columns),
        ]
        for setting, group in zip(settings, groups, strict=True)
    ]
    return aligned([[*keys, "seeds", *(f"{_COLUMNS[key]} %" for key in columns)], *rows])


def _settings(run: dict[str, Any]) -> dict[str, Any]:
    return {**flatten(run["settings"]), "learner": run["learner"], "scenario": run["scenario"]}
