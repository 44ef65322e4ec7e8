"""Feature maps for inputs of any shape."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from cl_lightning.errors import check_count
from cl_lightning.networks.features.base import FeatureMap


class Identity(FeatureMap):
    """The inputs themselves, flattened.

    Args:
        input_shape: The shape of one sample.
    """

    def __init__(self, input_shape: Sequence[int]) -> None:
        super().__init__()
        self.size = math.prod(input_shape)

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(-1, self.size)


class RandomProjection(FeatureMap):
    """One random linear layer and a ReLU. The inputs should be of order one.

    Args:
        input_shape: The shape of one sample, which is flattened.
        size: The number of features.
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, input_shape: Sequence[int], size: int = 2048) -> None:
        super().__init__()
        self.size = check_count("size", size, at_least=1)
        inputs = math.prod(input_shape)
        self.register_buffer("weight", torch.randn(inputs, size) / math.sqrt(inputs))
        self.register_buffer("bias", 0.1 * torch.randn(size))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x.reshape(-1, len(self.weight)), self.weight).relu()
