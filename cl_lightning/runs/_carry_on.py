"""What `init_from` adds to a run: edited labels, the held-out samples handed on, and what changed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from cl_lightning.config import _build
from cl_lightning.config._resolve import OWN_DATA, Config
from cl_lightning.contract import Label
from cl_lightning.data.intake import warn
from cl_lightning.errors import UserError, check_number
from cl_lightning.evaluation.changes import Answer, compare, sent_again, uncovered_labels
from cl_lightning.evaluation.held_out import HeldOut, read_held_out, write_held_out
from cl_lightning.learners import Learner
from cl_lightning.reporting import RunFolder
from cl_lightning.runtime.checkpoints import write_checkpoint
from cl_lightning.scenarios import Scenario
from cl_lightning.scenarios._own_data import OwnDataScenario


class Inheritance:
    """The learner of the run `init_from`, with `remove` and then `rename` applied to it."""

    def __init__(self, config: Config) -> None:
        self.run = RunFolder.existing(config["init_from"])
        self.learner, self.checkpoint = _build.load_learner(self.run, config)
        known = {str(label): label for label in self.learner.classes}
        self.removed = [known.get(name, name) for name in dict.fromkeys(map(str, config.get("remove") or ()))]
        for label in self.removed:
            self.learner.remove_label(label)
        pairs = config.get("rename") or ()
        self.renamed: dict[Label, Label] = {
            known.get(str(old), str(old)): known.get(str(new), str(new))
            for old, new in (pairs.items() if isinstance(pairs, Mapping) else pairs)
        }
        if len(self.renamed) < len(pairs):
            raise UserError("rename gives a label two new names. Keep one.")
        self.learner.rename_labels(self.renamed)

    def held_out(self) -> HeldOut:
        return read_held_out(self.run.held_out)[0].relabelled(self.renamed, self.removed)

    def edits(self) -> dict[str, Any]:
        renamed = [[old, new] for old, new in self.renamed.items()]
        return {"since": str(self.run.path), "renamed": renamed, "removed": self.removed}


def check_carrying_on(config: Config) -> None:
    """Refuse before training what would otherwise fail after it."""
    if not config["init_from"]:
        for key in ("rename", "remove", "max_drop"):
            if config.get(key) is not None:
                raise UserError(f"{key} applies to the learner of an earlier run. Add init_from=RUN.")
        return
    earlier = RunFolder(config["init_from"])
    if reason := _build.why_incomplete(earlier):
        # A run on the user's files hands its held-out samples on only when it ends.
        if earlier.read_config()["scenario"].get("_family_") in OWN_DATA and not earlier.held_out.exists():
            raise UserError(reason)
        warn(reason)
    if config.get("max_drop") is not None:
        check_number(
            "max_drop, a share such as 0.02 for two points,", config["max_drop"], at_least=0, below=1
        )
    held_out, _ = read_held_out(earlier.held_out)  # even without max_drop, to find damage now
    if len(held_out) == 0 and config.get("max_drop") is not None:
        raise UserError(
            f"max_drop needs held-out samples from earlier runs, and {earlier.path} has none. A run on a "
            "folder or a table keeps them when it ends, unless its holdout is 0. Leave max_drop out."
        )


def check_drop(config: Config, results: Mapping[str, Any], run: RunFolder) -> None:
    limit, drop = config.get("max_drop"), results.get("changes", {}).get("drop")
    if limit is None or "changes" not in results:
        return
    if drop is None:
        raise UserError("max_drop cannot be checked, as no earlier held-out sample is left to compare on.")
    if drop > limit:
        raise UserError(
            f"Accuracy on earlier held-out data fell by {100 * drop:.2f} points, and max_drop allows "
            f"{100 * limit:.2f}. Keep using {config['init_from']}; {run.path} is there to inspect."
        )


def conclude(run: RunFolder, config: Config, learner: Learner, scenario: Scenario) -> dict[str, Any]:
    """Keep the held-out samples for later runs. Returns the entries "data" and "changes" of the results."""
    own = scenario if isinstance(scenario, OwnDataScenario) else None
    results, inherited = {}, HeldOut.empty()
    if config["init_from"] and (
        RunFolder(config["init_from"]).checkpoint.exists() or config.get("max_drop") is not None
    ):
        results["changes"], inherited = _changes(Inheritance(config), learner, own)
    elif config["init_from"]:
        warn(f"{config['init_from']} is gone, so this run cannot say what it changed.")
    if own is not None:
        results["data"] = {**own.data_summary, "features": config["learner"].get("features")}
    _hand_on(run, inherited if own is None else inherited.joined(HeldOut.of(own)), learner)
    return results


def edit_labels(run: RunFolder, config: Config) -> dict[str, Any]:
    """A run without data: the earlier learner under its edited labels. Returns what changed."""
    check_carrying_on(config)
    earlier = Inheritance(config)
    held_out = earlier.held_out()
    with run.claimed():
        if run.has_progress:
            raise UserError(f"{run.path} holds another run. Choose a new output_dir.")
        run.write_config(config)
        _hand_on(run, held_out, earlier.learner)
        state = {"state_dict": earlier.learner.state_dict(), "callbacks": {}}
        write_checkpoint({**earlier.checkpoint, **state}, run.checkpoint)
    return earlier.edits()


def _changes(
    earlier: Inheritance, learner: Learner, scenario: OwnDataScenario | None
) -> tuple[dict[str, Any], HeldOut]:
    """The changes, and those of the earlier held-out samples that are still good for testing."""
    first_step, known = earlier.learner.steps_seen, set(earlier.learner.classes)
    uncovered = uncovered_labels(event for event in learner.events if event["step"] > first_step)
    held_out = earlier.held_out()
    resent: list[Answer] = [None] * len(held_out)
    trained_on = np.zeros(len(held_out), bool)
    if scenario is not None and len(held_out):
        resent, trained_on = sent_again(held_out, scenario)
    if trained_on.any():
        held_out, resent = held_out.select(~trained_on), [resent[row] for row in np.flatnonzero(~trained_on)]
    before, after = (each.predict(held_out.x) for each in (earlier.learner, learner))
    figures, moved = compare(held_out.labels, resent, before, after, uncovered)
    changes = {
        **earlier.edits(),
        "new_labels": [label for label in learner.classes if label not in known],
        "uncovered": [pair for pair in uncovered if pair["old"] in known],
        **figures,
        "now_trained_on": int(trained_on.sum()),
    }
    return changes, held_out.select(~moved & np.array([label is None for label in resent], bool))


def _hand_on(run: RunFolder, held_out: HeldOut, learner: Learner) -> None:
    if len(held_out):
        known = set(learner.classes)
        answerable = torch.tensor([label in known for label in held_out.labels])
        best = learner.scores(held_out.x).amax(1)[answerable] if known else torch.empty(0)
        write_held_out(run.held_out, held_out, best)
