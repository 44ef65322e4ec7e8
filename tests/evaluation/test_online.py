"""Test-then-train figures, late labels and compute."""

from operator import eq

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from cl_lightning import UserError
from cl_lightning.evaluation import Evaluator
from cl_lightning.evaluation._prequential import Prequential
from cl_lightning.learners import CoPE, Finetune, Learner, LedgerLearner
from cl_lightning.runtime import Checkpointer
from cl_lightning.runtime.checkpoints import read_checkpoint, write_checkpoint
from cl_lightning.scenarios import CustomScenario, GeneratedScenario, Scenario, StreamScenario
from cl_lightning.testing import assert_same_state
from support import blobs, fit, needs_stream

LABELS = np.random.default_rng(0).integers(3, size=100).repeat(3).tolist()


class Witness(Learner):
    """Its input is a sample's number. It notes how many samples it had learned when asked about each."""

    def __init__(self):
        super().__init__()
        self.asked = {}

    def learn(self, x, y):
        pass

    def forward(self, x):
        return torch.zeros(len(x), self.num_classes)

    def predict(self, x):
        self.asked.update(dict.fromkeys(x[:, 0].int().tolist(), self.samples_seen))
        return [0] * len(x)


def numbered(iterable=False, **options):
    samples = [([float(number)], label) for number, label in enumerate(LABELS)]
    if iterable:
        return Scenario.from_iterable(iter(samples), **options)
    return Scenario.from_tasks([samples], shuffle=False, **options)


def results_of(learner, scenario, **options):
    fit(learner, scenario, evaluator := Evaluator(**options))
    return evaluator.results()


@pytest.mark.parametrize("delay", [0, 5])
def test_the_figures_are_rivers_on_the_same_predictions(delay):
    river = pytest.importorskip("river.api")
    answers = np.where(np.random.default_rng(1).random(300) < 0.7, LABELS, 1).tolist()
    ours = Prequential(window=40, fading=0.9, delay=delay, warm_up=delay + 1)
    ours.add(answers, LABELS, [True] * 300)
    theirs = {
        "prequential_accuracy": river.metrics.Accuracy(),
        "kappa": river.metrics.CohenKappa(),
        "windowed_accuracy": river.utils.Rolling(river.metrics.Accuracy, 40),
    }
    fading = river.stats.EWMean(1 - 0.9)
    for label, answer in list(zip(LABELS, answers, strict=True))[delay + 1 :]:
        fading.update(float(label == answer))
        for metric in theirs.values():
            metric.update(label, answer)
    samples, baseline = [({}, label) for label in LABELS], river.dummy.NoChangeClassifier()
    theirs["repeat_last_label_accuracy"] = river.evaluate.progressive_val_score(
        samples, baseline, river.metrics.Accuracy(), delay=delay + 1
    )
    expected = {key: metric.get() for key, metric in theirs.items()} | {"fading_accuracy": fading.get()}
    right, repeats = expected["prequential_accuracy"], expected["repeat_last_label_accuracy"]
    expected["kappa_temporal"] = (right - repeats) / (1 - repeats)
    assert {key: ours.figures()[key] for key in expected} == pytest.approx(expected)


def test_fading_weighs_each_sample_by_its_age_and_kappa_is_undefined_for_one_label():
    scored = Prequential(window=2, fading=0.5, delay=0, warm_up=1)
    scored.add([None, 1, 1, 0], [1, 1, 1, 1], [True] * 4)
    assert scored.figures()["fading_accuracy"] == pytest.approx((0.25 + 0.5) / 1.75)
    assert (scored.figures()["windowed_accuracy"], scored.figures()["kappa_temporal"]) == (0.5, None)


@pytest.mark.parametrize("iterable", [False, True])
@pytest.mark.parametrize(("batch_size", "delay"), [(1, 0), (1, 3), (7, 0), (7, 10), (7, 400)])
def test_a_sample_is_predicted_with_exactly_the_batches_whose_labels_have_come(batch_size, delay, iterable):
    learner, scenario = Witness(), numbered(iterable, batch_size=batch_size, label_delay=delay)
    results = results_of(learner, scenario, prequential=None if delay else True)
    assert learner.asked == {
        number: max(0, number - delay) // batch_size * batch_size for number in range(300)
    }
    assert results["prequential_accuracy"] == LABELS.count(0) / 300
    assert results["repeat_last_label_accuracy"] == sum(map(eq, LABELS, LABELS[delay + 1 :])) / 300


def test_repeating_the_last_label_has_its_published_score_on_electricity():
    needs_stream("electricity")
    results = results_of(Witness(), StreamScenario(source="electricity", batch_size=5000))
    assert results["repeat_last_label_accuracy"] == pytest.approx(0.853, abs=0.0005)


def test_a_delay_changes_nothing_that_is_learned_and_a_resumed_run_has_the_same_figures(tmp_path):
    def run(*callbacks, delay=25, **options):
        evaluator = Evaluator(sliding_window=30, flops=True)
        scenario = GeneratedScenario(length=100, label_delay=delay, seed=0)
        return fit(Finetune(hidden_sizes=[4]), scenario, evaluator, *callbacks, **options), evaluator

    learner, whole = run()
    assert_same_state(run(delay=0)[0], learner)
    for steps in (1, 8):
        run(Checkpointer(tmp_path), max_steps=steps)
        resumed = run(ckpt_path=tmp_path / "last.ckpt")[1]
        assert (resumed.results(), resumed.history) == (whole.results(), whole.history)


def test_the_counts_of_the_first_release_go_on_and_give_no_baseline(tmp_path):
    whole = results_of(Witness(), numbered(), prequential=True)
    fit(Witness(), numbered(), Evaluator(prequential=True), Checkpointer(tmp_path), max_steps=4)
    checkpoint = read_checkpoint(tmp_path / "last.ckpt")
    state = checkpoint["callbacks"]["Evaluator"]
    for holder in (state, *state["records"]):
        holder["prequential"] = [40, LABELS[:40].count(0), 0]
    write_checkpoint(checkpoint, tmp_path / "last.ckpt")
    fit(Witness(), numbered(), evaluator := Evaluator(prequential=True), ckpt_path=tmp_path / "last.ckpt")
    assert evaluator.results()["prequential_accuracy"] == whole["prequential_accuracy"]
    assert evaluator.results()["repeat_last_label_accuracy"] is None


def test_a_sample_that_was_trained_on_is_not_scored():
    once = results_of(Witness(), numbered(), prequential=True)
    assert (
        results_of(Witness(), numbered(epochs=3), prequential=True)["kappa_temporal"]
        == once["kappa_temporal"]
    )
    twice = CustomScenario("gauss", [{0: 0}, {0: 1}], batch_size=1000)  # the same samples in both tasks
    assert results_of(Witness(), twice, prequential=True)["prequential_accuracy"] == 1


@pytest.mark.parametrize(
    ("scenario", "evaluator", "message"),
    [
        ({"label_delay": 5}, {"prequential": False}, "only in the prequential figures"),
        ({}, {"warm_up": 10}, "Set evaluator.prequential=true"),
        ({"label_delay": 5, "epochs": 2}, {}, "passes once"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(scenario, evaluator, message):
    with pytest.raises(UserError, match=message):
        results_of(Witness(), numbered(**scenario), **evaluator)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_flops_are_those_of_torchs_counter_and_leave_out_evaluation(optimizer):
    learner = Finetune(hidden_sizes=[8], optimizer=optimizer, lr=0.001)
    scenario = Scenario.from_tasks([blobs("ab")], blobs("ab"))
    results = results_of(learner, scenario, flops=True, every=1, prequential=True)
    with FlopCounterMode(display=False) as counter:
        learner.network(torch.zeros(40, 6)).sum().backward()
    assert results["train_flops"] == counter.get_total_flops()


def test_counting_flops_changes_no_weight_and_gives_null_outside_torch():
    scenario = Scenario.from_tasks([blobs("ab"), blobs("cd")])
    counted = fit(CoPE(hidden_sizes=[8]), scenario, Evaluator(flops=True))
    assert_same_state(counted, fit(CoPE(hidden_sizes=[8]), scenario))
    assert results_of(LedgerLearner(), scenario, flops=True)["train_flops"] is None
