"""The promise: after any updates, edits and undos, the scores are those of a direct solve."""

import json
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from cl_lightning.ledger import Ledger, Rows, _head

LABELS = st.sampled_from(["a", "b", "c", 4])
CENTRES, OFFSETS = 6 * np.eye(4), np.array([1e9, 0])


def draw(clusters, seed):
    """Rows with every kind of column, and gaps in each."""
    random, count = np.random.default_rng(seed), len(clusters)
    vectors = CENTRES[clusters] + random.normal(size=(count, 4))
    numbers = np.where(random.random((count, 2)) < 0.1, np.nan, random.normal(size=(count, 2)) + OFFSETS)
    categories = random.choice(["", "x", "y", f"only in {seed}"], (count, 1))
    return Rows([vectors], numbers, categories, notes=[f"note {seed} {place}" for place in range(count)])


PROBES = draw([0, 1, 2, 3, 0, 1], seed=0)


def direct_scores(snapshot, rows):
    features, labels = snapshot.settings.features(snapshot.rows()), list(snapshot.labels)
    targets = np.array([[label == known for known in snapshot.classes] for label in labels], float)
    counts = targets.sum(0)
    targets *= np.maximum(min(np.median(counts), 100) / counts, 1) ** 0.47
    gram = features.T @ features + snapshot.settings.ridge * np.eye(features.shape[1])
    return snapshot.settings.features(rows) @ np.linalg.solve(gram, features.T @ targets)


def by_label(snapshot, columns):
    return columns[:, np.argsort(list(map(str, snapshot.classes)))]


class Machine(RuleBasedStateMachine):
    """Also keeps the operations as a list, and replays them naively to know what should be stored."""

    options = {"revisions": "off"}  # noqa: RUF012
    found = 0

    def __init__(self):
        super().__init__()
        self.ledger, self.done, self.forgotten = Ledger(**self.options), {}, {}

    def stored(self):
        return list(self.ledger.snapshot().ids)

    def some_ids(self, data):
        return data.draw(st.lists(st.sampled_from(self.stored()), min_size=1, max_size=12, unique=True))

    def note(self, update, *operation):
        self.done[update.number] = operation

    @rule(
        label=LABELS, cluster=st.integers(0, 3), count=st.sampled_from([1, 3, 25]), first=st.integers(0, 300)
    )
    def learn(self, label, cluster, count, first):
        ids = list(range(first, first + count))
        update = self.ledger.learn(draw([cluster] * count, first + 1), [label] * count, ids)
        self.note(update, "learn", dict.fromkeys(ids, label))
        type(self).found += len(update.revisions)

    @initialize(split=st.booleans())
    def start(self, split):
        """Often with a revision, which chance alone would seldom bring."""
        labels = ["a", "a", "b"] * 20
        update = self.ledger.learn(draw([0, 1, 2] * 20, 500), labels, range(60))
        self.note(update, "learn", dict(enumerate(labels)))
        if split:
            self.learn("c", cluster=1, count=25, first=100)

    @precondition(lambda self: len(self.ledger))
    @rule(data=st.data(), label=LABELS)
    def relabel(self, data, label):
        ids = self.some_ids(data)
        arrivals = dict(zip(self.stored(), self.ledger.snapshot().updates, strict=True))
        self.note(
            self.ledger.relabel(ids, [label] * len(ids)), "relabel", {(i, arrivals[i]): label for i in ids}
        )

    @precondition(lambda self: len(self.ledger))
    @rule(data=st.data(), into=LABELS)
    def merge(self, data, into):
        labels = data.draw(st.lists(st.sampled_from(self.ledger.snapshot().classes), min_size=1, max_size=2))
        self.note(self.ledger.merge(labels, into), "merge", dict.fromkeys(labels, into))

    @precondition(
        lambda self: any(r.status == "proposed" and r.ids for r in self.ledger.snapshot().revisions)
    )
    @rule()
    def accept(self):
        number = next(r.number for r in self.ledger.snapshot().revisions if r.status == "proposed" and r.ids)
        try:
            self.note(self.ledger.accept(number), "accept", {})
        except ValueError as error:
            assert "out of date" in str(error)

    @precondition(lambda self: self.done)
    @rule(data=st.data())
    def undo(self, data):
        number = data.draw(st.sampled_from(sorted(self.done)))
        self.ledger.undo(number)
        del self.done[number]

    @precondition(lambda self: len(self.ledger) and "memory_size" not in self.options)
    @rule(label=LABELS, count=st.sampled_from([1, 25, 80]))
    def learn_and_undo(self, label, count):
        before = self.ledger.snapshot()
        self.ledger.learn(draw([0] * count, 999), [label] * count, ids=range(count))
        self.ledger.snapshot()
        self.ledger.undo()
        after = self.ledger.snapshot()
        assert (list(after.ids), list(after.labels)) == (list(before.ids), list(before.labels))
        np.testing.assert_allclose(after.probabilities(PROBES), before.probabilities(PROBES), atol=1e-6)

    @precondition(lambda self: len(self.ledger))
    @rule(data=st.data())
    def forget(self, data):
        ids = self.some_ids(data)
        self.forgotten.update(dict.fromkeys(ids, self.ledger.forget(ids).number))
        meta = self.ledger.state()[0]
        assert not set(meta["ids"]) & set(ids)
        if len(self.ledger):
            assert set(self.ledger.snapshot().settings.inputs.vocabularies[0]) <= set(meta["categories"][0])

    @precondition(lambda self: len(self.ledger))
    @rule()
    def refit(self):
        self.ledger.refit()
        refitted, new = self.ledger.snapshot(), Ledger(**self.options)
        new.learn(refitted.rows(), refitted.labels)
        fresh = new.snapshot()
        assert refitted.settings.inputs.vocabularies == fresh.settings.inputs.vocabularies
        for answer in ("scores", "probabilities"):
            ours, theirs = (by_label(one, getattr(one, answer)(PROBES)) for one in (refitted, fresh))
            np.testing.assert_allclose(ours, theirs, atol=1e-6)

    @rule()
    def save_and_load(self):
        before = self.ledger.snapshot()
        meta, arrays = self.ledger.state()
        assert all(array.dtype.kind in "fib" for array in arrays.values())
        self.ledger = Ledger.from_state(json.loads(json.dumps(meta)), arrays)
        after = self.ledger.snapshot()
        assert (after.history, after.revisions) == (before.history, before.revisions)

    @invariant()
    def scores_are_those_of_a_direct_solve(self):
        if len(snapshot := self.ledger.snapshot()):
            np.testing.assert_allclose(snapshot.scores(PROBES), direct_scores(snapshot, PROBES), atol=1e-7)
        assert len(snapshot) <= self.options.get("memory_size", len(snapshot))

    @invariant()
    def the_store_holds_what_was_not_undone(self):
        if self.options != {"revisions": "off"}:
            return
        expected = {}
        for number, (kind, changes) in self.done.items():
            if kind == "learn":
                expected |= {
                    i: (label, number) for i, label in changes.items() if self.forgotten.get(i, 0) < number
                }
            for i, (label, arrival) in expected.items():
                if kind != "learn":
                    expected[i] = changes.get(label if kind == "merge" else (i, arrival), label), arrival
        snapshot = self.ledger.snapshot()
        assert (
            dict(zip(snapshot.ids, zip(snapshot.labels, snapshot.updates, strict=True), strict=True))
            == expected
        )


@pytest.mark.parametrize(
    "options",
    [{"revisions": "off"}, {"revisions": "apply"}, {"revisions": "propose"}, {"memory_size": 60}],
    ids=lambda options: str(*options.values()),
)
def test_any_sequence_of_operations(options):
    machine = type("Machine", (Machine,), {"options": options})
    # Few corrections, so that short sequences pass through both forms of the head.
    with (
        mock.patch.object(_head, "_MOST_CORRECTIONS", 30),
        mock.patch("cl_lightning.ledger._saving.ROWS_WORTH_SUMS", 50),
    ):
        limits = settings(
            max_examples=15, stateful_step_count=25, deadline=None, derandomize=True, database=None
        )
        run_state_machine_as_test(machine, settings=limits)
    assert (machine.found > 0) == (options != {"revisions": "off"})
