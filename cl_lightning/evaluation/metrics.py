"""Continual-learning metrics as pure functions. NaN marks a missing input, and None an undefined result.

`matrix[i][j]` is the accuracy on task j after training on task i. `traces[t][j]` is the accuracy on task j
at the t-th evaluation.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def defined_mean(values: Any) -> float | None:
    """The mean of the values that are not NaN or None."""
    array = np.asarray(values, float)
    known = array[~np.isnan(array)]
    return float(known.mean()) if known.size else None


def average_incremental_accuracy(matrix: Any) -> float | None:
    """The mean, over tasks, of the accuracy on the tasks up to that one."""
    return defined_mean([defined_mean(row[: task + 1]) for task, row in enumerate(np.asarray(matrix, float))])


def forgetting(matrix: Any) -> float | None:
    """For each task but the last, its best accuracy before the end less its final one. May be negative."""
    matrix = np.asarray(matrix, float)
    return defined_mean([matrix[task:-1, task].max() - matrix[-1, task] for task in range(len(matrix) - 1)])


def backward_transfer(matrix: Any) -> float | None:
    """For each task but the last, its final accuracy less the one just after it was learned."""
    matrix = np.asarray(matrix, float)
    return defined_mean([matrix[-1, task] - matrix[task, task] for task in range(len(matrix) - 1)])


def forward_transfer(matrix: Any, baseline: Any) -> float | None:
    """For each task but the first, its accuracy just before it was learned less its `baseline`."""
    matrix, baseline = np.asarray(matrix, float), np.asarray(baseline, float)
    return defined_mean([matrix[task - 1, task] - baseline[task] for task in range(1, len(matrix))])


def min_accuracy(traces: Any, tasks: Sequence[int]) -> float | None:
    """For each earlier task, its lowest accuracy since it ended. `tasks[t]` was being learned at time t."""
    traces, during = np.asarray(traces, float), np.asarray(tasks)
    return defined_mean([traces[during > task, task].min() for task in range(tasks[-1])])


def worst_case_accuracy(traces: Any, tasks: Sequence[int]) -> float | None:
    """The present accuracy on the present task and `min_accuracy` on the others, all tasks weighted alike."""
    traces, during = np.asarray(traces, float), np.asarray(tasks)
    lowest = [traces[during > task, task].min() for task in range(tasks[-1])]
    return defined_mean([*lowest, traces[-1, tasks[-1]]])


def windowed_forgetting(traces: Any, window: int) -> float | None:
    """For each task, the largest drop between two of any `window` consecutive evaluations."""
    traces = np.asarray(traces, float)
    drops = [np.fmax.reduce(traces[:-gap] - traces[gap:]) for gap in range(1, min(window, len(traces)))]
    return defined_mean(np.maximum(np.fmax.reduce(drops), 0)) if drops else None


def windowed_plasticity(traces: Any, window: int) -> float | None:
    """As `windowed_forgetting`, for the largest rise."""
    return windowed_forgetting(-np.asarray(traces, float), window)


def auroc(positives: Any, negatives: Any) -> float | None:
    """The chance that a positive has a higher score than a negative; a tie counts half."""
    if len(positives) == 0 or len(negatives) == 0:
        return None
    from sklearn.metrics import roc_auc_score  # slow to import

    truth = np.repeat([True, False], [len(positives), len(negatives)])
    # A sample that every class rules out scores -inf, which scikit-learn refuses. Only ranks matter.
    ranks = np.unique(np.concatenate([positives, negatives]), return_inverse=True)[1]
    return float(roc_auc_score(truth, ranks))


def kappa(accuracy: float, baseline: float) -> float | None:
    """The share of a baseline's errors that are avoided. Against chance agreement, it is Cohen's kappa."""
    return (accuracy - baseline) / (1 - baseline) if baseline < 1 else None


def chance_agreement(labels: Mapping[Any, int], answers: Mapping[Any, int]) -> float:
    """The accuracy of answering at random, from the counts of each true label and of each answer."""
    return sum(count * answers.get(label, 0) for label, count in labels.items()) / sum(labels.values()) ** 2


def recovery(accuracies: Any, samples: Sequence[int], before: float) -> int | None:
    """The first of `samples` at which the accuracy is back at 95% of `before`; None if it never is."""
    recovered = np.flatnonzero(np.asarray(accuracies, float) >= 0.95 * before)
    return int(samples[recovered[0]]) if len(recovered) else None
