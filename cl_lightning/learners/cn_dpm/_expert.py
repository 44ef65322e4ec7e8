"""One expert: a VAE for p(x), a classifier for p(y | x), and a count of the samples that it has taken."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cl_lightning.learners.cn_dpm import _columns
from cl_lightning.networks.adam import Adam

_CHILL = 0.01
_ERROR_FLOOR = 1e-3
_GRADIENT_LIMIT = 0.5
_SPARE_COPIES = 8
"""The unused outputs of the authors' first expert on ten classes. They push each other down, so that a new
label is dear. With one alone, an old expert may take a new class and forget its own."""


@dataclass(frozen=True)
class Design:
    """What all experts of a mixture have in common. Widths are the first expert's and each later one's."""

    shape: Sequence[int]
    convolutional: bool
    bounded: bool
    """Whether inputs lie in [0, 1]."""
    vae_widths: Sequence[int]
    classifier_widths: Sequence[int]
    latent_size: int
    variance: float


def chilled_nll(log_probabilities: Tensor, y: Tensor) -> Tensor:
    """The value is that at a low temperature, where a wrong label is very dear; the gradient is the usual."""
    usual = -log_probabilities.gather(1, y[:, None])[:, 0]
    chilled = -(log_probabilities.detach() / _CHILL).log_softmax(1).gather(1, y[:, None])[:, 0]
    return chilled + (usual - usual.detach())


class Expert(nn.Module):
    """The classifier has a spare last output, never a target, from which a new class's output is copied."""

    count: Tensor

    def __init__(self, design: Design, earlier: int, classes: int) -> None:
        super().__init__()
        self.design = design
        shape, latent_size = design.shape, design.latent_size
        vae, classifier = (
            (extra if earlier else base, base + earlier * extra)
            for base, extra in (design.vae_widths, design.classifier_widths)
        )
        if design.convolutional:
            self.encoder = _columns.convolutional_encoder(shape, *vae, 2 * latent_size)
            self.decoder = _columns.convolutional_decoder(shape, design.vae_widths[0], latent_size)
            self.classifier = _columns.residual_classifier(shape, *classifier, classes + 1)
        else:
            self.encoder = _columns.dense_column(shape, *vae, 2 * latent_size)
            self.decoder = _columns.dense_decoder(shape, design.vae_widths[0], latent_size)
            self.classifier = _columns.dense_column(shape, *classifier, classes + 1)
        self.vae_adam, self.classifier_adam = Adam(self.vae_weights()), Adam(self.classifier_weights())
        self.register_buffer("count", torch.zeros(()))

    def vae_weights(self) -> list[Tensor]:
        return [*self.encoder.parameters(), *self.decoder.parameters()]

    def classifier_weights(self) -> list[Tensor]:
        return list(self.classifier.parameters())

    def add_class(self) -> None:
        def grown(rows: Tensor) -> Tensor:
            return torch.cat([rows.detach(), rows.detach()[-1:]])

        head = self.classifier.head
        head.weight, head.bias = nn.Parameter(grown(head.weight)), nn.Parameter(grown(head.bias))
        head.out_features += 1
        for place in (-2, -1):
            self.classifier_adam.reshape(place, grown)

    def log_probabilities(self, features: Tensor) -> Tensor:
        logits = self.classifier.head(features)
        copies = logits[:, -1:].expand(-1, _SPARE_COPIES - 1)
        return torch.cat([logits, copies], 1).log_softmax(1)[:, : logits.shape[1]]

    def negative_elbo(self, features: Tensor, x: Tensor, noise: Tensor) -> Tensor:
        """For each sample, given the encoder's features. `noise` is `[len(x) or 1, draws, latent_size]`."""
        design = self.design
        mean, log_variance = self.encoder.head(features).chunk(2, dim=1)
        codes = torch.addcmul(mean[:, None], (log_variance / 2).exp()[:, None], noise)
        decoded = self.decoder(codes.flatten(0, 1)).unflatten(0, (-1, noise.shape[1]))
        errors = (decoded.sigmoid() if design.bounded else decoded) - x.flatten(1)[:, None]
        squared = (errors * errors).sum((1, 2)) / noise.shape[1]
        constant = errors.shape[2] * (
            math.log(2 * math.pi * design.variance) + _ERROR_FLOOR / design.variance
        )
        divergence = (mean * mean + log_variance.exp() - log_variance - 1).sum(1)
        return (squared / design.variance + constant + divergence) / 2


def clipped_step(
    adam: Adam, weights: list[Tensor], gradients: Sequence[Tensor], lr: float, weight_decay: float = 0.0
) -> None:
    """`weight_decay` is the factor on the sum of squared weights in the loss."""
    with torch.no_grad():
        for weight, part in zip(weights, gradients, strict=True):
            if weight_decay:
                part.add_(weight, alpha=2 * weight_decay)
            part.clamp_(-_GRADIENT_LIMIT, _GRADIENT_LIMIT)
    adam.step(weights, gradients, lr)
