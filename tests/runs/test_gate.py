"""`max_drop` tells the truth."""

from pathlib import Path

import pytest

from cl_lightning import Run, UserError
from cl_lightning.errors import DataWarning
from cl_lightning.reporting import RunFolder
from cl_lightning.runs._gate import check_gate
from own_files import QUICK, train, write_clusters

pytestmark = pytest.mark.usefixtures("no_plots")

MONDAY = ["scenario=table", "scenario.path=mon.csv"]
TUESDAY = ["init_from=mon", "scenario.path=tue.csv", "max_drop=0.02", *QUICK]


def test_a_wiped_out_label_fails_and_the_run_says_so_wherever_it_is_used(cli):
    write_clusters("mon.csv", {"a": "A", "b": "B", "c": "C"})
    write_clusters("tue.csv", {"a": "B"})
    train(cli, "mon", *MONDAY)
    failed = cli(*TUESDAY, "output_dir=tue")
    assert failed.code == 1 and "Nearly all samples of 'A' now get another label" in failed.err
    assert "stored samples of 'A' as 'B'" in failed.out and "labels wiped out" in failed.out
    for command in (
        "predict tue mon.csv",
        "evaluate tue",
        "evaluate tue mon.csv",
        "init_from=tue remove=[C]",
    ):
        used = cli(*command.split())
        assert (used.code, used.err.count("tue failed its max_drop check")) == (0, 1)
    with pytest.warns(DataWarning, match="failed its max_drop check"):
        _ = Run("tue").learner
    assert cli(*TUESDAY, "remove=[A]", "output_dir=meant").code == 0
    assert cli("predict", "meant", "mon.csv").err == ""


def test_a_label_without_held_out_samples_is_named_and_its_loss_is_still_seen(cli):
    write_clusters("mon.csv", {"a": "A", "b": "B", "c": "C"}, count=20)
    write_clusters("tue.csv", {"a": "B"}, count=20)
    write_clusters("test.csv", {"b": "B"}, seed=1)
    train(cli, "mon", *MONDAY, "scenario.test=test.csv")
    failed = cli(*TUESDAY, "scenario.holdout=0", "output_dir=tue")
    changes = Run("tue").results["changes"]
    assert (failed.code, changes["lost_labels"], changes["unchecked_labels"]) == (1, ["A"], ["C"])


def test_the_users_own_test_data_count_and_a_new_label_hides_no_loss_on_them(cli):
    write_clusters("mon.csv", {"a": "A", "b": "A", "c": "C"})
    write_clusters("tue.csv", {"b": "C", "d": "D"})
    write_clusters("test.csv", {"a": "A", "b": "A", "c": "C", "d": "D"}, count=10, seed=1)
    write_clusters("revised.csv", {"a": "A", "b": "C", "c": "C", "d": "D"}, count=10, seed=1)
    train(cli, "mon", *MONDAY, "scenario.holdout=0")
    with pytest.raises(UserError, match=r"falls by 33\.33 points, and the limit is 2\."):
        Run.train(*TUESDAY, "scenario.test=test.csv", "output_dir=tue")
    assert Path("tue/results.json").exists()
    changes = Run.train(*TUESDAY, "scenario.test=revised.csv").results["changes"]
    assert changes["test"] == {"samples": 30, "before": 2 / 3, "after": 1}


def test_a_label_that_the_test_data_lack_is_judged_on_the_inherited_samples(cli):
    write_clusters("mon.csv", {"a": "A", "b": "B", "c": "C"})
    write_clusters("tue.csv", {"a": "B"})
    write_clusters("test.csv", {"c": "C"}, count=10, seed=1)
    train(cli, "mon", *MONDAY)
    failed = cli(*TUESDAY, "scenario.test=test.csv", "output_dir=tue")
    changes = Run("tue").results["changes"]
    assert (failed.code, changes["lost_labels"], changes["unchecked_labels"]) == (1, ["A"], [])
    assert changes["test_and_held_out"]["samples"] > 10


def test_samples_that_are_sent_again_under_another_label_are_no_drop_but_can_wipe_theirs_out(cli):
    write_clusters("mon.csv", {"a": "A", "b": "A", "c": "C"})
    train(cli, "mon", "scenario=table", "scenario.path=mon.csv", "learner=slda")
    write_clusters("tue.csv", {"b": "C"})
    changes = Run.train(*TUESDAY).results["changes"]
    assert changes["set_aside"] > 0 and (changes["drop"], changes["lost_labels"]) == (0, [])
    write_clusters("tue.csv", {"a": "C", "b": "C"})
    with pytest.raises(UserError, match="Nearly all samples of 'A'"):
        Run.train(*TUESDAY)


def test_a_run_of_release_0_1_that_fell_on_its_test_data_alone_has_still_failed(tmp_path):
    changes = {"drop": 0.0, "test": {"samples": 10, "before": 1.0, "after": 0.9}}
    (folder := RunFolder(tmp_path)).write_results({"changes": changes})
    with pytest.raises(UserError, match=r"falls by 10\.00 points"):
        check_gate({"max_drop": 0.02, "init_from": "mon"}, folder.read_results(), folder)
