"""A learner whose every answer is known beforehand, so that each figure has one right value."""

import json

import numpy as np
import pytest
import torch
from pytorch_lightning.loggers import Logger

from cl_lightning import UserError
from cl_lightning.data import Samples, Source
from cl_lightning.evaluation import Evaluator
from cl_lightning.learners import CoPE, Learner
from cl_lightning.scenarios import CustomScenario, Scenario, SplitScenario
from support import blobs, fit


def source(test_counts=(10, 10, 20, 40)):
    def samples(counts):
        subclasses = np.repeat(np.arange(4), counts)
        return Samples(torch.tensor(subclasses, dtype=torch.float32)[:, None], subclasses)

    return Source(samples(20), samples(test_counts), list("abcd"))


class Lookup(Learner):
    """Answers with the label last seen on that input, for up to `keep` inputs; else with its first class."""

    def __init__(self, keep=4, revises=True):
        super().__init__()
        self.keep, self.revises, self.table = keep, revises, {}

    def learn(self, x, y):
        for key, index in zip(x[:, 0].tolist(), y.tolist(), strict=True):
            if self.revises or key not in self.table:
                self.table[key] = index
        self.table = dict(sorted(self.table.items())[-self.keep :])

    def forward(self, x):
        answers = torch.tensor([self.table.get(key, 0) for key in x[:, 0].tolist()])
        return torch.nn.functional.one_hot(answers, self.num_classes).float()


def evaluated(learner, scenario, trainer=None, **options):
    evaluator = Evaluator(**options)
    fit(learner, scenario, evaluator, **(trainer or {}))
    json.dumps(evaluator.results(), allow_nan=False)
    return evaluator.results(), evaluator.history


def test_the_accuracies_weigh_samples_labels_tasks_or_subclasses():
    # It forgets a and b, and then calls both by the first label, which is a's.
    results, history = evaluated(Lookup(keep=2), SplitScenario(source(), shuffle=False))
    assert results["subclass_accuracy"] == {"a": 1, "b": 0, "c": 1, "d": 1}
    assert results["accuracy"] == 70 / 80
    assert results["balanced_accuracy"] == results["mean_task_accuracy"] == 0.75
    assert results["constant_accuracy"] == 0.5
    assert results["task_matrix"] == [[1, 0], [0.5, 1]]
    assert (results["forgetting"], results["backward_transfer"], results["forward_transfer"]) == (
        0.5,
        -0.5,
        0,
    )
    assert (results["min_accuracy"], results["worst_case_accuracy"]) == (0.5, 0.75)
    assert results["anytime_accuracy"] == (1 + 70 / 80) / 2
    assert results["prequential_accuracy"] is results["validation_accuracy"] is None
    assert [(row["samples"], row["accuracy"], row["subclass/d"]) for row in history] == [
        (40, 1, None),
        (80, 0.875, 1),
    ]


def test_the_history_can_cover_all_concepts_every_few_batches():
    _, history = evaluated(Lookup(), SplitScenario(source(), shuffle=False), every=3, concepts="all")
    assert [(row["step"], row["accuracy"]) for row in history] == [(3, 0.25), (4, 0.25), (6, 0.5), (8, 1)]


def test_with_task_ids_a_sample_competes_only_among_its_tasks_labels():
    class Biased(Lookup):
        def forward(self, x):
            return super().forward(x) + 10 * (torch.arange(self.num_classes) >= 2)

    for paradigm, accuracy in {"class": 0.75, "task": 1}.items():
        assert evaluated(Biased(), SplitScenario(source(), paradigm=paradigm))[0]["accuracy"] == accuracy


def revising(**options):
    return CustomScenario(source(), [{"a": 0, "b": 0, "c": 1}, {"b": 1}], tracked="b", **options)


@pytest.mark.parametrize(("labels", "first"), [("current", 1), ("final", 0.75)])
def test_a_revised_label_is_scored_as_valid_now_or_finally(labels, first):
    results, history = evaluated(Lookup(), revising(), labels=labels, every=100)
    assert [row["accuracy"] for row in history] == [first, 1]
    assert results["tracked_accuracy"] == results["drift"][0]["accuracy_after"] == 1
    assert (results["drift"][0]["recovery_samples"], results["drift"][0]["old_label_share"]) == (20, 0)


def test_a_missed_revision_counts_as_drift_and_not_as_forgetting():
    results, _ = evaluated(Lookup(revises=False), revising(), every=1)
    assert results["worst_case_accuracy"] == results["mean_task_accuracy"] < 1
    assert (results["accuracy"], results["balanced_accuracy"]) == (0.75, pytest.approx(5 / 6))
    assert results["forgetting"] == results["backward_transfer"] == results["windowed_forgetting"] == 0
    assert results["drift"] == [
        {
            "task": 2,
            "subclasses": ["b"],
            "accuracy_before": 1,
            "accuracy_after": 0,
            "drop": 1,
            "recovered": False,
            "recovery_samples": None,
            "old_label_share": 1,
            "unchanged_loss": 0,
        }
    ]


def test_prequential_accuracy_predicts_before_learning():
    results, _ = evaluated(Lookup(), SplitScenario(source(), shuffle=False), prequential=True)
    assert results["prequential_accuracy"] == 0.5


def test_a_blurred_revision_has_no_before():
    (drift,) = evaluated(Lookup(), revising(blur=0.3), every=1)[0]["drift"]
    assert drift["accuracy_before"] is drift["drop"] is drift["recovery_samples"] is None
    assert drift["accuracy_after"] == 1


def test_a_learner_that_waits_for_whole_tasks_has_no_anytime_accuracy_between_them():
    class Patient(Lookup):
        horizon = "task"

    results, _ = evaluated(Patient(), SplitScenario(source()), every=1)
    assert (results["anytime_accuracy"], results["windowed_forgetting"], results["accuracy"]) == (
        None,
        None,
        1,
    )
    assert evaluated(Patient(), SplitScenario(source()))[0]["anytime_accuracy"] == 1


@pytest.mark.parametrize("options", [{"iid": True}, {"classes_per_task": 4}])
def test_one_task_has_no_forgetting(options):
    results, _ = evaluated(Lookup(), SplitScenario(source(), **options))
    assert results["mean_task_accuracy"] == 1
    assert results["forgetting"] is results["forward_transfer"] is results["min_accuracy"] is None


def test_missing_test_data_give_null_and_never_zero():
    results, _ = evaluated(Lookup(), SplitScenario(source((10, 10, 0, 0))))
    assert (results["accuracy"], results["task_accuracy"], results["subclass_accuracy"]["c"]) == (
        1,
        [1, None],
        None,
    )
    results, _ = evaluated(CoPE(), Scenario.from_tasks([blobs("ab"), blobs("c")]))
    assert results["accuracy"] is results["forgetting"] is results["anytime_accuracy"] is None


def test_the_validation_split_can_stand_in_for_the_test_set():
    results, _ = evaluated(
        Lookup(keep=2), SplitScenario(source(), validation=0.25, shuffle=False), split="validation"
    )
    assert results["accuracy"] == results["validation_accuracy"] == 0.75
    with pytest.raises(UserError, match="needs a validation split"):
        evaluated(Lookup(), SplitScenario(source()), split="validation")


def test_test_sets_for_each_task_and_labels_never_taught():
    def task(*pairs):
        return [([float(x)], label) for x, label in pairs]

    tasks = [task((0, "no"), (1, "yes")), task((2, "no"), (3, "yes"))]
    results, _ = evaluated(Lookup(keep=2), Scenario.from_tasks(tasks, tasks, shuffle=False))
    assert results["task_matrix"] == [[1, 0.5], [0.5, 1]]
    results, history = evaluated(Lookup(), Scenario.from_tasks(tasks, task((0, "no"), (9, "maybe"))))
    assert (results["accuracy"], history[-1]["accuracy"]) == (0.5, 1)


def test_an_iterable_is_scored_on_the_labels_that_have_arrived():
    samples = [([float(key)], key) for key in range(3) for _ in range(10)]
    results, history = evaluated(Lookup(), Scenario.from_iterable(iter(samples), samples), every=1)
    assert [(row["accuracy"], row["subclass/2"]) for row in history] == [(1, None), (1, None), (1, 1)]
    assert (results["finished"], results["steps"]) == (True, 3)


def test_a_run_stopped_early_has_results():
    results, history = evaluated(Lookup(), SplitScenario(source(), shuffle=False), {"max_steps": 6})
    assert (results["finished"], results["steps"], results["accuracy"]) == (False, 6, 0.5)
    assert [row["step"] for row in history] == [4, 6]


def test_loggers_count_batches_and_get_the_samples_seen_over_several_fits():
    logged = []

    class Listing(Logger):
        name = version = "listing"

        def log_hyperparams(self, params):
            assert params["momentum"] == 0.5

        def log_metrics(self, metrics, step):
            logged.extend((key, step, metrics["samples"]) for key in metrics)

    learner = CoPE(momentum=0.5, iterations=2)
    for labels in ("ab", "cd"):
        scenario = Scenario.from_tasks([blobs(labels)], blobs(labels))
        fit(learner, scenario, Evaluator(every=3), logger=Listing(), log_every_n_steps=2)
    accuracy, loss = ([row[1:] for row in logged if row[0] == key] for key in ("test/accuracy", "train/loss"))
    assert accuracy == [(3, 30), (4, 40), (3, 70), (4, 80)]
    assert loss == [(2, 20), (4, 40), (2, 60), (4, 80)]


def points(*pairs, times=1):
    return [([float(x)], label) for x, label in pairs for _ in range(times)]


@pytest.mark.parametrize(("paradigm", "chance"), [("domain", 1 / 4), ("task", 1 / 2)])
def test_forward_transfer_is_measured_from_chance(paradigm, chance):
    tasks = [points((0, "a"), (1, "b")), points((2, "c"), (3, "d")), points((2, "c"), (3, "d"))]
    results, _ = evaluated(Lookup(), Scenario.from_tasks(tasks, tasks, paradigm=paradigm))
    assert results["forward_transfer"] == pytest.approx((0 + 1 - chance) / 2)


def test_forward_transfer_of_a_trained_learner_is_measured_from_what_it_knew():
    tasks = [points((0, "a"), (1, "b")), points((2, "a"), (3, "b"))]
    learner = Lookup()
    for transfer in (0, 0):  # first it guesses, and then it knows the answers already
        assert evaluated(learner, Scenario.from_tasks(tasks, tasks))[0]["forward_transfer"] == transfer


@pytest.mark.parametrize("sized", [True, False])
def test_without_tasks_forgetting_is_over_labels(sized):
    test = points((0, "a"), (1, "b"), (2, "c"), (3, "d"))
    stream = points((0, "a"), (1, "b"), (2, "c"), times=30) + points((3, "d"), times=10)
    scenario = (
        Scenario.from_tasks([stream], test, shuffle=False) if sized else Scenario.from_iterable(stream, test)
    )
    results, history = evaluated(Lookup(keep=2), scenario, every=None if sized else 1)
    assert len(history) == 10
    # An input that it has forgotten is called "a", and "d" arrives too late to be forgotten.
    assert results["label_forgetting"] == {"a": 0, "b": 1, "c": 0, "d": None}
    assert results["forgetting"] == pytest.approx(1 / 3)
    assert (results["windowed_forgetting"], results["windowed_plasticity"]) == pytest.approx((1 / 3, 3 / 4))


def test_many_tasks_are_scored_in_blocks_as_if_each_block_were_a_task():
    tasks = [points((key, key), times=2) for key in range(7)]
    merged = [[sample for task in tasks[start : start + 3] for sample in task] for start in (0, 3, 6)]
    ours, history = evaluated(Lookup(keep=3), Scenario.from_tasks(tasks, tasks), max_matrix_size=3)
    expected, _ = evaluated(Lookup(keep=3), Scenario.from_tasks(merged, merged, shuffle=False))
    assert (ours["tasks_per_block"], len(ours["task_accuracy"])) == (3, 7)
    assert [row["task"] for row in history] == [3, 6, 7]
    assert [key for key in history[0] if key.startswith("task/")] == ["task/1-3", "task/4-6", "task/7"]
    assert ours["forgetting"] > 0
    for key in ("task_matrix", "forgetting", "backward_transfer", "min_accuracy", "worst_case_accuracy"):
        assert ours[key] == expected[key]


def test_a_large_confusion_keeps_only_the_cells_that_occur():
    samples = points(*((key, key) for key in range(400)))
    scenario = Scenario.from_tasks([samples], samples, batch_size=400)
    confusion = evaluated(Lookup(keep=100), scenario)[0]["confusion"]
    assert confusion["counts"] is None and len(confusion["cells"]) == 400
    answers = [confusion["answers"][column] for _, column, _ in confusion["cells"]]
    assert answers == [label if label >= 300 else confusion["answers"][0] for label in confusion["labels"]]
