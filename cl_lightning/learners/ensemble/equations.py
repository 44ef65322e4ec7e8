"""The equations of the VAE ensemble, as functions of a VAE and tensors."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_lightning.networks.vae import VAE

LOGIT_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "squared": lambda logit, target: (logit.sigmoid() - target).square().sum(),
    "absolute": lambda logit, target: (logit.sigmoid() - target).abs().sum(),
    "bce": lambda logit, target: F.binary_cross_entropy_with_logits(logit, target, reduction="sum"),
}
"""Summed losses on the membership logit: the authors' code's, the paper's, and cross-entropy."""

_MAX_LOG_VARIANCE = 50.0


def wrap_terms(vae: VAE, x: Tensor) -> tuple[Tensor, Tensor]:
    """The two terms of the wrap function: the mean squared error, and 1 - sigmoid(logit)."""
    reconstruction, logit = vae.decode(vae.encode(x)[0])
    return (reconstruction - x).square().flatten(1).mean(dim=1), (-logit).sigmoid()


@torch.no_grad()
def wrap_function(vae: VAE, x: Tensor, chunk: int = 128) -> Tensor:
    """The paper's equation 9. The wrap is where this is below theta."""
    if len(x) == 0:
        return x.new_zeros(0)
    return torch.cat([torch.add(*wrap_terms(vae, part)) for part in x.split(chunk)])


def subtract_balls(points: Tensor, centres: Tensor, radius: float, chunk: int = 1024) -> Tensor:
    """The points that are farther than `radius` from every centre."""
    if len(points) == 0 or len(centres) == 0:
        return points
    # Distances come from a matrix product, which in float32 cannot tell a small radius from rounding.
    wide = torch.float32 if points.device.type == "mps" else torch.float64
    outside = torch.ones(len(points), dtype=torch.bool, device=points.device)
    for flags, rows in zip(outside.split(chunk), points.flatten(1).split(chunk), strict=True):
        for block in centres.flatten(1).split(chunk):
            flags &= torch.cdist(rows.to(wide), block.to(wide)).amin(dim=1) > radius
    return points[outside]


def wrap_loss(vae: VAE, positives: Tensor, negatives: Tensor, logit_loss: str, logit_weight: float) -> Tensor:
    """TRAIN's cost for a minibatch: the negative ELBO of the positives, and the logit's loss on all."""
    count = len(positives)
    # Under autocast the code and the logit come back in half precision.
    mean, log_variance = (code.to(positives.dtype) for code in vae.encode(torch.cat([positives, negatives])))
    target = (torch.arange(len(mean), device=mean.device) < count).to(mean.dtype)
    loss = logit_weight * LOGIT_LOSSES[logit_loss](vae.logit(mean).to(mean.dtype), target)
    if count:
        mean, log_variance = mean[:count], log_variance[:count].clamp(-_MAX_LOG_VARIANCE, _MAX_LOG_VARIANCE)
        z = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
        loss = loss + vae.reconstruction_loss(z, positives) + divergence
    return loss / len(target)
