"""Image features from filters that are themselves patches of the first images."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_lightning.errors import check_count, check_flag, check_number
from cl_lightning.networks.features._images import image_shape, in_chunks, resize, soft_grid
from cl_lightning.networks.features.base import FeatureMap

_PATCHES = 30_000
_COMPONENTS = 32
_CONTRAST_FLOOR = 0.4  # relative to the typical patch; fainter ones are not scaled up to full contrast
_CELL_OVERLAP = 0.5
_RESPONSES_PER_CHUNK = 2**21


class WhitenedPatches(FeatureMap):
    """How much each cell of a grid resembles each of a set of typical patches.

    Every patch of an image is whitened and scaled to about unit length. Its matches with the filters are
    thresholded and averaged over overlapping cells, and the features are the square roots.

    Args:
        input_shape: `(channels, height, width)` or `(height, width)`.
        filters: How many typical patches. There are `filters * grid**2` features.
        kernel_size: The side of a patch, reduced to fit small images.
        grid: The side of the pooling grid.
        mirror: Average with the features of the mirror image. For photos; not where left and right differ.
        threshold: The least match that counts, in standard deviations of all matches.
        refinements: Rounds of k-means that move the filters from single patches to centres of many.
        max_side: Larger images are shrunk to this height and width.
        warmup: How many images from the start of the stream the patches are taken from.
    """

    whitening: Tensor
    offset: Tensor
    filters: Tensor
    floor: Tensor
    cells: Tensor

    def __init__(
        self,
        input_shape: Sequence[int],
        filters: int = 256,
        kernel_size: int = 5,
        grid: int = 3,
        mirror: bool = False,
        threshold: float = 1.0,
        refinements: int = 5,
        max_side: int = 48,
        warmup: int = 500,
    ) -> None:
        super().__init__()
        channels, height, width = self._shape = image_shape("whitened_patches", input_shape, min_side=4)
        check_count("filters", filters, at_least=1)
        check_count("max_side", max_side, at_least=4)
        self.mirror = check_flag("mirror", mirror)
        self.threshold = check_number("threshold", threshold, at_least=0)
        self.refinements = check_count("refinements", refinements)
        self.warmup = check_count("warmup", warmup, at_least=1)
        height, width = self._resized = (min(height, max_side), min(width, max_side))
        side = min(check_count("kernel_size", kernel_size, at_least=2), height // 2, width // 2)
        height, width = height - side + 1, width - side + 1
        grid = min(check_count("grid", grid, at_least=1), height, width)
        components = min(_COMPONENTS, channels * side**2)
        self.size = filters * grid**2
        self._chunk = _RESPONSES_PER_CHUNK // (filters * height * width)

        self.register_buffer("whitening", torch.zeros(components, channels, side, side))
        self.register_buffer("offset", torch.zeros(components))
        self.register_buffer("filters", torch.zeros(components, filters))
        self.register_buffer("floor", torch.zeros(()))
        self.register_buffer("cells", soft_grid(height, width, grid, _CELL_OVERLAP), persistent=False)

    def fit(self, x: Tensor) -> None:
        # On the CPU, so that every device draws the same patches and sums them in the same order.
        images = resize(x.reshape(-1, *self._shape), self._resized).cpu()
        patches = _draw_patches(images, self.whitening.shape[-1])
        mean = patches.mean(0)
        whitening = _whitening(patches - mean, len(self.whitening))
        patches = _even_contrast((patches - mean) @ whitening)
        filters = _typical(patches, self.filters.shape[1], self.refinements)
        self.whitening.copy_(whitening.T.reshape(self.whitening.shape))
        self.offset.copy_(-mean @ whitening)
        self.filters.copy_(filters.T)
        self.floor.copy_(self.threshold * (patches @ filters.T).std())

    def forward(self, x: Tensor) -> Tensor:
        images = resize(x.reshape(-1, *self._shape), self._resized)
        features = in_chunks(self._features, images, self._chunk)
        if self.mirror:
            features = (features + in_chunks(self._features, images.flip(3), self._chunk)) / 2
        return features

    def _features(self, images: Tensor) -> Tensor:
        images = images.contiguous(memory_format=torch.channels_last)
        patches = F.conv2d(images, self.whitening, self.offset).flatten(2).transpose(1, 2)
        # A column of ones lets the matrix product subtract the threshold, which saves a pass over its result.
        patches = F.pad(_even_contrast(patches), (0, 1), value=1.0)
        filters = torch.cat([self.filters, -self.floor.expand(1, self.filters.shape[1])])
        return (self.cells @ (patches @ filters).relu_()).sqrt().flatten(1)


def _draw_patches(images: Tensor, side: int) -> Tensor:
    windows = images.unfold(2, side, 1).unfold(3, side, 1)
    image, row, column = (torch.randint(windows.shape[axis], (_PATCHES,)) for axis in (0, 2, 3))
    return windows[image, :, row, column].flatten(1)


def _whitening(centred: Tensor, components: int) -> Tensor:
    """The projection on the main directions that evens out their variances, to a total of one."""
    variances, directions = torch.linalg.eigh(centred.T.double() @ centred.double() / len(centred))
    variances, directions = variances[-components:].clamp(min=0), directions[:, -components:]
    damped = variances + 0.3 * variances.median() + 1e-6 * variances.max() + 1e-12
    return (directions / (damped * (variances / damped).sum().clamp(min=1)).sqrt()).to(centred)


def _even_contrast(patches: Tensor) -> Tensor:
    return patches * (patches.square().sum(-1, keepdim=True) + _CONTRAST_FLOOR**2).rsqrt()


def _typical(patches: Tensor, count: int, refinements: int) -> Tensor:
    """Spherical k-means, started from patches that are drawn by their contrast."""
    contrast = patches.square().sum(1) + 1e-12
    centres = F.normalize(patches[torch.multinomial(contrast, count, replacement=count > len(patches))])
    for _ in range(refinements):
        centres = F.normalize(centres.index_add(0, (patches @ centres.T).argmax(1), patches))
    return centres
