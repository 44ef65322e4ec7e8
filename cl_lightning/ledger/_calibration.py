"""From leave-one-out scores to probabilities, and to a measure of how familiar an input is."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from cl_lightning.ledger._arrays import blocks, nearest, sample
from cl_lightning.ledger._inputs import Inputs
from cl_lightning.ledger._store import Store

CALIBRATION_ROWS = 2000

_MOST_LANDMARKS = 20_000
_DISTANCE_WEIGHT = 1.0


@dataclass(frozen=True, eq=False)
class Calibration:
    temperature: float
    distance_unit: float
    """The typical distance from a stored row to its nearest neighbour."""
    familiarities: np.ndarray
    """Of stored rows, each held out, in rising order."""
    chosen_at: tuple[int, int]
    """The latest serial and the number of rows when it was fitted."""

    def familiarity(self, scores: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return _familiarity(scores, distances / self.distance_unit)

    def threshold(self, false_rejection: float) -> float:
        """The familiarity that about this share of inputs like the stored ones falls below."""
        rank = int(false_rejection * (len(self.familiarities) + 1))
        return float(self.familiarities[max(0, rank - 1)])


def calibrate(
    store: Store, inputs: Inputs, slots: np.ndarray, scores: np.ndarray, columns: np.ndarray
) -> Calibration:
    """From the leave-one-out `scores` of the rows `slots`, whose own labels are in `columns`."""
    places, distances = nearest_rows(store, landmarks(store), inputs, inputs.points(store.rows[slots]), 2)
    own = (landmarks(store)[places[:, 0]] == slots) & (places.shape[1] > 1)
    distances = np.where(own, distances[:, -1], distances[:, 0])
    unit = max(float(distances.mean()), 0.05)
    familiarities = np.sort(_familiarity(scores, distances / unit))
    chosen_at = int(store.serials[-1]), len(store.slots)
    return Calibration(fit_temperature(scores, columns), unit, familiarities, chosen_at)


def fit_temperature(scores: np.ndarray, columns: np.ndarray) -> float:
    """The temperature at which the softmax of `scores` has the least squared error (the Brier score).

    The targets are smoothed as if one more row had been wrong, so a few easy rows never give certainty.
    """
    doubt = 1 / (len(scores) + 1)
    targets = np.full(scores.shape, doubt / scores.shape[1])
    targets[np.arange(len(scores)), columns] += 1 - doubt

    def error(log_temperature: float) -> float:
        return float(((softmax(scores / np.exp(log_temperature), axis=1) - targets) ** 2).sum())

    return float(np.exp(minimize_scalar(error, bounds=np.log([0.01, 3.0]), method="bounded").x))


def landmarks(store: Store) -> np.ndarray:
    """The slots of the rows that an input's distance is measured to."""
    return sample(store.slots, _MOST_LANDMARKS)


def nearest_rows(
    store: Store, slots: np.ndarray, inputs: Inputs, points: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The places in `slots` of each point's `k` nearest rows, and their distances."""
    places, distances = np.empty((len(points), 0), np.int64), np.empty((len(points), 0), np.float32)
    for part in blocks(len(slots), 8192):
        found, squares = nearest(points, inputs.points(store.rows[slots[part]]), k)
        places, distances = np.hstack([places, found + part.start]), np.hstack([distances, squares])
        order = np.argsort(distances, axis=1, kind="stable")[:, :k]
        places, distances = np.take_along_axis(places, order, 1), np.take_along_axis(distances, order, 1)
    return places, np.sqrt(distances)


def _familiarity(scores: np.ndarray, distances: np.ndarray) -> np.ndarray:
    # Scores alone would not do: far from all rows, their linear part can be large.
    return scores.max(1).clip(max=1) - _DISTANCE_WEIGHT * distances
