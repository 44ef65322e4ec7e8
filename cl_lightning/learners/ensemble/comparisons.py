"""How a new part relates to an older one. All thresholds are in units that the data set."""

import torch
from torch import Tensor

from cl_lightning.learners.ensemble.part import Part

_SURE_QUANTILE, _LAST_QUANTILE = 0.8, 0.99
_SHARE_OF_ROOM = 0.4


def margin(gaps: Tensor, old: Part, new: Part) -> float:
    """By how much `old` must beat `new` from now on, so that it lets go of the samples of `new`.

    `gaps` are those samples' held-out costs under `new`, less their costs under `old`. The margin always
    wins four fifths of them. It goes on towards the rest as far as there is room, that is, as far as the
    two parts' other contents lie apart. Where the new samples win unaided, it is 0.
    """
    room = torch.maximum(_room(old, new), _room(new, old))
    wanted = gaps.quantile(_SURE_QUANTILE) + _SHARE_OF_ROOM * room
    return max(0.0, float(torch.minimum(wanted, gaps.quantile(_LAST_QUANTILE))))


def same_distribution(old: Part, new: Part) -> bool:
    """Whether the two parts' means, and their spreads, differ by no more than sampling would explain."""
    variance = torch.minimum(old.total_variance, new.total_variance)
    # The squared distance of the means is about chi-squared; this is its standard deviation over its mean.
    larger = max(old, new, key=lambda part: part.count)
    spread = (2 * larger.variances.square().sum()).sqrt() / larger.total_variance.clamp(min=1e-30)
    sampling = 1 / old.count + 1 / new.count
    means_agree = (old.mean - new.mean).square().sum() <= variance * sampling * (1.2 + 4 * spread)
    spreads_agree = torch.maximum(old.total_variance, new.total_variance) <= variance * (
        1.1 + 3 * sampling**0.5
    )
    return bool(means_agree & spreads_agree)


def covered_share(old: Part, newer: list[Part]) -> float:
    """The share of the samples of `old` that lie in cells which some newer part describes as well."""
    allowed = 2 * (old.remoteness(old.cells) + 1 / old.cell_sizes)
    covered = torch.zeros_like(allowed, dtype=torch.bool)
    for part in newer:
        covered |= part.remoteness(old.cells) <= allowed
    return float(old.cell_sizes[covered].sum() / old.cell_sizes.sum())


def _room(part: Part, judge: Part) -> Tensor:
    """How much more `judge` charges in the remotest quarter of `part` than for its own samples."""
    remoteness, order = judge.remoteness(part.cells).sort()
    reached = part.cell_sizes[order].cumsum(dim=0) >= 0.75 * part.cell_sizes.sum()
    return remoteness[reached][0].log1p()
