"""Do two sets of points share a region? The test behind UNCOVER, as pure functions of features.

If a subclass has changed its label, its old exemplars and its fresh samples are draws from one
distribution. They then fill a region that (1) stands apart from everything else, and in which (2) no
classifier can tell the old from the fresh. Classes that are merely alike fail (2); an arbitrary slice
through classes that overlap fails (1).
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

_COMPONENTS = 48
_NEIGHBOURS = 7
_REFERENCES = 10
_RIDGE = 0.3
_SEED_RIDGE = 0.7
_SEED_LEVELS = (0.2, 0.3, 0.4, 0.5, 0.6)
_ROUNDS = 4
_MIN_SIDE = 5  # old points, and fresh ones, that a region needs
_MIN_OUTSIDE = 10
_WHOLE_POOL_MARGIN = 0.09  # stricter by this much when nothing lies outside, and so (1) says nothing
_MAX_POINTS = (400, 300, 200)  # old, fresh, others


class Region(NamedTuple):
    """A region that holds both old and fresh points."""

    membership: Tensor
    """For each point, near 1 inside and near 0 outside."""
    separability: float
    """The AUC of telling old from fresh inside, plus its standard error: about 0.55 if they are alike."""
    blur: float
    """The share of the membership's variance that a point's surroundings do not explain."""


def leave_one_out(kernel: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    """Kernel ridge regression, as two matrices that act on the targets.

    The first gives each point's prediction from all the other points, and the second the dual weights.
    """
    identity = torch.eye(len(kernel), dtype=kernel.dtype)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel + ridge * identity))
    return identity - inverse / inverse.diagonal()[:, None], inverse


def separability(squared_distances: Tensor, fresh: Tensor) -> float:
    """How well the points marked `fresh` can be told from the rest; see `Region`."""
    predict, _ = leave_one_out(_gaussian(squared_distances, squared_distances.mean()), _RIDGE)
    scores = predict @ (fresh.float() - fresh.float().mean())
    wins = scores[fresh, None] > scores[~fresh]
    return wins.float().mean().item() + math.sqrt((len(fresh) + 1) / (12 * wins.numel()))


def shared_region(
    features: Tensor, *, old: Tensor, fresh: Tensor, others: Tensor, max_separability: float, max_blur: float
) -> Region | None:
    """The region that the points marked `old` share with those marked `fresh`, if one passes the limits.

    Those marked `others` show what else there is. Unmarked points only receive a membership.
    """
    pool = _representatives(features, (old, fresh, others))
    if min(int(old[pool].sum()), int(fresh[pool].sum())) < _MIN_SIDE:
        return None
    points = _spread(features, pool)
    to_pool = torch.cdist(points, points[pool]).square()
    distances, old, fresh = to_pool[pool], old[pool], fresh[pool]
    kernels = _gaussian(to_pool, distances.mean())
    predict, to_weights = leave_one_out(kernels[pool], _RIDGE)

    regions, tried = [], set()
    for inside in _seeds(distances, kernels[pool], old, fresh):
        for _ in range(_ROUNDS):
            inside = predict @ inside.float() > 0.5
        contested = inside & (old | fresh)
        key = inside.numpy().tobytes()
        if key in tried or min(int((inside & old).sum()), int((inside & fresh).sum())) < _MIN_SIDE:
            continue
        tried.add(key)
        target = inside.float()
        membership = kernels @ (to_weights @ target)
        membership[pool] = predict @ target
        has_outside = int((~inside).sum()) >= _MIN_OUTSIDE
        blur = ((membership[pool] - target).square().mean() / target.var()).item() if has_outside else 0.0
        if blur > max_blur:
            continue
        apart = separability(distances[contested][:, contested], fresh[contested])
        if apart <= max_separability - (0 if has_outside else _WHOLE_POOL_MARGIN):
            regions.append(Region(membership, apart, blur))
    # Below 0.6, differences in separability are chance.
    return min(regions, key=lambda region: max(region.separability, 0.6) + region.blur, default=None)


def _gaussian(squared_distances: Tensor, width: Tensor) -> Tensor:
    return (-squared_distances / width.clamp(min=1e-6)).clamp(min=-20).exp()


def _representatives(features: Tensor, kinds: tuple[Tensor, Tensor, Tensor]) -> Tensor:
    """An even sample of each kind of point, without repeats: a repeat would give its twin's kind away."""
    chosen = []
    for kind, limit in zip(kinds, _MAX_POINTS, strict=True):
        rows = kind.nonzero()[:, 0]
        if len(rows) > limit:
            rows = rows[torch.arange(limit) * len(rows) // limit]
        centred = (features[rows] - features[rows].mean(0)).double()
        repeats = torch.cdist(centred, centred) <= 1e-4 * centred.norm(dim=1).mean()
        chosen.append(rows[~repeats.tril(-1).any(1)])
    return torch.cat(chosen)


def _spread(features: Tensor, pool: Tensor) -> Tensor:
    """Half-whitened principal components at about unit length, in which neighbours agree more often."""
    centred = features - features[pool].mean(0)
    basis = centred[pool]
    if basis.shape[1] <= len(basis):
        variances, axes = torch.linalg.eigh(basis.T @ basis)
    else:
        variances, combinations = torch.linalg.eigh(basis @ basis.T)
        axes = F.normalize(basis.T @ combinations[:, -_COMPONENTS:], dim=0)
    variances = variances[-_COMPONENTS:].clamp(min=1e-4 * variances[-1].item() + 1e-20)
    points = centred @ (axes[:, -_COMPONENTS:] / variances**0.25)
    lengths = points.square().sum(1, keepdim=True)
    # Not quite to unit length, which in few dimensions would put distinct clusters on top of each other.
    return points * (lengths + 0.25 * lengths[pool].mean() + 1e-20).rsqrt()


def _seeds(distances: Tensor, kernel: Tensor, old: Tensor, fresh: Tensor) -> list[Tensor]:
    """First guesses at the region, from generous to strict.

    An old point inside has as many fresh points around it as the fresh points nearby have themselves,
    and the other way round.
    """
    density = leave_one_out(kernel, _SEED_RIDGE)[0]
    ratio = torch.zeros(len(kernel))
    for own, other in ((old, fresh), (fresh, old)):
        around = density @ other.float()
        nearby = distances[own][:, other].topk(min(_REFERENCES, int(other.sum())), largest=False).indices
        ratio[own] = around[own] / around[other][nearby].mean(1).clamp(min=0.02)

    nearest = distances.clone().fill_diagonal_(math.inf).topk(_NEIGHBOURS, largest=False).indices
    links = torch.zeros_like(distances).scatter_(1, nearest, 1.0)
    links = (links + links.T) * (old | fresh)
    return [links @ (ratio > level).float() > links.sum(1) / 2 for level in _SEED_LEVELS]
