"""The networks of an expert. Encoders and classifiers are columns that also read all earlier columns."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn


class Column(nn.Module):
    """Stages and a linear head. Each but the first reads the stage before, of this and earlier columns."""

    def __init__(self, stages: Sequence[nn.Module], head: nn.Linear) -> None:
        super().__init__()
        self.stages, self.head = nn.ModuleList(stages), head


def run_columns(columns: Iterable[Column], x: Tensor) -> list[Tensor]:
    """What each column's head reads. No gradient passes from a column to an earlier one."""
    lateral: list[Tensor] = []
    return [run_column(column, x, lateral) for column in columns]


def run_column(column: Column, x: Tensor, lateral: list[Tensor]) -> Tensor:
    """What the head reads, given the earlier columns' activations by stage. Adds this column's to those."""
    for depth, stage in enumerate(column.stages):
        x = stage(x)
        if depth < len(lateral):
            x = torch.cat([lateral[depth], x], 1)
            lateral[depth] = x.detach()
        else:
            lateral.append(x.detach())
    return x


def dense_column(shape: Sequence[int], own: int, joint: int, outputs: int) -> Column:
    """`own` is this column's width, and `joint` that of all columns up to and including it."""
    stages = [nn.Sequential(nn.Flatten(), *_dense(math.prod(shape), own)), nn.Sequential(*_dense(joint, own))]
    return Column(stages, nn.Linear(joint, outputs))


def dense_decoder(shape: Sequence[int], width: int, latent_size: int) -> nn.Module:
    return nn.Sequential(
        *_dense(latent_size, width), *_dense(width, width), nn.Linear(width, math.prod(shape))
    )


def convolutional_encoder(shape: Sequence[int], own: int, joint: int, outputs: int) -> Column:
    channels, height, width = shape
    stages = [
        nn.Sequential(nn.Conv2d(inputs, size, 3, padding=1), nn.MaxPool2d(2), nn.ReLU())
        for inputs, size in [(channels, own), (joint, 2 * own)]
    ]
    stages.append(nn.Sequential(nn.Flatten(), *_dense(2 * joint * (height // 4) * (width // 4), 4 * own)))
    return Column(stages, nn.Linear(4 * joint, outputs))


def convolutional_decoder(shape: Sequence[int], width: int, latent_size: int) -> nn.Module:
    code = (2 * width, shape[1] // 4, shape[2] // 4)
    return nn.Sequential(
        *_dense(latent_size, 4 * width),
        *_dense(4 * width, math.prod(code)),
        nn.Unflatten(1, code),
        nn.ConvTranspose2d(2 * width, width, 4, 2, 1),
        nn.ReLU(),
        nn.ConvTranspose2d(width, shape[0], 4, 2, 1),
        nn.Flatten(),
    )


def residual_classifier(shape: Sequence[int], own: int, joint: int, outputs: int) -> Column:
    stages: list[nn.Module] = [
        nn.Sequential(*_normalised(shape[0], own, 3), nn.ReLU()),
        _Block(joint, own, stride=1),
        _Block(joint, 2 * own, stride=2),
        _Block(2 * joint, 4 * own, stride=2),
        nn.Sequential(_Block(4 * joint, 8 * own, stride=2), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    ]
    return Column(stages, nn.Linear(8 * joint, outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *_normalised(inputs, outputs, 3, stride), nn.ReLU(), *_normalised(outputs, outputs, 3)
        )
        same = inputs == outputs and stride == 1
        self.shortcut = nn.Sequential(*([] if same else _normalised(inputs, outputs, 1, stride)))

    def forward(self, x: Tensor) -> Tensor:
        return (self.residual(x) + self.shortcut(x)).relu()


def _dense(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.ReLU()]


def _normalised(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    # A group for each channel is instance normalisation, by a faster kernel.
    return [
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.GroupNorm(outputs, outputs),
    ]
