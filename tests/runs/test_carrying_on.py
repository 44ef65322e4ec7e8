import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cl_lightning.evaluation import held_out
from cl_lightning.learners import Learner
from cl_lightning.networks.features import frozen
from cl_lightning.reporting import RunFolder
from cl_lightning.runs._carry_on import _revisions
from cl_lightning.runtime.checkpoints import read_checkpoint
from cl_lightning.testing import assert_same_state
from own_files import QUICK, predicted, share, train, write_clusters, write_digits

pytestmark = pytest.mark.usefixtures("no_plots")

BRIEF = "learner.min_batches=40"
NETWORK = ["learner=cope_uncover", BRIEF]


def table(cli, name, labels, *settings, **options):
    write_clusters(f"{name}.csv", labels, **options)
    return train(cli, name, "scenario=table", f"scenario.path={name}.csv", *settings)


def files_of(run):
    return {file: file.read_bytes() for file in Path(run).rglob("*.*")}


@pytest.mark.slow
@pytest.mark.parametrize("learner", [None, "cope_uncover", "ensgendel_plus"])
def test_a_revision_of_100_fresh_rows_is_followed_and_shown_apart(cli, learner):
    first = table(
        cli, "mon", {"a": "A", "b": "A", "c": "B"}, *([f"learner={learner}"] if learner else []), count=100
    )
    assert first["learner"] == (learner or "ledger")
    before = files_of("mon")
    Path("mon.csv").unlink()
    changes = table(cli, "wed", {"b": "B"}, "init_from=mon", "max_drop=0.02", count=100, seed=1)["changes"]
    assert [(pair["old"], pair["new"]) for pair in changes["uncovered"]] == [("A", "B")]
    assert (changes["unrevised"]["after"], changes["drop"]) == (1, 0)
    assert changes["set_aside"] > 0
    write_clusters("new.csv", dict.fromkeys("abc", "?"), seed=2)
    assert [row["label"] for row in predicted(cli, "wed", "new.csv")] == ["A"] * 50 + ["B"] * 100
    assert files_of("mon") == before
    # The samples that followed the revision are not held against the next run.
    later = table(cli, "thu", {"d": "D"}, "init_from=wed")["changes"]
    assert (later["new_labels"], later["unrevised"]["before"], later["unrevised"]["after"]) == (["D"], 1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["cope_uncover", "ensgendel_plus"])
def test_a_revision_of_100_fresh_images_is_followed(cli, learner):
    for folder, digit in (("mon/A", 0), ("mon/A", 7), ("mon/B", 1)):
        write_digits(folder, digit, count=40)
    write_digits("wed/B", 7, start=40, count=100)
    write_digits("new/0", 0, start=40)
    write_digits("new/7", 7, start=140)
    train(cli, "first", "scenario=folder", "scenario.path=mon", f"learner={learner}")
    train(cli, "second", "init_from=first", "scenario.path=wed")
    assert share(predicted(cli, "second", "new/0"), "A") >= 0.9
    assert share(predicted(cli, "second", "new/7"), "B") >= 0.75


@pytest.mark.parametrize("learner", [[], NETWORK])
def test_a_few_rows_sent_again_correct_their_exemplars(cli, learner):
    table(cli, "mon", {"a": "A", "b": "A", "c": "B"}, *learner, count=6)
    changes = table(cli, "wed", {"b": "B"}, "init_from=mon", "scenario.holdout=0", count=6)["changes"]
    assert changes["uncovered"] == [{"old": "A", "new": "B", "exemplars": 6 - changes["set_aside"]}]
    assert share(predicted(cli, "wed", "wed.csv"), "B") == 1


def test_a_revision_that_is_only_proposed_is_shown_with_its_remedy(cli):
    table(cli, "mon", {"a": "A", "b": "B"}, count=100)
    write_clusters("tue.csv", {"a": "C"}, count=100, seed=1)  # which would leave nothing of A
    tuesday = ["init_from=mon", "scenario.path=tue.csv"]
    asked = " ".join(cli(*tuesday, *QUICK, "output_dir=asked").out.split())
    assert "stored samples of 'A' may belong to 'C'" in asked and "with learner.revisions=apply" in asked
    told = train(cli, "told", *tuesday, "learner.revisions=apply")
    assert ([pair["new"] for pair in told["changes"]["uncovered"]], told["proposed"]) == (["C"], [])
    assert share(predicted(cli, "told", "tue.csv"), "C") == 1


def test_a_revision_that_is_withdrawn_again_is_not_reported():
    events = [
        {"event": "uncover", "step": 3, "revision": 1, "status": "applied", "exemplars": 9},
        {"event": "revision_refined", "step": 4, "revision": 1, "status": "withdrawn", "exemplars": 0},
        {"event": "uncover", "step": 5, "revision": 2, "status": "applied", "exemplars": 5},
        {"event": "revision_refined", "step": 6, "revision": 2, "status": "applied", "exemplars": 7},
    ]
    learner = SimpleNamespace(events=[{**event, "old_label": "A", "new_label": "B"} for event in events])
    assert _revisions(learner, 0, "applied") == [{"old": "A", "new": "B", "exemplars": 7}]


def test_cope_uncover_works_without_exemplars(cli):
    settings = "learner=cope_uncover", "learner.memory_size=0"
    assert table(cli, "mon", {"a": "A", "b": "B"}, *settings)["accuracy"] == 1


def test_a_regression_fails_with_max_drop_and_keeps_its_run(cli):
    table(cli, "mon", {"a": "A", "b": "B"}, "learner=finetune", "learner.iterations=5")
    write_clusters("tue.csv", {"c": "C"})
    failed = cli("init_from=mon", "scenario.path=tue.csv", "max_drop=0.02", "output_dir=tue", *QUICK)
    drop = RunFolder("tue").read_results()["changes"]["drop"]
    assert (failed.code, drop > 0.02) == (1, True)
    assert f"falls by {100 * drop:.2f} points" in failed.err
    assert len(failed.err.splitlines()) == 1
    assert "100.00% before" in failed.out


def test_labels_are_renamed_and_removed_with_or_without_data(cli):
    table(cli, "mon", {"a": "1.10", "b": "猫", "c": "x,y", "d": "gone"}, *NETWORK)
    done = cli("init_from=mon", 'rename={1.10:猫, 猫:1.10, "x,y":${z}}', "remove=[gone]", "output_dir=edited")
    assert done.code == 0, done.err
    learner = Learner.load_from_checkpoint("edited/last.ckpt")
    assert learner.predict(4 * torch.eye(4)[:3]) == ["猫", "1.10", "${z}"]
    assert sorted(learner.classes) == ["${z}", "1.10", "猫"]
    assert learner.memory.get(learner.memory.slots())[0][:, 3].max() < 2
    assert held_out.read_held_out(Path("edited/held_out.pt"))[0].x[:, 3].max() < 2
    assert "only renamed or removed" in cli("evaluate", "edited").err
    changes = table(cli, "tue", {"d": "back"}, "init_from=edited", "rename=猫:cat")["changes"]
    assert (changes["renamed"], changes["new_labels"]) == ([["猫", "cat"]], ["back"])
    assert changes["unrevised"]["after"] == 1


def test_mistakes_are_refused_before_training(cli):
    table(cli, "mon", {"a": "A", "b": "B"}, "learner=slda", "scenario.holdout=0")
    write_digits("photos/a", 0)
    train(cli, "images", "scenario=folder", "scenario.path=photos", "learner=slda")
    Path("short.csv").write_text("w,x,label\n1,2,A\n")
    for arguments, message in {
        "init_from=mon scenario.path=short.csv": "no column 'y', 'z'",
        "init_from=mon scenario=folder scenario.path=photos": "trained on a table",
        "init_from=images scenario=table scenario.path=mon.csv": "images of shape [1, 8, 8]",
        "init_from=images scenario.path=photos scenario.image_size=16": "knows images of shape [1, 8, 8]",
        "init_from=mon": "scenario.path must be set",
        "init_from=mon remove=[a]": "no label 'a'",
        "init_from=mon rename={A:B}": "would merge two labels",
        "init_from=mon rename=A": "Write rename=",
        "init_from=mon scenario.path=mon.csv max_drop=0.1": "needs held-out samples",
        "init_from=images scenario.path=photos max_drop=2": "0.02 for two points",
        "remove=[A]": "Add init_from",
    }.items():
        failed = cli(*arguments.split(), "output_dir=new")
        assert (failed.code, message in failed.err, Path("new").exists()) == (1, True, False), failed.err


@pytest.mark.parametrize("learner", [[], NETWORK])
def test_a_run_that_carries_on_resumes_exactly_from_anywhere(cli, monkeypatch, learner):
    table(cli, "mon", {"a": "A", "b": "B"}, *learner)
    whole = table(cli, "tue", {"c": "C", "d": "D"}, "init_from=mon", "rename={A:E}")
    train(cli, "cut", "init_from=mon", "scenario.path=tue.csv", "rename={A:E}", "trainer.max_steps=3")
    monkeypatch.chdir("cut")
    assert cli("resume=.").code == 0
    assert_same_state(*(read_checkpoint(f"../{run}/last.ckpt")["state_dict"] for run in ("cut", "tue")))
    assert RunFolder(".").read_results()["changes"] == whole["changes"]
    assert cli("evaluate", ".").code == 0


def test_a_folder_named_7_is_the_label_7_of_a_benchmark_run(cli):
    train(
        cli,
        "digits",
        "learner=slda",
        "learner.features=identity",
        "scenario.classes_per_task=10",
        "scenario.batch_size=500",
    )
    write_digits("more/7", 7)
    assert (
        train(cli, "later", "init_from=digits", "scenario=folder", "scenario.path=more")["changes"][
            "new_labels"
        ]
        == []
    )


def test_the_held_out_samples_that_are_kept_are_bounded_and_spare_small_labels(cli, monkeypatch):
    monkeypatch.setattr(held_out, "MAX_SAMPLES", 20)
    table(cli, "mon", {"a": "A", "b": "B"}, "learner=slda", count=300)
    new = table(cli, "tue", {"c": "C"}, "init_from=mon", count=20)["data"]["test"]
    labels = held_out.read_held_out(Path("tue/held_out.pt"))[0].labels
    assert (len(labels), labels.count("C")) == (20, min(new, 6))
    Path("tue/held_out.pt").write_bytes(b"junk")
    assert "held_out.pt is damaged" in cli("init_from=tue", "scenario.path=tue.csv").err


@pytest.mark.slow
def test_wine_one_class_at_a_time_comes_close_to_logistic_regression(cli):
    learned, tested = train_test_split(datasets.load_wine(as_frame=True).frame, test_size=0.4, random_state=0)
    tested.to_csv("test.csv", index=False)
    for label, rows in learned.groupby("target"):
        rows.to_csv("day.csv", index=False)
        start = [f"init_from=run{label - 1}"] if label else ["scenario=table", "scenario.label=target"]
        results = train(cli, f"run{label}", *start, "scenario.path=day.csv", "scenario.test=test.csv")
    offline = make_pipeline(StandardScaler(), LogisticRegression()).fit(learned.iloc[:, :-1], learned.target)
    assert results["accuracy"] >= offline.score(tested.iloc[:, :-1], tested.target) - 0.03


def write_photos():
    for label, colour in (("red", (200, 0, 0)), ("blue", (0, 0, 200))):
        Path("photos", label).mkdir(parents=True)
        for number, noise in enumerate(np.random.default_rng(0).integers(0, 50, (6, 32, 32, 3))):
            Image.fromarray((noise + colour).astype(np.uint8)).save(f"photos/{label}/{number}.jpg")


def test_without_the_extras_photos_are_learned_with_a_warning(cli, monkeypatch):
    monkeypatch.setattr("cl_lightning.networks.features._DEFAULTS", {})
    write_photos()
    done = cli(
        "scenario=folder", "scenario.path=photos", "scenario.holdout=0", BRIEF, "output_dir=run", *QUICK
    )
    assert "warning: Images are encoded without a pretrained backbone" in done.err
    assert "none that are pretrained" in done.out
    assert share(predicted(cli, "run", "photos/red"), "red") == 1


@pytest.mark.slow
def test_photos_get_a_backbone_whose_weights_later_runs_do_not_fetch(cli, monkeypatch):
    timm, fetched = pytest.importorskip("timm"), []
    monkeypatch.setattr("cl_lightning.networks.features._DEFAULTS", {"timm": "timm:resnet18.a1_in1k"})

    def small(model, side, weights=None, revision=None, pretrained=False):
        fetched.extend([model] * pretrained)
        return timm.create_model("test_resnet", num_classes=0)

    monkeypatch.setattr(frozen, "_create", small)
    write_photos()
    results = train(cli, "mon", "scenario=folder", "scenario.path=photos", BRIEF)
    assert results["data"]["features"] == {"name": "timm:resnet18.a1_in1k", "side": 112}
    fetched.clear()
    shutil.move("photos/blue", "photos/navy")
    assert (
        train(cli, "tue", "init_from=mon", "scenario.path=photos")["changes"]["uncovered"][0]["new"] == "navy"
    )
    assert not fetched
