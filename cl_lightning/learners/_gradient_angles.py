"""Cosines between the gradients of many small batches."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from cl_lightning.networks.fused_sgd import is_plain_mlp

Loss = Callable[[Tensor, Tensor], Tensor]


class DenseGradients(NamedTuple):
    """For each weight, its gradients `[batches, size]`."""

    parts: list[Tensor]

    @classmethod
    def of(cls, network: nn.Module, loss: Loss, x: Tensor, y: Tensor) -> "DenseGradients":
        def batch_loss(weights: dict[str, Tensor], x: Tensor, y: Tensor) -> Tensor:
            return loss(functional_call(network, weights, x), y)

        weights = {name: value.detach() for name, value in network.named_parameters() if value.requires_grad}
        try:
            gradients = vmap(grad(batch_loss), in_dims=(None, 0, 0))(weights, x, y)
        except RuntimeError:
            # vmap cannot follow channels-last layouts or branches on values. Any other error comes again.
            each = [grad(batch_loss)(weights, *batch) for batch in zip(x, y, strict=True)]
            gradients = {name: torch.stack([found[name] for found in each]) for name in weights}
        return cls([part.reshape(len(x), -1) for part in gradients.values()])

    def products(self, other: "DenseGradients") -> Tensor:
        return torch.stack([a @ b.T for a, b in zip(self.parts, other.parts, strict=True)]).sum(0)


class FactoredGradients(NamedTuple):
    """An MLP's gradients, up to one common factor, as each layer's inputs and errors.

    A sample's gradient for a layer is the outer product of the two, so the product of two gradients is
    `(input . input' + 1) (error . error')`, with the 1 for the bias. No gradient is ever written out.
    """

    batches: int
    layers: list[tuple[Tensor, Tensor]]

    @classmethod
    def of(cls, network: nn.Module, loss: Loss, x: Tensor, y: Tensor) -> "FactoredGradients":
        inputs, outputs, flow = [], [], x.flatten(0, 1)
        for layer in network.children():
            before, flow = flow, layer(flow)
            if isinstance(layer, nn.Linear):
                inputs.append(before.detach())
                outputs.append(flow)
        errors = torch.autograd.grad(loss(flow, y.flatten()), outputs)
        return cls(len(x), list(zip(inputs, errors, strict=True)))

    def products(self, other: "FactoredGradients") -> Tensor:
        layers = zip(self.layers, other.layers, strict=True)
        by_sample = torch.stack([(a @ b.T + 1) * (d @ e.T) for (a, d), (b, e) in layers]).sum(0)
        return by_sample.unflatten(1, (other.batches, -1)).unflatten(0, (self.batches, -1)).sum((1, 3))


def cosines_with(network: nn.Module, loss: Loss, x: Tensor, y: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """A function from further batches to the cosines `[further, these]` of their gradients with these.

    Inputs are `[batches, batch size, ...]` and classes `[batches, batch size]`.
    """
    kind = FactoredGradients if is_plain_mlp(network) else DenseGradients
    these = kind.of(network, loss, x, y)
    lengths = _lengths(these)

    def cosines(x: Tensor, y: Tensor) -> Tensor:
        further = kind.of(network, loss, x, y)
        scale = _lengths(further)[:, None] * lengths
        # A gradient too small to have a direction counts as orthogonal.
        return torch.where(scale > 0, further.products(these) / scale, 0).clamp(-1, 1)  # type: ignore[arg-type]

    return cosines


def _lengths(gradients: DenseGradients | FactoredGradients) -> Tensor:
    return gradients.products(gradients).diagonal().sqrt()  # type: ignore[arg-type]
