import csv
import json
from pathlib import Path

import pytest
import torch

from cl_lightning.learners import Learner
from own_files import QUICK, predicted, share, train, write_clusters, write_digits

pytestmark = pytest.mark.usefixtures("no_plots")

ODD = {"a": "=SUM(A1)", "b": "-1", "c": r"<b>a$b_c$\frac"}


def test_rows_get_labels_in_order_and_text_stays_text_in_plots_and_files(cli):
    write_clusters("data.csv", ODD)
    done = cli("scenario=table", "scenario.path=data.csv", "learner=slda", "output_dir=run", *QUICK)
    assert "held out for testing (scenario.holdout=0.2)" in done.out
    assert Path("run/plots/confusion.png").exists()
    Path("new.csv").write_text("Z;label;y;x;w\n0;wrong;4,0;0;0\n;;;;\n\n0;;0;0;4\n0;;;4;0\n")
    rows = predicted(cli, "run", "new.csv", "--top", 9)
    assert [(row["row"], row["label"]) for row in rows] == [("1", ODD["c"]), ("2", ODD["a"]), ("3", "-1")]
    best = (
        Learner.load_from_checkpoint("run/last.ckpt").scores(torch.tensor([[0, 0, 4.0, 0]]))[0].sort().values
    )
    assert [float(rows[0][key]) for key in ("score_3", "score_2", "score")] == pytest.approx(
        best.tolist(), abs=1e-3
    )
    assert {rows[0][key] for key in ("label", "label_2", "label_3")} == set(ODD.values())
    assert cli("predict", "run", "new.csv", "-o", "out/answers.csv").out == ""
    with open("out/answers.csv") as file:
        assert [row["label"] for row in csv.DictReader(file)] == [ODD["c"], "'=SUM(A1)", "-1"]
    with open("run/metrics.csv") as file:
        assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)
    assert set(json.loads(Path("run/results.json").read_text())["subclass_accuracy"]) == set(ODD.values())


def test_unknown_is_calibrated_on_the_held_out_data_of_all_runs(cli):
    write_clusters("mon.csv", {"a": "A", "b": "B"}, count=500)
    write_clusters("tue.csv", {"c": "C"}, count=500)
    train(cli, "mon", "scenario=table", "scenario.path=mon.csv", "learner=slda", "scenario.batch_size=100")
    train(cli, "tue", "init_from=mon", "scenario.path=tue.csv", "scenario.batch_size=100")
    write_clusters("new.csv", dict.fromkeys("abc", ""), count=300, seed=1)
    Path("odd.csv").write_text("w,x,y,z\n9,-9,0,0\n")
    assert share(predicted(cli, "tue", "new.csv", "--unknown", 0.1), "") == pytest.approx(0.1, abs=0.04)
    assert predicted(cli, "tue", "odd.csv", "--unknown", 0.1)[0]["label"] == ""
    assert predicted(cli, "tue", "odd.csv")[0]["label"] == "A"


def test_images_one_or_many_also_for_a_benchmark_run(cli):
    train(
        cli,
        "run",
        "learner=slda",
        "learner.features=identity",
        "scenario.classes_per_task=10",
        "scenario.batch_size=500",
    )
    write_digits("new/day10", 0, count=2)
    write_digits("new/day2", 6, count=70)
    rows = predicted(cli, "run", "new")
    assert [Path(row["file"]).parent.name for row in rows] == ["day2"] * 70 + ["day10"] * 2
    assert share(rows[:70], "6") > 0.9
    assert [row["label"] for row in predicted(cli, "run", rows[-1]["file"])] == ["0"]
    assert 0.2 < share(predicted(cli, "run", "new", "--unknown", 0.7), "") < 0.95
    Path("new/bad.png").write_text("no image")
    assert "bad.png is not an image" in cli("predict", "run", "new").err
    done = cli("predict", "run", "new", "--skip-bad")
    assert (len(done.out.splitlines()), "Skipped 1 bad sample" in done.err) == (73, True)


def test_mistakes_get_one_message_and_no_output(cli):
    write_clusters("data.csv", {"a": "A", "b": "B"})
    train(cli, "run", "scenario=table", "scenario.path=data.csv", "learner=slda", "scenario.holdout=0")
    write_digits("photos", 0, count=1)
    Path("short.csv").write_text("w,x,y\n1,2,3\n")
    Path("units.csv").write_text("w,x,y,z\n-,-,-,-\n")
    assert "line 2 has no value that the learner knows" in cli("predict", "run", "units.csv").err
    Path("bad.csv").write_text("w,x,y,z\n1,2,3,inf\n4,0,0,0\n")
    for arguments, message in {
        "nowhere.csv": "There is no nowhere.csv",
        "photos": "trained on a table",
        "short.csv": "no column 'z'",
        "bad.csv": "line 2: 'z' is 'inf'",
        "data.csv --top 0": "top must be",
        "data.csv --unknown 0.05": "and there are 0",
        "data.csv -o data.csv": "would replace the input",
    }.items():
        failed = cli("predict", "run", *arguments.split())
        assert (failed.code, failed.out, message in failed.err) == (1, "", True), failed.err
    assert [(row["row"], row["label"]) for row in predicted(cli, "run", "bad.csv", "--skip-bad")] == [
        ("2", "A")
    ]
