"""The statistics behind linear discriminant analysis, kept block by block, and their solution."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cl_lightning.errors import UserError

_PANEL_ROWS = 256
_MIN_RIDGE = 1e-5  # above the rounding error of a float32 scatter


class Discriminant(NamedTuple):
    """The space in which the class means differ, scaled so that the shared covariance is the identity."""

    origin: Tensor
    axes: Tensor
    centres: Tensor

    def scores(self, features: Tensor) -> Tensor:
        """Minus half the squared distance to each class's centre."""
        points = (features - self.origin) @ self.axes
        lengths = points.square().sum(1, keepdim=True) + self.centres.square().sum(1)
        return points @ self.centres.T - lengths / 2


class ClassStatistics(nn.Module):
    """Each class's count and mean, and the scatter of all samples about their own class's mean.

    Only the scatter's upper triangle is kept, in panels of rows, which halves both the bytes and the work.
    """

    counts: Tensor
    means: Tensor
    scatter: Tensor
    samples: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        entries = sum(min(_PANEL_ROWS, size - row) * (size - row) for row in range(0, size, _PANEL_ROWS))
        self.register_buffer("counts", torch.zeros(0, dtype=torch.long))
        self.register_buffer("means", torch.zeros(0, size))
        self.register_buffer("scatter", torch.zeros(entries))
        self.register_buffer("samples", torch.zeros((), dtype=torch.long))

    def add_class(self) -> None:
        self.counts = torch.cat([self.counts, self.counts.new_zeros(1)])
        self.means = torch.cat([self.means, self.means.new_zeros(1, self.size)])

    def remove_class(self, index: int) -> None:
        """Forget a class's mean. Its share of the scatter cannot be told from the others', and stays."""
        self.counts[index] = 0
        self.means[index] = 0

    def add(self, features: Tensor, y: Tensor) -> None:
        """Merge in a block. Only deviations are ever squared, so float32 loses nothing to cancellation."""
        classes, inverse, new = y.unique(return_inverse=True, return_counts=True)
        members = (torch.arange(len(classes), device=y.device)[:, None] == inverse).to(features)
        # Measured from a member, a feature that is constant comes out with a scatter of exactly zero.
        anchors = features[members.argmax(1)]
        block_means = anchors + members @ (features - anchors[inverse]) / new[:, None]
        old = self.counts[classes]
        share = (new.to(features) / (old + new))[:, None]
        shifts = block_means - self.means[classes]
        deviations = torch.cat([features - block_means[inverse], shifts * (old[:, None] * share).sqrt()])
        for row, panel in self._panels():
            panel.addmm_(deviations[:, row : row + len(panel)].T, deviations[:, row:])
        self.means[classes] += share * shifts
        self.counts[classes] += new
        self.samples += len(y)

    def solve(self, shrinkage: float) -> Discriminant:
        """Shrink the covariance towards its diagonal, by `shrinkage * features / samples`, and solve."""
        device = self.means.device if self.means.is_cuda else torch.device("cpu")  # others may lack float64
        samples = max(1, int(self.samples))
        covariance = torch.zeros(self.size, self.size, dtype=torch.float64, device=device)
        for row, panel in self._panels():
            covariance[row : row + len(panel), row:] = panel.to(device)
        covariance /= samples

        present = (self.counts > 0).to(device)[:, None]
        means = self.means.to(device).double()
        origin = means.sum(0) / present.sum().clamp(min=1)
        means = (means - origin) * present
        # The means' own spread gives a scale to features that have not yet varied within a class.
        scale = covariance.diagonal() + 0.01 * means.square().sum(0) / present.sum().clamp(min=1)
        ridge = max(shrinkage * self.size / samples, _MIN_RIDGE)
        # A variance that underflowed in the scatter would make its feature seem a perfect predictor.
        floor = torch.finfo(self.scatter.dtype).tiny
        lower = _cholesky_with_ridge(covariance.T, ridge * torch.where(scale > 0, scale, 1) + floor)
        del covariance
        whitened = torch.linalg.solve_triangular(lower, means.T, upper=False)
        basis, lengths, _ = torch.linalg.svd(whitened, full_matrices=False)
        basis = basis * (lengths > 1e-9 * lengths.max())
        axes = torch.linalg.solve_triangular(lower.T, basis, upper=True)
        parts = origin, axes, whitened.T @ basis
        return Discriminant(*(part.to(self.means.dtype).to(self.means.device) for part in parts))

    def _panels(self) -> Iterator[tuple[int, Tensor]]:
        start = 0
        for row in range(0, self.size, _PANEL_ROWS):
            height, width = min(_PANEL_ROWS, self.size - row), self.size - row
            yield row, self.scatter[start : start + height * width].view(height, width)
            start += height * width


def _cholesky_with_ridge(covariance: Tensor, ridge: Tensor) -> Tensor:
    """The lower factor of `covariance + diag(ridge)`, which it overwrites.

    Over a long stream of collinear features, rounding can outgrow the ridge, which is then raised tenfold.
    """
    while ridge.isfinite().all():
        covariance.diagonal().add_(ridge)
        lower, failed = torch.linalg.cholesky_ex(covariance)
        if not failed:
            return lower
        ridge = 10 * ridge
    raise UserError("The features are too large to square. Scale the inputs down.")
