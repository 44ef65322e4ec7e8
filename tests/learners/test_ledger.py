import numpy as np
import pandas as pd
import pytest
import torch

from cl_lightning import UserError
from cl_lightning.evaluation import Evaluator
from cl_lightning.learners import LedgerLearner
from cl_lightning.ledger import Ledger
from cl_lightning.runtime import Checkpointer
from cl_lightning.scenarios import Scenario, TableScenario
from cl_lightning.testing import assert_same_state, check_learner
from support import ROOT, fit

CENTRES = 8 * torch.eye(4)


def task(labels, count=120, seed=0):
    noise = torch.randn(len(labels), count, 4, generator=torch.Generator().manual_seed(seed))
    return [
        (CENTRES[cluster] + x, label)
        for (cluster, label), xs in zip(labels.items(), noise, strict=True)
        for x in xs
    ]


def split_stream(**options):
    return Scenario.from_tasks(
        [task({0: "pet", 1: "pet", 2: "car"}), task({1: "dog"}, 30, seed=1)], **options
    )


def trained(scenario, *callbacks, **options):
    learner = LedgerLearner(**options)
    fit(learner, scenario, *callbacks)
    return learner


@pytest.mark.slow
@pytest.mark.xdist_group("ranks")
def test_keeps_every_promise_with_a_small_memory_and_on_two_ranks():
    check_learner(lambda: LedgerLearner(memory_size=50), samples_per_class=30, ranks=True)


@pytest.mark.parametrize(
    ("revisions", "answer", "events"),
    [("apply", "dog", ["uncover"]), ("propose", "pet", ["revision_proposed"]), ("off", "pet", [])],
)
def test_follows_a_split_without_task_boundaries(revisions, answer, events):
    learner = trained(split_stream(), revisions=revisions)
    assert learner.predict(CENTRES[:3]) == ["pet", answer, "car"]
    found = [event for event in learner.events if event["event"] != "revision_refined"]
    assert [event["event"] for event in found] == events
    assert all((event["old_label"], event["new_label"]) == ("pet", "dog") for event in found)


def test_predictions_on_the_way_change_no_bit_of_the_result():
    test = task({0: "pet", 1: "dog"}, 5)
    watched = trained(split_stream(test=test), Evaluator(every=1))
    assert_same_state(watched.scores(CENTRES), trained(split_stream(test=test)).scores(CENTRES))


@pytest.fixture
def blocks(monkeypatch):
    """Blocks of a quarter of the store, from 100 samples on."""
    monkeypatch.setattr("cl_lightning.learners.ledger._block._LARGE_STORE", 100)
    monkeypatch.setattr("cl_lightning.learners.ledger._block._BLOCKS_IN_A_STORE", 4)


def test_a_large_store_learns_in_blocks_and_still_follows_a_split(blocks, monkeypatch):
    sizes, learn = [], Ledger.learn
    monkeypatch.setattr(Ledger, "learn", lambda self, rows, y: sizes.append(len(y)) or learn(self, rows, y))
    assert trained(split_stream(), revisions="apply").predict(CENTRES[:3]) == ["pet", "dog", "car"]
    assert sizes == [10] * 10 + [30, 40, 50, 60, 70] + [10, 30]  # the last two end the tasks


def test_blocks_depend_neither_on_evaluations_nor_on_resuming(blocks, tmp_path):
    test = task({0: "pet", 1: "dog"}, 5)
    stopped, resumed = LedgerLearner(), LedgerLearner()
    fit(stopped, split_stream(test=test), Checkpointer(tmp_path), max_steps=20)
    assert stopped._waiting_count == 30
    fit(resumed, split_stream(test=test), ckpt_path=tmp_path / "last.ckpt")
    whole = trained(split_stream(test=test)).state_dict()
    assert_same_state(resumed.state_dict(), whole)
    assert_same_state(trained(split_stream(test=test), Evaluator(every=1)).state_dict(), whole)


def test_a_removed_label_leaves_the_waiting_samples(blocks):
    learner = fit(LedgerLearner(), split_stream(), max_steps=20)
    learner.remove_label("car")
    fit(learner, Scenario.from_tasks([task({0: "pet"}, 5, seed=2)]))
    assert learner.stored_labels() == {"pet"}


@pytest.mark.parametrize(("rounded", "stored", "corrected"), [(False, 20, [3]), (True, 28, [])])
def test_a_resent_sample_corrects_the_stored_one_unless_it_could_recur_by_chance(rounded, stored, corrected):
    first = [((100 * x).round() if rounded else x, label) for x, label in task({0: "pet", 2: "car"}, 10)]
    again = [(x, "dog") for x, _ in first[:3]] + first[-5:]
    learner = trained(Scenario.from_tasks([first, again]), correct_resent=True, revisions="off")
    assert (len(learner._ledger), [event["exemplars"] for event in learner.events]) == (stored, corrected)
    assert len(learner._ledger.ids_of(learner.classes.index("dog"))) == 3


def test_a_stream_that_is_too_long_is_refused_before_training(monkeypatch):
    monkeypatch.setattr("cl_lightning.learners.ledger._learner.MAX_ROWS", 100)
    with pytest.raises(UserError, match=r"this stream has 390\. Set learner\.memory_size"):
        trained(split_stream())


def test_further_epochs_store_nothing():
    once, twice = (trained(split_stream(epochs=epochs), revisions="off") for epochs in (1, 2))
    torch.testing.assert_close(twice.scores(CENTRES), once.scores(CENTRES), atol=1e-4, rtol=0)


def test_a_removed_label_leaves_the_store():
    learner = trained(split_stream())
    before = learner.memory_bytes()
    learner.remove_label("car")
    assert "car" not in learner.predict(CENTRES)
    assert learner.memory_bytes() < before


def test_without_memory_it_answers_unknown():
    assert trained(split_stream(), memory_size=0).predict(CENTRES) == [None] * 4


def test_a_table_with_gaps_dates_and_categories(tmp_path):
    random = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(700, size=400), "D")
    frame = pd.DataFrame(
        {"day": days, "size": random.normal(size=400), "shop": random.choice(list("xyz"), 400)}
    )
    frame.loc[::7, "size"] = np.nan
    labels = np.where(frame.shop == "x", "closed", np.where(days.day_of_week >= 5, "busy", "calm"))
    frame.assign(label=labels).to_csv(tmp_path / "days.csv", index=False)
    learner = trained(TableScenario(path=tmp_path / "days.csv", label="label"))
    assert np.mean(np.array(learner.predict(frame)) == labels) > 0.97
    learner.save(tmp_path / "saved.ckpt")
    assert_same_state(
        LedgerLearner.load_from_checkpoint(tmp_path / "saved.ckpt").scores(frame), learner.scores(frame)
    )


def test_a_checkpoint_of_the_first_format_resumes():
    """`fit(LedgerLearner(seed=0), split_stream(seed=0), max_steps=37)` wrote it, in mid-revision."""
    file, learner = ROOT / "tests/fixtures/ledger_learner_1.ckpt", LedgerLearner(seed=0, revisions="apply")
    assert [event["event"] for event in LedgerLearner.load_from_checkpoint(file).events] == ["uncover"]
    fit(learner, split_stream(seed=0), ckpt_path=file)
    assert (learner.steps_seen, learner.predict(CENTRES[:3])) == (39, ["pet", "dog", "car"])
