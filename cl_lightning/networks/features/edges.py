"""A small, quick description of an image, good enough to find its neighbours."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_lightning.errors import check_count
from cl_lightning.networks.features._images import image_shape, resize, soft_grid
from cl_lightning.networks.features.base import FeatureMap

_SIDES = (16, 32)  # images are resized into this range
_COLOUR_GRID = 3
_COLOUR_WEIGHT = 0.25


class Edges(FeatureMap):
    """Edge strength by direction on a grid, at unit length, and the mean colours on a coarser grid.

    It draws no random numbers and needs no data.

    Args:
        input_shape: `(channels, height, width)` or `(height, width)`.
        directions: How many directions of edge are measured.
        grid: The side of the grid of cells over which edges are averaged.
    """

    weight: Tensor
    edge_cells: Tensor
    colour_cells: Tensor

    def __init__(self, input_shape: Sequence[int], directions: int = 8, grid: int = 5) -> None:
        super().__init__()
        check_count("directions", directions, at_least=2)
        check_count("grid", grid, at_least=1)
        channels, height, width = self._shape = image_shape("edges", input_shape, min_side=2)
        low, high = _SIDES
        height, width = self._resized = (min(max(height, low), high), min(max(width, low), high))
        self.size = directions * grid**2 + channels * _COLOUR_GRID**2

        offsets = torch.arange(-2.0, 3.0)
        blur = (-0.5 * (offsets / 0.9) ** 2).softmax(0)
        slope = torch.outer(blur, blur * offsets)
        angles = torch.arange(directions).view(-1, 1, 1, 1) * (2 * torch.pi / directions)
        edge_cells = soft_grid((height - 3) // 2, (width - 3) // 2, grid, 0.4)
        colour_cells = _COLOUR_WEIGHT * soft_grid(height, width, _COLOUR_GRID, 0.4)
        self.register_buffer("weight", angles.cos() * slope + angles.sin() * slope.T, persistent=False)
        self.register_buffer("edge_cells", edge_cells.T.contiguous(), persistent=False)
        self.register_buffer("colour_cells", colour_cells.T.contiguous(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        images = resize(x.reshape(-1, *self._shape), self._resized)
        grey = images if self._shape[0] == 1 else images.mean(1, keepdim=True)
        edges = _pool(F.conv2d(grey, self.weight, stride=2).relu_(), self.edge_cells)
        colours = _pool(images, self.colour_cells)
        # The large eps keeps a blank image's rounding errors from being scaled up into edges.
        return torch.cat([F.normalize(edges.sqrt(), eps=0.1), colours], dim=1)


def _pool(maps: Tensor, cells: Tensor) -> Tensor:
    """`[images, channels * cells]`, by one product of matrices, as torch 2.6 cannot export a batched one."""
    return (maps.reshape(-1, len(cells)) @ cells).reshape(-1, maps.shape[1] * cells.shape[1])
