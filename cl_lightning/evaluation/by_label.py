"""The score of a list of answers, label by label."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def score_labels(truth: Iterable[Any], answers: Iterable[Any]) -> dict[str, Any]:
    """The accuracy, and under "labels" each true label's figures. Labels are compared as text.

    A label's `accuracy` is its recall. `mistaken_for` is its commonest wrong answer, with "" for "unknown".
    """
    from sklearn.metrics import confusion_matrix  # slow to import

    right, given = list(map(str, truth)), ["" if answer is None else str(answer) for answer in answers]
    names = list(dict.fromkeys([*right, *given, ""]))
    counts = confusion_matrix(right, given, labels=names)
    hits, sizes, claims = counts.diagonal().tolist(), counts.sum(1).tolist(), counts.sum(0).tolist()
    np.fill_diagonal(counts, 0)
    labels: dict[str, dict[str, Any]] = {
        names[row]: {
            "samples": sizes[row],
            "accuracy": hits[row] / sizes[row],
            "precision": hits[row] / claims[row] if claims[row] else None,
            "mistaken_for": names[counts[row].argmax()] if counts[row].any() else None,
        }
        for row in np.flatnonzero(sizes)
    }
    return {
        "samples": len(right),
        "accuracy": sum(hits) / len(right),
        "balanced_accuracy": sum(each["accuracy"] for each in labels.values()) / len(labels),
        "constant_accuracy": max(sizes) / len(right),
        "labels": labels,
    }
