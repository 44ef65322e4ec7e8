import pytest
from hypothesis import given
from hypothesis import strategies as st

from cl_lightning.evaluation import metrics

MATRIX = [[0.6, 0.1, 0.0], [0.8, 0.9, 0.2], [0.5, 0.7, 0.9]]


def test_the_worked_matrix():
    assert metrics.average_incremental_accuracy(MATRIX) == pytest.approx(0.7167, abs=1e-4)
    assert metrics.forgetting(MATRIX) == pytest.approx(0.25)
    assert metrics.backward_transfer(MATRIX) == pytest.approx(-0.15)
    assert metrics.forward_transfer(MATRIX, [0, 0, 0]) == pytest.approx(0.15)
    assert metrics.forward_transfer(MATRIX, [0, 0.1, 0.1]) == pytest.approx(0.05)


def test_the_worked_trace():
    traces, tasks = [[0.2, 0], [0.9, 0], [0.4, 0.5], [0.7, 0.8], [0.8, 0.9]], [0, 1, 1, 1, 1]
    assert metrics.min_accuracy(traces, tasks) == pytest.approx(0.4)
    assert metrics.worst_case_accuracy(traces, tasks) == pytest.approx(0.65)
    first = [[0.9], [0.4], [0.7], [0.8]]
    assert metrics.windowed_forgetting(first, 2) == pytest.approx(0.5)
    assert metrics.windowed_plasticity(first, 3) == pytest.approx(0.4)


@given(st.lists(st.floats(0, 1), min_size=2, max_size=12), st.integers(2, 14))
def test_windowed_forgetting_is_the_largest_drop_within_the_window(trace, window):
    drops = [a - b for i, a in enumerate(trace) for b in trace[i : i + window]]
    assert metrics.windowed_forgetting([[value] for value in trace], window) == pytest.approx(max(drops))


def test_what_is_undefined_is_none_and_what_is_missing_is_skipped():
    assert metrics.forgetting([[0.9]]) is None
    assert metrics.backward_transfer([[0.9]]) is None
    assert metrics.forward_transfer([[0.9]], [0]) is None
    assert metrics.min_accuracy([[0.9]], [0]) is None
    assert metrics.windowed_forgetting([[0.9]], 5) is None
    assert metrics.forgetting([[None, 0.1, 0], [None, 0.9, 0], [None, 0.7, 1]]) == pytest.approx(0.2)


def test_recovery_is_the_first_return_to_95_percent():
    assert metrics.recovery([0.1, 0.75, 0.77, 0.2], [10, 20, 30, 40], before=0.8) == 30
    assert metrics.recovery([0.1], [10], before=0.8) is None


SCORES = st.lists(st.sampled_from([float("-inf"), -1.0, 0.0, 0.5]), min_size=1, max_size=6)


@given(SCORES, SCORES)
def test_auroc_is_the_share_of_pairs_in_order_with_ties_as_half(positives, negatives):
    wins = [(a > b) + (a == b) / 2 for a in positives for b in negatives]
    assert metrics.auroc(positives, negatives) == pytest.approx(sum(wins) / len(wins))
