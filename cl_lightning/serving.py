"""Using a trained model of any kind: its answers, their score, and the gate that an update must pass.

Labels are compared as text, since a file's "7" is a model's 7. An answer of None is "unknown".
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from cl_lightning.errors import UserError, check_count, check_number

_LOST_BELOW = 0.1
"""A label is wiped out when no more than this share of its right answers is left."""
_LEAST_TO_LOSE = 3
"""Fewer right answers than this can all be lost by chance."""
_MOST_NAMED = 5


@dataclass(frozen=True)
class Model:
    """All that `predict` and `evaluate` need of a learner or a classifier."""

    classes: Sequence[Any]
    scores: Callable[[Any], np.ndarray]
    """From a batch to a column for each class. Higher is likelier, and -inf rules a class out."""
    familiar: Callable[[Any, np.ndarray], np.ndarray] | None = None
    """From a batch and its scores to which samples get an answer. Without it, all do."""

    def ranked(self, x: Any, top: int) -> Iterator[tuple[Any, list[tuple[Any, float]]]]:
        """For each sample its answer, and its `top` labels with their scores. A tie goes to the earlier."""
        scores, labels = self.scores(x), [*self.classes, None]
        familiar = np.ones(len(scores), bool) if self.familiar is None else self.familiar(x, scores)
        columns = (-scores).argsort(1, kind="stable")[:, :top]
        best = np.take_along_axis(scores, columns, 1)
        columns[best == -np.inf] = -1
        for places, values, is_familiar in zip(columns.tolist(), best.tolist(), familiar, strict=True):
            ranking = [(labels[place], value) for place, value in zip(places, values, strict=True)]
            yield ranking[0][0] if is_familiar else None, ranking

    def answers(self, x: Any) -> list[Any]:
        return [answer for answer, _ in self.ranked(x, 1)]


def predict(
    model: Model, heading: str, batches: Iterable[tuple[Sequence[Any], Any]], top: int = 1
) -> Iterator[list[Any]]:
    """A header, and a row for each sample, as they come.

    Args:
        model: It has at least one class.
        heading: The name of the first column, such as "row" or "file".
        batches: The samples' names for that column, and their inputs.
        top: The runners-up follow up to this rank.
    """
    top = min(check_count("top", top, at_least=1), len(model.classes))
    header = [heading, "label", "score"]
    header += [f"{name}_{rank}" for rank in range(2, top + 1) for name in ("label", "score")]
    if model.familiar is not None and top > 1:
        header.append("best_guess")  # or the runners-up of an unknown row would lack their winner

    def rows_of(names: Sequence[Any], x: Any) -> Iterator[list[Any]]:
        for name, (answer, ranking) in zip(names, model.ranked(x, top), strict=True):
            guess, *others = chain.from_iterable(ranking)
            yield [name, answer, *others, guess][: len(header)]

    rows = chain.from_iterable(rows_of(names, x) for names, x in batches)
    first = list(islice(rows, 1))  # before the header, so that a file that is refused yields nothing
    return chain([header], first, rows)


def rejection_threshold(held_out: Any, false_rejection: float) -> float:
    """The value that a further sample falls below with probability `false_rejection` at most.

    `held_out` has a value, such as the best score, for each of some samples that were not learned from.
    """
    rate = check_number("The false-rejection rate", false_rejection, above=0, below=1)
    rank = math.floor(rate * (len(held_out) + 1) + 1e-9)
    if rank == 0:
        raise UserError(
            f"A false-rejection rate of {rate} takes at least {math.ceil(1 / rate - 1)} held-out samples to "
            f"calibrate, and there are {len(held_out)}. Choose a higher rate, or give more samples."
        )
    return float(sorted(held_out.tolist())[min(rank, len(held_out)) - 1])


def evaluate(model: Model, batches: Iterable[tuple[Any, Iterable[Any]]]) -> dict[str, Any]:
    """`score_labels` on batches of inputs and true labels, and the labels that the model does not have."""
    truth: list[Any] = []
    answers: list[Any] = []
    for x, labels in batches:
        truth += labels
        answers += model.answers(x)
    if not truth:
        raise UserError("There is no labelled sample to score. Give data that have some.")
    scores, known = score_labels(truth, answers), set(map(str, model.classes))
    return {**scores, "unlearned_labels": [label for label in scores["labels"] if label not in known]}


def score_labels(truth: Iterable[Any], answers: Iterable[Any]) -> dict[str, Any]:
    """The accuracy, and under "labels" each true label's figures.

    A label's `accuracy` is its recall. `mistaken_for` is its commonest wrong answer, with "" for "unknown".
    """
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    given: Counter[str] = Counter()
    for label, answer in zip(_texts(truth), _texts(answers), strict=True):
        rows[label][answer] += 1
        given[answer] += 1
    labels: dict[str, dict[str, Any]] = {}
    for label, row in rows.items():
        labels[label] = {
            "samples": row.total(),
            "accuracy": row[label] / row.total(),
            "precision": row[label] / given[label] if given[label] else None,
            "mistaken_for": next((answer for answer, _ in row.most_common(2) if answer != label), None),
        }
    return {
        "samples": given.total(),
        "accuracy": sum(row[label] for label, row in rows.items()) / given.total(),
        "balanced_accuracy": sum(each["accuracy"] for each in labels.values()) / len(labels),
        "constant_accuracy": max(row.total() for row in rows.values()) / given.total(),
        "labels": labels,
    }


@dataclass(frozen=True)
class Verdict:
    """How an update has done on the samples whose labels were known before it."""

    samples: int
    before: float | None
    after: float | None
    """The accuracies; None without samples."""
    lost_labels: list[Any]
    """The labels that the update has wiped out."""

    @property
    def drop(self) -> float | None:
        return None if self.before is None or self.after is None else self.before - self.after

    def failure(self, max_drop: float | None) -> str | None:
        """Why the update must not be used, in whole sentences; None if it may, or if there is no limit."""
        return gate_failure(self.drop, self.lost_labels, max_drop)


def judge(
    truth: Sequence[Any],
    before: Sequence[Any],
    after: Sequence[Any],
    *,
    known: Collection[Any],
    revised: Collection[Any] = (),
    excused: Sequence[bool] | None = None,
) -> Verdict:
    """The gate. Compare the answers before and after an update with the true labels.

    Args:
        truth, before, after: For each sample, its label and both answers.
        known: The labels before the update. Only their samples count, so a gain on a new label hides no loss.
        revised: The labels that the update removed or took samples from. Their loss is no chance, so a
            single sample shows it.
        excused: Which samples stay out of the accuracies, as their labels may be out of date. They still
            show that a label is wiped out.
    """
    labels = np.array(_texts(truth), object)
    was_right, is_right = (np.array(_texts(answers), object) == labels for answers in (before, after))
    had, kept, revised = Counter(labels[was_right]), Counter(labels[is_right]), set(_texts(revised))
    names = dict(zip(_texts(known), known, strict=True))
    lost = [
        label
        for name, label in names.items()
        if had[name] >= (1 if name in revised else _LEAST_TO_LOSE) and kept[name] <= _LOST_BELOW * had[name]
    ]
    counted = np.array([name in names for name in labels], bool)
    if excused is not None:
        counted &= ~np.array(excused, bool)
    if not counted.any():
        return Verdict(0, None, None, lost)
    return Verdict(
        int(counted.sum()), float(was_right[counted].mean()), float(is_right[counted].mean()), lost
    )


def gate_failure(drop: float | None, lost_labels: Sequence[Any], max_drop: float | None) -> str | None:
    """`Verdict.failure`, from figures that were stored."""
    if max_drop is None:
        return None
    failures = []
    if drop is not None and drop > max_drop + 1e-9:
        failures.append(f"Accuracy falls by {100 * drop:.2f} points, and the limit is {100 * max_drop:g}.")
    if lost_labels:
        names = ", ".join(repr(str(label)) for label in lost_labels[:_MOST_NAMED])
        more = f" and {len(lost_labels) - _MOST_NAMED:,} more" if len(lost_labels) > _MOST_NAMED else ""
        failures.append(
            f"Nearly all samples of {names}{more} now get another label. If that is meant, rename or remove "
            "the label."
        )
    elif drop is None:
        failures.append("A drop cannot be measured, as there is no test sample of an earlier label.")
    return " ".join(failures) or None


def _texts(labels: Iterable[Any]) -> list[str]:
    return ["" if label is None else str(label) for label in labels]
