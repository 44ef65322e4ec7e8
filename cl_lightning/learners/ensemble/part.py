"""A piece of a wrap: a linear VAE (probabilistic PCA) fitted in closed form, and never trained again."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from cl_lightning.learners.ensemble._grouping import k_means

_FOLDS = 5
_SPARE_AXES = 20
_CELLS, _SAMPLES_PER_CELL = 16, 20
_DEGREES_OF_FREEDOM = 4.0
_RIDGE = 0.3  # times the mean variance, added in every direction
_LEAST_VARIANCE = 1e-12
_LOW_QUANTILE = 0.05
_MOST_LEVERAGE = 0.9999
# A part fitted to few samples fits all new ones badly, and would lose every comparison with a larger part.
# Its cost is therefore lowered by this share of the gap between its held-out and its training samples.
_SMALL_SAMPLE_CREDIT = 0.25
_FOLD_CREDIT = 0.03  # the same, for the samples that cross-validation withholds


class Part(nn.Module):
    """A Student's t density with a low-rank covariance. Calling it gives the cost of each sample.

    Attributes:
        mean, directions, variances: The samples' mean, leading principal axes, and variance along each.
        cells, cell_sizes: The means and sizes of a few clusters, a coarse map of where the samples were.
        leftover: The mean variance in all other directions.
        count: How many samples it summarises.
        credit: What is taken off its cost, to make up for a small `count`.
        low, typical: A cost that few held-out samples get below, and their median cost.
        radius: The cost at which the wrap ends.
        index, key, step: Its class, its name among parts, and the step at which it last grew.
        margins: For the keys of newer parts of other classes, by how much it must beat them.
    """

    mean: Tensor
    directions: Tensor
    variances: Tensor
    cells: Tensor
    cell_sizes: Tensor

    _PLAIN = ("leftover", "count", "credit", "low", "typical", "radius", "index", "key", "step")

    def __init__(self) -> None:
        super().__init__()
        for name in ("mean", "directions", "variances", "cells", "cell_sizes"):
            self.register_buffer(name, torch.zeros(0))
        self.leftover = self.credit = self.low = self.typical = self.radius = 0.0
        self.count = self.index = self.key = self.step = 0
        self.margins: dict[int, float] = {}

    @property
    def total_variance(self) -> Tensor:
        return self.variances.sum() + self.leftover * (len(self.mean) - len(self.variances))

    @property
    def noise(self) -> Tensor:
        """The variance that the density has in every direction, on top of `variances`."""
        return self.leftover + _RIDGE * self.total_variance / len(self.mean) + _LEAST_VARIANCE

    def distance(self, x: Tensor) -> Tensor:
        """The squared Mahalanobis distance."""
        return torch.add(*self._distances(x))

    def forward(self, x: Tensor) -> Tensor:
        """The negative log-density, times 2 / dimensions, up to a constant, less `credit`."""
        return self._cost(self.distance(x))

    def fair_cost(self, x: Tensor) -> Tensor:
        """The cost, but where that is suspiciously low, the one that `x` would have if left out of the fit.

        A small part overfits its training samples, and would keep them after their label was revised.
        """
        along, across = self._distances(x)
        cost = self._cost(along + across)
        leverage = ((1 + along) / self.count).clamp(max=_MOST_LEVERAGE)
        left_out = self._cost(along / (1 - leverage) + across).clamp(max=self.radius)
        return torch.where(cost < self.low, left_out, cost)

    def remoteness(self, points: Tensor) -> Tensor:
        """The squared distance of points, in units of that of a typical held-out sample."""
        typical = ((self.typical + self.credit - self._volume) / self._tail).exp()
        return self.distance(points) / typical

    def borrow_spread(self, total_variance: float) -> None:
        """Widen the part of a single sample, which has no spread of its own, to a ball."""
        self.leftover = total_variance / len(self.mean)
        self.variances.fill_(self.leftover)
        # Two samples of one distribution differ by twice its variance.
        self.radius = float(self(self.mean[None] + math.sqrt(2 * self.leftover)))
        self.low = self.typical = self.radius

    def _distances(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The shares of `distance` along the principal axes and across them."""
        offsets, noise = x - self.mean, self.noise
        along = (offsets @ self.directions.T).square()
        across = (offsets.square().sum(dim=1) - along.sum(dim=1)).clamp(min=0)
        return along @ (1 / (self.variances + noise)), across / noise

    def _cost(self, distance: Tensor) -> Tensor:
        return (distance + _DEGREES_OF_FREEDOM).log() * self._tail + self._volume - self.credit

    @property
    def _tail(self) -> float:
        return 1 + _DEGREES_OF_FREEDOM / len(self.mean)

    @property
    def _volume(self) -> Tensor:
        return self.noise.log() + (self.variances / self.noise).log1p().sum() / len(self.mean)

    def get_extra_state(self) -> dict[str, Any]:
        margins = [[key, margin] for key, margin in self.margins.items()]
        return {**{name: getattr(self, name) for name in self._PLAIN}, "margins": margins}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        for name in self._PLAIN:
            setattr(self, name, state[name])
        self.margins = dict(state["margins"])


def leading_axes(scatter: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """The first `rank` right singular vectors, as rows, and their squared singular values.

    Of a large matrix they are approximate: a randomised range finder with one power iteration.
    The factorisations are small, and run on the CPU: MPS lacks them, and float32 may not converge.
    """
    width = rank + _SPARE_AXES
    if min(scatter.shape) <= width:
        _, values, directions = torch.linalg.svd(scatter.cpu().double(), full_matrices=False)
        return _like(directions[:rank].contiguous(), scatter), _like(values[:rank].square(), scatter)
    # At unit scale, or the third power of large or small inputs would leave float32's range.
    scale = scatter.norm().clamp(min=1e-30)
    sketch = torch.randn(width, len(scatter)).to(scatter) @ scatter / scale
    basis = torch.linalg.qr(((sketch @ scatter.T / scale) @ scatter / scale).T.cpu()).Q.to(scatter.device)
    projected = scatter @ basis
    energies, rotation = torch.linalg.eigh((projected.T @ projected).cpu().double())
    axes = _like(rotation.flip(1)[:, :rank].T, basis) @ basis.T
    return axes, _like(energies.flip(0)[:rank].clamp(min=0), basis)


def _like(result: Tensor, model: Tensor) -> Tensor:
    return result.to(model.dtype, copy=True).to(model.device)


def fit_density(x: Tensor, rank: int, host: Part | None = None) -> Part:
    """The principal axes of `x`, pooled with the samples that `host` summarises."""
    part, size = Part(), x.shape[1]
    part.count, part.mean = len(x), x.mean(dim=0)
    scatter, hidden = x - part.mean, 0.0
    if host is not None:
        part.count += host.count
        shift = host.mean - part.mean
        part.mean = part.mean + shift * (host.count / part.count)
        axes = host.directions * (host.count * host.variances).sqrt()[:, None]
        scatter = torch.cat([scatter, axes, shift[None] * math.sqrt(len(x) * host.count / part.count)])
        hidden = host.count * host.leftover * (size - len(host.variances))
    rank = max(1, min(rank, len(scatter) - 1, size))
    part.directions, energies = leading_axes(scatter, rank)
    part.variances = energies / part.count
    rest = float((scatter.square().sum() + hidden) / part.count - part.variances.sum())
    part.leftover = max(rest, 0) / (size - rank) if size > rank else 0.0
    return part


def fit_part(x: Tensor, rank: int, coverage: float, host: Part | None = None) -> tuple[Part, Tensor]:
    """A calibrated part for `x` (and `host`), and the cost that each sample has when it is held out."""
    part = fit_density(x, rank, host)
    held_out = seen = part(x)
    most_credit = 0.3 * math.log1p(x.shape[1])
    if len(x) > 1:
        held_out, fold_of = torch.empty_like(seen), torch.randperm(len(x), device=x.device) % _FOLDS
        for fold in range(min(_FOLDS, len(x))):
            held_out[fold_of == fold] = fit_density(x[fold_of != fold], rank, host)(x[fold_of == fold])
    elif host is not None:
        held_out = host(x) + host.credit
    gap = float((held_out - seen).mean().clamp(min=0)) if part.count > 2 else math.inf
    part.credit = min(_SMALL_SAMPLE_CREDIT * gap, most_credit)
    held_out = held_out - part.credit * (1 + _FOLD_CREDIT / _SMALL_SAMPLE_CREDIT * (len(x) > 1))
    part.low, part.typical = float(held_out.quantile(_LOW_QUANTILE)), float(held_out.median())
    part.radius = float(torch.maximum(held_out, part(x)).quantile(coverage, interpolation="higher"))

    points, weights = x, x.new_ones(len(x))
    if host is not None:
        share = host.count / part.count
        part.low = min(part.low, host.low)
        part.typical += share * (host.typical - part.typical)
        part.radius += share * (host.radius - part.radius)
        points, weights = torch.cat([x, host.cells]), torch.cat([weights, host.cell_sizes])
    cells = max(1, min(_CELLS, part.count // _SAMPLES_PER_CELL))
    part.cells, part.cell_sizes, _ = k_means(points, cells, weights)
    return part, held_out
