import numpy as np
import pytest
import torch
from pytorch_lightning import Callback

from cl_lightning.evaluation import Evaluator
from cl_lightning.learners import EnsgendelPlus
from cl_lightning.scenarios import CustomScenario, Scenario
from learners.ensemble.clusters import CENTRES, INC, SEP, events, points, share, stream, trained
from support import fit, real_source


class AfterEachTask(Callback):
    def __init__(self, measure):
        self.measure, self.values = measure, []

    def on_train_batch_end(self, trainer, learner, *_):
        self.values.append(self.measure(learner))


def subclass_accuracy(learner, source, tasks, **options):
    evaluator = Evaluator(at_task_end=False)
    fit(learner, CustomScenario(source, tasks, **options), evaluator)
    return evaluator.results()["subclass_accuracy"]


def test_uncover_is_what_moves_a_revised_subclass():
    tasks = [{1: 0, 7: 0, 4: 0}, {7: 1}]
    assert min(subclass_accuracy(EnsgendelPlus(), "digits", tasks, samples_per_task=None).values()) > 0.9
    assert share(trained(EnsgendelPlus, INC, unlearn=False), points("g"), 0) < 0.9


def test_a_small_part_lets_go_of_its_own_samples_too():
    generator = torch.Generator().manual_seed(0)
    centres = torch.randn(2, 200, generator=generator)
    stay, move, again = (centres[kind] + torch.randn(30, 200, generator=generator) for kind in (0, 1, 1))
    tasks = [[(x, "old") for x in (*stay, *move)], [(x, "new") for x in again]]
    learner = fit(EnsgendelPlus(), Scenario.from_tasks(tasks))
    assert share(learner, stay, "old") >= 0.9 and share(learner, move, "new") >= 0.9


def test_a_part_that_is_relabelled_whole_is_dropped_and_one_that_is_shared_is_masked():
    whole = fit(EnsgendelPlus(), stream([{"g": 0}, {"g": 1}], count=200))
    assert [whole.label_of(part.index) for part in whole.parts] == [1]
    shared = trained(EnsgendelPlus, SEP, split=False)
    assert [len(part.margins) for part in shared.parts] == [1, 0]
    assert shared.in_wraps(points("g"))[:, 0].float().mean() < 0.1


@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_the_scale_of_the_data_needs_no_tuning(scale):
    tasks = [[(scale * (x + 5), label) for x, label in task] for task in stream(SEP).tasks]
    learner = fit(EnsgendelPlus(strict=True), Scenario.from_tasks(tasks))
    for cluster, label in {"r": 0, "g": 1, "b": 1, "far": None}.items():
        assert share(learner, scale * (points(cluster) + 5), label) > 0.85


def test_a_wrap_grows_with_its_class_and_a_repeated_task_adds_nothing():
    counts = AfterEachTask(lambda learner: [part.count for part in learner.parts])
    fit(EnsgendelPlus(), stream([{"r": 0}, {"g": 0}, {"r": 0}]), counts)
    assert counts.values == [[60], [60, 60], [60, 120]]


@pytest.mark.parametrize("coverage", [0.5, 0.95])
def test_a_wrap_holds_the_share_of_fresh_samples_that_coverage_names(coverage):
    learner = fit(EnsgendelPlus(coverage=coverage), stream([{"r": 0}], count=1000))
    assert learner.in_wraps(points("r", 2000)).float().mean() == pytest.approx(coverage, abs=0.04)


def test_flipped_labels_are_left_out_and_uncover_nothing():
    learner = EnsgendelPlus()
    tasks = [{"red": 0, "green": 1}, {"red": 0, "blue": 1}]
    accuracy = subclass_accuracy(learner, "gauss", tasks, samples_per_task=400, label_noise=0.05)
    assert min(accuracy.values()) == 1 and not events(learner, "uncover")
    assert sum(event["left_out"] for event in events(learner, "denoise")) == 40


@pytest.mark.slow
@pytest.mark.parametrize("tasks", [[{0: 0, 1: 1}, {2: 1, 1: 0}], [{0: 0, 1: 0}, {2: 1, 1: 1}]])
def test_a_revised_digit_that_is_a_tenth_of_its_task(tasks):
    options = {"samples_per_task": 500, "shares": [{}, {1: 0.1}]}
    runs = [subclass_accuracy(EnsgendelPlus(seed=s), real_source("mnist"), tasks, **options) for s in (0, 1)]
    worse, better = sorted(min(run.values()) for run in runs)
    # A draw gives about 0.98 or 0.87, and a seed's draws differ between versions of torch.
    assert worse > 0.85 and better > 0.95


@pytest.mark.slow
def test_a_revised_cluster_that_is_a_tenth_of_its_task():
    tasks = [{"red": 0, "green": 0}, {"blue": 1, "green": 1}]
    options = {"samples_per_task": 300, "shares": [{}, {"green": 0.1}]}
    assert min(subclass_accuracy(EnsgendelPlus(), "gauss", tasks, **options).values()) > 0.98


@pytest.mark.slow
def test_look_alikes_of_an_old_label_are_not_taken_for_a_revised_subclass():
    tasks = [{"airplane": 0}, {"bird": 1, "automobile": 0}]
    learner = EnsgendelPlus()
    fit(learner, CustomScenario(real_source("cifar10"), tasks, samples_per_task=1000))
    assert len(learner.parts) == 3


@pytest.mark.slow
def test_100_images_of_one_digit_revise_its_label_in_a_later_fit():
    mnist, learner = real_source("mnist"), EnsgendelPlus()
    fit(learner, CustomScenario(mnist, [{4: "a", 9: "a", 6: "b"}], samples_per_task=600))
    fit(learner, CustomScenario(mnist, [{9: "b"}], samples_per_task=100, seed=1))
    for digit, label in {4: "a", 9: "b", 6: "b"}.items():
        assert (
            share(learner, mnist.test.read(np.flatnonzero(mnist.test.subclasses == digit)[:200]), label)
            > 0.93
        )


@pytest.mark.parametrize("split", [True, False])
def test_a_label_that_moves_and_comes_back(split):
    labels = [0, 1, 0, 2, 1, 0]
    tasks = [{"r": 0, "g": 0, "b": 1}, *({"g": label} for label in labels[1:])]
    answers = AfterEachTask(lambda learner: {name: learner.predict(points(name)) for name in CENTRES})
    fit(EnsgendelPlus(split=split), stream(tasks, count=100), answers)
    for label, given in zip(labels, answers.values, strict=True):
        assert min(given["g"].count(label), given["r"].count(0), given["b"].count(1)) >= 95


def test_state_stays_bounded_and_answers_right_over_200_tasks_of_moving_labels():
    random = np.random.default_rng(0)
    centres, labels, tasks = torch.from_numpy(random.normal(size=(10, 16))).float(), {}, []

    def draw(cluster, count):
        return centres[cluster] + 0.2 * torch.from_numpy(random.normal(size=(count, 16))).float()

    for _ in range(200):
        cluster = int(random.integers(10))
        labels[cluster] = int(random.integers(2))
        tasks.append([(x, labels[cluster]) for x in draw(cluster, 60)])
    # Prediction evaluates each part once and each margin once, so these also bound its time.
    sizes = AfterEachTask(
        lambda learner: (len(learner.parts), sum(len(part.margins) for part in learner.parts))
    )
    learner = fit(EnsgendelPlus(), Scenario.from_tasks(tasks), sizes)
    parts, margins = np.array(sizes.values).T
    assert parts.max() <= 2 * learner.max_parts and margins.max() <= learner.max_parts**2
    assert learner.memory_bytes() < 40_000
    assert min(share(learner, draw(cluster, 100), label) for cluster, label in labels.items()) > 0.9


def test_past_max_parts_the_parts_of_a_label_merge_and_nothing_is_lost():
    learner = trained(EnsgendelPlus, [{"b": 1}, {"r": 0}, {"g": 0}, {"far": 0}], max_parts=2)
    assert sorted(part.count for part in learner.parts_of(1)) == [60, 120]
    assert min(share(learner, points(cluster), 0) for cluster in ("r", "g", "far")) == 1
