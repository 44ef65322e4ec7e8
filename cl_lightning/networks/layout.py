"""The order in memory of convolutional layers with batch norm."""

from typing import Any

import torch
from torch import Tensor, nn


def best_layout(tensor: Tensor) -> torch.memory_format:
    """Channels-last, which spares each convolution two reorderings; but not on Apple's MPS.

    There, several versions of torch give wrong gradients for batch norm on channels-last inputs.
    """
    return torch.contiguous_format if tensor.is_mps else torch.channels_last


class LaidOut(nn.Module):
    """A mixin that puts a module's kernels in the best layout whenever it moves. Activations follow them."""

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        return super()._apply(lambda tensor: _laid_out(fn(tensor)), recurse)


class LaidOutSequential(LaidOut, nn.Sequential):
    def __init__(self, *layers: Any) -> None:
        super().__init__(*layers)
        self._apply(lambda tensor: tensor)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.contiguous() if input.is_mps else input)


def _laid_out(tensor: Tensor) -> Tensor:
    return tensor.to(memory_format=best_layout(tensor)) if tensor.ndim == 4 else tensor  # type: ignore[call-overload]
