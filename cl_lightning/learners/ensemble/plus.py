"""An ensemble whose wraps are made of frozen parts, and whose thresholds come from the data."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cl_lightning.contract import InputSpec
from cl_lightning.errors import UserError, check_count, check_flag, check_number
from cl_lightning.learners.ensemble._grouping import k_means, outvoted
from cl_lightning.learners.ensemble._thresholds import THRESHOLDS
from cl_lightning.learners.ensemble.comparisons import covered_share, margin, same_distribution
from cl_lightning.learners.ensemble.controller import Counts, Ensemble, TaskSamples
from cl_lightning.learners.ensemble.part import Part, fit_part
from cl_lightning.networks.features import FeatureSpec, build_features
from cl_lightning.networks.growing import GrowingList

_GREY_FEATURES = {"name": "whitened_patches", "filters": 64, "kernel_size": 7, "grid": 4}
_COLOUR_FEATURES = {"name": "whitened_patches", "filters": 256, "kernel_size": 5, "grid": 3}
_RULED_OUT = 1e4  # a cost that no part reaches


class _Fit(NamedTuple):
    """A part, the task's samples in it, and their held-out costs."""

    part: Part
    x: Tensor
    costs: Tensor

    def gaps(self, old: Part) -> Tensor:
        """Above 0 for the samples that `old` would win."""
        return self.costs - old(self.x)


class EnsgendelPlus(Ensemble):
    """COVER adds frozen parts to a label's wrap; UNCOVER masks or drops the parts that they contradict.

    Nothing is retrained or rehearsed, so an old subclass does not erode, and no sample is stored. The best
    score of a row says how deep the input lies in the winning wrap: it is below 0 outside.

    Args:
        features: The fixed map into the space of the wraps: "auto", or whatever `build_features` takes.
        rank: The most principal axes of a part.
        max_parts: The most parts of one label. Past it, a superseded part is dropped, or else two merge.
        coverage: The share of its held-out samples that a part's wrap holds, for strict prediction.
        unlearn: Whether UNCOVER happens.
        split: Whether a label's samples in one task may become several parts.
        denoise: Whether samples are left out when their neighbours in the task deny their label.
    """

    features: Any

    def __init__(
        self,
        *,
        features: FeatureSpec = "auto",
        rank: int = 100,
        max_parts: int = 8,
        coverage: float = 0.98,
        unlearn: bool = True,
        split: bool = True,
        denoise: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.features = features
        self.rank = check_count("rank", rank, at_least=1)
        self.max_parts = check_count("max_parts", max_parts, at_least=1)
        self.coverage = check_number("coverage", coverage, above=0, at_most=1)
        self.unlearn = check_flag("unlearn", unlearn)
        self.split = check_flag("split", split)
        self.denoise = check_flag("denoise", denoise)
        self.parts: Any = GrowingList(Part)
        """Every label's parts, oldest first."""
        self._fits: list[_Fit] = []

    def build(self, inputs: InputSpec) -> None:
        spec = self.features
        if spec == "auto":
            spec = "identity"
            if inputs.is_image and min(inputs.shape[1:]) >= 16:
                spec = _GREY_FEATURES if inputs.shape[0] == 1 else _COLOUR_FEATURES
        self.features = build_features(spec, inputs.shape)

    def remove_class(self, index: int) -> None:
        for part in self.parts_of(index):
            self._drop(part)

    def parts_of(self, index: int) -> list[Part]:
        return [part for part in self.parts if part.index == index]

    def embed(self, x: Tensor) -> Tensor:
        return self.features(self.preprocess(x))

    def assess(self, x: Tensor) -> tuple[Tensor, Tensor]:
        costs = {part.key: part.fair_cost(x) for part in self.parts}
        ruled_out = torch.full_like(x[:, 0], _RULED_OUT)
        lowest, depth = [ruled_out] * self.num_classes, [-ruled_out] * self.num_classes
        for part in self.parts:
            cost = costs[part.key]
            own_depth = part.radius - cost
            if part.margins:
                margins = cost.new_tensor(list(part.margins.values()))
                rivals = torch.stack([costs[key] for key in part.margins], dim=1)
                penalty = torch.where(rivals < cost[:, None] + margins, margins, 0).amax(dim=1)
                cost, own_depth = cost + penalty, torch.where(penalty > 0, -ruled_out, own_depth)
            lowest[part.index] = torch.minimum(lowest[part.index], cost)
            depth[part.index] = torch.maximum(depth[part.index], own_depth)
        cost, depths = torch.stack(lowest, dim=1), torch.stack(depth, dim=1)
        best, winner = cost.min(dim=1, keepdim=True)
        scores = depths.gather(1, winner) - (cost - best)
        return scores.masked_fill(cost >= _RULED_OUT, -torch.inf), depths >= 0

    def learn(self, x: Tensor, y: Tensor) -> None:
        if not self.parts and self.features.warmup:
            self.features.fit(self.preprocess(x[: self.features.warmup]))
            if not any(self.embed(chunk).any() for chunk in x.split(16)):
                raise UserError(
                    "The feature map takes its filters from the first task, whose images are blank. "
                    "Start with real images, or use features=random_filters."
                )
        super().learn(x, y)

    @torch.no_grad()
    def update(self, task: TaskSamples) -> None:
        if not task.x.square().sum().isfinite():
            raise UserError("The features are not finite, or too large to square. Scale the inputs.")
        if self.denoise and (noise := outvoted(task.x, task.y)).any():
            for index in task.y[noise].unique().tolist():
                left_out, given = int(noise[task.y == index].sum()), int((task.y == index).sum())
                self.record("denoise", label=self.label_of(index), left_out=left_out, samples=given)
            task = task.select(~noise)
        try:
            super().update(task)
        finally:
            self._fits = []

    def schedule(self, task: TaskSamples, indices: Sequence[int]) -> list[tuple[int, int]]:
        """All COVERs come first, because a margin is measured against the part that COVER adds."""
        return sorted(super().schedule(task, indices), key=lambda step: step[0] != step[1])

    def cover(self, index: int, task: TaskSamples) -> Counts:
        counts = {"samples": len(task.of(index)), "added": 0, "merged": 0, "dropped": 0}
        for fit in self._divide(index, self._fit(task.of(index))):
            own = [part for part in self.parts_of(index) if part.step < self.steps_seen]
            host = next((part for part in own if same_distribution(part, fit.part)), None)
            if host is None and len(self.parts_of(index)) >= self.max_parts:
                if self._drop_superseded(own, fit.part):
                    counts["dropped"] += 1
                else:
                    host = min(own, key=lambda part: (len(part.margins), float(part(fit.x).mean())))
            counts["added" if host is None else "merged"] += 1
            self._add(index, fit if host is None else self._fit(fit.x, host), host)
        return counts

    def overlaps(self, index: int, rival: int, task: TaskSamples) -> bool:
        return any(
            margin(fit.gaps(old), old, fit.part) > 0 or _replaces(fit, old)
            for old, fit in self._contests(index, rival)
        )

    def uncover(self, index: int, rival: int, task: TaskSamples) -> Counts:
        counts = {"masked": 0, "dropped": 0, "contested": 0}
        for old, fit in self._contests(index, rival):
            if old not in self.parts:
                continue
            gaps = fit.gaps(old)
            if _replaces(fit, old):
                self._drop(old)
                counts["dropped"] += 1
            elif (needed := margin(gaps, old, fit.part)) > 0:
                old.margins[fit.part.key] = max(needed, old.margins.get(fit.part.key, 0))
                fit.part.margins.pop(old.key, None)  # Where classes overlap, the newer label wins.
                counts["masked"] += 1
            else:
                continue
            counts["contested"] += int((gaps >= 0).sum())
        return counts

    def _contests(self, index: int, rival: int) -> list[tuple[Part, _Fit]]:
        """Each part of class `index` that holds older samples, with each new part of class `rival`."""
        if not self.unlearn:
            return []
        fresh = [fit.part for fit in self._fits if fit.part.count == len(fit.x)]
        least = THRESHOLDS.min_samples_to_uncover
        rivals = [fit for fit in self._fits if fit.part.index == rival and len(fit.x) >= least]
        return [(old, fit) for old in self.parts_of(index) if old not in fresh for fit in rivals]

    def _fit(self, x: Tensor, host: Part | None = None) -> _Fit:
        part, costs = fit_part(x, self.rank, self.coverage, host)
        return _Fit(part, x, costs)

    def _divide(self, index: int, whole: _Fit) -> list[_Fit]:
        """Split off a small revised subclass, which a margin for the whole would miss; then any clusters."""
        if not self.split or self.max_parts == 1:
            return [whole]
        fits = self._set_apart_revised(index, whole) or [whole]
        done: list[_Fit] = []
        while fits and len(done) + len(fits) < max(2, self.max_parts // 2):
            fit = fits.pop(0)
            if halves := self._halve(fit):
                fits += halves
            else:
                done.append(fit)
        return done + fits

    def _set_apart_revised(self, index: int, whole: _Fit) -> list[_Fit]:
        """Two parts in place of one, if a minority of the samples clearly lies in another label's wrap."""
        rivals = [old for old in self.parts if old.index != index and old.step < self.steps_seen]
        if not rivals or any(same_distribution(old, whole.part) for old in rivals):
            return []
        x, count = whole.x, len(whole.x)
        rival_costs = torch.stack([old(x) for old in rivals]).amin(dim=0)
        lost = whole.costs > rival_costs
        least, least_share = THRESHOLDS.min_revised_samples, THRESHOLDS.min_revised_share
        # The whole part was fitted to the revised samples too, so it still wins about half of them.
        if not max(least, least_share * count / 2) <= lost.sum() <= THRESHOLDS.max_lost_share * count:
            return []
        # Refitted without them, the part fits a revised subclass much worse, and outliers a little worse.
        rest = self._fit(x[~lost])
        gaps = rest.part(x).masked_scatter(~lost, rest.costs) - rival_costs
        revised = gaps > 0
        if not max(least, least_share * count) <= revised.sum() <= THRESHOLDS.max_revised_share * count:
            return []
        gap = gaps[revised].median()
        # A revised subclass forms a second peak in the gaps. Samples that only look alike crowd near zero.
        reach = THRESHOLDS.peak_half_width * gap
        peak, valley = ((gaps - gap).abs() < reach).sum(), (gaps[revised] < 2 * reach).sum()
        usual_lead = -gaps[~revised].median()
        if gap < max(THRESHOLDS.min_revised_gap, THRESHOLDS.min_gap_to_lead * usual_lead) or peak <= valley:
            return []
        revised = gaps > reach
        return [self._fit(x[~revised]), self._fit(x[revised])]

    def _halve(self, whole: _Fit) -> list[_Fit]:
        """Two parts in place of one, if they describe held-out samples clearly better; else none."""
        x = whole.x
        # Above `rank` dimensions a part holds several subclasses well enough, and halves only lose samples.
        if len(x) < 2 * THRESHOLDS.min_samples_in_half or x.shape[1] > self.rank:
            return []
        side = k_means((x - whole.part.mean) @ whole.part.directions.T, 2, x.new_ones(len(x)))[2] == 0
        if min(side.sum(), (~side).sum()) < THRESHOLDS.min_samples_in_half:
            return []
        halves = [self._fit(x[side]), self._fit(x[~side])]
        before = whole.costs.mean() + whole.part.credit
        after = torch.cat([half.costs + half.part.credit for half in halves]).mean()
        # A mixture of two parts halves each one's density, which costs 2 log 2 / dimensions.
        return halves if before - after > THRESHOLDS.min_split_gain + 2 * math.log(2) / x.shape[1] else []

    def _add(self, index: int, fit: _Fit, host: Part | None) -> None:
        part = fit.part
        part.index, part.step = index, self.steps_seen
        if host is None:
            part.key = 1 + max((other.key for other in self.parts), default=0)
        else:
            part.key = host.key
            # The host's margins are kept, but lowered so that they do not mask the new samples.
            for other in self.parts:
                if other.key not in host.margins:
                    continue
                if (spare := -float(fit.gaps(other).quantile(THRESHOLDS.unmasked_share))) > 0:
                    part.margins[other.key] = min(host.margins[other.key], spare)
            del self.parts[list(self.parts).index(host)]
        self.parts.append(part)
        self._fits.append(fit)
        points = [other for other in self.parts if other.count == 1 and other.leftover == 0]
        if points and (spreads := [float(other.total_variance) for other in self.parts if other.count > 1]):
            for point in points:
                point.borrow_spread(statistics.median(spreads))

    def _drop_superseded(self, candidates: list[Part], incoming: Part) -> bool:
        """Drop the candidate that newer parts, of any label, cover best, if they cover nearly all of it."""
        shares = [
            covered_share(old, [incoming, *(part for part in self.parts if part.step > old.step)])
            for old in candidates
        ]
        if superseded := max(shares) >= THRESHOLDS.superseded_share:
            self._drop(candidates[shares.index(max(shares))])
        return superseded

    def _drop(self, part: Part) -> None:
        del self.parts[list(self.parts).index(part)]
        self._fits = [fit for fit in self._fits if fit.part is not part]
        for other in self.parts:
            other.margins.pop(part.key, None)


def _replaces(fit: _Fit, old: Part) -> bool:
    """Whether the new samples come from the old part's distribution, with enough of both to be sure."""
    sampling = 1 / old.count + 1 / len(fit.x)
    # With more samples than dimensions, a part has seen every direction, and fewer samples will do.
    complete = min(old.count, len(fit.x)) > len(old.mean)
    most = THRESHOLDS.max_sampling_error_complete if complete else THRESHOLDS.max_sampling_error
    if sampling > most or old.step >= fit.part.step:
        return False
    if not same_distribution(old, fit.part):
        return False
    gaps = fit.gaps(old)
    if (gaps >= 0).float().mean() >= THRESHOLDS.replaced_share:
        return True
    allowance = min(THRESHOLDS.gap_per_sampling_error * sampling, THRESHOLDS.max_replaced_gap)
    return complete and bool(gaps.mean() > -allowance)
