"""Image features from filters that are themselves patches of the first images."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_lightning.errors import check_count, check_flag, check_number
from cl_lightning.networks.features._images import (
    image_shape,
    in_chunks,
    quick_dtype,
    resize,
    soft_cells,
    soft_grid,
)
from cl_lightning.networks.features._matcher import Matcher
from cl_lightning.networks.features.base import FeatureMap

_SAMPLE = 30_000  # patches, or neighbourhoods, that a layer is fitted to
_CELL_OVERLAP = 0.5
_NEIGHBOURHOODS = 10  # along each side of an image
_NEIGHBOURHOOD_OVERLAP = 0.4
_RESPONSES_PER_CHUNK = 2**22


class WhitenedPatches(FeatureMap):
    """How much each cell of a grid resembles each of a set of typical patches.

    Every patch of an image is whitened and scaled to about unit length. Its matches with the filters are
    thresholded and averaged over overlapping cells, and the features are the square roots. A second layer
    can do the same with the matches of small neighbourhoods, and averages over the whole image.

    Args:
        input_shape: `(channels, height, width)` or `(height, width)`.
        filters: How many typical patches. They give `filters * grid**2` features.
        kernel_size: The side of a patch, reduced to fit small images.
        grid: The side of the pooling grid.
        combinations: How many typical neighbourhoods the second layer has. Each gives one more feature.
        mirror: Average with the features of the mirror image. For photos; not where left and right differ.
        threshold: The least match that counts, in standard deviations of all matches.
        refinements: Rounds of k-means that move the filters from single patches to centres of many.
        max_side: Larger images are shrunk to this height and width.
        warmup: How many images from the start of the stream the patches are taken from.
        bfloat16: Match in bfloat16 where the hardware has it, which is faster and rounds at about 0.3%.
    """

    cells: Tensor
    bands: Tensor
    columns: Tensor
    centre: Tensor

    def __init__(
        self,
        input_shape: Sequence[int],
        filters: int = 256,
        kernel_size: int = 5,
        grid: int = 3,
        combinations: int = 0,
        mirror: bool = False,
        threshold: float = 1.0,
        refinements: int = 5,
        max_side: int = 48,
        warmup: int = 500,
        bfloat16: bool = False,
    ) -> None:
        super().__init__()
        channels, height, width = self._shape = image_shape("whitened_patches", input_shape, min_side=4)
        check_count("filters", filters, at_least=1)
        check_count("combinations", combinations)
        check_count("max_side", max_side, at_least=4)
        self.mirror = check_flag("mirror", mirror)
        self.threshold = check_number("threshold", threshold, at_least=0)
        self.refinements = check_count("refinements", refinements)
        self.warmup = check_count("warmup", warmup, at_least=1)
        self._bfloat16 = check_flag("bfloat16", bfloat16)
        height, width = self._resized = (min(height, max_side), min(width, max_side))
        side = self._side = min(check_count("kernel_size", kernel_size, at_least=2), height // 2, width // 2)
        height, width = height - side + 1, width - side + 1
        grid = min(check_count("grid", grid, at_least=1), height, width)
        fine = min(_NEIGHBOURHOODS, height, width)
        self.size = filters * grid**2 + combinations
        self._chunk = _RESPONSES_PER_CHUNK // max(filters * height * width, combinations * fine**2)

        self.first = Matcher(channels * side**2, components=32, filters=filters, damping=0.3)
        self.second = Matcher(filters, 47, combinations, damping=1.0) if combinations else None
        weights = {
            "cells": soft_grid(height, width, grid, _CELL_OVERLAP),
            "bands": soft_cells(height, fine, _NEIGHBOURHOOD_OVERLAP),
            "columns": soft_cells(width, fine, _NEIGHBOURHOOD_OVERLAP),
            "centre": soft_grid(fine, fine, 1, _CELL_OVERLAP),
        }
        for name, weight in weights.items():
            self.register_buffer(name, weight, persistent=False)

    def fit(self, x: Tensor) -> None:
        # On the CPU, so that every device draws the same patches and sums them in the same order.
        images = resize(x.reshape(-1, *self._shape), self._resized)
        self.first.fit(_draw_patches(images.cpu(), self._side), self.threshold, self.refinements)
        if self.second is not None:
            parts = (self._matches(part, images.dtype) for part in images.split(max(1, self._chunk)))
            sample = torch.cat([self._neighbourhoods(part).flatten(0, 1).cpu() for part in parts])
            self.second.fit(sample[torch.randperm(len(sample))[:_SAMPLE]], self.threshold, self.refinements)

    def forward(self, x: Tensor) -> Tensor:
        images = resize(x.reshape(-1, *self._shape), self._resized)
        features = in_chunks(self._features, images, self._chunk)
        if self.mirror:
            features = (features + in_chunks(self._features, images.flip(3), self._chunk)) / 2
        return features

    def _features(self, images: Tensor) -> Tensor:
        dtype = quick_dtype(images) if self._bfloat16 else images.dtype
        matches = self._matches(images, dtype)
        pooled = [self.cells.to(dtype) @ matches.flatten(1, 2)]
        if self.second is not None:
            whitened = self.second.whiten(self._neighbourhoods(matches))
            pooled.append(self.centre.to(dtype) @ self.second(whitened, dtype))
        return torch.cat([part.flatten(1) for part in pooled], dim=1).to(images.dtype).sqrt()

    def _matches(self, images: Tensor, dtype: torch.dtype) -> Tensor:
        """`[images, height, width, filters]`."""
        kernels = self.first.whitening.unflatten(1, (-1, self._side, self._side))
        whitened = F.conv2d(images.contiguous(memory_format=torch.channels_last), kernels, self.first.offset)
        return self.first(whitened.permute(0, 2, 3, 1), dtype)

    def _neighbourhoods(self, matches: Tensor) -> Tensor:
        """`[images, neighbourhoods, filters]`. One axis at a time takes a seventh of the work of both."""
        bands = (self.bands.to(matches) @ matches.flatten(2)).unflatten(2, matches.shape[2:])
        return (self.columns.to(matches) @ bands).flatten(1, 2).to(self.columns).sqrt()


def _draw_patches(images: Tensor, side: int) -> Tensor:
    windows = images.unfold(2, side, 1).unfold(3, side, 1)
    image, row, column = (torch.randint(windows.shape[axis], (_SAMPLE,)) for axis in (0, 2, 3))
    return windows[image, :, row, column].flatten(1)
