"""`Run`: the command line's work, from Python."""

import json
import logging
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import hydra
import pandas as pd
import pytest
from pytorch_lightning import Callback

from cl_lightning import Run, UserError, report
from cl_lightning.runtime.console import Bar
from cl_lightning.testing import assert_same_state
from own_files import predicted, write_clusters, write_digits
from support import ROOT

pytestmark = pytest.mark.usefixtures("cli", "no_plots")

SMALL = ["scenario.samples_per_task=20", "learner.hidden_sizes=[16]", "trainer=cpu"]


def learn_table(folder, labels, *settings):
    write_clusters(f"{folder}.csv", labels)
    data = ["scenario=table", f"scenario.path={folder}.csv", "trainer=cpu"]
    return Run.train(*data, "learner=slda", f"output_dir={folder}", *settings)


def test_a_run_from_python_is_the_command_lines_run_and_resumes_to_it(cli):
    printed = cli(*SMALL, "output_dir=whole").out
    whole, run = Run("whole"), Run.train(*SMALL, "trainer.max_steps=3", "output_dir=a=1, (b)")
    assert whole.summary() in printed
    assert (run.results["steps"], run.learner.steps_seen, run.evaluate()["steps"]) == (3, 3, 3)
    assert run.resume("trainer.max_steps=-1") is run
    assert_same_state(run.learner.state_dict(), whole.learner.state_dict())
    pd.testing.assert_frame_equal(run.history, whole.history)
    assert list(run.history.step) == [2, 4, 6, 8, 10]
    assert run.history.accuracy.iloc[-1] == run.results["accuracy"] == run.evaluate()["accuracy"]
    assert report([run]).results.equals(report(run.path).results)


def test_carrying_on_editing_and_predicting(cli):
    tuesday = learn_table("mon", {"a": "A", "b": "B"}).carry_on("rename={A:7}", "output_dir=edited")
    assert "A -> 7" in tuesday.summary()
    with pytest.raises(UserError, match="only renamed or removed labels"):
        _ = tuesday.results
    write_clusters("tue.csv", {"c": "C"})
    run = tuesday.carry_on("scenario.path=tue.csv", "trainer=cpu")
    assert run.path.parent == Path("runs") and run.results["changes"]["new_labels"] == ["C"]
    answers, printed = run.predict("mon.csv", top=2), predicted(cli, run.path, "mon.csv", "--top", 2)
    assert list(answers) == list(printed[0]) and list(answers.label) == ["7"] * 50 + ["B"] * 50
    assert list(answers.score) == pytest.approx([float(row["score"]) for row in printed], rel=1e-5)
    frame = pd.read_csv("mon.csv").iloc[::-7]
    assert run.predict(frame).label.equals(frame.label.replace("A", "7").astype(object))
    assert list(run.predict([[0, 0, 4.0, 0]]).label) == ["C"]
    # Neither a threshold nor a change to `learner` stays for the next call.
    assert None in list(run.predict(frame, unknown=0.5).label)
    run.learner.remove_label("B")
    assert set(run.predict(frame).label) == {"7", "B"}


def test_labelled_data_are_scored_label_by_label(cli):
    run = learn_table("mon", {"a": "A", "b": "B", "c": "C"})
    write_clusters("check.csv", {"a": "A", "b": "A", "c": "new"}, count=10, seed=1)
    scores = run.evaluate("check.csv")
    assert scores == {
        "samples": 30,
        "accuracy": 1 / 3,
        "balanced_accuracy": 1 / 4,
        "constant_accuracy": 2 / 3,
        "labels": {
            "A": {"samples": 20, "accuracy": 0.5, "precision": 1, "mistaken_for": "B"},
            "new": {"samples": 10, "accuracy": 0, "precision": None, "mistaken_for": "C"},
        },
        "unlearned_labels": ["new"],
    }
    frame = pd.read_csv("check.csv").rename(columns={"label": "truth"})
    frame.to_csv("truth.csv", index=False)
    assert run.evaluate(frame, label_column="truth") == scores
    assert json.loads(cli("evaluate", "mon", "--json", "truth.csv", "--label", "truth").out) == scores
    lines = cli("evaluate", "mon", "check.csv").out.splitlines()
    assert ["A", "20", "50.00%", "100.00%", "B"] in map(str.split, lines)
    assert "never taught 'new'" in lines[-1]
    assert "apply to the run's own data" in cli("evaluate", "mon", "check.csv", "--split", "test").err


def test_a_folder_is_scored_as_it_is_predicted():
    for folder, digit, start in (("mon/three", 3, 0), ("mon/eight", 8, 0), ("check/eight", 8, 9)):
        write_digits(folder, digit, start, count=120 if start else 3)
    run = Run.train("scenario=folder", "scenario.path=mon", "scenario.holdout=0", "learner=slda")
    assert 0 < run.evaluate("check")["accuracy"] == (run.predict("check").label == "eight").mean() < 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["learner.momentun=1"], "Did you mean learner.momentum"),
        (["-m", "seed=0,1"], "call Run.train in a loop"),
        (["experiment=momentum_table"], "is a sweep"),
        (["trust=maybe"], "trust must be true or false"),
        (["+trainer.callbacks=[3]"], "trainer.callbacks takes Callbacks"),
    ],
)
def test_bad_settings_raise(settings, message):
    with pytest.raises(UserError, match=message):
        Run.train(*settings)
    assert not list(Path().rglob("config.yaml"))


def test_it_works_inside_the_callers_own_hydra_and_with_their_yaml(tmp_path):
    Path("conf/learner").mkdir(parents=True)
    Path("conf/learner/mine.yaml").write_text("defaults: [reservoir, _self_]\nmemory_size: 7\n")
    Path("conf/theirs.yaml").write_text("answer: 42\n")
    with hydra.initialize_config_dir(str(tmp_path / "conf"), version_base="1.3"):
        run = Run.train("learner=mine", *SMALL, config_dir="conf")
        assert hydra.compose("theirs").answer == 42
    assert (run.results["learner"], len(run.learner.memory)) == ("mine", 7)


class PressCtrlC(Callback):
    def on_train_batch_start(self, trainer, learner, batch, batch_idx):
        if learner.steps_seen == 2:
            signal.raise_signal(signal.SIGINT)


def test_ctrl_c_is_a_keyboard_interrupt_and_the_run_resumes():
    levels = logging.getLogger("pytorch_lightning").level, list(warnings.filters)
    with pytest.raises(KeyboardInterrupt, match="resume=run"):
        Run.train(*SMALL, f"+trainer.callbacks=[{{_target_:{__name__}.PressCtrlC}}]", "output_dir=run")
    assert (logging.getLogger("pytorch_lightning").level, warnings.filters) == levels
    assert Run("run", trust=True).resume().results["finished"]


@pytest.mark.slow
def test_nothing_is_printed_and_the_callers_process_stays_as_it_was():
    """In a fresh process, as the imports count too."""
    write_clusters("data.csv", {"a": "A", "b": "B"})
    script = """
import importlib.util, logging, os, signal, sys, warnings
from cl_lightning import Run

def state():
    root, handlers = logging.root, [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    logs = root.level, root.handlers[:], root.manager.disable, logging.getLogger("cl_lightning").level
    return os.getcwd(), sys.argv[:], warnings.filters[:], warnings.showwarning, logs, handlers

before = state()
run = Run.train("scenario=table", "scenario.path=data.csv", "learner=slda", "trainer.max_steps=2").resume()
run.history, run.learner, run.evaluate(), run.evaluate("data.csv"), run.predict("data.csv")
if importlib.util.find_spec("onnxscript"):
    run.export("model.onnx")
from cl_lightning import report
report(run).results
assert state() == before, (state(), before)
assert logging.getLogger("pytorch_lightning").level == logging.INFO
"""
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


class SlowSetUp(Callback):
    def setup(self, trainer, learner, stage):
        list(Bar(range(2), desc="Encoding"))  # as the reader of a column of texts does


@pytest.mark.parametrize("asked", [False, True])
def test_a_progress_bar_is_shown_only_if_it_is_asked_for(capsys, asked):
    bar = ["trainer.enable_progress_bar=true"] * asked
    Run.train(*SMALL, "trainer.max_steps=1", f"+trainer.callbacks=[{{_target_:{__name__}.SlowSetUp}}]", *bar)
    printed = capsys.readouterr().err
    assert "Encoding" in printed if asked else printed == ""


def test_the_users_callbacks_and_loggers_are_added_to_ours():
    lightning = "_target_:pytorch_lightning"
    best = f"{{{lightning}.callbacks.ModelCheckpoint,dirpath:best,every_n_train_steps:2}}"
    logger = f"+trainer.logger={{{lightning}.loggers.CSVLogger,save_dir:mine}}"
    run = Run.train(*SMALL, f"+trainer.callbacks=[{best}]", logger, "logger=csv", "output_dir=run")
    assert run.results["finished"] and run.learner.steps_seen == 10 and list(Path("best").glob("*.ckpt"))
    for folder in ("mine", "run/logs"):
        assert "test/accuracy" in next(Path(folder).rglob("metrics.csv")).read_text()
