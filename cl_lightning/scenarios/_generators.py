"""Synthetic streams, as pure functions of a generator.

Each sample has a place among the concepts: 0 is the first concept, 1 the second, and 0.5 lies halfway.
A source gives, for those places, inputs in about the unit cube and their classes.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

DRIFTS = ("abrupt", "gradual", "recurring", "incremental")
_SEA_THRESHOLDS = (0.8, 0.9, 0.7, 0.95)
_FEATURES = 10
_RBF_CENTRES, _RBF_CLASSES, _RBF_TRAVEL = 50, 5, 0.5


def concept_places(drift: str, length: int, concepts: int, generator: Generator) -> np.ndarray:
    """Each of `concepts` lasts an equal part of the stream. A gradual change takes half of such a part."""
    if drift == "incremental":
        return np.linspace(0, concepts - 1, length)
    clock = np.arange(length) * concepts / length
    if drift == "gradual":
        clock = clock + generator.uniform(-0.25, 0.25, length)
    places = np.floor(clock).clip(0, concepts - 1)
    return places % 2 if drift == "recurring" else places


def sea(places: np.ndarray, generator: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Street and Kim (2001): whether the first two of three features add up to at most a threshold."""
    x, count = generator.random((len(places), 3)), len(_SEA_THRESHOLDS)
    thresholds = np.interp(places, range(count), _SEA_THRESHOLDS, period=count)
    return x, (x[:, 0] + x[:, 1] <= thresholds).astype(np.int64)


def hyperplane(places: np.ndarray, generator: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The side of a plane through the cube's centre, which turns by a right angle from concept to concept."""
    axes = np.linalg.qr(generator.normal(size=(_FEATURES, 2)))[0]
    x, angles = generator.random((len(places), _FEATURES)), places * np.pi / 2
    normals = np.stack([np.cos(angles), np.sin(angles)], 1) @ axes.T
    return x, (((x - 0.5) * normals).sum(1) > 0).astype(np.int64)


def rbf(places: np.ndarray, generator: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Clusters of random weight and width, which travel in straight lines and bounce off the cube's walls."""
    starts, weights = generator.random((_RBF_CENTRES, _FEATURES)), generator.random(_RBF_CENTRES)
    widths, headings = generator.random(_RBF_CENTRES), _directions(_RBF_CENTRES, generator)
    own = generator.choice(_RBF_CENTRES, len(places), p=weights / weights.sum())
    centres = starts[own] + _RBF_TRAVEL * places[:, None] * headings[own]
    offsets = _directions(len(places), generator) * generator.normal(0, widths[own])[:, None]
    return 1 - abs(centres % 2 - 1) + offsets, own % _RBF_CLASSES


def _directions(count: int, generator: Generator) -> np.ndarray:
    points = generator.normal(size=(count, _FEATURES))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


SOURCES: dict[str, Callable[[np.ndarray, Generator], tuple[np.ndarray, np.ndarray]]] = {
    "sea": sea,
    "hyperplane": hyperplane,
    "rbf": rbf,
}
