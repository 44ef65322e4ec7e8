"""The networks that can be chosen by name, and the choice between them."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from cl_lightning.errors import UserError, check_choice
from cl_lightning.networks.features.frozen import Pretrained
from cl_lightning.networks.layout import LaidOut, LaidOutSequential, best_layout

_TIMM = "timm:"
_RESNET_WIDTHS = {"resnet18": 20, "resnet18_full": 64}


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
    """ResNet-18 for small images, with a 3x3 stem and no max-pooling. Its full `width` is 64 channels."""

    def __init__(self, input_channels: int, output_size: int, width: int = 20) -> None:
        super().__init__()
        layers: list[nn.Module] = [*_normalised_convolution(input_channels, width, 3), nn.ReLU(inplace=True)]
        for inputs, outputs in pairwise([width, width, 2 * width, 4 * width, 8 * width]):
            layers += [_BasicBlock(inputs, outputs), _BasicBlock(outputs, outputs)]
        self.body = LaidOutSequential(*layers)
        self.head = nn.Linear(8 * width, output_size)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(x.contiguous(memory_format=best_layout(x))).mean((2, 3)))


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


class _Unfrozen(LaidOut, Pretrained):
    """A timm model behind its own normalisation and input size, with all of its weights trainable."""

    def __init__(self, input_shape: Sequence[int], model: str, fetch: bool, **options: Any) -> None:
        super().__init__(input_shape, model, **options)
        if fetch:
            self._fetch()
        self._source = None
        self.requires_grad_().train()

    def train(self, mode: bool = True) -> "_Unfrozen":
        return nn.Module.train(self, mode)

    def forward(self, x: Tensor) -> Tensor:
        x = x.contiguous() if x.is_mps else x  # see `best_layout`
        return self._features(x.reshape(-1, *self._shape))  # not in chunks: batch norm sees the whole batch


def read_backbone(spec: Any) -> tuple[str, dict[str, Any]]:
    """The name and the options in a learner's `network`: a name, or a mapping with a timm name."""
    options = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
    name = options.pop("name", None)
    if not str(name).startswith(_TIMM):
        return check_choice("network", spec, ("auto", "mlp", *_RESNET_WIDTHS, f"{_TIMM}MODEL")), {}
    for option in options:
        check_choice("An option of a timm network", option, ("side", "weights"))
    return name, options


def reads_images(name: str | None) -> bool:
    """Whether `name` is that of a network for images alone."""
    return name is not None and (name in _RESNET_WIDTHS or name.startswith(_TIMM))


def choose_backbone(name: str, input_shape: Sequence[int]) -> str:
    """What "auto" means: the ResNet for colour images and those of 32 pixels a side or more, else the MLP."""
    is_image = len(input_shape) == 3
    if reads_images(name) and not (is_image and (name.startswith(_TIMM) or max(input_shape[1:]) > 8)):
        size = " of more than 8 pixels a side" if name in _RESNET_WIDTHS else ""
        raise UserError(
            f"network={name} needs images [channels, height, width]{size}, "
            f"and the inputs are {list(input_shape)}. Use network=mlp."
        )
    if name != "auto":
        return name
    if not is_image or input_shape[0] > 4:
        return "mlp"
    return "resnet18" if min(input_shape[1:]) >= (32 if input_shape[0] == 1 else 16) else "mlp"


def build_backbone(
    name: str,
    input_shape: Sequence[int],
    output_size: int,
    hidden_sizes: Sequence[int],
    fetch: bool = True,
    **options: Any,
) -> nn.Module:
    """Without `fetch`, a timm model's weights stay random, for a checkpoint to fill."""
    name = choose_backbone(name, input_shape)
    if name.startswith(_TIMM):
        body = _Unfrozen(input_shape, name.removeprefix(_TIMM), fetch, **options)
        return nn.Sequential(body, nn.Linear(body.size, output_size))
    if name in _RESNET_WIDTHS:
        return SlimResNet18(input_shape[0], output_size, _RESNET_WIDTHS[name])
    return MLP(math.prod(input_shape), output_size, hidden_sizes)
