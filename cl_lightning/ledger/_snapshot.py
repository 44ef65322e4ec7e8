"""A ledger at one moment, for predicting and looking. Nothing here changes, so threads can share it."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from cl_lightning.errors import UserError, check_count, check_number
from cl_lightning.ledger._arrays import blocks, nearest, objects, smallest
from cl_lightning.ledger._calibration import MOST_LANDMARKS, Calibration, landmarks, probabilities
from cl_lightning.ledger._journal import Revision, Update
from cl_lightning.ledger._rows import Rows
from cl_lightning.ledger._settings import Settings
from cl_lightning.ledger._state import State


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """What the ledger would answer for stored samples, if each in turn were left out."""

    ids: np.ndarray
    labels: np.ndarray
    predicted: np.ndarray
    notes: np.ndarray
    margin: np.ndarray
    """The score of a sample's own label, minus the best of the others."""
    confidence: np.ndarray
    """The probability of the predicted label."""

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.labels == self.predicted)) if len(self.labels) else float("nan")

    def suspects(self, count: int) -> "LeaveOneOut":
        """Up to `count` samples whose label is probably wrong, the most doubtful first."""
        order = np.argsort(self.margin, kind="stable")[: check_count("The number of suspects", count)]
        order = order[self.margin[order] < 0]
        return LeaveOneOut(*(getattr(self, field.name)[order] for field in fields(self)))


class Snapshot:
    """The classifier and the stored samples as they were when `Ledger.snapshot` was called."""

    def __init__(self, state: State, weights: np.ndarray) -> None:
        self._state, self._store = state, state.store
        self.weights = weights
        """From the features of `settings` to the scores."""

    def __len__(self) -> int:
        return len(self._store.slots)

    @property
    def classes(self) -> list[Any]:
        """The labels that have stored samples, in order of arrival."""
        return [self._state.names[code] for code in np.flatnonzero(self._store.counts)]

    @property
    def settings(self) -> Settings:
        if self._state.settings is None:
            raise UserError("No samples are stored, so there is nothing to predict from. Learn some first.")
        return self._state.settings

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
        rate = check_number("The false-rejection rate", false_rejection, above=0, below=1)
        return self.familiarity(rows) >= self._calibration.threshold(rate)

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
                if len(slots) <= MOST_LANDMARKS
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
        return objects(self._state.names)[self._store.labels[self._store.slots]]

    @property
    def given_labels(self) -> np.ndarray:
        """The labels that the samples came with."""
        return objects(self._state.names)[self._store.given[self._store.slots]]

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

    @cached_property
    def history(self) -> tuple[Update, ...]:
        return self._state.journal.history(self._state.names)

    @cached_property
    def revisions(self) -> tuple[Revision, ...]:
        return self._state.journal.revisions(self._store, self._state.names)

    @cached_property
    def _landmarks(self) -> np.ndarray:
        return self.settings.inputs.points(self._store.rows, landmarks(self._store))

    @property
    def _calibration(self) -> Calibration:
        assert self.settings and self._state.calibration
        return self._state.calibration

    def _checked(self, rows: Rows) -> Settings:
        settings = self.settings
        rows.check_like(self._store.rows)
        return settings
