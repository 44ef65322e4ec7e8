"""Whether a run is fit to be used: it has ended, and it has passed its `max_drop`."""

import shlex
from collections.abc import Mapping
from typing import Any

from cl_lightning.config.resolve import Config, only_edits_labels
from cl_lightning.errors import UserError
from cl_lightning.reporting import RunFolder
from cl_lightning.serving import gate_failure


def check_gate(config: Config, results: Mapping[str, Any], run: RunFolder) -> None:
    if failure := _failure(config, results):
        raise UserError(
            f"The run fails its max_drop. {failure} Keep using {config['init_from']}; {run.path} is there to "
            "inspect."
        )


def why_failed(run: RunFolder) -> str | None:
    """A message, if `run` has ended and failed its `max_drop`."""
    config = run.read_config()
    if config.get("max_drop") is None or not run.results_file.exists():
        return None
    if not (failure := _failure(config, run.read_results())):
        return None
    return f"{run.path} failed its max_drop check, and {config['init_from']} may be better. {failure}"


def why_incomplete(run: RunFolder) -> str | None:
    """A message, if `run` has a checkpoint but was interrupted or is still going."""
    if run.results_file.exists() or not run.checkpoint.exists() or only_edits_labels(run.read_config()):
        return None
    return (
        f"{run.path} has not ended, so its learner may have seen only part of its data. Wait for it, or "
        f"finish it with resume={shlex.quote(str(run.path))}."
    )


def _failure(config: Config, results: Mapping[str, Any]) -> str | None:
    if (changes := results.get("changes")) is None:
        return None
    return gate_failure(changes["drop"], changes["lost_labels"], config.get("max_drop"))
