"""Slips of a person in a hurry, each of which could end in a wrong model and exit code 0."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cl_lightning import UserError
from cl_lightning.errors import DataWarning
from cl_lightning.learners import CoPE, Learner
from cl_lightning.scenarios import Scenario
from own_files import QUICK, predicted, train, write_clusters
from support import fit

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def monday(cli):
    write_clusters("mon.csv", {"a": "0", "b": "1"})
    write_clusters("tue.csv", {"c": "2"})
    return train(cli, "mon", "scenario=table", "scenario.path=mon.csv")


def test_init_from_a_checkpoint_is_init_from_its_run(cli, monday):
    changes = train(cli, "tue", "init_from=mon/last.ckpt", "scenario.path=tue.csv", "max_drop=0.5")["changes"]
    assert changes["unrevised"]["samples"] == monday["data"]["test"] > 0


def test_a_run_that_has_not_ended_is_not_used_in_silence(cli, monday):
    assert cli("predict", "mon", "tue.csv").err == ""
    for file in ("results.json", "held_out.pt"):  # which an interrupted run lacks
        Path("mon", file).unlink()
    answered = cli("predict", "mon", "tue.csv")
    assert answered.code == 0 and "warning: mon has not ended" in answered.err
    refused = cli("init_from=mon", "scenario.path=tue.csv", "output_dir=tue")
    assert refused.code == 1 and "finish it with resume=" in refused.err
    assert cli("resume=mon").code == 0
    assert train(cli, "tue", "init_from=mon", "scenario.path=tue.csv")["changes"]["unrevised"]


def test_predict_reads_a_table_as_the_run_was_told_to(cli):
    rows = [f"{450 + number}\tлёгкий\n4.{600 + number}\tтяжёлый\n" for number in range(30)]  # noqa: RUF001
    Path("parcels.tsv").write_text("grams\tlabel\n" + "".join(rows), encoding="cp1251")
    told = "scenario.decimal=comma", "scenario.encoding=cp1251"
    train(cli, "run", "scenario=table", "scenario.path=parcels.tsv", *told)
    assert [row["label"] for row in predicted(cli, "run", "parcels.tsv")] == ["лёгкий", "тяжёлый"] * 30


def test_the_columns_of_a_data_frame_are_found_by_name(cli):
    write_clusters("rows.csv", {"a": "A", "b": "B"})
    frame = pd.read_csv("rows.csv").assign(colour=["red", None] * 50)
    frame.loc[3, "z"] = np.nan
    frame.to_csv("rows.csv", index=False)
    train(cli, "run", "scenario=table", "scenario.path=rows.csv")
    learner = Learner.load_from_checkpoint("run/last.ckpt")
    printed = [float(row["score"]) for row in predicted(cli, "run", "rows.csv")]
    turned = frame[frame.columns[::-1]]
    assert learner.scores(turned).amax(1).tolist() == pytest.approx(printed, rel=1e-4)
    assert learner.predict(turned) == list(frame.label) and learner.predict(turned[:0]) == []
    with pytest.raises(UserError, match="DataFrame has no column 'w'"):
        learner.predict(frame.drop(columns="w"))


def test_labels_that_pandas_turned_into_floats_are_the_known_ones(cli, monday):
    write_clusters("floats.csv", {"a": "0.0"})
    done = cli("init_from=mon", "scenario.path=floats.csv", "output_dir=tue", *QUICK)
    assert "'0.0', read as the known '0'" in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["init_from=mon", 'rename={0:""}', "output_dir=tue"], "Cannot rename '0' to nothing"),
        (["scenario.path=mon.csv"], "Add scenario=folder for images, or scenario=table"),
        (["predict", "mon", "tue.csv", "--output", "mon"], "mon is a folder"),
    ],
)
def test_the_message_names_the_slip(cli, monday, arguments, message):
    done = cli(*arguments)
    assert done.code == 1 and message in done.err


def test_unscaled_numbers_get_a_warning():
    rows = [(np.array([13.0, 1065.0], np.float32), label) for label in "ab"]
    with pytest.warns(DataWarning, match="The inputs reach 1,065"):
        fit(CoPE(), Scenario.from_tasks([rows]))
