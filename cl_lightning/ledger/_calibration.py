"""From leave-one-out scores to probabilities, and to a measure of how familiar an input is."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from cl_lightning.ledger._arrays import firsts, nearest, sample
from cl_lightning.ledger._inputs import Inputs
from cl_lightning.ledger._store import Store

CALIBRATION_ROWS = 2000
MOST_LANDMARKS = 20_000
LEAST_BEST_SCORE = 0.05

_DISTANCE_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class Calibration:
    temperature: float
    distance_unit: float
    """The typical distance from a stored row to the nearest one that is no copy of it."""
    familiarities: np.ndarray
    """Of stored rows, each held out, in rising order."""
    chosen_at: tuple[int, int]
    """The latest serial and the number of rows when it was fitted."""

    def familiarity(self, scores: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return _familiarity(scores, distances / self.distance_unit)


def calibrate(
    store: Store, inputs: Inputs, slots: np.ndarray, scores: np.ndarray, columns: np.ndarray
) -> Calibration:
    """From the leave-one-out `scores` of the rows `slots`, whose own labels are in `columns`."""
    marks = landmarks(store)
    places, squares = nearest(inputs.points(store.rows, slots), inputs.points(store.rows, marks), 2)
    is_copy = store.rows.prints[marks[places[:, 0]]] == store.rows.prints[slots]
    distances = np.sqrt(np.where(is_copy, squares[:, -1], squares[:, 0]))
    unit = max(float(distances.mean()), 0.05)
    familiarities = np.sort(_familiarity(scores, distances / unit))
    chosen_at = int(store.serials[-1]), len(store.slots)
    return Calibration(fit_temperature(scores, columns), unit, familiarities, chosen_at)


def probabilities(scores: np.ndarray, temperature: float) -> np.ndarray:
    """A softmax. Ridge regression shrinks all scores of a row together, so a row of low ones is stretched."""
    best = scores.max(1, keepdims=True).clip(LEAST_BEST_SCORE, 1)
    return softmax(scores / (temperature * np.sqrt(best)), axis=1)


def fit_temperature(scores: np.ndarray, columns: np.ndarray) -> float:
    """The temperature at which the probabilities have the least squared error (the Brier score).

    The targets are smoothed as if one more row had been wrong, so a few easy rows never give certainty.
    """
    doubt = 1 / (len(scores) + 1)
    targets = np.full(scores.shape, doubt / scores.shape[1])
    targets[np.arange(len(scores)), columns] += 1 - doubt

    def error(log_temperature: float) -> float:
        return float(((probabilities(scores, np.exp(log_temperature)) - targets) ** 2).sum())

    return float(np.exp(minimize_scalar(error, bounds=np.log([0.01, 3.0]), method="bounded").x))


def landmarks(store: Store) -> np.ndarray:
    """The slots of the rows that an input's distance is measured to. No two are copies."""
    slots = sample(store.slots, MOST_LANDMARKS)
    return slots[firsts(store.rows.prints[slots])]


def _familiarity(scores: np.ndarray, distances: np.ndarray) -> np.ndarray:
    # Scores alone would not do: far from all rows, they can be high by chance.
    return scores.max(1).clip(max=1) - _DISTANCE_WEIGHT * distances
