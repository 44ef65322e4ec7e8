"""Variational autoencoders whose decoder also says whether a code belongs to their class."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cl_lightning.errors import UserError


class VAE(nn.Module):
    """What the VAE ensemble asks of a unit. Subclasses set `latent_size` and write `encode` and `decode`."""

    latent_size: int

    input_range: tuple[float, float] | None = None
    """The values that inputs must lie between, if the reconstruction loss depends on it."""

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log-variance of the code, each `[N, latent_size]`."""
        raise NotImplementedError(f"{type(self).__name__} must define encode(x).")

    def decode(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """The reconstruction, in the inputs' shape, and the membership logit `[N]`."""
        raise NotImplementedError(f"{type(self).__name__} must define decode(z).")

    def logit(self, z: Tensor) -> Tensor:
        """The logit alone. Override it where that saves work."""
        return self.decode(z)[1]

    def reconstruction_loss(self, z: Tensor, x: Tensor) -> Tensor:
        """The cost of decoding `z` in place of `x`, summed over the batch and all values."""
        return F.mse_loss(self.decode(z)[0].to(x.dtype), x, reduction="sum")


class MLPVAE(VAE):
    """Fully connected, with linear outputs. Both halves have the hidden layers in the order given."""

    def __init__(
        self, input_shape: Sequence[int], hidden_sizes: Sequence[int] = (250, 500), latent_size: int = 8
    ) -> None:
        super().__init__()
        self.input_shape, self.latent_size = tuple(input_shape), latent_size
        size = math.prod(input_shape)
        self.encoder = nn.Sequential(
            nn.Flatten(), *_dense(size, *hidden_sizes), nn.Linear(hidden_sizes[-1], 2 * latent_size)
        )
        self.decoder = nn.Sequential(*_dense(latent_size, *hidden_sizes))
        self.to_input = nn.Linear(hidden_sizes[-1], size)
        self.to_logit = nn.Linear(hidden_sizes[-1], 1)
        _initialise(self)

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.encoder(x).chunk(2, dim=1)
        return mean, log_variance

    def decode(self, z: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.decoder(z)
        return self.to_input(hidden).unflatten(1, self.input_shape), self.to_logit(hidden)[:, 0]

    def logit(self, z: Tensor) -> Tensor:
        return self.to_logit(self.decoder(z))[:, 0]


class ConvVAE(VAE):
    """Four strided convolutions each way and a Bernoulli loss, for images whose sides are multiples of 16.

    By default layers are normalised per sample, so that a sample's wrap function does not depend on its
    batch. With `norm="batch"` they are normalised over the batch, in prediction too.
    """

    input_range = (0.0, 1.0)

    def __init__(self, input_shape: Sequence[int], latent_size: int = 128, norm: str = "group") -> None:
        super().__init__()
        if not self.accepts(input_shape):
            raise UserError(
                "The convolutional VAE needs [channels, height, width] images whose sides are multiples of "
                f"16, and these have shape {list(input_shape)}. Resize them, or use vae=mlp."
            )
        self.latent_size = latent_size
        channels, height, width = input_shape
        self._code_shape = (height // 16, width // 16, 256)
        code = math.prod(self._code_shape)
        self.convolutions = nn.Sequential(
            nn.Conv2d(channels, 32, 4, 2, 1),
            nn.ReLU(inplace=True),
            *_normalised(nn.Conv2d(32, 64, 4, 2, 1), norm),
            *_normalised(nn.Conv2d(64, 128, 4, 2, 1), norm),
            *_normalised(nn.Conv2d(128, 256, 2, 2), norm),
        )
        self.encoder = nn.Sequential(*_dense(code, 256), nn.Linear(256, 2 * latent_size))
        self.decoder = nn.Sequential(*_dense(latent_size, 256, code))
        self.to_pixel_logits = nn.Sequential(
            *_normalised(nn.ConvTranspose2d(256, 128, 2, 2), norm),
            *_normalised(nn.ConvTranspose2d(128, 64, 4, 2, 1), norm),
            *_normalised(nn.ConvTranspose2d(64, 32, 4, 2, 1), norm),
            nn.ConvTranspose2d(32, channels, 4, 2, 1),
        )
        self.to_logit = nn.Linear(code, 1)
        _initialise(self)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @staticmethod
    def accepts(input_shape: Sequence[int]) -> bool:
        return len(input_shape) == 3 and input_shape[1] % 16 == input_shape[2] % 16 == 0

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.encoder(self.convolutions(x).permute(0, 2, 3, 1).flatten(1)).chunk(2, dim=1)
        return mean, log_variance

    def decode(self, z: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.decoder(z)
        return self._pixel_logits(hidden).sigmoid(), self.to_logit(hidden)[:, 0]

    def logit(self, z: Tensor) -> Tensor:
        return self.to_logit(self.decoder(z))[:, 0]

    def reconstruction_loss(self, z: Tensor, x: Tensor) -> Tensor:
        logits = self._pixel_logits(self.decoder(z)).to(x.dtype)
        return F.binary_cross_entropy_with_logits(logits, x, reduction="sum")

    def _pixel_logits(self, hidden: Tensor) -> Tensor:
        return self.to_pixel_logits(hidden.unflatten(1, self._code_shape).permute(0, 3, 1, 2))


def _dense(*sizes: int) -> list[nn.Module]:
    return [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))]


class _BatchShift(nn.Module):
    """Batch normalisation as the ensemble's authors use it: no learned scale, and no running statistics."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        x = x.contiguous() if x.is_mps else x  # see `best_layout`
        return F.batch_norm(x, None, None, torch.ones_like(self.bias), self.bias, training=True)


def _normalised(layer: nn.Conv2d | nn.ConvTranspose2d, norm: str) -> list[nn.Module]:
    channels = layer.out_channels
    normalise = _BatchShift(channels) if norm == "batch" else nn.GroupNorm(8, channels)
    return [layer, normalise, nn.ReLU(inplace=True)]


def _initialise(vae: VAE) -> None:
    """LeCun's initialisation. It leaves the logit near 0, so that a new wrap is empty for theta < 0.5."""
    for layer in vae.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            fan_in = layer.weight.numel() // len(layer.bias)  # type: ignore[arg-type]
            nn.init.normal_(layer.weight, std=fan_in**-0.5)
            nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
