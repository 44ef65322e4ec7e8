"""The report pairs only like with like, and takes any metric."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from cl_lightning import Run, report
from cl_lightning.reporting import Report, RunFolder
from cl_lightning.reporting._cell_plots import Palette, comparisons
from cl_lightning.reporting._names import Names
from cl_lightning.reporting.comparison import gather

pytestmark = pytest.mark.usefixtures("no_plots")
SMALL = ["learner.hidden_sizes=[4]", "trainer=cpu"]


def result(learner, seed=0, scenario="s", marks=None, evaluator=None, **figures):
    settings = {"learner": {"_target_": "a.B"}, "scenario": {}, "evaluator": evaluator or {}}
    return {
        **{"learner": learner, "scenario": scenario, "seed": seed, "settings": settings, "split": "test"},
        **{"finished": True, "steps": 1, "samples": 1, "precision": "32", "versions": {"cl_lightning": "1"}},
        **{"accuracy": 0.5, "fingerprints": marks or {}, **figures},
    }


def compare(runs, *metrics):
    return Report(runs, metrics, None, {}, lambda *names: {}, [])


def test_a_file_that_changes_between_two_runs_keeps_them_apart(tmp_path):
    def train(learner, name):
        stream = "scenario=stream", f"scenario.path={tmp_path}/s.csv"
        Run.train(f"learner={learner}", *stream, *SMALL, f"output_dir={tmp_path}/runs/{name}")

    rows = [f"{value:.3f},{int(value > 0)}\n" for value in np.random.default_rng(0).normal(size=40)]
    (tmp_path / "s.csv").write_text("a,label\n" + "".join(rows))
    train("finetune", "a")
    train("reservoir", "b")
    found = report(tmp_path / "runs")
    assert (len(found.differences), found.notes) == (1, [])
    assert "prequential, points" in found.render("text") and "not yet learned" in found.render("paper")

    shutil.rmtree(tmp_path / "runs/b")
    (tmp_path / "s.csv").write_text("a,label\n" + "".join(reversed(rows)))
    train("reservoir", "b")
    found = report(tmp_path / "runs")
    assert found.differences.empty and "fingerprints" in found.notes[0]
    assert "textbf" not in found.render("paper")


@pytest.mark.parametrize(
    ("other", "pairs"),
    [
        (result("b", marks={"stream": "x", "scoring": "y"}), 1),
        (result("b"), 1),
        (result("b", marks={"stream": "z", "scoring": "y"}), 0),
        (result("b", marks={"stream": "x", "scoring": "z"}), 0),
        (result("b", evaluator={"every": 1}), 0),
    ],
)
def test_only_runs_that_share_their_fingerprints_are_paired(other, pairs):
    assert len(compare([result("a", marks={"stream": "x", "scoring": "y"}), other]).differences) == pairs


def test_seeds_are_averaged_unless_their_file_differs():
    def sizes(*marks):
        return [len(cell.runs) for cell in gather(result("a", seed, marks=each) for seed, each in marks)]

    assert sizes((0, {"stream": "x"}), (1, {"stream": "y"})) == [2]
    assert sizes((0, {"stream": "x"}), (0, {"stream": "y"})) == [1, 1]
    assert sizes((0, {"source": "x"}), (1, {"source": "y"})) == [1, 1]


def test_mean_ranks_count_only_learners_that_met_every_stream():
    scores = {"a": (0.9, 0.5, 0.7), "b": (0.8, 0.6, 0.7), "c": (0.1, 0.9, 0.1), "partial": (1.0,)}
    runs = [
        result(learner, scenario=f"s{place}", accuracy=value, loss=1 - value)
        for learner, values in scores.items()
        for place, value in enumerate(values)
    ]
    for metric in ("accuracy", "loss:min"):
        ranks = compare(runs, metric).ranks
        assert list(ranks["learner"]) == ["a", "b", "c"] and list(ranks["best"]) == [2, 1, 1]
        np.testing.assert_allclose(ranks["mean_rank"], [5.5 / 3, 5.5 / 3, 7 / 3])
    assert compare([result("a"), result("b")]).ranks.empty


@pytest.mark.slow
def test_an_evaluator_of_ones_own_brings_its_metric_into_the_report(cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("own_evaluator.py").write_text(
        "import torch\n"
        "from cl_lightning.evaluation import Evaluator\n"
        "class Mine(Evaluator):\n"
        "    def results(self):\n"
        "        found = super().results()\n"
        "        return {**found, 'tiny': torch.tensor(found['memory_bytes'] / 1e9), 'none': float('nan')}\n"
    )
    own = "+evaluator._target_=own_evaluator.Mine"
    done = cli(
        "-m", "learner=finetune,reservoir", own, "scenario.samples_per_task=10", *SMALL, "output_dir=runs"
    )
    assert done.code == 0, done.err
    runs = [run.read_results() for run in RunFolder.below("runs")]
    assert runs[0]["none"] is None and "own_code" in runs[0]["versions"]
    done = cli("report", "runs", "--metric=tiny:min", "--metric=subclass_accuracy.0", "--format=paper")
    assert rf"Fine-tuning & \textbf{{{runs[0]['tiny']:.9f}}}" in done.out
    assert report("runs", metrics="tiny").differences["difference"][0] == runs[1]["tiny"] - runs[0]["tiny"]
    assert cli("evaluate", RunFolder.below("runs")[0].path).code == 0
    for section, message in (("evaluator", "Cannot import"), ("checkpoint", "no effect")):
        assert message in cli(f"+{section}._target_=no_such.Class").err


def test_the_figures_mark_the_drifts_and_show_the_compute_that_was_counted():
    history = [
        {"samples": at, "accuracy": None, "tracked_accuracy": None}
        | dict.fromkeys(("windowed_accuracy", "windowed_repeat_accuracy"), 0.5)
        for at in (10, 20, 30)
    ]
    online = {"accuracy": None, "prequential_accuracy": 0.5, "windowed_accuracy": 0.5, "history": history}
    costs = {"train_seconds": 1, "memory_bytes": 1, "drift_points": [15, 99], "tracked_subclass": None}
    cells = gather(
        result(name, **online, **costs, train_flops=flops)
        for name, flops in zip("abc", (1e9, 3e9, None), strict=True)
    )
    figures = dict(comparisons(cells, None, Palette(cells, Names(cells, {}))))
    lines = {line.get_label(): list(line.get_xdata()) for line in figures["prequential"].axes[0].lines}
    assert lines == {**{name: [10, 20, 30] for name in ("a", "b", "c", "no change")}, "drift": [15, 15]}
    compute = figures["cost"].axes[1]
    assert [bar.lines[0].get_xdata()[0] for bar in compute.containers] == pytest.approx([1, 3])
