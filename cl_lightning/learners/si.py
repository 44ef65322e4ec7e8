"""Synaptic Intelligence (Zenke et al., 2017): a quadratic penalty, weighted by what each weight achieved."""

from typing import Any

import torch
from torch import Tensor

from cl_lightning.contract import InputSpec
from cl_lightning.errors import check_number
from cl_lightning.learners._gradients import GradientLearner


class SI(GradientLearner):
    """Holds each weight near its value after the last task, the more so the more it lowered earlier losses.

    Args:
        strength: The paper's c: the penalty is `strength * sum(importance * (weights - old) ** 2)`.
        xi: The damping, which bounds the importance of a weight that hardly moved.
    """

    needs_task_boundaries = True
    path_integral: Tensor
    importance: Tensor
    old_weights: Tensor

    def __init__(self, *, strength: float = 0.5, xi: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.strength = check_number("strength", strength, at_least=0)
        self.xi = check_number("xi", xi, above=0)

    def build(self, inputs: InputSpec) -> None:
        super().build(inputs)
        for name in ("path_integral", "importance", "old_weights"):
            self.register_per_weight(name, torch.zeros_like(self.weights()))

    def on_task_start(self, task: int) -> None:
        self.old_weights = self.weights().detach()

    def learn(self, x: Tensor, y: Tensor) -> None:
        for _ in range(self.iterations):
            weights = self.weights()
            loss, gradient = self.gradient(x, y)
            penalty = self.importance @ (weights - self.old_weights).square()
            self.optimize(self.with_gradient(loss, gradient) + self.strength * penalty)
            self.path_integral -= gradient * (self.weights() - weights).detach()

    def on_task_end(self, task: int) -> None:
        moved = self.weights().detach() - self.old_weights
        # A negative importance would reward a weight, without bound, for running away.
        self.importance = (self.importance + self.path_integral / (moved.square() + self.xi)).clamp(min=0)
        self.path_integral.zero_()
