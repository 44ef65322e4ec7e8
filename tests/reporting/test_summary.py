import numpy as np
import pandas as pd
import pytest

from cl_lightning import Run
from cl_lightning.reporting.changes import what_changed
from own_files import write_clusters

pytestmark = pytest.mark.usefixtures("cli", "no_plots")

TABLE = ["scenario=table", "scenario.path=data.csv", "learner=slda"]


def test_one_labels_score_is_not_shown_as_the_accuracy(cli):
    write_clusters("data.csv", {"a": "A"})
    for printed in (cli(*TABLE, "output_dir=run").out, cli("evaluate", "run").out, cli("-m", *TABLE).out):
        first = next(line for line in printed.splitlines() if "accuracy" in line)
        assert "n/a, as all test samples have one label" in first
    assert "%" not in Run("run").summary()
    assert "says nothing of the others" in cli("evaluate", "run", "data.csv").out.splitlines()[0]


@pytest.mark.parametrize(("signal", "advice"), [(1.5, "learner=reservoir"), (0, "found little"), (9, None)])
def test_accuracy_below_a_constant_answer_is_explained(signal, advice):
    generator = np.random.default_rng(0)
    rare = generator.random(2000) < 0.1
    frame = pd.DataFrame({"x": generator.normal(size=2000) + signal * rare, "y": generator.normal(size=2000)})
    frame.assign(label=np.where(rare, "fault", "ok")).to_csv("data.csv", index=False)
    summary = " ".join(Run.train(*TABLE, "scenario.batch_size=500").summary().split())
    assert advice in summary if advice else "Note" not in summary


@pytest.mark.parametrize(
    ("counts", "sentence"),
    [
        ({"exemplars": 41}, "relabelled 41 stored samples of 'ship' as 'frog'"),
        (
            {"exemplars": 3, "dropped": 2},
            "relabelled 1 stored sample of 'ship' as 'frog', and dropped 2 more",
        ),
        ({"exemplars": 2, "dropped": 2}, "dropped 2 stored samples of 'ship' that resemble 'frog'"),
        ({"exemplars": None}, "unlearned 'ship' where the new samples of 'frog' lie"),
    ],
)
def test_a_revision_says_what_was_done(counts, sentence):
    nothing = dict.fromkeys(["renamed", "removed", "new_labels"], ())
    pair = {"old": "ship", "new": "frog", **counts}
    assert f"the learner {sentence}\n" in what_changed({**nothing, "since": "mon", "uncovered": [pair]})


def test_the_summary_says_how_the_columns_were_read():
    write_clusters("data.csv", {"a": "A", "b": "B"})
    pd.read_csv("data.csv").assign(colour=["red", "blue"] * 50).to_csv("data.csv", index=False)
    summary = " ".join(Run.train(*TABLE, "scenario.ignore=[z]").summary().split())
    assert "columns label: label numbers: w, x, y categories: colour" in summary
