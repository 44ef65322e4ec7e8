"""Do two sets of points share a region? The test behind UNCOVER, as pure functions of features.

If a subclass has changed its label, its old exemplars and its fresh samples are draws from one
distribution. They then fill a region that (1) stands apart from everything else, and in which (2) no
classifier can tell the old from the fresh. Classes that are merely alike fail (2); an arbitrary slice
through classes that overlap fails (1).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_lightning.memory.uncover_thresholds import THRESHOLDS


class Region(NamedTuple):
    """A region that holds both old and fresh points."""

    membership: Tensor
    """For each point, near 1 inside and near 0 outside."""
    separability: float
    """The AUC of telling old from fresh inside, plus its standard error: about 0.55 if they are alike."""
    blur: float
    """The share of the membership's variance that a point's surroundings do not explain."""


def ridge_inverse(squared_distances: Tensor) -> Tensor:
    """The matrix that takes targets to the weights of a ridge regression with a Gaussian kernel."""
    kernel = _gaussian(squared_distances, squared_distances.mean())
    kernel.diagonal().add_(THRESHOLDS.ridge)
    return torch.cholesky_inverse(torch.linalg.cholesky(kernel))


def held_out(inverse: Tensor, squared_distances: Tensor, neighbours: int = 0) -> Tensor:
    """The matrix that takes targets to each point's prediction from a fit without it and its neighbours."""
    if neighbours == 0:
        return torch.eye(len(inverse)) - inverse / inverse.diagonal()[:, None]
    left_out = squared_distances.clone().fill_diagonal_(-1).topk(neighbours + 1, largest=False).indices
    blocks = inverse[left_out[:, :, None], left_out[:, None]]
    mixture = torch.zeros_like(inverse).scatter_(1, left_out, torch.linalg.inv(blocks)[:, 0])
    return torch.eye(len(inverse)) - mixture @ inverse


def separability(squared_distances: Tensor, fresh: Tensor, kin: int) -> float:
    """How well the points marked `fresh` can be told from the rest; see `Region`.

    Up to `kin` neighbours of a point are held out with it. Samples from one writer or one photo session
    arrive together, and would reveal each other's age.
    """
    kin = min(kin, int(fresh.sum()) // 3, int((~fresh).sum()) // 3)
    predict = held_out(ridge_inverse(squared_distances), squared_distances, kin)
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
    old, fresh, centred = old[pool], fresh[pool], features[pool] - features[pool].mean(0)
    if not _in_contact(centred[old | fresh], fresh[old | fresh]):
        return None
    spread = _spreading(features[pool])
    points = spread(features[pool])
    distances = torch.cdist(points, points).square()
    inverse = ridge_inverse(distances)
    predict = held_out(inverse, distances)

    candidates = _seeds(distances, predict, old, fresh)
    for _ in range(THRESHOLDS.rounds):
        candidates = predict @ candidates.float() > 0.5
    passed = []
    for inside in candidates.unique(dim=1).T:
        if min(int((inside & old).sum()), int((inside & fresh).sum())) < THRESHOLDS.min_points_of_each_kind:
            continue
        target, contested = inside.float(), inside & (old | fresh)
        if int((~inside).sum()) >= THRESHOLDS.min_outside_points:
            blur = ((predict @ target - target).square().mean() / target.var()).item()
            kin, limit = THRESHOLDS.held_out_neighbours, max_separability
        else:  # With nothing outside, (1) says nothing, and (2) must be strict.
            blur, kin, limit = 0.0, 0, max_separability - THRESHOLDS.margin_without_outside
        if blur <= max_blur:
            apart = separability(distances[contested][:, contested], fresh[contested], kin)
            if apart <= limit:
                passed.append((target, apart, blur))
    if not passed:
        return None
    target, apart, blur = min(
        passed, key=lambda found: max(found[1], THRESHOLDS.chance_separability) + found[2]
    )
    membership = _gaussian(torch.cdist(spread(features), points).square(), distances.mean()) @ (
        inverse @ target
    )
    membership[pool] = predict @ target
    return Region(membership, apart, blur)


def _gaussian(squared_distances: Tensor, width: Tensor) -> Tensor:
    return (-squared_distances / width.clamp(min=1e-6)).clamp(min=-20).exp()


def _representatives(features: Tensor, kinds: tuple[Tensor, Tensor, Tensor]) -> Tensor:
    """An even sample of each kind of point. Duplicates would leak the target into cross-validation."""
    limits = THRESHOLDS.max_old_points, THRESHOLDS.max_fresh_points, THRESHOLDS.max_other_points
    chosen = []
    for kind, limit in zip(kinds, limits, strict=True):
        rows = kind.nonzero()[:, 0]
        if len(rows) > limit:
            rows = rows[torch.arange(limit) * len(rows) // limit]
        chosen.append(rows[~duplicates(features[rows], features[rows]).tril(-1).any(1)])
    return torch.cat(chosen)


def duplicates(rows: Tensor, columns: Tensor) -> Tensor:
    """`[row, column]`: whether the two points are the same, up to rounding."""
    rows, columns = rows - columns.mean(0), columns - columns.mean(0)
    return torch.cdist(rows, columns) <= THRESHOLDS.duplicate_distance * columns.norm(dim=1)


def _in_contact(points: Tensor, fresh: Tensor) -> bool:
    """Whether some points of each kind have their nearest neighbour in the other. If not, they lie apart."""
    if min(int(fresh.sum()), int((~fresh).sum())) < THRESHOLDS.min_points_of_each_kind:
        return False
    crosses = fresh[torch.cdist(points, points).fill_diagonal_(math.inf).argmin(1)] != fresh
    return min(int(crosses[fresh].sum()), int(crosses[~fresh].sum())) >= THRESHOLDS.min_contacts


def _spreading(sample: Tensor) -> Callable[[Tensor], Tensor]:
    """A map to half-whitened principal components of about unit length, where neighbours agree more often."""
    origin = sample.mean(0)
    centred = sample - origin
    variances, axes = _principal_axes(centred, THRESHOLDS.components)
    floor = THRESHOLDS.min_relative_variance * variances[-1].item() + 1e-20
    axes = axes / variances.clamp(min=floor) ** 0.25
    slack = THRESHOLDS.length_slack * (centred @ axes).square().sum(1).mean() + 1e-20

    def spread(features: Tensor) -> Tensor:
        points = (features - origin) @ axes
        return points * (points.square().sum(1, keepdim=True) + slack).rsqrt()

    return spread


def _principal_axes(centred: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` largest sums of squares, in rising order, and their axes as columns.

    One-hot columns give many equal eigenvalues, on which LAPACK does not always converge in float32.
    """
    wide = centred.double()
    if wide.shape[1] <= len(wide):
        variances, axes = torch.linalg.eigh(wide.T @ wide)
    else:
        variances, combinations = torch.linalg.eigh(wide @ wide.T)
        axes = F.normalize(wide.T @ combinations[:, -count:], dim=0)
    return variances[-count:].to(centred), axes[:, -count:].to(centred)


def _seeds(distances: Tensor, predict: Tensor, old: Tensor, fresh: Tensor) -> Tensor:
    """First guesses at the region, one in each column, from generous to strict.

    An old point inside has as many fresh points around it as the fresh points nearby have themselves,
    and the other way round.
    """
    ratio = torch.zeros(len(predict))
    for own, other in ((old, fresh), (fresh, old)):
        around = predict @ other.float()
        references = min(THRESHOLDS.references, int(other.sum()))
        nearby = distances[own][:, other].topk(references, largest=False).indices
        ratio[own] = around[own] / around[other][nearby].mean(1).clamp(min=THRESHOLDS.min_reference_density)

    nearest = (
        distances.clone().fill_diagonal_(math.inf).topk(THRESHOLDS.seed_neighbours, largest=False).indices
    )
    links = torch.zeros_like(distances).scatter_(1, nearest, 1.0)
    links = (links + links.T) * (old | fresh)
    guesses = ratio[:, None] > torch.tensor(THRESHOLDS.seed_levels)
    return links @ guesses.float() > links.sum(1, keepdim=True) / 2
