"""What `init_from` adds to a run: edited labels, the held-out samples handed on, and what changed."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from cl_lightning.config import build
from cl_lightning.config.resolve import OWN_DATA, Config
from cl_lightning.contract import Label
from cl_lightning.data.intake import warn
from cl_lightning.errors import UserError, check_number
from cl_lightning.evaluation.held_out import HeldOut, read_held_out, write_held_out
from cl_lightning.learners import Learner, LedgerLearner
from cl_lightning.memory import ReplayMemory
from cl_lightning.reporting import RunFolder
from cl_lightning.runs._gate import why_failed, why_incomplete
from cl_lightning.runtime.checkpoints import write_checkpoint
from cl_lightning.scenarios import OwnDataScenario, Scenario
from cl_lightning.serving import judge

_TEST_BATCH = 256


class Inheritance:
    """The learner of the run `init_from`, with `remove` and then `rename` applied to it."""

    def __init__(self, config: Config) -> None:
        self.run = RunFolder.existing(config["init_from"])
        self.learner, self.checkpoint = build.load_learner(self.run, config)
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
    if reason := why_incomplete(earlier):
        # A run on the user's files hands its held-out samples on only when it ends.
        if earlier.read_config()["scenario"].get("_family_") in OWN_DATA and not earlier.held_out.exists():
            raise UserError(reason)
        warn(reason)
    if reason := why_failed(earlier):
        warn(reason)
    if config.get("max_drop") is not None:
        check_number(
            "max_drop, a share such as 0.02 for two points,", config["max_drop"], at_least=0, below=1
        )
    read_held_out(earlier.held_out)  # to find damage now


def check_gate_has_data(config: Config, scenario: Scenario) -> None:
    if config.get("max_drop") is None or _has_own_test(scenario):
        return
    if len(read_held_out(RunFolder(config["init_from"]).held_out)[0]) == 0:
        raise UserError(
            f"max_drop needs held-out samples from earlier runs, and {config['init_from']} has none. A run "
            "on a folder or a table keeps them when it ends, unless its holdout is 0. Give scenario.test, "
            "or leave max_drop out."
        )


def conclude(run: RunFolder, config: Config, learner: Learner, scenario: Scenario) -> dict[str, Any]:
    """Keep the held-out samples for later runs. Returns "data", "proposed" and "changes" of the results."""
    own = scenario if isinstance(scenario, OwnDataScenario) else None
    results: dict[str, Any] = {}
    inherited = HeldOut.empty()
    if config["init_from"] and (
        RunFolder(config["init_from"]).checkpoint.exists() or config.get("max_drop") is not None
    ):
        results["changes"], inherited = _changes(Inheritance(config), learner, own)
    elif config["init_from"]:
        warn(f"{config['init_from']} is gone, so this run cannot say what it changed.")
    if own is not None:
        results["data"] = {**own.data_summary, "features": config["learner"].get("features")}
        results["proposed"] = _revisions(learner, learner.steps_seen - own.position.steps, "proposed")
    _hand_on(run, inherited if own is None else inherited.joined(HeldOut.of(own)), learner)
    return results


def edit_labels(run: RunFolder, config: Config) -> None:
    """A run without data: the earlier learner under its edited labels."""
    check_carrying_on(config)
    earlier = Inheritance(config)
    held_out = earlier.held_out()
    with run.claimed():
        run.check_free()
        run.write_config(config)
        _hand_on(run, held_out, earlier.learner)
        state = {"state_dict": earlier.learner.state_dict(), "callbacks": {}}
        write_checkpoint({**earlier.checkpoint, **state}, run.checkpoint)


class _Answered(NamedTuple):
    label: Label
    before: Label | None
    after: Label | None
    excused: bool = False


def _changes(
    earlier: Inheritance, learner: Learner, scenario: OwnDataScenario | None
) -> tuple[dict[str, Any], HeldOut]:
    """The entry "changes" of the results, and the inherited samples that are still good for testing.

    A label is judged on the user's test data or, if they have none of it, on the inherited samples.
    """
    known = earlier.learner.classes
    uncovered = _revisions(learner, earlier.learner.steps_seen, "applied")
    revisions = {(pair["old"], pair["new"]) for pair in uncovered}
    tests = (
        _on_test(scenario, earlier.learner, learner)
        if scenario is not None and _has_own_test(scenario)
        else []
    )
    inherited, still_good = _on_held_out(earlier, learner, scenario, revisions)
    tested = {sample.label for sample in tests}
    inherited = [sample for sample in inherited if sample.label not in tested]
    truth, before, after, excused = list(zip(*tests, *inherited, strict=True)) or [()] * 4
    revised = {old for old, _ in revisions}
    verdict = judge(truth, before, after, known=known, revised=revised, excused=excused)
    checked = set(truth)
    # Without samples to test on, a revision that took a label's last stored sample has wiped it out.
    emptied = revised & (_stored_labels(earlier.learner) - _stored_labels(learner)) - checked
    source = "test_and_held_out" if tests and inherited else "test" if tests else "unrevised"
    figures = {"samples": verdict.samples, "before": verdict.before, "after": verdict.after}
    return {
        **earlier.edits(),
        "new_labels": [label for label in learner.classes if label not in known],
        "uncovered": [pair for pair in uncovered if pair["old"] in known],
        source: figures if verdict.samples else None,
        "set_aside": sum(excused),
        "drop": verdict.drop,
        "lost_labels": verdict.lost_labels + [label for label in known if label in emptied],
        "unchecked_labels": [label for label in known if label not in checked and label not in emptied],
    }, still_good


def _revisions(learner: Learner, since: int, status: str) -> list[dict[str, Any]]:
    """The old and new labels of the revisions after a step, with any exemplars touched and dropped."""
    # Of a revision that has a number, only the latest estimate counts.
    latest = {
        event.get("revision", -place): event
        for place, event in enumerate(learner.events, 1)
        if event["step"] > since and (event["event"] == "uncover" or "revision" in event)
    }
    pairs: dict[tuple[Any, Any], Counter[str]] = defaultdict(Counter)
    for event in latest.values():
        if event.get("status", "applied") == status:
            old, new = event.get("old_label", event.get("label")), event.get("new_label", event.get("by"))
            pairs[old, new] += Counter({key: event.get(key, 0) for key in ("exemplars", "dropped")})
    return [{"old": old, "new": new, "exemplars": None, **counts} for (old, new), counts in pairs.items()]


def _stored_labels(learner: Learner) -> set[Label | None]:
    if isinstance(learner, LedgerLearner):
        return learner.stored_labels()
    memories = (module for module in learner.modules() if isinstance(module, ReplayMemory))
    return {learner.label_of(index) for each in memories for index in each.classes_in(each.slots()).tolist()}


def _has_own_test(scenario: Scenario) -> bool:
    """Whether the test samples are the user's own choice, and not a share of the training data."""
    if not isinstance(scenario, OwnDataScenario):
        return False
    return bool(scenario.data_summary["test"]) and not scenario.data_summary["holdout"]


def _on_test(scenario: Scenario, earlier: Learner, learner: Learner) -> list[_Answered]:
    """Both learners' answers to the test samples of the earlier one's labels."""
    samples, rows = scenario.held_out("test")
    labels, known = scenario.curriculum.final_labels, set(earlier.classes)
    rows = rows[np.isin(samples.subclasses[rows], [key for key in labels if labels[key] in known])]
    before, after = [], []
    for x in samples.read_ahead(rows[at : at + _TEST_BATCH] for at in range(0, len(rows), _TEST_BATCH)):
        before += earlier.predict(x)
        after += learner.predict(x)
    return list(map(_Answered, [labels[key] for key in samples.subclasses[rows].tolist()], before, after))


def _on_held_out(
    earlier: Inheritance,
    learner: Learner,
    scenario: OwnDataScenario | None,
    revisions: Collection[tuple[Label, Label]],
) -> tuple[list[_Answered], HeldOut]:
    """Both learners' answers to the inherited samples, and those samples that the next run inherits.

    A sample is excused if it was trained on, was sent again under another label, or has followed a revision.
    """
    held_out, answered, still_good = earlier.held_out(), [], []
    answers = (each.predict(held_out.x) for each in (earlier.learner, learner))
    for label, before, after, again, trained_on in zip(
        held_out.labels, *answers, *held_out.sent_again(scenario), strict=True
    ):
        corrected, followed = again not in (None, label), again is None and (label, after) in revisions
        # A correction takes the sample from its label, even if the learner lags behind.
        answered.append(
            _Answered(label, before, again if corrected else after, trained_on or corrected or followed)
        )
        still_good.append(again is None and not followed)
    return answered, held_out.select(np.array(still_good, bool))


def _hand_on(run: RunFolder, held_out: HeldOut, learner: Learner) -> None:
    if len(held_out):
        known = set(learner.classes)
        answerable = torch.tensor([label in known for label in held_out.labels])
        best = learner.scores(held_out.x).amax(1)[answerable] if known else torch.empty(0)
        write_held_out(run.held_out, held_out, best)
