"""The score of a list of answers, label by label."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any


def score_labels(truth: Iterable[Any], answers: Iterable[Any]) -> dict[str, Any]:
    """The accuracy, and under "labels" each true label's figures. Labels are compared as text.

    A label's `accuracy` is its recall. `mistaken_for` is its commonest wrong answer, with "" for "unknown".
    """
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    given: Counter[str] = Counter()
    for label, answer in zip(map(str, truth), answers, strict=True):
        answer = "" if answer is None else str(answer)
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
