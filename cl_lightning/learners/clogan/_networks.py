"""An auxiliary-classifier GAN, whose inputs and outputs for classes are added as the classes come."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cl_lightning.networks.layout import LaidOutSequential

SIDE = 32
_NOISE_SIZE = 100
_SPREAD = 0.02


class Generator(nn.Module):
    """Draws samples of given classes. A row of `classes` stands for a one-hot input's weights."""

    def __init__(self, shape: Sequence[int], width: int, convolutional: bool) -> None:
        super().__init__()
        first = 24 * width if convolutional else 8 * width
        self.project = nn.Linear(_NOISE_SIZE, first)
        self.classes = nn.Parameter(torch.empty(0, first))
        layers: list[nn.Module]
        if convolutional:
            layers = [nn.Unflatten(1, (first, 1, 1))]
            for depth, (inputs, outputs) in enumerate(pairwise([first, 12 * width, 6 * width, 3 * width])):
                stride, padding = (2, 1) if depth else (1, 0)
                layers += [nn.ConvTranspose2d(inputs, outputs, 4, stride, padding, bias=False)]
                layers += [nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
            layers += [nn.ConvTranspose2d(3 * width, shape[0], 4, 2, 1, bias=False), nn.Tanh()]
        else:
            layers = [nn.ReLU(), nn.Linear(first, first), nn.ReLU(), nn.Linear(first, math.prod(shape))]
            layers += [nn.Unflatten(1, tuple(shape))]
        self.body = _initialised(layers)

    def add_class(self) -> None:
        self.classes = _with_row(self.classes, torch.randn(self.classes.shape[1]))

    def forward(self, y: Tensor) -> Tensor:
        noise = torch.randn(len(y), _NOISE_SIZE, dtype=self.classes.dtype, device=y.device)
        return self.body(self.project(noise) + self.classes.index_select(0, y))


class Discriminator(nn.Module):
    """Returns the logit of being real, and those of the classes."""

    def __init__(self, shape: Sequence[int], width: int, convolutional: bool) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        if convolutional:
            for depth, (inputs, outputs) in enumerate(
                pairwise([shape[0], *(width * 2**n for n in range(6))])
            ):
                layers += [nn.Conv2d(inputs, outputs, 3, 1 if depth % 2 else 2, 1, bias=False)]
                layers += [nn.BatchNorm2d(outputs)] if depth else []
                layers += [nn.LeakyReLU(0.2, inplace=True), _HalfDropout()]
            layers, size = [*layers, nn.Flatten()], 32 * width * (SIDE // 8) ** 2
        else:
            size = 8 * width
            layers = [nn.Flatten(), nn.Linear(math.prod(shape), size), nn.LeakyReLU(0.2)]
            layers += [nn.Linear(size, size), nn.LeakyReLU(0.2)]
        self.body = _initialised(layers)
        head = nn.Linear(size, 1)
        self.weight, self.bias = head.weight, head.bias

    def add_class(self) -> None:
        fresh = nn.Linear(self.weight.shape[1], 1)
        self.weight, self.bias = _with_row(self.weight, fresh.weight[0]), _with_row(self.bias, fresh.bias[0])

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        logits = F.linear(self.body(x), self.weight, self.bias).to(self.weight.dtype)
        return logits[:, 0], logits[:, 1:]


class _HalfDropout(nn.Module):
    """nn.Dropout(0.5), from 8 random bits a draw. A draw for each value takes a third of a CPU's step."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.is_cpu):
            return F.dropout(x, 0.5, self.training)
        words = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_()
        mask = (words.view(torch.uint8)[: x.numel()] & 2).to(x.dtype)
        return x * mask.view(x.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)


def _with_row(rows: Tensor, row: Tensor) -> nn.Parameter:
    return nn.Parameter(torch.cat([rows.detach(), row.detach()[None].to(rows)]))


def _initialised(layers: Sequence[nn.Module]) -> nn.Sequential:
    """DCGAN's initialisation."""
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, std=_SPREAD)
    return LaidOutSequential(*layers)
