"""Which exemplars of one class has the stream given to another? UNCOVER's verdict, as pure functions."""

from typing import NamedTuple

import torch
from scipy.special import bdtr
from torch import Tensor

from cl_lightning.memory.uncover_region import duplicates, shared_region
from cl_lightning.memory.uncover_thresholds import THRESHOLDS


class Exemplars(NamedTuple):
    points: Tensor
    y: Tensor
    arrivals: Tensor
    weights: Tensor
    """How many samples of the stream each stands for."""
    revised: Tensor
    """Whether its class comes from an earlier revision."""


class Window(NamedTuple):
    """The latest samples."""

    points: Tensor
    y: Tensor
    arrivals: Tensor
    votes: Tensor
    """The class that the nearest exemplars gave each."""


class Limits(NamedTuple):
    """See `RevisionDetector`."""

    min_evidence: int
    max_separability: float
    max_blur: float


def judge(stored: Exemplars, window: Window, old: int, new: int, limits: Limits) -> tuple[Tensor, Tensor]:
    """Masks of the exemplars of class `old` that now belong to `new`: the sure and the doubtful."""
    nothing = torch.zeros_like(stored.revised)
    fresh = (window.y == new) & _not_outvoted(window.points, window.y)
    against = fresh & (window.votes == old)
    if against.sum() < limits.min_evidence:
        return nothing, nothing
    onset = window.arrivals[against][0]
    # A sample of the window may be an exemplar too. Only one of the two takes part.
    earlier, later = stored.arrivals < onset, window.arrivals >= onset

    suspect, restored = stored.y == old, nothing
    copies = _resent(stored, new, window.points[later & fresh])
    if copies.any():
        # Resending repairs a mistake. What the old class had been given before the mistake is no part of it.
        suspect &= stored.revised | (stored.arrivals >= stored.arrivals[copies].min())
        restored = _misled_by(copies, stored, old, new)
    region = shared_region(
        torch.cat([stored.points, window.points]),
        old=torch.cat([earlier & suspect, torch.zeros_like(later)]),
        fresh=torch.cat([nothing, later & fresh]),
        others=torch.cat([earlier & ~suspect & ~copies, later & (window.y != new)]),
        max_separability=limits.max_separability,
        max_blur=limits.max_blur,
    )
    if region is None:
        return restored, nothing

    depth, inside = region.membership[: len(suspect)], region.membership[len(suspect) :] > 0.5
    start = _takeover(window.y[inside] == new)
    if start is None or against[inside][start:].sum() < limits.min_evidence:
        return restored, nothing
    depth = depth * (~copies & (stored.arrivals < window.arrivals[inside][start]))
    held = stored.weights * (depth > THRESHOLDS.count_above)
    sure = depth > THRESHOLDS.relabel_above
    stale, doubtful = suspect & sure, suspect & ~sure & (depth > THRESHOLDS.drop_above)
    is_revision = (
        held[suspect].sum() > held[~suspect & (stored.y != new)].sum()  # or other labels hold most of it
        and _has_left(float(held[suspect].sum() / held.sum()), window.y[inside][start:] == old)
        and stale.sum() >= doubtful.sum()  # or the classes only touch, and the region is mostly edge
    )
    return (stale | restored, doubtful & ~restored) if is_revision else (restored, nothing)


def _resent(stored: Exemplars, new: int, fresh: Tensor) -> Tensor:
    """The exemplars that `fresh` samples have corrected by coming again; none, if so few may be chance."""
    corrected = stored.revised & (stored.y == new)
    same = duplicates(stored.points[corrected], fresh)
    is_resending = same.any(0).float().mean() >= THRESHOLDS.resent_share
    return corrected.masked_scatter(corrected, same.any(1) & is_resending)


def _misled_by(copies: Tensor, stored: Exemplars, old: int, new: int) -> Tensor:
    """The exemplars that a revision moved to `old` because of the mistaken samples `copies`.

    Those are the ones whose nearest neighbour is now of class `new`, among the classes that the stream gave.
    """
    moved, witnesses = stored.revised & (stored.y == old), copies | ~stored.revised
    points = stored.points - stored.points.mean(0)
    nearest = torch.cdist(points[moved], points[witnesses]).argmin(1)
    return moved.masked_scatter(moved, stored.y[witnesses][nearest] == new)


def _not_outvoted(points: Tensor, y: Tensor) -> Tensor:
    """Which samples share their class with enough of their neighbours not to be taken for label noise."""
    centred = points - points.mean(0)
    nearest = torch.cdist(centred, centred).topk(min(THRESHOLDS.voters + 1, len(y)), largest=False).indices
    return (y[nearest] == y[:, None]).float().mean(1) >= THRESHOLDS.min_agreeing_neighbours


def _takeover(says_new: Tensor) -> int | None:
    """Where, among a region's samples in order, the new class took over for good; None if it has not."""
    lead_from_here = (says_new.float() - THRESHOLDS.majority).flip(0).cumsum(0).flip(0)
    return int(lead_from_here.argmax()) if (lead_from_here > 0).any() else None


def _has_left(earlier_share: float, says_old: Tensor) -> bool:
    """Whether the old class is far rarer among a region's latest samples than it was there before.

    Classes that overlap share a region from the start, in proportions that only vary by chance.
    """
    count, total = int(says_old.sum()), len(says_old)
    is_rare = count <= (1 - THRESHOLDS.majority) * earlier_share * total
    return is_rare and bdtr(count, total, min(earlier_share, 1)) <= THRESHOLDS.significance
