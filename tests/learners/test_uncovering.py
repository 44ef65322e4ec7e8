import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from cl_lightning import UserError
from cl_lightning.config.build import build_learner
from cl_lightning.learners import ERACE, CoPE, CoPEUncover, Reservoir, Uncovering
from cl_lightning.runtime import Checkpointer
from cl_lightning.scenarios import CustomScenario, Scenario, TableScenario
from cl_lightning.testing import assert_same_state
from support import blobs, compose, fit, inputs_of, real_source

SMALL = {"hidden_sizes": [64], "memory_size": 200, "lr": 0.03, "seed": 0}


class ReservoirUncover(Uncovering, Reservoir):
    pass


class ERACEUncover(Uncovering, ERACE):
    pass


def rows(labelling, count, seed):
    return [(x, labelling[name]) for x, name in blobs(labelling, count, seed)]


@cache
def digit_images():
    x, y = load_digits(return_X_y=True)
    return torch.tensor(x * 15, dtype=torch.uint8).view(-1, 1, 8, 8), torch.tensor(y)


def digits(labelling, part):
    """The set is ordered by writer, so different parts are in different hands."""
    x, y = digit_images()
    return [(image, label) for digit, label in labelling.items() for image in x[y == digit][part]]


def accuracy(learner, samples):
    return np.mean(np.array(learner.predict(inputs_of(samples))) == [label for _, label in samples])


def revised_rows():
    return Scenario.from_tasks(
        [rows({"a": "x", "b": "x", "c": "y"}, 60, 0), rows({"b": "y", "d": "x"}, 160, 1)]
    )


@pytest.mark.parametrize("kind", [CoPEUncover, ReservoirUncover, ERACEUncover])
def test_any_replay_learner_follows_a_revision_and_logs_it(kind):
    learner = fit(kind(**SMALL), revised_rows())
    assert accuracy(learner, rows({"a": "x", "b": "y", "c": "y", "d": "x"}, 20, 2)) == 1
    (event,) = learner.events
    assert (event["event"], event["old_label"], event["new_label"]) == ("uncover", "x", "y")
    assert 18 < event["step"] < 50, "found in mid-stream"
    assert event["exemplars"] == event["relabelled"] + event["dropped"] > 15
    x, y = learner.memory.get(learner.memory.slots())
    near_b = (x - inputs_of(blobs("b", 1))).norm(dim=1) < 1
    assert {learner.label_of(index) for index in y[near_b].tolist()} == {"y"}


def test_without_relabelling_the_exemplars_are_dropped():
    (event,) = fit(CoPEUncover(relabel=False, **SMALL), revised_rows()).events
    assert event["relabelled"] == 0 and event["dropped"] > 15


@pytest.mark.parametrize("noise", [0, 0.1])
def test_with_no_revision_it_is_cope_bit_for_bit(noise):
    tasks = [
        digits({3: 0, 4: 1}, slice(None)),
        digits({8: 1, 9: 0}, slice(None)),
        digits({5: 2}, slice(None)),
    ]
    plain, ours = (
        fit(kind(**SMALL), Scenario.from_tasks(tasks, symmetric_noise=noise)) for kind in (CoPE, CoPEUncover)
    )
    assert not ours.events
    assert_same_state(plain.memory.state_dict(), ours.memory.state_dict())
    assert torch.equal(plain.scores(digit_images()[0]), ours.scores(digit_images()[0]))


@pytest.mark.parametrize("new_label", ["odd", "brand new"])
@pytest.mark.parametrize("space", ["auto", "identity", {"name": "whitened_patches", "filters": 16}])
def test_100_samples_of_one_label_in_a_later_run(tmp_path, space, new_label):
    monday = {0: "even", 2: "even", 6: "even", 1: "odd", 7: "odd"}
    learner = CoPEUncover(space=space, momentum=0.9, **SMALL)
    fit(learner, Scenario.from_tasks([digits(monday, slice(60))]), Checkpointer(tmp_path))
    learner = CoPEUncover.load_from_checkpoint(tmp_path / "last.ckpt")
    fit(learner, Scenario.from_tasks([digits({6: new_label}, slice(60, 160))]))
    assert accuracy(learner, digits({6: new_label}, slice(160, None))) > 0.9
    assert accuracy(learner, digits({**monday, 6: new_label}, slice(100, None))) > 0.85


def test_the_drift_preset_follows_a_revision_on_noisy_features():
    config = compose("learner=cope_uncover", "scenario=sep5_mnist")
    assert (config["learner"]["features"], config["learner"]["augment"]) == ("edges", ["noise"])
    first = {0: 0, 2: 0, 6: 0, 1: 1}
    tasks = [digits(first, slice(60)), digits({6: 1}, slice(60, 160))]
    learner = fit(build_learner(config), Scenario.from_tasks(tasks))
    assert accuracy(learner, digits({6: 1}, slice(160, None))) > 0.9
    assert accuracy(learner, digits({**first, 6: 1}, slice(100, None))) > 0.85


def test_a_label_that_loses_everything_stops_being_answered():
    tasks = [rows({"a": "x", "b": "y"}, 50, 0), rows({"a": "z"}, 30, 1)]
    learner = fit(CoPEUncover(**SMALL), Scenario.from_tasks(tasks))
    assert accuracy(learner, rows({"a": "z", "b": "y"}, 20, 2)) == 1
    assert not learner.prototypes[learner.classes.index("x")].any()


def test_two_labels_can_swap():
    tasks = [rows({"a": "x", "b": "y"}, 80, 0), rows({"a": "y", "b": "x"}, 50, 1)]
    learner = fit(CoPEUncover(**SMALL), Scenario.from_tasks(tasks))
    assert accuracy(learner, rows({"a": "y", "b": "x"}, 20, 2)) == 1


def test_an_image_sent_again_corrects_its_exemplar():
    samples = digits({0: "zero", 1: "one"}, slice(30))
    mistake = digits({1: "zero"}, slice(30, 31))
    learner = fit(CoPEUncover(**SMALL), Scenario.from_tasks([samples + mistake]))
    fit(learner, Scenario.from_tasks([digits({1: "one"}, slice(30, 31))]))
    assert [(event["old_label"], event["relabelled"]) for event in learner.events] == [("zero", 1)]


@pytest.mark.parametrize(("misfiled", "victim"), [(3, 9), (8, 1), (7, 2)])
def test_resending_misfiled_samples_repairs_their_label_and_spares_the_other(tmp_path, misfiled, victim):
    learner = build_learner(compose("scenario=folder", "scenario.path=.", "learner=cope_uncover"))
    monday = digits({misfiled: "own"}, slice(34)) + digits({victim: "other", 0: "zero", 4: "four"}, slice(24))
    fresh = digits({misfiled: "own", victim: "other"}, slice(100, None))
    before = accuracy(fit(learner, Scenario.from_tasks([monday])), fresh)
    fit(learner, Scenario.from_tasks([digits({misfiled: "other"}, slice(45, 90))]), Checkpointer(tmp_path))
    assert accuracy(learner, digits({misfiled: "other"}, slice(100, None))) > 0.9, "the mistake was learned"
    learner = CoPEUncover.load_from_checkpoint(tmp_path / "last.ckpt")
    fit(learner, Scenario.from_tasks([digits({misfiled: "own"}, slice(45, 90))]))
    x, y = learner.memory.get(learner.memory.slots())
    left = {image.numpy().tobytes() for image in x[y == learner.classes.index("other")]}
    assert left >= {image.numpy().tobytes() for image, _ in digits({victim: "other"}, slice(24))}
    assert accuracy(learner, fresh) > before - 0.1


def test_one_corrected_row_changes_its_own_exemplar_and_no_other_answer():
    monday, fresh = rows({"a": "x", "b": "y"}, 60, 0), rows({"a": "x", "b": "y"}, 20, 1)
    (row, _), *_ = rows({"b": "y"}, 1, 2)
    learner = fit(CoPEUncover(min_batches=50, **SMALL), Scenario.from_tasks([[*monday, (row, "x")]]))
    fit(learner, Scenario.from_tasks([[(row, "y")]]))
    assert [(event["old_label"], event["exemplars"]) for event in learner.events] == [("x", 1)]
    assert accuracy(learner, [*fresh, (row, "y")]) == 1


def test_resuming_while_a_revision_is_being_weighed_is_exact(tmp_path):
    def scenario():
        return Scenario.from_tasks(
            [digits({0: 0, 6: 0, 1: 1}, slice(50)), digits({6: 1, 7: 1}, slice(50, 170))]
        )

    whole = fit(CoPEUncover(**SMALL), scenario())
    file = tmp_path / "last.ckpt"
    assert not fit(CoPEUncover(**SMALL), scenario(), Checkpointer(tmp_path), max_steps=27).events
    resumed = fit(CoPEUncover(**SMALL), scenario(), ckpt_path=file)
    assert whole.events
    assert_same_state(whole.state_dict(), resumed.state_dict())


def test_a_removed_label_leaves_the_window():
    learner = fit(CoPEUncover(**SMALL), revised_rows(), max_steps=28)
    index = learner.classes.index("y")
    learner.remove_label("y")
    _, waiting_y = learner.detector.get_extra_state()
    assert index not in torch.cat([learner.detector.recent_y, waiting_y])
    assert not fit(learner, Scenario.from_tasks([rows({"a": "x"}, 20, 3)])).events


@pytest.mark.parametrize(("memory_size", "batch_size"), [(0, 10), (1, 10), (3, 7), (200, 400)])
def test_odd_sizes(memory_size, batch_size):
    tasks = [digits({0: 0, 6: 0, 1: 1}, slice(50)), digits({6: 1}, slice(50, 170))]
    learner = CoPEUncover(**{**SMALL, "memory_size": memory_size})
    fit(learner, Scenario.from_tasks(tasks, batch_size=batch_size))
    assert len(learner.events) == (memory_size == 200)


def test_bad_settings_are_named():
    with pytest.raises(UserError, match="window"):
        CoPEUncover(window=10)
    with pytest.raises(UserError, match="edges"):
        fit(CoPEUncover(space="edges"), revised_rows())


def test_the_moving_scenario_moves_every_subclass():
    tasks = compose("scenario=moving_cifar")["scenario"]["tasks"]
    assert len(tasks) == 30
    assert all({task[subclass] for task in tasks if subclass in task} == {0, 1} for subclass in range(10))


@pytest.mark.slow
def test_sevens_part_from_ones_beside_nines_on_mnist():
    test = real_source("mnist").test
    scenario = CustomScenario(source="mnist", tasks=[{1: 0, 7: 0}, {9: 1, 7: 1}], samples_per_task=1000)
    learner = fit(CoPEUncover(**{**SMALL, "memory_size": 600, "lr": 0.01}), scenario)
    assert np.mean(learner.predict(test.read(np.flatnonzero(test.subclasses == 7)))) > 0.9
    assert sum(event["exemplars"] for event in learner.events) > 100


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("adult-first-7000.csv", {"header": False}),
        ("winequality-red.csv", {"header": False}),
        ("segmentation.test", {}),
        ("penguins_raw.csv", {"label": "species"}),
        ("titanic.csv", {"label": "survived"}),
    ],
)
def test_public_tables_train_with_no_revision(name, options):
    path = Path(os.environ.get("CL_LIGHTNING_DATA", ""), "tables", name)
    if not path.exists():
        pytest.skip(f"needs {name} in $CL_LIGHTNING_DATA/tables")
    # The default memory and detector. The network plays no part in finding a revision.
    scenario = TableScenario(path, text_model="hashed", batch_size=50, seed=3, **options)
    learner = fit(CoPEUncover(hidden_sizes=[8], seed=3), scenario)
    assert [event for event in learner.events if event["event"] == "uncover"] == []
