"""Which old rows of a label lie where fresh rows carry another? Pure functions of points.

If a subclass has changed its label, its old rows and its fresh ones are draws from one distribution. They
fill a region that stands apart from the label's other rows, and inside which old cannot be told from fresh.
A new label that is merely similar fails the second condition, and labels that overlap fail the first.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import inv
from scipy.special import expit

from cl_lightning.ledger._arrays import blocks, nearest, sample, smallest, squared_distances, squared_norms

LEAST_EVIDENCE = 6

_MOST_OLD, _MOST_FRESH, _MOST_CONTRARY = 900, 250, 200
_LEAST_OLD = 5
_COMPONENTS = 48
_LINKS, _STEPS = 8, 8
_GUESSES, _ROUNDS, _SHARPNESS = 24, 10, 6.0
_STRAY_SHARE = 0.05
_BLUR_COST, _SOFTNESS = 1.5, 5.0
_LEAST_MAJORITY = 0.7
_MOST_SEPARABILITY = 0.7
_NEARLY_ALL, _LEAST_FOR_WHOLE = 0.75, 20


class _Limits(NamedTuple):
    least_evidence: int
    most_blur: float


_FOR_ALL_FRESH = _Limits(LEAST_EVIDENCE, 0.3)
_FOR_SOME_FRESH = _Limits(15, 0.2)  # stricter, as those rows were picked for lying among old ones


class Region(NamedTuple):
    """Masks of the old and of the fresh points that lie inside."""

    old: np.ndarray
    fresh: np.ndarray


def revised_region(old: np.ndarray, fresh: np.ndarray, contrary: np.ndarray) -> Region | None:
    """The region whose label has changed, if there is one.

    Args:
        old: The label's earlier points.
        fresh: Later points near them that carry the other label.
        contrary: Later points that still carry the old label.
    """
    kinds = (old, _MOST_OLD), (fresh, _MOST_FRESH), (contrary, _MOST_CONTRARY)
    chosen = [sample(_distinct(points), most) for points, most in kinds]
    if len(chosen[0]) < _LEAST_OLD or len(chosen[1]) < LEAST_EVIDENCE:
        return None
    points = np.concatenate([points[places] for (points, _), places in zip(kinds, chosen, strict=True)])
    is_old, is_fresh, is_contrary = np.repeat(np.eye(3, dtype=bool), [len(part) for part in chosen], axis=1)
    if not _in_contact(points[is_old], points[is_fresh]):
        return None
    pool = _Pool(points)
    attempts = [(is_fresh, is_contrary, _FOR_ALL_FRESH)]
    # Fresh rows of a new subclass may share the label. Only the revised ones have old rows around them.
    company = pool.links @ (pool.links @ is_old.astype(np.float32))
    company /= np.quantile(company[is_fresh], 0.9) or 1.0
    if (alone := is_fresh & (company < 0.4)).sum() >= LEAST_EVIDENCE:
        attempts.append((is_fresh & (company > 0.6), is_contrary | alone, _FOR_SOME_FRESH))
    for seeds, outside, limits in attempts:
        if seeds.sum() >= limits.least_evidence:
            inside = pool.grow(seeds, outside, is_old, is_contrary)
            if _is_revised(pool, inside, is_old, is_fresh, limits):
                masks = [pool.predict(inside, part) > 0.5 for part in (old, fresh)]
                masks[0][chosen[0]], masks[1][chosen[1]] = inside[is_old], inside[is_fresh]
                return Region(*masks)
    return None


def separability(distances: np.ndarray, fresh: np.ndarray) -> tuple[float, float]:
    """The AUC of telling the points marked `fresh` from the others, each held out, and its standard error."""
    target = (fresh - fresh.mean()).astype(np.float32)
    scores = held_out(_ridge_inverse(distances, scale=1.0, ridge=1.0)) @ target
    margins = scores[fresh, None] - scores[~fresh]
    return float((np.sign(margins).mean() + 1) / 2), float(np.sqrt((len(fresh) + 1) / (12 * margins.size)))


def held_out(inverse: np.ndarray) -> np.ndarray:
    """The matrix that takes targets to each point's prediction by kernel ridge regression on the others."""
    return np.eye(len(inverse), dtype=inverse.dtype) - inverse / inverse.diagonal()[:, None]


class _Pool:
    """The points under study, in their own principal components, where neighbours agree more often."""

    def __init__(self, points: np.ndarray) -> None:
        self._origin = points.mean(0)
        self._axes = _principal_axes(points - self._origin)
        # Not quite unit length, which in few dimensions would put distinct clusters on top of each other.
        self._slack = 0.25 * squared_norms((points - self._origin) @ self._axes).mean() + 1e-20
        self._points = self._embed(points)
        self.distances = squared_distances(self._points, self._points)
        self._inverse = _ridge_inverse(self.distances, scale=0.5, ridge=0.1)
        self.held_out = held_out(self._inverse)
        self.links = _random_walk(self.distances)

    def grow(
        self, seeds: np.ndarray, outside: np.ndarray, old: np.ndarray, contrary: np.ndarray
    ) -> np.ndarray:
        """The region around `seeds`: guesses of every size settle, and then the likeliest of them vote."""
        heat, warmth = seeds / seeds.sum() - outside / max(1, outside.sum()), np.zeros(len(old))
        for _ in range(_STEPS):
            heat = self.links @ heat
            warmth += heat
        ranks = np.argsort(np.argsort(-warmth, kind="stable"))
        guesses = ranks[:, None] < np.geomspace(2 * _LEAST_OLD, len(old), _GUESSES)

        def pinned(memberships: np.ndarray) -> np.ndarray:
            return ((memberships * ~outside[:, None]).clip(seeds[:, None])).astype(np.float32)

        for _ in range(_ROUNDS):
            guesses = expit(_SHARPNESS * (self.held_out @ pinned(guesses) - 0.5))
        guesses = guesses > 0.5
        # Seeds are draws from the old rows inside, and contrary points are draws from the rest.
        share = guesses[old].mean(0).clip(1 / old.sum(), 1 - 1 / old.sum())
        likelihood = sum(
            np.log(hits * (1 - _STRAY_SHARE) / room + _STRAY_SHARE).sum(0)
            for hits, room in ((guesses[seeds], share), (~guesses[contrary], 1 - share))
        )
        merit = likelihood - _BLUR_COST * self.blur(pinned(guesses))
        votes = np.exp((merit - merit.max()) / _SOFTNESS)
        return guesses @ votes > votes.sum() / 2

    def blur(self, memberships: np.ndarray) -> np.ndarray:
        """The squared error of predicting each point's membership from the other points."""
        return ((self.held_out @ memberships - memberships) ** 2).sum(0)

    def predict(self, inside: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The membership of further points."""
        weights, scale = self._inverse @ inside, 0.5 / (self.distances.mean() or 1.0)
        parts = (squared_distances(self._embed(points[part]), self._points) for part in blocks(len(points)))
        return np.concatenate([np.exp(-scale * distances) @ weights for distances in parts])

    def _embed(self, points: np.ndarray) -> np.ndarray:
        points = (points - self._origin) @ self._axes
        return points / np.sqrt(squared_norms(points) + self._slack)[:, None]


def _is_revised(pool: _Pool, inside: np.ndarray, old: np.ndarray, fresh: np.ndarray, limits: _Limits) -> bool:
    stale, evidence = np.count_nonzero(inside & old), np.count_nonzero(inside & fresh)
    if stale < _LEAST_OLD or evidence < max(
        limits.least_evidence, _LEAST_MAJORITY * np.count_nonzero(inside & ~old)
    ):
        return False
    contested = inside & (old | fresh)
    apart, error = separability(pool.distances[np.ix_(contested, contested)], fresh[contested])
    blur = pool.blur(inside.astype(np.float32)) / (len(inside) * inside.var() or np.inf)
    if stale > _NEARLY_ALL * old.sum():  # with little outside, only the second condition says anything
        return evidence >= _LEAST_FOR_WHOLE and apart + 2 * error <= _MOST_SEPARABILITY
    # A few old rows at the edge of a new label pass for a region by chance, so a small one must be sharper.
    return bool(blur <= limits.most_blur * stale / (stale + 15) and apart + error <= _MOST_SEPARABILITY)


def _distinct(points: np.ndarray) -> np.ndarray:
    """The places of the points without their repeats, which would leak into each other's held-out fit."""
    signature = (points * np.cos(np.arange(points.shape[1]))).sum(1)
    return np.sort(np.unique(signature, return_index=True)[1])


def _in_contact(old: np.ndarray, fresh: np.ndarray) -> bool:
    """Whether some fresh points have an old one for their nearest neighbour. A quick way to say no."""
    return np.count_nonzero(nearest(fresh, old, 1)[1][:, 0] <= nearest(fresh, fresh, 2)[1][:, 1]) >= 3


def _principal_axes(centred: np.ndarray) -> np.ndarray:
    """The leading ones, by a few steps of subspace iteration."""
    if centred.shape[1] <= _COMPONENTS:
        return np.eye(centred.shape[1], dtype=centred.dtype)
    axes = centred[sample(np.arange(len(centred)), _COMPONENTS)].T
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return axes


def _ridge_inverse(distances: np.ndarray, scale: float, ridge: float) -> np.ndarray:
    kernel = np.exp(distances * np.float32(-scale / (distances.mean() or 1.0)))
    kernel.flat[:: len(kernel) + 1] += ridge
    return inv(kernel, overwrite_a=True, check_finite=False)


def _random_walk(distances: np.ndarray) -> sparse.csr_matrix:
    """The matrix that averages over each point's nearest neighbours and over those whose neighbour it is."""
    count = len(distances)
    neighbours = smallest(distances + np.diag(np.full(count, np.inf, distances.dtype)), _LINKS)[0]
    starts = np.arange(0, neighbours.size + 1, _LINKS)
    links = sparse.csr_matrix((np.ones(neighbours.size), neighbours.ravel(), starts), (count, count))
    links += links.T
    return sparse.diags(1 / np.ravel(links.sum(1))) @ links
