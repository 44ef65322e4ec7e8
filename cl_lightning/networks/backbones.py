"""The two networks of the CoPE benchmarks, and the choice between them."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from cl_lightning.errors import UserError


class MLP(nn.Sequential):
    """Linear layers with ReLUs between them, over the flattened input."""

    def __init__(self, input_size: int, output_size: int, hidden_sizes: Sequence[int] = (400, 400)) -> None:
        layers: list[nn.Module] = [nn.Flatten()]
        for inputs, outputs in pairwise([input_size, *hidden_sizes, output_size]):
            linear = nn.Linear(inputs, outputs)
            nn.init.xavier_uniform_(linear.weight)
            nn.init.zeros_(linear.bias)
            layers += [linear, nn.ReLU()]
        super().__init__(*layers[:-1])


class SlimResNet18(nn.Module):
    """ResNet-18 with 20 base channels in place of 64, a 3x3 stem and no max-pooling."""

    def __init__(self, input_channels: int, output_size: int, width: int = 20) -> None:
        super().__init__()
        layers: list[nn.Module] = [*_normalised_convolution(input_channels, width, 3), nn.ReLU(inplace=True)]
        for inputs, outputs in pairwise([width, width, 2 * width, 4 * width, 8 * width]):
            layers += [_BasicBlock(inputs, outputs), _BasicBlock(outputs, outputs)]
        self.body = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.head = nn.Linear(8 * width, output_size)

    def forward(self, x: Tensor) -> Tensor:
        # Channels-last spares each convolution two reorderings.
        return self.head(self.body(x.contiguous(memory_format=torch.channels_last)).mean((2, 3)))


class _BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.residual = nn.Sequential(
            *_normalised_convolution(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            *_normalised_convolution(outputs, outputs, 3),
        )
        self.shortcut = nn.Sequential(
            *([] if stride == 1 else _normalised_convolution(inputs, outputs, 1, 2))
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(x).add_(self.shortcut(x)).relu_()


def _normalised_convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)]


def choose_backbone(name: str, input_shape: Sequence[int]) -> str:
    """What "auto" means: the ResNet for colour images and those of 32 pixels a side or more, else the MLP."""
    is_image = len(input_shape) == 3
    if name == "resnet18" and not (is_image and max(input_shape[1:]) > 8):
        raise UserError(
            "network=resnet18 needs images [channels, height, width] of more than 8 pixels a side, "
            f"and the inputs are {list(input_shape)}. Use network=mlp."
        )
    if name != "auto":
        return name
    if not is_image or input_shape[0] > 4:
        return "mlp"
    return "resnet18" if min(input_shape[1:]) >= (32 if input_shape[0] == 1 else 16) else "mlp"


def build_backbone(
    name: str, input_shape: Sequence[int], output_size: int, hidden_sizes: Sequence[int]
) -> nn.Module:
    if choose_backbone(name, input_shape) == "resnet18":
        return SlimResNet18(input_shape[0], output_size)
    return MLP(math.prod(input_shape), output_size, hidden_sizes)
