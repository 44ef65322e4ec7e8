"""A ledger at one moment, for predicting and looking. Nothing here changes, so threads can share it."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cl_lightning.errors import UserError, check_count
from cl_lightning.ledger._arrays import blocks, nearest, objects, smallest
from cl_lightning.ledger._calibration import MOST_LANDMARKS, Calibration, landmarks, probabilities
from cl_lightning.ledger._checks import checked_ids
from cl_lightning.ledger._edits import to_undo
from cl_lightning.ledger._journal import Revision, Update
from cl_lightning.ledger._rows import Rows
from cl_lightning.ledger._settings import Settings
from cl_lightning.ledger._state import State
from cl_lightning.serving import rejection_threshold


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """What the ledger would answer for stored samples, if each in turn were left out with its copies."""

    ids: np.ndarray
    labels: np.ndarray
    confirmed: np.ndarray
    """Whether the user has set the label in an edit."""
    notes: np.ndarray
    predicted: np.ndarray
    margin: np.ndarray
    """The score of a sample's own label, minus the best of the others."""
    confidence: np.ndarray
    """The probability of the predicted label."""

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.labels == self.predicted)) if len(self.labels) else float("nan")

    def suspects(self, count: int) -> "LeaveOneOut":
        """Up to `count` samples whose label is probably wrong and not confirmed, the most doubtful first."""
        doubtful = np.flatnonzero((self.margin < 0) & (self.confirmed == 0))
        order = doubtful[np.argsort(self.margin[doubtful], kind="stable")]
        order = order[: check_count("The number of suspects", count)]
        return LeaveOneOut(*(getattr(self, field.name)[order] for field in fields(self)))


class Record(NamedTuple):
    """Every row that is kept, also those that only `undo` would bring back."""

    rows: Rows
    ids: np.ndarray
    labels: np.ndarray
    updates: np.ndarray
    live: np.ndarray

    @classmethod
    def of(cls, state: State) -> "Record":
        store = state.store
        return cls(store.rows, store.ids, objects(state.names)[store.labels], store.updates, store.live)


class Snapshot:
    """The classifier and the stored samples as they were when `Ledger.snapshot` was called."""

    def __init__(self, state: State, weights: np.ndarray) -> None:
        self.state, self._store = state, state.store
        self.weights = weights
        """From the features of `settings` to the scores."""

    def __len__(self) -> int:
        return len(self._store.slots)

    @property
    def classes(self) -> list[Any]:
        """The labels that have stored samples, in order of arrival."""
        return self.state.classes

    @property
    def settings(self) -> Settings:
        if self.state.settings is None:
            raise UserError("No samples are stored, so there is nothing to predict from. Learn some first.")
        return self.state.settings

    @property
    def temperature(self) -> float:
        """The softmax divides the scores by this, and by the root of the best one."""
        return self._calibration.temperature

    def scores(self, rows: Rows) -> np.ndarray:
        """One column for each of `classes`: near 1 for the right label, and near 0 for the others."""
        settings = self._checked(rows)
        scores = np.empty((len(rows), self.weights.shape[1]))
        for part in blocks(len(rows)):
            scores[part] = settings.features(rows[part]) @ self.weights
        return scores

    def probabilities(self, rows: Rows) -> np.ndarray:
        return probabilities(self.scores(rows), self.temperature)

    def familiarity(self, rows: Rows) -> np.ndarray:
        """Higher for a row that scores well and lies near a stored one."""
        inputs = self._checked(rows).inputs
        squares = nearest(inputs.points(rows), self._landmarks, 1)[1][:, 0]
        return self._calibration.familiarity(self.scores(rows), np.sqrt(squares))

    def familiar(self, rows: Rows, false_rejection: float) -> np.ndarray:
        """False for unfamiliar rows, and for about this share of those that are like the stored ones."""
        return self.familiarity(rows) >= rejection_threshold(self._calibration.familiarities, false_rejection)

    def neighbours(self, rows: Rows, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions of each row's `k` nearest stored samples, and their distances.

        Two stored samples picked at random are about 1 apart.
        """
        inputs, k = self._checked(rows).inputs, check_count("k", k, at_least=1)
        points, slots = inputs.points(rows), self._store.slots
        places, squares = np.empty((len(points), 0), np.int64), np.empty((len(points), 0), np.float32)
        for part in blocks(len(slots), MOST_LANDMARKS):
            stored = (
                self._landmarks
                if len(slots) == len(self._landmarks) <= MOST_LANDMARKS
                else inputs.points(self._store.rows, slots[part])
            )
            more_places, more_squares = nearest(points, stored, k)
            columns, squares = smallest(np.hstack([squares, more_squares]), k)
            places = np.take_along_axis(np.hstack([places, more_places + part.start]), columns, 1)
        return places, np.sqrt(squares)

    # The stored samples, oldest first.

    @property
    def ids(self) -> np.ndarray:
        return self._store.ids[self._store.slots]

    @property
    def labels(self) -> np.ndarray:
        return objects(self.state.names)[self._store.labels[self._store.slots]]

    @property
    def confirmed(self) -> np.ndarray:
        """Whether the user has set each label in an edit."""
        return self._store.confirmed[self._store.slots]

    @property
    def given_labels(self) -> np.ndarray:
        """The labels that the samples came with."""
        return objects(self.state.names)[self._store.given[self._store.slots]]

    @property
    def updates(self) -> np.ndarray:
        """The number of the update that brought each sample."""
        return self._store.updates[self._store.slots]

    @property
    def notes(self) -> np.ndarray:
        return self._store.rows.notes[self._store.slots]

    def rows(self, positions: Any = None) -> Rows:
        slots = self._store.slots
        return self._store.rows[slots if positions is None else slots[positions]]

    def positions(self, ids: Any) -> np.ndarray:
        """Of the samples with these ids; -1 for one that is not among them."""
        slots = self._store.find(checked_ids(ids))
        return np.where(
            np.append(self._store.live, False)[slots], np.searchsorted(self._store.slots, slots), -1
        )

    @property
    def record(self) -> Record:
        return Record.of(self.state)

    @property
    def options(self) -> dict[str, Any]:
        """As they were at the latest update."""
        return self.state.options

    @property
    def names(self) -> list[Any]:
        """The `classes`, after the former names that now stand for other labels."""
        former = (self.state.names[c] for merge in self.state.journal.current_merges() for c in merge.sources)
        return list(dict.fromkeys([*(name for name in former if name is not None), *self.classes]))

    def as_named_now(self, labels: list[Any]) -> list[Any]:
        state, codes, meant_at = self.state.with_labels(labels)
        return objects(state.names)[state.journal.merged(codes, meant_at)].tolist()

    def holds(self, ids: Any) -> np.ndarray:
        """For each id, whether the record has a row with it, live or not."""
        return self._store.find(ids) >= 0

    @property
    def stamps(self) -> list[str]:
        """One for each update up to the last that said something new."""
        updates = self.state.journal.updates
        last = next((update.number for update in reversed(updates) if not update.idle), 0)
        return [update.stamp for update in updates[:last]]

    def to_undo(self, number: int | None) -> Update:
        return to_undo(self.state, number)

    @cached_property
    def history(self) -> tuple[Update, ...]:
        return self.state.journal.history(self.state.names)

    @cached_property
    def revisions(self) -> tuple[Revision, ...]:
        return self.state.journal.revisions(self._store, self.state.names)

    @cached_property
    def _landmarks(self) -> np.ndarray:
        return self.settings.inputs.points(self._store.rows, landmarks(self._store))

    @property
    def _calibration(self) -> Calibration:
        assert self.settings and self.state.calibration
        return self.state.calibration

    def _checked(self, rows: Rows) -> Settings:
        settings = self.settings
        rows.check_like(self._store.rows)
        return settings
