"""For methods that look at a gradient before they step."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cl_lightning.learners.network import NetworkLearner


class GradientLearner(NetworkLearner):
    """Every rank computes these gradients in full: a decision taken on a shard's would differ by rank."""

    def _trainable(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.network.named_parameters() if weight.requires_grad}

    def _gradient(self, x: Tensor, y: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        """The loss on a batch, and its gradient for each trainable weight."""
        x = self._training_inputs(x)
        with self._autocast():
            outputs = self.network(x)
        loss = self.loss(outputs.to(x.dtype), y)
        weights = list(self._trainable().values())
        return loss.detach(), torch.autograd.grad(loss, weights, materialize_grads=True)

    def _with_gradient(self, loss: Tensor, gradient: Sequence[Tensor]) -> Tensor:
        """A term for `optimize` with this value and this gradient, so that hooks and DDP work as ever."""
        return _GivenGradient.apply(loss, gradient, *self._trainable().values())


class _GivenGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, loss: Tensor, gradient: Sequence[Tensor], *weights: Tensor) -> Tensor:
        context.gradient = gradient
        return loss.clone()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        return None, None, *(part * scale for part in context.gradient)
