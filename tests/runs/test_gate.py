"""`max_drop` tells the truth."""

from pathlib import Path

import pytest

from cl_lightning import Run, UserError
from cl_lightning.errors import DataWarning
from cl_lightning.evaluation.changes import lost_labels
from cl_lightning.runs._gate import gate_failures
from own_files import QUICK, train, write_clusters

pytestmark = pytest.mark.usefixtures("no_plots")

MONDAY = ["scenario=table", "scenario.path=mon.csv", "learner.min_batches=40"]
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
    with pytest.raises(UserError, match=r"test data fell by 33\.33 points, from 100\.00% to 66\.67%"):
        Run.train(*TUESDAY, "scenario.test=test.csv", "output_dir=tue")
    assert Path("tue/results.json").exists()
    changes = Run.train(*TUESDAY, "scenario.test=revised.csv").results["changes"]
    assert changes["test"] == {"samples": 30, "before": 2 / 3, "after": 1}


@pytest.mark.parametrize(
    ("before", "after", "resent", "uncovered", "lost"),
    [
        ("aaaa", "bbbb", "....", False, True),
        ("aaaa", "abbb", "....", True, False),  # a partial revision
        ("aaaa", "aaaa", "bbbb", False, True),  # every sample was corrected, though the learner lags
        ("abbb", "bbbb", "....", False, False),  # chance
        ("abbb", "bbbb", "....", True, True),
        ("bbbb", "bbbb", "....", True, False),  # it was lost before
    ],
)
def test_when_a_label_counts_as_wiped_out(before, after, resent, uncovered, lost):
    resent, pairs = [None if each == "." else each for each in resent], [{"old": "a"}] * uncovered
    assert lost_labels("aaaa", resent, before, after, pairs) == ["a"] * lost


def test_a_drop_of_exactly_the_limit_passes_and_nothing_to_compare_on_fails():
    assert gate_failures(0.02, {"drop": 1 / 50, "test": {"before": 1.0, "after": 0.98}}) == []
    assert "cannot be checked" in gate_failures(0.02, {"drop": None})[0]
