"""Image features from one layer of random convolutions."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_lightning.errors import UserError
from cl_lightning.networks.features.base import FeatureMap

# Responses held at a time. More would leave the CPU's cache, which halves the speed.
_RESPONSES_PER_CHUNK = 2**20


class RandomFilters(FeatureMap):
    """Random zero-mean filters, both signs rectified, averaged over a coarse grid, then a square root.

    Args:
        input_shape: `(channels, height, width)` or `(height, width)`.
        filters: How many filters; by default 32 for grey images and 64 for colour.
        kernel_size: The side of a filter, reduced to fit small images.
        grid: The side of the pooling grid; by default 4 for grey images and 3 for colour.
    """

    weight: Tensor

    def __init__(
        self,
        input_shape: Sequence[int],
        filters: int | None = None,
        kernel_size: int = 5,
        grid: int | None = None,
    ) -> None:
        super().__init__()
        if len(input_shape) not in (2, 3) or min(input_shape[-2:]) < 2:
            raise UserError(
                f"random_filters needs images, but the inputs have shape {tuple(input_shape)}. "
                "Use the identity or random_projection features."
            )
        channels, height, width = self.image_shape = (1, *input_shape)[-3:]
        filters = (32 if channels == 1 else 64) if filters is None else filters
        grid = (4 if channels == 1 else 3) if grid is None else grid
        if min(filters, grid) < 1 or kernel_size < 2:
            raise UserError(
                "random_filters needs filters and grid of at least 1 and a kernel_size of at least 2, "
                f"but got {filters}, {grid} and {kernel_size}."
            )
        kernel_size = min(kernel_size, max(2, min(height, width) // 2 - 1))
        sides = (height - kernel_size + 1, width - kernel_size + 1)
        grid = min(grid, *sides)
        # Windows of one size, overlapping where the grid does not divide the side. Unlike adaptive
        # pooling, they export to ONNX.
        self._stride = [side // grid for side in sides]
        self._window = [side - (grid - 1) * (side // grid) for side in sides]
        self._chunk = max(1, _RESPONSES_PER_CHUNK // (filters * sides[0] * sides[1]))
        self.size = 2 * filters * grid**2

        weight = torch.randn(filters, channels * kernel_size**2)
        weight = F.normalize(weight - weight.mean(dim=1, keepdim=True), dim=1)
        self.register_buffer("weight", weight.view(filters, channels, kernel_size, kernel_size))

    def forward(self, x: Tensor) -> Tensor:
        images = x.reshape(-1, *self.image_shape)
        if torch.compiler.is_compiling() or torch.jit.is_tracing():
            return self._features(images)  # A loop over chunks would fix the batch size in the graph.
        return torch.cat([self._features(chunk) for chunk in images.split(self._chunk)])

    def _features(self, images: Tensor) -> Tensor:
        responses = F.conv2d(images, self.weight.to(memory_format=torch.channels_last))
        positive = F.avg_pool2d(responses.relu(), self._window, self._stride)
        negative = -F.avg_pool2d(responses.clamp(max=0), self._window, self._stride)
        return torch.cat([positive, negative], dim=1).flatten(1).sqrt()
