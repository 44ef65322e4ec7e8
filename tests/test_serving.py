import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score

from cl_lightning import UserError
from cl_lightning.serving import Model, evaluate, judge, predict, rejection_threshold
from support import ROOT

SCORES = np.array([[0.1, 0.7, 0.2], [0.4, 0.4, -np.inf], [-np.inf] * 3])
MODEL = Model(["a", 7, "c"], SCORES.__getitem__)
BATCHES = [(["x", "y"], [0, 1]), (["z"], [2])]


def test_it_needs_neither_torch_nor_lightning():
    code = "import sys, cl_lightning.serving; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


def test_labels_are_ranked_and_one_that_is_ruled_out_is_never_given():
    assert list(predict(MODEL, "row", BATCHES)) == [
        ["row", "label", "score"],
        ["x", 7, 0.7],
        ["y", "a", 0.4],
        ["z", None, -np.inf],
    ]
    header, _, tied, _ = predict(MODEL, "file", BATCHES, top=9)
    assert header == ["file", "label", "score", "label_2", "score_2", "label_3", "score_3"]
    assert tied == ["y", "a", 0.4, 7, 0.4, None, -np.inf]


def test_an_unfamiliar_sample_has_no_label_and_keeps_its_best_guess():
    wary = Model(MODEL.classes, MODEL.scores, lambda x, scores: scores.max(1) > 0.5)
    header, familiar, strange, _ = predict(wary, "row", BATCHES, top=2)
    assert header[-1] == "best_guess"
    assert (familiar, strange) == (["x", 7, 0.7, "c", 0.2, 7], ["y", None, 0.4, 7, 0.4, "a"])


def test_the_threshold_keeps_its_rate_even_with_few_samples():
    draws = np.random.default_rng(0).random((4000, 20))
    rejected = [row[-1] < rejection_threshold(row[:-1], 0.1) for row in draws]
    assert np.mean(rejected) == pytest.approx(0.1, abs=0.015)
    with pytest.raises(UserError, match="at least 19 held-out samples to calibrate, and there are 18"):
        rejection_threshold(draws[0, :18], 0.05)
    with pytest.raises(UserError, match="below 1"):
        rejection_threshold(draws[0], 5)


@pytest.mark.filterwarnings("ignore:y_pred contains")
def test_evaluate_compares_labels_as_text_and_names_those_that_the_model_lacks():
    scores = evaluate(MODEL, [([0, 0, 1], ["7", "new", "a"]), ([2], ["a"])])
    assert (scores["samples"], scores["accuracy"], scores["unlearned_labels"]) == (4, 0.5, ["new"])
    assert scores["balanced_accuracy"] == balanced_accuracy_score(["7", "new", "a", "a"], ["7", "7", "a", ""])
    assert scores["labels"]["a"] == {"samples": 2, "accuracy": 0.5, "precision": 1, "mistaken_for": ""}
    with pytest.raises(UserError, match="no labelled sample"):
        evaluate(MODEL, [])


@given(st.lists(st.tuples(*[st.sampled_from("abc")] * 3, st.booleans()), min_size=1))
def test_the_gate_counts_the_unexcused_samples_of_earlier_labels(samples):
    truth, before, after, excused = zip(*samples, strict=True)
    verdict = judge(truth, before, after, known="ab", excused=excused)
    counted = [sample for sample in samples if sample[0] != "c" and not sample[3]]
    losses = sum((label == then) - (label == now) for label, then, now, _ in counted)
    assert verdict.samples == len(counted)
    assert verdict.drop == (pytest.approx(losses / len(counted)) if counted else None)


@pytest.mark.parametrize(
    ("before", "after", "revised", "lost"),
    [
        ("aaaa", "bbbb", "", True),
        ("aaaa", "abbb", "a", False),  # a partial revision
        ("abbb", "bbbb", "", False),  # chance
        ("abbb", "bbbb", "a", True),
        ("bbbb", "bbbb", "a", False),  # it was lost before
    ],
)
def test_when_a_label_counts_as_wiped_out(before, after, revised, lost):
    verdict = judge("aaaa", before, after, known="ab", revised=revised, excused=[True] * 4)
    assert verdict.lost_labels == ["a"] * lost
    assert ("Nearly all samples of 'a'" in verdict.failure(0.5)) == lost


def test_a_drop_of_exactly_the_limit_passes_and_nothing_to_compare_on_fails():
    verdict = judge("a" * 50, "a" * 50, "a" * 49 + "b", known="a")
    assert verdict.failure(0.02) is None and verdict.failure(None) is None
    assert "falls by 2.00 points, and the limit is 1.9" in verdict.failure(0.019)
    assert "cannot be measured" in judge([], [], [], known="a").failure(0.02)
