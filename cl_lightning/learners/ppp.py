"""CoPE's pseudo-prototypical proxy (PPP) loss.

For a unit embedding f, a class c and a proxy q for that class, with the sum over all other classes:

    P(c | f, q) = exp(f.q / t) / (exp(f.q / t) + sum_k exp(f.p_k / t))

The attractor raises P(y_j | f_j, q), averaged over the prototype and the other samples of j's class. The
repellor lowers P(y_i | f_j, q), averaged over the prototype and f_i, for each i of another class than j.

On 20 samples the arithmetic is trivial and the cost is in dispatching operations. So the gradient is written
out, which halves their number, and on the CPU they run in NumPy, which dispatches several times faster.
"""

from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

MIN_TEMPERATURE = 0.005
_MIN_FLOAT32_TEMPERATURE = 0.03  # below it, exp(-2 / t) nears the end of float32's range


def ppp_loss(
    outputs: Tensor,
    y: Tensor,
    prototypes: Tensor,
    temperature: float,
    *,
    pseudo_prototypes: bool = True,
    attractor: bool = True,
    repellor: bool = True,
) -> Tensor:
    """The loss of a batch, differentiable (once) in `outputs`.

    Args:
        outputs: `[samples, size]`; they are scaled to unit length here.
        y: Each sample's row in `prototypes`.
        prototypes: `[classes, size]`, for at least two classes, none longer than 1.
    """
    terms = pseudo_prototypes, attractor, repellor
    return _KnownGradient.apply(
        outputs, *loss_and_gradient(outputs.detach(), y, prototypes, temperature, *terms)
    )


def loss_and_gradient(
    outputs: Tensor, y: Tensor, prototypes: Tensor, temperature: float, *terms: bool
) -> tuple[Tensor, Tensor]:
    """`ppp_loss` and its gradient at `outputs`, outside autograd. `terms` are its three switches."""
    if temperature < _MIN_FLOAT32_TEMPERATURE and outputs.dtype != torch.float64:
        device = outputs.device if outputs.is_cuda else "cpu"  # other devices may lack float64
        precise = outputs.to(device).double(), y.to(device), prototypes.to(device).double()
        loss, gradient = (part.to(outputs.dtype) for part in loss_and_gradient(*precise, temperature, *terms))
        return loss.to(outputs.device), gradient.to(outputs.device)
    if not outputs.is_cpu:
        return _evaluate(torch, outputs, y, prototypes, temperature, *terms)
    with np.errstate(all="ignore"):  # a loss that is not finite is reported by the learner
        loss, gradient = _evaluate(np, outputs.numpy(), y.numpy(), prototypes.numpy(), temperature, *terms)
    return torch.from_numpy(np.asarray(loss, gradient.dtype)), torch.from_numpy(gradient)


class _KnownGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, outputs: Tensor, loss: Tensor, gradient: Tensor) -> Tensor:
        ctx.gradient = gradient
        return loss.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return ctx.gradient * upstream, None, None


def _evaluate(
    xp: ModuleType,
    outputs: Any,
    y: Any,
    prototypes: Any,
    temperature: float,
    pseudo_prototypes: bool,
    attractor: bool,
    repellor: bool,
) -> tuple[Any, Any]:
    """The loss and its gradient, in NumPy or torch (`xp`). In each square matrix, row j is the sample
    being classified and column i the sample whose class is asked about."""
    count = len(y)
    where = {} if xp is np else {"device": outputs.device}
    like = {"dtype": outputs.dtype, **where}
    length = xp.sqrt((outputs * outputs).sum(1)[:, None] + 1e-24)
    f = outputs / length
    own_class = xp.asarray(y[:, None] == xp.arange(len(prototypes), **where), **like)
    other_class = 1 - own_class
    same = own_class @ own_class.T
    itself = xp.eye(count, **like)

    scaled = f / temperature
    to_prototypes = xp.exp(scaled @ prototypes.T)
    rivals = to_prototypes @ other_class.T
    # P and 1 - P are each computed as a ratio, since either may be tiny.
    to_real = to_prototypes @ own_class.T
    total = to_real + rivals
    real, not_real = to_real / total, rivals / total
    if pseudo_prototypes:
        to_pseudo = xp.exp(scaled @ f.T)
        total = to_pseudo + rivals
        pseudo, not_pseudo = to_pseudo / total, rivals / total
        peers, proxies = same - itself, same.sum(1)
    else:
        pseudo, not_pseudo, peers, proxies = 0 * real, not_real, 0 * same, 1

    attraction = (itself * real + peers * pseudo).sum(1)
    repulsion = not_real + not_pseudo
    strangers = (1 - same) * repellor
    loss = attractor * xp.log(attraction / proxies).sum() + (strangers * xp.log(repulsion / 2)).sum()

    # The derivative by the logit of each P, using dP = P (1 - P).
    pull = attractor / attraction[:, None]
    push = strangers / repulsion
    by_real = real * not_real * ((push if pseudo_prototypes else 2 * push) - itself * pull)
    slope = pseudo * not_pseudo
    by_repelling = slope * push
    by_pseudo = by_repelling - slope * peers * pull
    by_prototypes = by_real @ own_class - to_prototypes * (((by_real + by_pseudo) / rivals) @ other_class)
    # A pseudo-prototype receives gradient where it repels, and none where it attracts.
    by_f = by_prototypes @ prototypes + (by_pseudo + by_repelling.T) @ f
    gradient = (by_f - f * (by_f * f).sum(1)[:, None]) / (length * (temperature * count))
    return -loss / count, gradient
