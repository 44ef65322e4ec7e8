from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import TensorDataset

from cl_lightning import UserError
from cl_lightning.config.build import build_scenario
from cl_lightning.config.files import options_of
from cl_lightning.contract import Demand, Position
from cl_lightning.data import Samples, Source
from cl_lightning.scenarios import CustomScenario, ImbalancedScenario, Scenario, SplitScenario
from cl_lightning.scenarios._drawing import rotate
from cl_lightning.scenarios._stream import Schedule
from support import blobs, compose, needs_stream, real_source


def numbered(classes=4, each=100):
    """A source whose sample is (its row, its subclass)."""
    subclasses = np.arange(classes * each) % classes
    samples = Samples(torch.tensor(np.stack([np.arange(len(subclasses)), subclasses], 1)), subclasses)
    return Source(samples, samples, [f"c{index}" for index in range(classes)])


def stream_of(scenario):
    """(row, subclass, label) of every sample of the stream."""
    batches = list(scenario.train_dataloader())
    return [(*x.tolist(), label) for xs, y in batches for x, label in zip(xs, y.tolist(), strict=True)]


@given(
    st.lists(st.integers(1, 25), min_size=1, max_size=4), st.none() | st.integers(1, 12), st.integers(1, 3)
)
def test_a_schedule_gives_each_sample_once_an_epoch_and_resumes_anywhere(sizes, batch_size, epochs):
    schedule = Schedule(sizes, batch_size, epochs, None, seed=0)
    batches = [(places.tolist(), position) for places, position in schedule.after(Position())]
    assert len(batches) == len(schedule)
    for task, size in enumerate(sizes):
        own = [(places, position) for places, position in batches if position.task == task]
        counts = Counter(place for places, _ in own for place in places)
        assert counts == dict.fromkeys(range(size), epochs if batch_size else 1)
        flags = [True] + [False] * (len(own) - 1)
        assert [position.task_started for _, position in own] == flags
        assert [position.task_ended for _, position in own] == flags[::-1]
    assert [position.finished for _, position in batches].index(True) == len(batches) - 1
    for done, (_, position) in enumerate(batches, 1):
        assert [(places.tolist(), after) for places, after in schedule.after(position)] == batches[done:]


@given(st.integers(0, 99), st.floats(0, 1), st.booleans(), st.floats(0, 0.9), st.integers(1, 4))
def test_no_order_loses_repeats_mislabels_or_leaks_a_sample(seed, blur, iid, validation, classes_per_task):
    options = {"seed": seed, "blur": blur, "iid": iid, "validation": validation}
    scenario = SplitScenario(
        numbered(each=10), classes_per_task=classes_per_task, class_order="random", **options
    )
    stream, held_out = stream_of(scenario), scenario.held_out("validation")[1].tolist()
    assert sorted([row for row, _, _ in stream] + held_out) == list(range(40))
    assert all(subclass == label for _, subclass, label in stream)
    assert len(set(Counter(row % 4 for row in held_out).values())) <= 1


def test_the_seed_decides_the_stream():
    first, again, other = (
        stream_of(SplitScenario(numbered(), seed=seed, samples_per_task=30)) for seed in (1, 1, 2)
    )
    assert first == again != other
    assert [subclass // 2 for _, subclass, _ in other] == [0] * 30 + [1] * 30


def test_domain_incremental_tasks_share_their_labels():
    tasks = SplitScenario(numbered(), paradigm="domain").tasks
    assert [task.labelling for task in tasks] == [{"c0": 0, "c1": 1}, {"c2": 0, "c3": 1}]
    assert all(x[1] % 2 == label for x, label in tasks[1])


def test_an_imbalanced_stream_has_one_long_task():
    scenario = ImbalancedScenario(numbered(6), long_task=2, long_size=150, short_size=15)
    assert [len(task) for task in scenario.tasks] == [15, 150, 15]


def test_blur_mixes_neighbouring_tasks_near_their_boundary_only():
    scenario = SplitScenario(numbered(), blur=0.1)
    tasks = [subclass // 2 for _, subclass, _ in stream_of(scenario)]
    assert set(tasks[:100]) == {0}
    assert set(tasks[180:200]) == set(tasks[200:220]) == {0, 1}
    assert set(tasks[300:]) == {1}
    assert scenario.curriculum.subclasses_seen(0, 100) == {0, 1}
    assert scenario.curriculum.subclasses_seen(0, 200) == {0, 1, 2, 3}


def test_label_noise_flips_that_share_within_the_task_and_keeps_the_order():
    noisy, clean = stream_of(SplitScenario(numbered(), label_noise=0.1)), stream_of(SplitScenario(numbered()))
    assert [row for row, _, _ in noisy] == [row for row, _, _ in clean]
    assert sum(subclass != label for _, subclass, label in noisy) == 40
    assert all(subclass // 2 == label // 2 for _, subclass, label in noisy)


def test_a_revision_can_ramp_and_can_be_a_small_share():
    tasks = [{"c0": 0}, {"c0": 1, "c1": 2}]
    second = CustomScenario(numbered(2, 1000), tasks, ramp=1000).tasks[1]
    old = np.array([label == 0 for _, label in second])
    assert old[:200].mean() > 0.35 > 0.12 > old[800:1000].mean() > old[1000:].mean() == 0
    second = CustomScenario(numbered(2), tasks, shares=[{}, {0: 0.1}], samples_per_task=100).tasks[1]
    assert Counter(label for _, label in second) == {1: 10, 2: 90}


def test_a_whole_task_arrives_as_a_bounded_sample():
    scenario = SplitScenario(numbered(), epochs=3)
    scenario.open(Demand("test", horizon="task", max_task_samples=50))
    assert [len(set(x[:, 0].tolist())) for x, _ in scenario.train_dataloader()] == [50, 50]


def test_images_turn_as_the_stream_goes_on_and_tests_turn_with_them():
    image = torch.arange(16, dtype=torch.uint8).view(1, 4, 4)
    assert torch.equal(rotate(image[None], torch.tensor([90])), image.rot90(1, (1, 2))[None])
    scenario = Scenario.from_tasks([[(image, 0)] * 2, [(image, 1)] * 2], rotation=360, batch_size=1)
    for quarter, (x, _) in enumerate(scenario.train_dataloader()):
        assert torch.equal(x[0], image.rot90(quarter, (1, 2)))
    scenario.position = Position(steps=2, samples=2, task=0, offset=2)
    assert torch.equal(scenario.drifted(image[None])[0], image.rot90(2, (1, 2)))


def test_from_tasks_takes_datasets_arrays_and_any_scalar_labels():
    tensors = TensorDataset(torch.ones(2, 3), torch.tensor([4, 4]))
    arrays = [(np.ones(3, np.float32), np.str_("cat")), ([1.0, 1.0, 1.0], np.int8(5))]
    scenario = Scenario.from_tasks([tensors, arrays], shuffle=False)
    assert [y for _, y in scenario.train_dataloader()] == [[4, 4], ["cat", 5]]
    assert [type(label) for _, label in scenario.tasks[1]] == [str, int]


def test_an_iterable_of_unknown_length_is_batched_in_order():
    batches = list(Scenario.from_iterable(([float(i)], i) for i in range(25)).train_dataloader())
    assert [y for _, y in batches] == [list(range(10)), list(range(10, 20)), list(range(20, 25))]


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        (blobs("a"), r"pass \[dataset\]"),
        ([[]], "Task 1 has no samples"),
        ([iter(blobs("a"))], "from_iterable"),
        ([blobs("a"), blobs("b", size=7)], r"Task 2, sample 0: .*shape \[7\]"),
        ([[(torch.ones(2), 0.5)]], "whole number or a string"),
        ([[(torch.tensor([torch.nan]), 0)]], "NaN"),
        ([blobs([1, "1"])], "both as a number and as a string"),
    ],
)
def test_bad_datasets_are_refused_by_place(tasks, message):
    with pytest.raises(UserError, match=message):
        _ = Scenario.from_tasks(tasks).tasks


NOT_OVER_A_SOURCE = {"custom", "folder", "split_dataset", "table", "stream"}
NAMED_STREAMS = {"electricity": 45_312, "weather": 18_159, "outdoor": 4_000, "spam": 9_324}
GENERATED = dict.fromkeys(("sea", "hyperplane", "moving_rbf"), 10_000)


@pytest.mark.parametrize(("name", "length"), [*NAMED_STREAMS.items(), *GENERATED.items()])
def test_a_named_stream_is_whole_and_is_the_ledgers_by_default(name, length):
    config = compose(f"scenario={name}")
    assert config["learner"]["_target_"].endswith("LedgerLearner")
    if name in NAMED_STREAMS:
        needs_stream(name)
    assert [len(task) for task in build_scenario(config).tasks] == [length]


@pytest.mark.parametrize(
    "name", sorted(set(options_of("scenario")) - {*NOT_OVER_A_SOURCE, *NAMED_STREAMS, *GENERATED})
)
def test_every_shipped_scenario_fits_its_source(name):
    config = compose(f"scenario={name}")
    source = numbered(100 if "cifar100" in name else 10, each=2)
    if config["scenario"]["source"] == "cifar10":
        source.subclass_names[:] = [
            "airplane",
            "automobile",
            "bird",
            "cat",
            "deer",
            "dog",
            "frog",
            "horse",
            "ship",
            "truck",
        ]
    if config["scenario"]["source"] != "gauss":
        config["scenario"]["source"] = source
    tasks = build_scenario(config).tasks
    assert all({label for _, label in task} == set(task.labelling.values()) for task in tasks)


@pytest.mark.parametrize(
    ("name", "share"),
    [
        *zip(["add_mnist021", "exp_mnist021", "sep_mnist021"], [0.487, 0.672, 0.311], strict=True),
        *zip(["add_mnist197", "exp_mnist197", "sep_mnist197"], [0.529, 0.682, 0.358], strict=True),
        ("sep5_mnist", 0.148),
    ],
)
def test_label_0_has_its_published_share_of_the_test_set(name, share):
    real_source("mnist")
    scenario = build_scenario(compose(f"scenario={name}"))
    samples, rows = scenario.held_out("test")
    labels = np.array([scenario.curriculum.final_labels[key] for key in samples.subclasses[rows]])
    assert (labels == 0).mean() == pytest.approx(share, abs=0.001)
    assert {len(task) for task in scenario.tasks} == {1000}
