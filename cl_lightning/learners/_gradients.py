"""For methods that look at a gradient before they step, or keep a number for each weight."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from cl_lightning.learners.network import NetworkLearner
from cl_lightning.networks.growing import padded


def as_vector(parts: Iterable[Tensor]) -> Tensor:
    return torch.cat([part.flatten() for part in parts])


class GradientLearner(NetworkLearner):
    """A `NetworkLearner` that sees the network's trainable weights, and their gradient, as one vector.

    Every rank computes these gradients in full: a decision taken on a shard's would differ by rank.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._per_weight: dict[str, list[torch.Size]] = {}

    def weights(self) -> Tensor:
        """All trainable weights. A loss may depend on them."""
        return as_vector(self._trainable().values())

    def gradient(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The loss on a batch, and its gradient. Nothing is learned."""
        loss, parts = self._gradient(x, y)
        return loss, as_vector(parts)

    def with_gradient(self, loss: Tensor, gradient: Tensor) -> Tensor:
        """A term for `optimize` that has the value `loss` and this gradient."""
        return self._with_gradient(loss, _in_shapes(gradient, self._shapes()))

    def register_per_weight(self, name: str, values: Tensor) -> None:
        """In `build`, add a buffer with a number for each weight. A new output's weights get zeros in it."""
        self.register_buffer(name, values.detach().clone())
        self._per_weight[name] = self._shapes()

    def on_outputs_added(self) -> None:
        super().on_outputs_added()
        for name, shapes in list(self._per_weight.items()):
            parts = _in_shapes(getattr(self, name), shapes)
            self.register_per_weight(name, as_vector(map(padded, parts, self._shapes())))

    def _shapes(self) -> list[torch.Size]:
        return [weight.shape for weight in self._trainable().values()]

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


def _in_shapes(vector: Tensor, shapes: Sequence[torch.Size]) -> list[Tensor]:
    parts = vector.split([shape.numel() for shape in shapes])
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]


class _GivenGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, loss: Tensor, gradient: Sequence[Tensor], *weights: Tensor) -> Tensor:
        context.gradient = gradient
        return loss.clone()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        return None, None, *(part * scale for part in context.gradient)
