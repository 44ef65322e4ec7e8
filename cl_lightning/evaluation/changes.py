"""What a run has done to the learner that it carried on."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import eq
from typing import Any

import numpy as np

from cl_lightning.contract import Label
from cl_lightning.evaluation.held_out import HeldOut
from cl_lightning.scenarios._own_data import OwnDataScenario

Answer = Label | None

_LOST_BELOW = 0.1
"""A label counts as wiped out when no more than this share of its right answers is left."""
_LEAST_TO_LOSE = 3
"""Fewer right answers than this can all be lost by chance."""


def uncovered_labels(events: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each old and new label of the "uncover" events, with any exemplars touched and, of those, dropped."""
    pairs: dict[tuple[Label, Label], Counter[str]] = defaultdict(Counter)
    for event in events:
        if event["event"] == "uncover":
            old, new = event.get("old_label", event.get("label")), event.get("new_label", event.get("by"))
            pairs[old, new] += Counter({key: event.get(key, 0) for key in ("exemplars", "dropped")})
    return [{"old": old, "new": new, "exemplars": None, **counts} for (old, new), counts in pairs.items()]


def sent_again(earlier: HeldOut, scenario: OwnDataScenario) -> tuple[list[Answer], np.ndarray]:
    """The label that each earlier sample now comes with, or None; and which of them were trained on."""
    curriculum = scenario.curriculum
    given: dict[int, dict[Label, None]] = defaultdict(dict)
    for samples, hashes in (
        (curriculum.source.train, scenario.train_hashes),
        (curriculum.source.test, scenario.test_hashes),
    ):
        for row in np.flatnonzero(np.isin(hashes, earlier.hashes)) if samples else ():
            assert samples is not None
            given[int(hashes[row])][curriculum.final_labels[int(samples.subclasses[row])]] = None
    # Equal rows of a table may differ in their labels, so a label stands as long as one of them has it.
    labels = [
        None if key not in given else old if old in given[key] else list(given[key])[-1]
        for key, old in zip(earlier.hashes.tolist(), earlier.labels, strict=True)
    ]
    return labels, np.isin(earlier.hashes, scenario.train_hashes)


def shift(truth: Sequence[Label], before: Sequence[Answer], after: Sequence[Answer]) -> dict[str, Any] | None:
    """The accuracy of two sets of answers; None without samples."""
    if not truth:
        return None
    shares = (sum(map(eq, answers, truth)) / len(truth) for answers in (before, after))
    return {"samples": len(truth), **dict(zip(("before", "after"), shares, strict=True))}


def lost_labels(
    labels: Sequence[Label],
    resent: Sequence[Answer],
    before: Sequence[Answer],
    after: Sequence[Answer],
    uncovered: Sequence[Mapping[str, Any]],
) -> list[Label]:
    """The labels whose samples were answered rightly before, and now nearly all have or get another."""
    had, kept = Counter[Label](), Counter[Label]()
    for label, again, then, now in zip(labels, resent, before, after, strict=True):
        had[label] += then == label
        kept[label] += now == label and again in (None, label)
    revised = {pair["old"] for pair in uncovered}
    return [
        label
        for label, count in had.items()
        if count >= (1 if label in revised else _LEAST_TO_LOSE) and kept[label] <= _LOST_BELOW * count
    ]


def compare(
    labels: Sequence[Label],
    resent: Sequence[Answer],
    before: Sequence[Answer],
    after: Sequence[Answer],
    uncovered: Sequence[Mapping[str, Any]],
) -> tuple[dict[str, Any], np.ndarray]:
    """Accuracy on earlier held-out samples before and after, and which of them have followed a revision.

    A sample that was `resent` under another label is scored against that one. For the others of an
    uncovered label the truth is unknown: moving to the new label is reported, and is not counted as a drop.
    """
    successors: dict[Label, list[Label]] = defaultdict(list)
    for pair in uncovered:
        successors[pair["old"]].append(pair["new"])
    corrected = np.array([new not in (None, old) for old, new in zip(labels, resent, strict=True)], bool)
    truth = [old if new is None else new for old, new in zip(labels, resent, strict=True)]
    right_before, right_after = (
        np.array([answer == label for answer, label in zip(answers, truth, strict=True)], bool)
        for answers in (before, after)
    )
    in_doubt = np.array(
        [old in successors and new is None for old, new in zip(labels, resent, strict=True)], bool
    )
    moved = in_doubt & np.array(
        [answer in successors.get(label, ()) for answer, label in zip(after, labels, strict=True)], bool
    )

    def figures(chosen: np.ndarray) -> dict[str, Any] | None:
        if not chosen.any():
            return None
        shares = {"before": float(right_before[chosen].mean()), "after": float(right_after[chosen].mean())}
        return {"samples": int(chosen.sum()), **shares}

    revised = []
    for old, new in successors.items():
        chosen = in_doubt & np.array([label == old for label in labels], bool)
        if found := figures(chosen):
            revised.append({"label": old, **found, "new_labels": new, "moved": float(moved[chosen].mean())})
    counted = ~corrected & ~moved
    lost = int(right_before[counted].sum()) - int(right_after[counted].sum())
    return {
        "unrevised": figures(~corrected & ~in_doubt),
        "revised": revised,
        "corrected": figures(corrected),
        "drop": lost / int(counted.sum()) if counted.any() else 0.0 if labels else None,
    }, moved
