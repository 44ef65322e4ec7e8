"""What a learner makes of a table's columns."""

import json
import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cl_lightning import Trainer, UserError
from cl_lightning.contract import Demand, InputSpec
from cl_lightning.data._outliers import find_outliers
from cl_lightning.data.table import check_extends, read_frame
from cl_lightning.errors import DataWarning
from cl_lightning.export import export_onnx
from cl_lightning.export.table_inputs import _codes
from cl_lightning.learners import SLDA
from cl_lightning.migrations import input_schema
from cl_lightning.scenarios import TableScenario
from own_files import predicted, rows_of, scenario_of, train

pytestmark = pytest.mark.usefixtures("no_plots")
SAVED = Path(__file__).parent / "saved_tables"
ODD = np.arange(120) % 2
LABELS = np.array(["a", "b"])[ODD]
NOISE = np.random.default_rng(0).normal(size=120).round(3)
SATURDAYS = pd.Timestamp("2024-01-06") + pd.to_timedelta(7 * np.arange(120), "D")
TELLING = {
    "offset": 1.7e9 + 8 * ODD + NOISE,
    "weekday": (SATURDAYS + pd.to_timedelta(3 * ODD, "D")).strftime("%d-%b-%Y"),
    "unit": [f"{500 + 80 * odd + 10 * noise:.0f} g" for odd, noise in zip(ODD, NOISE, strict=True)],
    "vector": [
        str([odd + noise / 9, noise]) for odd, noise in zip(ODD.tolist(), NOISE.tolist(), strict=True)
    ],
    "text": [f"{('my card was stolen', 'I want a refund')[odd]}, case {n}" for n, odd in enumerate(ODD)],
    "outlier": np.where(np.arange(120) == 3, 999999, 8 * ODD + NOISE),
}


def fitted(scenario, learner=None):
    quiet = dict.fromkeys(
        ("logger", "enable_progress_bar", "enable_checkpointing", "enable_model_summary"), False
    )
    Trainer(accelerator="cpu", **quiet).fit(learner := learner or SLDA(), datamodule=scenario)
    return learner


@pytest.mark.parametrize("kind", TELLING)
@pytest.mark.filterwarnings("ignore::cl_lightning.errors.DataWarning")
def test_each_kind_of_column_can_decide_the_label(tmp_path, kind):
    frame = pd.DataFrame({"x": TELLING[kind], "noise": NOISE[::-1], "label": LABELS})
    learner = fitted(scenario_of(tmp_path, frame[:80]))
    assert learner.predict(frame[80:]) == list(LABELS[80:])
    if kind in ("offset", "outlier"):
        assert torch.equal(learner.scores(frame[["x", "noise"]].to_numpy()).float(), learner.scores(frame))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::cl_lightning.errors.DataWarning")
def test_an_export_takes_the_users_values_and_holds_no_free_text(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    frame = pd.DataFrame({"zone": ODD, **TELLING, "label": LABELS})
    frame.loc[5, ["offset", "weekday", "outlier", "vector"]] = None
    learner = fitted(scenario_of(tmp_path, frame, categorical="zone"))
    export_onnx(learner, tmp_path / "model.onnx")
    assert b"stolen" not in (tmp_path / "model.onnx").read_bytes()
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    about = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert about["x_columns"][:6] == ["offset", "weekday", "unit", "vector[0]", "vector[1]", "text[0]"]
    assert (about["text_models"], about["x_units"]["unit"]) == ({"text": "hashed"}, "g")
    x = read_frame(frame, learner.inputs.schema)[:, 1:].double().numpy()
    x[:, 0], x[:, -1] = frame["offset"], frame["outlier"]
    x[:, 1] = (pd.to_datetime(frame["weekday"]) - pd.Timestamp(0)).dt.days
    (scores,) = session.run(
        ["scores"], {"x": x, "categories": np.array([[f"{odd}.0"] for odd in ODD], object)}
    )
    np.testing.assert_allclose(scores, learner.scores(frame), rtol=1e-3, atol=0.05)


def test_an_outlier_is_named_and_cut_alike_in_every_later_reading(tmp_path):
    monday = scenario_of(tmp_path, pd.DataFrame({"x": np.arange(120) % 11, "label": LABELS}))
    with pytest.warns(DataWarning, match="999999 in 'x'"):
        tuesday = scenario_of(tmp_path, "x,label\n999999,a\n,b\n", monday)
    resumed = scenario_of(tmp_path, "x,label\n999999,a\n,b\n", tuesday)
    assert rows_of(tuesday) == rows_of(resumed) == [([20], "a"), ([None], "b")]
    assert read_frame(pd.DataFrame({"x": [-999]}), tuesday.inputs.schema).item() == -10
    far_class = pd.DataFrame({"x": 5000 + np.arange(120) % 11, "label": LABELS})
    assert [x for (x,), _ in rows_of(scenario_of(tmp_path, far_class, tuesday))] == list(far_class["x"])


@given(st.integers(0, 999), st.integers(30, 300), st.sampled_from(["normal", "exponential", "poisson"]))
def test_only_planted_values_are_outliers(seed, count, shape):
    values = getattr(np.random.default_rng(seed), shape)(3, size=count).astype(float)
    assert not find_outliers(values, None).any()
    values[:2] = 999999, -9999
    assert np.flatnonzero(find_outliers(values, None)).tolist() == [0, 1]


@pytest.mark.parametrize("values", [["late", "damp"], [2.5, 9.5]])
def test_a_column_that_starts_empty_learns_what_it_comes_to_hold(tmp_path, values):
    learner = fitted(scenario_of(tmp_path, pd.DataFrame({"x": NOISE, "remark": "", "label": "c"})))
    later = pd.DataFrame({"x": NOISE, "remark": np.array(values)[ODD], "label": LABELS})
    scenario = scenario_of(tmp_path, later, learner)
    assert fitted(scenario, learner).predict(later) == list(LABELS)
    assert "remark" in scenario.data_summary["columns"]["numbers" if values[0] == 2.5 else "categories"]


def test_a_column_that_is_filled_only_far_down_has_its_kind(tmp_path, monkeypatch):
    monkeypatch.setattr("cl_lightning.data.tables._file._CELLS_PER_CHUNK", 1)
    scenario = scenario_of(tmp_path, "x,when,label\n" + "1,,a\n" * 400 + "1,2024-01-01,b\n", dates="when")
    assert scenario.data_summary["columns"] == {"label": ["label"], "numbers": ["x"], "dates": ["when"]}


def test_rare_categories_are_kept_whatever_they_look_like(tmp_path):
    rare = ["rang her about the invoice", "call 555-010-4477"]
    frame = pd.DataFrame({"state": ["open", "on hold"] * 20 + rare, "label": "a"})
    assert scenario_of(tmp_path, frame).inputs.schema["columns"][0]["categories"][2:] == rare


def test_categories_match_in_any_case_and_older_codes_stay(tmp_path):
    first = scenario_of(tmp_path, "x,label\nRed,a\nblue,b\nRED,a\n")
    assert first.inputs.schema["columns"][0]["categories"] == ["Red", "blue"]
    later = pd.DataFrame({"x": ["red", "BLUE", "Red"]})
    assert read_frame(later, first.inputs.schema).flatten().tolist() == [0, 1, 0]
    assert [_codes(["Red", "blue"])[text] for text in later["x"]] == [0, 1, 0]
    older = input_schema({"columns": [{"name": "x", "categories": ["Red", "blue", "red"]}]})
    assert read_frame(later, older).flatten().tolist() == [2, 1, 0]
    assert [_codes(["Red", "blue", "red"])[text] for text in later["x"]] == [2, 1, 0]


@pytest.mark.parametrize("labels", [LABELS, ["a"] * 80 + ["late"] * 40])
def test_a_date_that_says_only_when_a_row_arrived_is_not_used(tmp_path, labels):
    frame = pd.DataFrame({"x": NOISE, "created": pd.date_range("2024-01-01", periods=120), "label": labels})
    with pytest.warns(DataWarning, match=r"'created' .* arrived.*scenario\.dates"):
        assert scenario_of(tmp_path, frame).data_summary["columns"]["not used"] == ["created"]
    assert scenario_of(tmp_path, frame, dates="created").data_summary["columns"]["dates"] == ["created"]


def test_a_column_that_new_rows_lack_is_named(tmp_path):
    frame = pd.DataFrame({"x": NOISE, "reason": LABELS, "label": LABELS})
    with pytest.warns(DataWarning, match="'reason' is empty"):
        read_frame(frame.assign(reason=""), scenario_of(tmp_path, frame).inputs.schema)


def test_no_label_is_lost_to_the_held_out_share(tmp_path):
    frame = pd.DataFrame({"x": NOISE[:20], "label": list("abcdefghijklmnopqrst")})
    assert len(scenario_of(tmp_path, frame, holdout=0.9).curriculum.labels) == 20


def test_categories_that_look_alike_are_named(tmp_path):
    first = scenario_of(tmp_path, "x,label\nred,a\nblue,b\n")
    with pytest.warns(DataWarning, match="'red', 'RED.' look alike"):
        scenario_of(tmp_path, "x,label\nRED.,a\n", first)


def test_test_data_add_nothing_to_the_schema(tmp_path):
    (tmp_path / "test.csv").write_text("x,label\npink,a\n")
    with pytest.warns(DataWarning, match="never learned, such as 'pink'"):
        scenario = scenario_of(tmp_path, "x,label\nred,a\nblue,b\n", test=tmp_path / "test.csv")
    assert scenario.inputs.schema["columns"][0]["categories"] == ["red", "blue"]


def test_an_id_plays_no_part_and_later_files_need_not_have_it(tmp_path):
    frame = pd.DataFrame({"Id": range(120), "x": NOISE, "label": LABELS})
    with pytest.warns(DataWarning, match="not used: 'Id'"):
        first = scenario_of(tmp_path, frame)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for later in (frame.assign(Id=range(500, 620)), frame[["x", "label"]]):
            assert list(scenario_of(tmp_path, later, first).train_hashes) == list(first.train_hashes)


def test_reading_the_tasks_first_changes_nothing(tmp_path):
    monday = scenario_of(tmp_path, "a,b,label\n1,red,p\n2,blue,q\n")
    tuesday = scenario_of(tmp_path, "b,a,label\nblue,3,r\n", name="tuesday.csv")
    with pytest.raises(UserError, match="'a' is encoded otherwise"):
        check_extends(monday.inputs.schema, tuesday.inputs.schema)
    inputs, _ = tuesday.open(Demand("test", inputs=monday.inputs))
    assert rows_of(tuesday) == [([3, 1], "r")]
    (tmp_path / "tuesday.csv").unlink()  # it is not read again for the learner that it has trained
    assert tuesday.open(Demand("test", inputs=inputs, labels=["r"]))[0] == inputs


def test_a_few_corrections_are_all_learned_and_change_no_later_share(tmp_path):
    first = scenario_of(tmp_path, "x,label\n" + "".join(f"{n},a\n" for n in range(50)), holdout=None)
    (tmp_path / "fix.csv").write_text("x,label\n4,b\n5,b\n")  # the content of the first holds it out
    inputs = first.inputs
    for _ in ("carrying on", "resuming"):
        scenario = TableScenario(tmp_path / "fix.csv")
        inputs, _ = scenario.open(Demand("test", inputs=inputs, labels=["a"]))
        assert (len(scenario.tasks[0]), inputs.schema["holdout"]) == (2, 0.2)


def test_labels_are_spelled_alike_when_a_run_resumes(tmp_path):
    def labels(inputs, known):
        scenario = TableScenario(tmp_path / "data.csv", holdout=0)
        inputs, _ = scenario.open(Demand("test", inputs=inputs, labels=known))
        return inputs, scenario.curriculum.labels

    first = scenario_of(tmp_path, "x,label\n1,cat\n2,dog\n").inputs
    (tmp_path / "data.csv").write_text("x,label\n1,Cat\n2,ant\n3,Ant\n")
    inputs, spelled = labels(first, ["cat", "dog"])
    assert set(spelled) == {"cat", "ant", "Ant"}
    assert labels(inputs, ["cat", "dog", "ant"])[1] == spelled


def test_a_single_label_is_named(tmp_path):
    with pytest.warns(DataWarning, match="have the label 'a'.* means nothing"):
        scenario_of(tmp_path, "x,label\n1,a\n2,a\n")


@pytest.mark.parametrize("saved", sorted(SAVED.glob("format_*")), ids=lambda path: path.name)
def test_a_saved_table_run_predicts_the_same_resumes_and_carries_on(cli, saved):
    shutil.copytree(saved, ".", dirs_exist_ok=True)
    before, now = pd.read_csv("answers.csv"), pd.DataFrame(predicted(cli, "run", "table.csv"))
    assert list(now["label"]) == list(before["label"])
    assert list(now["score"].astype(float)) == pytest.approx(list(before["score"]), abs=1e-4)
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("table.csv", str(Path("table.csv").resolve())))
    done = cli("resume=run")
    assert done.code == 0, done.err
    pd.read_csv("table.csv", dtype=str).replace({"1.0": "1", "a": "d"}).to_csv("later.csv", index=False)
    results = train(cli, "next", "scenario.path=later.csv", "init_from=run")
    assert results["changes"]["new_labels"] == ["d"]
    assert results["data"]["test"] == json.loads(Path("run/results.json").read_text())["data"]["test"]


def test_a_schema_of_a_later_release_is_refused(tmp_path):
    inputs = scenario_of(tmp_path, "x,label\n1,a\n2,b\n").inputs
    later = InputSpec(inputs.shape, "float", {**inputs.schema, "table_format": 3})
    with pytest.raises(UserError, match="later release"):
        TableScenario(tmp_path / "data.csv").open(Demand("test", inputs=later))


@pytest.mark.parametrize(
    ("name", "options", "rows", "labels", "unused"),
    [
        ("adult-first-7000.csv", {"header": False}, 7000, 2, []),
        ("winequality-red.csv", {"header": False}, 1599, 6, []),
        ("segmentation.test", {}, 2100, 7, []),
        ("penguins_raw.csv", {"label": "species"}, 344, 3, ["Sample Number", "Individual ID"]),
        ("titanic.csv", {"label": "survived"}, 891, 2, ["ticket", "cabin"]),
    ],
)
def test_public_tables_are_read_as_published(name, options, rows, labels, unused):
    path = Path(os.environ.get("CL_LIGHTNING_DATA", ""), "tables", name)
    if not path.exists():
        pytest.skip(f"{name} is not under $CL_LIGHTNING_DATA/tables")
    scenario = TableScenario(path, holdout=0, text_model="hashed", **options)
    assert (len(scenario.tasks[0]), len(scenario.curriculum.labels)) == (rows, labels)
    assert scenario.data_summary["columns"].get("not used", []) == unused
