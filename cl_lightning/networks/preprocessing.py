"""From inputs as the data gave them to the floats that a network reads."""

import torch
from torch import Tensor, nn

from cl_lightning.contract import InputSpec


class Preprocessing(nn.Module):
    """Scales bytes to [0, 1] and passes other numbers through."""

    _like: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_like", torch.zeros(()), persistent=False)  # follows the learner's precision

    def output_spec(self, inputs: InputSpec) -> InputSpec:
        """The form of what `forward` returns."""
        return inputs

    def observe(self, x: Tensor) -> None:
        """See a training batch before it is learned, to keep running statistics."""

    def forward(self, x: Tensor) -> Tensor:
        floats = x.to(self._like.dtype)
        return floats.div_(255) if x.dtype == torch.uint8 else floats


def build_preprocessing(inputs: InputSpec) -> Preprocessing:
    return Preprocessing()
