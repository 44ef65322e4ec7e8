"""Whether a run is fit to be used: it has ended, and it has passed its `max_drop`."""

import shlex
from collections.abc import Mapping
from typing import Any

from cl_lightning.config._resolve import Config, only_edits_labels
from cl_lightning.errors import UserError
from cl_lightning.reporting import RunFolder
from cl_lightning.reporting.text import percent, some


def gate_failures(limit: float | None, changes: Mapping[str, Any] | None) -> list[str]:
    """A sentence for each way in which the entry "changes" of a run's results fails `max_drop=limit`."""
    if limit is None or changes is None:
        return []
    failures, drop, test = [], changes["drop"], changes.get("test")
    allowed = f"and max_drop allows {100 * limit:.2f}"
    if drop is None and test is None:
        failures.append("max_drop cannot be checked, as no earlier held-out sample is left to compare on.")
    if drop is not None and drop > limit:
        failures.append(f"Accuracy on earlier held-out data fell by {100 * drop:.2f} points, {allowed}.")
    if test and (fall := round(test["before"] - test["after"], 12)) > limit:
        failures.append(
            f"Accuracy on your test data fell by {100 * fall:.2f} points, from {percent(test['before'])} "
            f"to {percent(test['after'])}, {allowed}."
        )
    if lost := changes.get("lost_labels"):
        failures.append(
            f"Nearly all samples of {some(list(map(repr, lost)), 5)} now get another label, and max_drop "
            "allows no label to be wiped out. If that is meant, say so with rename or remove."
        )
    return failures


def check_gate(config: Config, results: Mapping[str, Any], run: RunFolder) -> None:
    if failures := gate_failures(config.get("max_drop"), results.get("changes")):
        raise UserError(
            f"{' '.join(failures)} Keep using {config['init_from']}; {run.path} is there to inspect."
        )


def why_failed(run: RunFolder) -> str | None:
    """A message, if `run` has ended and failed its `max_drop`."""
    config = run.read_config()
    if config.get("max_drop") is None or not run.results_file.exists():
        return None
    if not (failures := gate_failures(config["max_drop"], run.read_results().get("changes"))):
        return None
    return f"{run.path} failed its max_drop check, and {config['init_from']} may be better. {failures[0]}"


def why_incomplete(run: RunFolder) -> str | None:
    """A message, if `run` has a checkpoint but was interrupted or is still going."""
    if run.results_file.exists() or not run.checkpoint.exists() or only_edits_labels(run.read_config()):
        return None
    return (
        f"{run.path} has not ended, so its learner may have seen only part of its data. Wait for it, or "
        f"finish it with resume={shlex.quote(str(run.path))}."
    )
