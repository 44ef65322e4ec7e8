"""What the feature maps for images have in common."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_lightning.errors import UserError
from cl_lightning.runtime.hardware import has_native_bf16

_has_native_bf16 = cache(has_native_bf16)


def image_shape(name: str, input_shape: Sequence[int], min_side: int = 1) -> tuple[int, int, int]:
    """`(channels, height, width)`, or a refusal in the name of the feature map `name`."""
    if len(input_shape) not in (2, 3) or min(input_shape[-2:]) < min_side:
        raise UserError(
            f"{name} needs images of at least {min_side} pixels a side, and the inputs have shape "
            f"{list(input_shape)}. Use the identity or random_projection features."
        )
    channels, height, width = (1, *input_shape)[-3:]
    return channels, height, width


def resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Bilinear resizing. Averaging blocks first stands in for antialiasing, which exports badly."""
    height, width = images.shape[2:]
    blocks = (max(1, height // size[0]), max(1, width // size[1]))
    if blocks != (1, 1):
        images = F.avg_pool2d(images, blocks)
    return images if tuple(images.shape[2:]) == size else F.interpolate(images, size, mode="bilinear")


def soft_cells(side: int, cells: int, overlap: float) -> Tensor:
    """Weights `[cells, side]` that average along one axis over Gaussian cells, `overlap` cells wide."""
    offsets = (torch.arange(side) + 0.5) * cells / side - (torch.arange(cells)[:, None] + 0.5)
    weights = (-0.5 * (offsets / overlap) ** 2).softmax(1)
    return weights * (weights > 1e-6)  # products of the far tails would be denormal, and slow


def soft_grid(height: int, width: int, grid: int, overlap: float) -> Tensor:
    """Weights `[grid * grid, height * width]`: `soft_cells` along both axes."""
    return torch.kron(soft_cells(height, grid, overlap), soft_cells(width, grid, overlap))


def quick_dtype(images: Tensor) -> torch.dtype:
    """bfloat16 where that is faster than float32; never in an exported graph, which must run anywhere."""
    quick = not _is_tracing() and images.dtype == torch.float32 and _has_native_bf16(images.device)
    return torch.bfloat16 if quick else images.dtype


def in_chunks(function: Callable[[Tensor], Tensor], images: Tensor, chunk: int) -> Tensor:
    """`function(images)`, a few at a time, so that the intermediate maps stay in the processor's cache."""
    if _is_tracing() or not images.is_cpu:
        return function(images)  # a loop would fix the batch size in an exported graph
    return torch.cat([function(part) for part in images.split(max(1, chunk))])


def _is_tracing() -> bool:
    return torch.compiler.is_compiling() or torch.jit.is_tracing()
