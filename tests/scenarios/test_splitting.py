"""Any data, split into tasks by class; and permuted streams."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.datasets import FakeData

from cl_lightning import UserError
from cl_lightning.data import load_source
from cl_lightning.evaluation import Evaluator
from cl_lightning.learners import Reservoir
from cl_lightning.reporting import RunFolder
from cl_lightning.scenarios import (
    FolderScenario,
    PermutedScenario,
    SplitDatasetScenario,
    SplitScenario,
    TableScenario,
)
from cl_lightning.scenarios._splitting import ClassSplit
from support import blobs, fit, real_source


def labels_by_task(scenario):
    assert all({label for _, label in task} == set(task.labelling.values()) for task in scenario.tasks)
    return [list(task.labelling.values()) for task in scenario.tasks]


def picture(level, size=(8, 8), mode="RGB"):
    return Image.new("L", size, level).convert(mode)


@given(st.integers(2, 40), st.integers(0, 9), st.data())
def test_every_class_is_in_one_task_and_the_tasks_are_even(classes, seed, data):
    first = data.draw(st.none() | st.integers(1, classes - 1))
    count = data.draw(st.integers(1, classes) if first is None else st.integers(2, classes - first + 1))
    labels = {key: f"c{key}" for key in range(classes)}
    plans = ClassSplit(count, first, "random").plans(labels, list(labels.values()), seed, "class")
    sizes = [len(plan.labelling) for plan in plans]
    even = sizes if first is None else sizes[1:]
    assert (len(sizes), sizes[0]) == (count, first or max(even))
    assert max(even) - min(even) <= 1
    assert sorted(pair for plan in plans for pair in plan.labelling.items()) == list(labels.items())


def test_a_built_in_source_takes_a_number_of_tasks_and_a_larger_first_one():
    assert labels_by_task(SplitScenario(num_tasks=3)) == [[0, 1, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert labels_by_task(SplitScenario(first_task_classes=7)) == [list(range(7)), [7, 8], [9]]
    orders = [labels_by_task(SplitScenario(class_order="random", seed=seed)) for seed in (0, 0, 1)]
    assert orders[0] == orders[1] != orders[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_tasks": 11}, "10 classes cannot make 11 tasks. Set num_tasks to a number from 1 to 10"),
        ({"num_tasks": 1, "first_task_classes": 8}, "with 8 in the first.* from 2 to 3"),
        ({"first_task_classes": 11}, "there are 10 classes"),
        ({"num_tasks": 0}, "num_tasks must be"),
        ({"class_order": [3, 12]}, "names 12, and the data have no such class"),
        ({"class_order": "shuffled"}, "must be random or a list"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        _ = SplitScenario(**options).tasks


def test_a_table_is_split_by_its_labels_and_not_by_their_places(cli, tmp_path, no_plots):
    rows = [
        {**dict(zip("uvw", x.tolist(), strict=True)), "label": label, "day": row % 2}
        for row, (x, label) in enumerate(blobs([10, 2, 1, 3], 30, size=3))
    ]
    pd.DataFrame(rows).to_csv(file := tmp_path / "grades.csv", index=False)
    as_text = [list(map(str, task)) for task in labels_by_task(TableScenario(file, num_tasks=2))]
    assert as_text == [["1", "2"], ["3", "10"]]
    for options, message in [
        ({"num_tasks": 2, "class_order": [0, 1]}, "names 0, and the data have no such class"),
        ({"num_tasks": 2, "task": "day"}, "has tasks of its own"),
        ({"class_order": "random"}, "Set num_tasks"),
    ]:
        with pytest.raises(UserError, match=message):
            _ = TableScenario(file, **options).tasks

    split = ["scenario.num_tasks=2", "scenario.first_task_classes=2", "scenario.class_order=[10,1,3]"]
    done = cli("scenario=table", f"scenario.path={file}", *split, "learner=reservoir", "output_dir=run")
    assert done.code == 0, done.err
    results = RunFolder("run").read_results()
    assert (len(results["task_matrix"]), set(results["subclass_accuracy"])) == (2, {"10", "1", "3"})


def test_a_folder_is_split(tmp_path):
    for number, name in enumerate(["cat", "ant", "bee"]):
        (tmp_path / name).mkdir()
        for shade in range(3):
            picture(80 * number + shade).save(tmp_path / name / f"{shade}.png")
    assert labels_by_task(FolderScenario(tmp_path, num_tasks=2, holdout=0)) == [["ant", "bee"], ["cat"]]


def test_a_torchvision_data_set_is_split_and_scored_on_its_test_set():
    train, test = (FakeData(size, (3, 8, 8), 4, random_offset=size) for size in (40, 20))
    scenario, evaluator = (
        SplitDatasetScenario(train, test, num_tasks=2, class_order=[3, 0, 2, 1]),
        Evaluator(),
    )
    learner = fit(Reservoir(hidden_sizes=[8]), scenario, evaluator)
    assert labels_by_task(scenario) == [[3, 0], [2, 1]]
    assert sum(map(len, scenario.tasks)) == 40
    images, labels = zip(*(test[row] for row in range(20)), strict=True)
    right = np.equal(learner.predict(list(images)), list(map(int, labels)))
    assert evaluator.results()["accuracy"] == pytest.approx(right.mean())


def test_a_torchvision_data_set_by_name_is_the_data_set(monkeypatch):
    mnist = real_source("mnist")
    monkeypatch.setattr("torchvision.datasets.MNIST.__len__", lambda self: 200)
    scenario = SplitDatasetScenario("torchvision:MNIST", num_tasks=2, class_order=["7 - seven", 1])
    assert labels_by_task(scenario) == [[7], [1]]
    source, rows = scenario.curriculum.source, np.arange(200)
    assert torch.equal(source.train.read(rows), mnist.train.read(rows))
    assert torch.equal(source.test.read(rows), mnist.test.read(rows))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("SVHN", "is torchvision:CLASS or hf:NAME"),
        ("torchvision:SVNH", "Did you mean SVHN"),
        ("torchvision:SVHN", "Cannot open the split 'train' of torchvision:SVHN: Dataset not found"),
    ],
)
def test_a_name_that_cannot_be_opened_is_refused(name, message, tmp_path):
    with pytest.raises(UserError, match=message):
        _ = SplitDatasetScenario(name, data_dir=tmp_path, download=False).tasks


def test_a_hugging_face_data_set_brings_its_columns_and_class_names():
    datasets = pytest.importorskip("datasets")
    features = datasets.Features(
        id=datasets.Value("int32"),
        img=datasets.Image(),
        kind=datasets.ClassLabel(names=["dark", "mid", "pale"]),
    )

    def split(kinds):
        images = [picture(100 * abs(kind), (8 + kind, 8), "RGB" if kind else "L") for kind in kinds]
        return datasets.Dataset.from_dict({"id": range(len(kinds)), "img": images, "kind": kinds}, features)

    both = datasets.DatasetDict(train=split([0, 1, 2, 1]), validation=split([2, 0]), test=split([-1]))
    options = {"num_tasks": 2, "test_split": "validation", "image_size": 6}
    scenario = SplitDatasetScenario(both, class_order=["pale", 0, "mid"], **options)
    assert [task.labelling for task in scenario.tasks] == [{"pale": 2, "dark": 0}, {"mid": 1}]
    for x, label in scenario.tasks[0]:
        assert torch.equal(x, torch.full((3, 6, 6), 100 * label, dtype=torch.uint8))
    assert len(scenario.held_out("test")[1]) == 2
    for change, message in [
        ({"image_size": None}, "differ in size.*Set image_size"),
        ({"test_split": "test"}, "has no label"),
        ({"test_split": "val"}, "must be one of train, validation, test"),
        ({"inputs": "image"}, "Did you mean img"),
    ]:
        with pytest.raises(UserError, match=message):
            _ = SplitDatasetScenario(both, **{**options, **change}).tasks


def test_a_hugging_face_folder_of_texts_runs_from_the_command_line(cli, tmp_path, monkeypatch, no_plots):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    (tmp_path / "notes").mkdir()
    for split, count in (("train", 40), ("test", 5)):
        rows = [
            (f"{word} number {row} of {split}", word)
            for word in ("invoice", "holiday")
            for row in range(count)
        ]
        pd.DataFrame(rows, columns=["text", "label"]).to_parquet(tmp_path / "notes" / f"{split}.parquet")
    keys = ["scenario.dataset=hf:notes", "scenario.num_tasks=2", "scenario.text_model=hashed"]
    done = cli("scenario=split_dataset", *keys, "learner=slda", "output_dir=run")
    assert done.code == 0, done.err
    assert RunFolder("run").read_results()["subclass_accuracy"] == {"invoice": 1.0, "holiday": 1.0}


def test_each_task_permutes_all_pixels_in_one_way_for_training_and_test():
    digits, scenario = load_source("digits"), PermutedScenario("digits", num_tasks=3, shuffle=False)
    plain = torch.cat([digits.train.inputs, digits.test.inputs]).flatten(1)
    samples, rows = scenario.held_out("test")
    tests, seen = samples.read(rows).chunk(3), [plain]
    for task, test in zip(scenario.tasks, tests, strict=True):
        assert [label for _, label in task] == digits.train.subclasses.tolist()
        permuted = torch.cat([task.samples.read(task.rows), test]).flatten(1)
        assert sorted(permuted.T.tolist()) == sorted(plain.T.tolist())  # the same columns, in another order
        assert not any(torch.equal(permuted, earlier) for earlier in seen)
        seen.append(permuted)


def test_permutations_follow_the_seed_and_may_bring_labels_of_their_own():
    first, again, other = (PermutedScenario("digits", num_tasks=2, seed=seed) for seed in (0, 0, 1))
    pixels = [each.curriculum.source.train.read(np.arange(5)) for each in (first, again, other)]
    assert torch.equal(pixels[0], pixels[1]) and not torch.equal(pixels[0], pixels[2])
    by_class = PermutedScenario("digits", num_tasks=2, paradigm="class", samples_per_task=200)
    assert labels_by_task(by_class) == [list(range(10)), list(range(10, 20))]
