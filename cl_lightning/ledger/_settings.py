"""The features that the head reads, and the choice of their settings by leave-one-out error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack

from cl_lightning.ledger._arrays import firsts, places_in, sample, squared_norms
from cl_lightning.ledger._inputs import Inputs, candidate_inputs
from cl_lightning.ledger._rows import Rows
from cl_lightning.ledger._store import Store

MOST_LINEAR = 2560
"""Of wider points, only the last this many values are also features as they are."""
LONGEST_LINEAR = 2.0
"""Those values are shortened to this length, or an outlier would tilt the whole fit. The usual is 0.7."""

_SCALES = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0), (1.0, 0.5, 0.25, 0.125)
_RIDGES = (0.1, 0.3, 1.0, 3.0), (0.1, 0.03, 0.01)
_SCALING_ROWS = 4000
_TUNING_ROWS = 1500
_LARGE_STORE = 20_000
_FREQUENCIES_PER_VALUE = 6
_FREQUENCIES = (512, 1024)
_MANY_LABELS = 32  # beyond this, twice as many frequencies are worth their four times the work
_WIDEST_ORTHOGONAL = 1024


@dataclass(frozen=True, eq=False)
class Settings:
    """All that the scores depend on, apart from the stored rows and their labels."""

    inputs: Inputs
    frequencies: int
    scale: float
    """The random features approximate the kernel `exp(-scale * squared distance)`."""
    ridge: float
    seed: int
    chosen_at: tuple[int, int]
    """The latest serial and the number of rows when they were chosen."""

    @property
    def size(self) -> int:
        """The number of features."""
        return 2 * self.frequencies + min(self.inputs.width, MOST_LINEAR) + 1

    @property
    def directions(self) -> np.ndarray:
        """`[width, frequencies]`, for a scale of one half."""
        return _directions(self.inputs.width, self.frequencies, self.seed)

    def solves_like(self, other: "Settings") -> bool:
        """Whether a head for these settings serves the others too."""
        return all(getattr(self, name) == value for name, value in vars(other).items() if name != "chosen_at")

    def features(self, rows: Rows, dtype: type = np.float64) -> np.ndarray:
        """For each row: cosines and sines of random projections of its point, the point, and a constant."""
        points, count = self.inputs.points(rows).astype(np.float64), self.frequencies
        # Float64 sums are the same in any batch once they are rounded, and float32 sines are far quicker.
        angles = (points @ self.directions * np.sqrt(2 * self.scale)).astype(np.float32)
        features: np.ndarray = np.ones((len(points), self.size), dtype)
        np.multiply(np.cos(angles), count**-0.5, out=features[:, :count])
        np.multiply(np.sin(angles), count**-0.5, out=features[:, count : 2 * count])
        linear = points[:, -MOST_LINEAR:]
        features[:, 2 * count : -1] = linear / (
            np.sqrt(squared_norms(linear))[:, None] / LONGEST_LINEAR
        ).clip(1)
        return features


def choose_settings(store: Store, seed: int, current: Settings | None = None) -> Settings:
    """The settings with the least leave-one-out error on a sample of the live rows.

    A large store keeps the `current` ones if they are about as good, since others mean solving afresh.
    """
    slots = sample(store.slots, _SCALING_ROWS)
    candidates = candidate_inputs(store.rows, store.live, slots, store.labels[slots])
    least, most = _FREQUENCIES
    most *= 2 if np.count_nonzero(store.counts) > _MANY_LABELS else 1
    frequencies = int(np.clip(_FREQUENCIES_PER_VALUE * candidates[0].width, least, most))
    chosen_at = int(store.serials[-1]), len(store.slots)
    options = [Settings(inputs, frequencies, 1.0, 0.1, seed, chosen_at) for inputs in candidates]
    rows, targets = _tuning_rows(store, slots)
    if not 1 < targets.shape[1] <= len(rows) / 2:  # leaving a row out would say nothing
        return options[0]

    @cache
    def best_ridge(option: int, scale: float) -> tuple[float, float]:
        features = replace(options[option], scale=scale).features(rows, np.float32)
        kernel = features @ features.T
        error = cache(lambda ridge: leave_one_out_error(kernel, targets, ridge))
        ridge = _descend(error, _RIDGES)
        return error(ridge), ridge

    option = min(range(len(options)), key=lambda option: best_ridge(option, 1.0))
    scale = _descend(lambda scale: best_ridge(option, scale)[0], _SCALES)
    error, ridge = best_ridge(option, scale)
    if current is not None and len(store.slots) >= _LARGE_STORE and current.frequencies >= frequencies:
        features = current.features(rows, np.float32)
        if leave_one_out_error(features @ features.T, targets, current.ridge) <= 1.02 * error:
            return replace(current, chosen_at=chosen_at)
    return replace(options[option], scale=scale, ridge=ridge)


def _tuning_rows(store: Store, slots: np.ndarray) -> tuple[Rows, np.ndarray]:
    """Some of these rows, and the share of each label among a row's copies, which it stands for."""
    prints = store.rows.prints[slots]
    chosen = sample(firsts(prints), _TUNING_ROWS)
    order = prints[chosen].argsort()
    places, found = places_in(prints[chosen][order], prints)
    labels, codes = np.unique(store.labels[slots[found]], return_inverse=True)
    counts = np.zeros((len(chosen), len(labels)), np.float32)
    np.add.at(counts, (order[places], codes), 1)
    return store.rows[slots[chosen]], counts / counts.sum(1, keepdims=True)


def leave_one_out_error(kernel: np.ndarray, targets: np.ndarray, ridge: float) -> float:
    """The mean squared error of predicting each row's targets by kernel ridge regression on the others."""
    shifted = kernel.copy()
    shifted.flat[:: len(kernel) + 1] += ridge
    try:
        factor = cholesky(shifted.T, lower=True, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:  # too small a ridge for float32
        return np.inf
    weights = cho_solve((factor, True), targets, check_finite=False)
    (invert,) = lapack.get_lapack_funcs(["trtri"], [factor])
    diagonal = squared_norms(invert(factor, lower=True, overwrite_c=True)[0].T)
    return float(squared_norms(weights / diagonal[:, None]).mean())


def has_moved_on(store: Store, since: tuple[int, int], gained: float, lost: float) -> bool:
    """Whether, of the rows that there were at `since`, such a share has been added or has gone."""
    serial, count = since
    remaining = np.count_nonzero(store.live[: np.searchsorted(store.serials, serial, side="right")])
    return bool(len(store.slots) - remaining >= gained * count or count - remaining >= lost * count)


def _descend(error: Callable[[float], float], paths: Sequence[Sequence[float]]) -> float:
    """From the value that both paths start with, follow one of them for as long as the error falls."""
    best = paths[0][0]
    for path in paths:
        for value in path[1:]:
            if not error(value) < 0.998 * error(best) and np.isfinite(error(best)):
                break
            best = value
        if best != path[0]:
            break
    return best


@lru_cache(maxsize=4)
def _directions(width: int, count: int, seed: int) -> np.ndarray:
    """Gaussian directions. Made orthogonal in groups, they approximate the kernel better."""
    random = np.random.RandomState(seed % 2**32)  # unlike a Generator, it draws the same in every release
    directions = random.standard_normal((count, width)).T
    if 1 < width <= _WIDEST_ORTHOGONAL:
        for start in range(0, count, width):
            group = directions[:, start : start + width]
            axes, triangle = np.linalg.qr(group)
            group[:] = axes * np.sign(triangle.diagonal()) * np.linalg.norm(group, axis=0)
    directions.flags.writeable = False
    return directions
