"""One layer of filters that are typical samples of its own input."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_CONTRAST_FLOOR = 0.4  # relative to the typical sample; fainter ones are not scaled up to full contrast


class Matcher(nn.Module):
    """Whitens vectors, scales them to about unit length, and says by how much each filter's match is high.

    Args:
        inputs: The length of a vector.
        components: How many of the main directions are kept, at most.
        filters: How many typical vectors.
        damping: Added to each direction's variance before whitening, in units of the median variance.
    """

    whitening: Tensor
    offset: Tensor
    filters: Tensor
    floor: Tensor

    def __init__(self, inputs: int, components: int, filters: int, damping: float) -> None:
        super().__init__()
        self.damping = damping
        components = min(components, inputs)
        self.register_buffer("whitening", torch.zeros(components, inputs))
        self.register_buffer("offset", torch.zeros(components))
        self.register_buffer("filters", torch.zeros(components, filters))
        self.register_buffer("floor", torch.zeros(()))

    def fit(self, vectors: Tensor, threshold: float, refinements: int) -> None:
        """Take the whitening and the filters from a sample, which is on the CPU."""
        mean = vectors.mean(0)
        whitening = _whitening(vectors - mean, len(self.whitening), self.damping)
        vectors = _even_contrast((vectors - mean) @ whitening)
        filters = _typical(vectors, self.filters.shape[1], refinements)
        self.whitening.copy_(whitening.T)
        self.offset.copy_(-mean @ whitening)
        self.filters.copy_(filters.T)
        self.floor.copy_(threshold * _deviation_of_products(vectors, filters))

    def whiten(self, vectors: Tensor) -> Tensor:
        return F.linear(vectors, self.whitening, self.offset)

    def forward(self, whitened: Tensor, dtype: torch.dtype) -> Tensor:
        """The matches `[..., filters]` above the floor, computed in `dtype`."""
        # A column of ones lets the matrix product subtract the floor, which saves a pass over its result.
        vectors = F.pad(_even_contrast(whitened).to(dtype), (0, 1), value=1.0)
        filters = torch.cat([self.filters, -self.floor.expand(1, self.filters.shape[1])])
        matches = vectors.flatten(0, -2) @ filters.to(dtype)  # as a matrix, or torch 2.6 cannot export it
        return matches.relu_().reshape(*vectors.shape[:-1], filters.shape[1])


def _whitening(centred: Tensor, components: int, damping: float) -> Tensor:
    """The projection on the main directions that evens out their variances, to a total of one."""
    variances, directions = torch.linalg.eigh(centred.T.double() @ centred.double() / len(centred))
    variances, directions = variances[-components:].clamp(min=0), directions[:, -components:]
    damped = variances + damping * variances.median() + 1e-6 * variances.max() + 1e-12
    return (directions / (damped * (variances / damped).sum().clamp(min=1)).sqrt()).to(centred)


def _even_contrast(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(-1, keepdim=True) + _CONTRAST_FLOOR**2).rsqrt()


def _typical(vectors: Tensor, count: int, refinements: int) -> Tensor:
    """Spherical k-means, started from vectors that are drawn by their contrast."""
    contrast = vectors.square().sum(1) + 1e-12
    centres = F.normalize(vectors[torch.multinomial(contrast, count, replacement=count > len(vectors))])
    for _ in range(refinements):
        nearest = torch.cat([(part @ centres.T).max(1).indices for part in vectors.split(512)])
        centres = F.normalize(centres.index_add(0, nearest, vectors))
    return centres


def _deviation_of_products(vectors: Tensor, filters: Tensor) -> Tensor:
    """The standard deviation of `vectors @ filters.T`, without making that matrix."""
    mean_square = ((vectors.T @ vectors / len(vectors)) * (filters.T @ filters / len(filters))).sum()
    return (mean_square - (vectors.mean(0) @ filters.mean(0)) ** 2).clamp(min=0).sqrt()
