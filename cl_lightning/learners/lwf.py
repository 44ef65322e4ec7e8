"""Learning without Forgetting (Li and Hoiem, 2017), with one output layer for all tasks."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_lightning.contract import InputSpec
from cl_lightning.errors import check_number
from cl_lightning.learners.network import NetworkLearner


def distillation_loss(logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    """The cross-entropy between the softened outputs, scaled so that its gradient keeps its size."""
    return temperature**2 * F.cross_entropy(logits / temperature, (teacher_logits / temperature).softmax(1))


class LwF(NetworkLearner):
    """On each new sample, keeps the outputs for the old classes near those of the last task's network.

    Args:
        temperature: Softens both networks' outputs.
        distillation: The weight of that loss, beside a weight of 1 for the cross-entropy. By default the
            two have the weights 1 - 1/n and 1/n in task n, as in van de Ven and Tolias (2018).
    """

    needs_task_boundaries = True

    def __init__(self, *, temperature: float = 2.0, distillation: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.temperature = check_number("temperature", temperature, above=0)
        self.distillation = (
            None if distillation is None else check_number("distillation", distillation, at_least=0)
        )
        self.old_classes: Tensor
        self.register_buffer("old_classes", torch.zeros(0, dtype=torch.long))

    def build(self, inputs: InputSpec) -> None:
        super().build(inputs)
        self.teacher = copy.deepcopy(self.network).requires_grad_(False)

    def on_outputs_added(self) -> None:
        super().on_outputs_added()
        self.teacher = copy.deepcopy(self.network).requires_grad_(False)

    def on_task_start(self, task: int) -> None:
        self.teacher.load_state_dict(self.network.state_dict())
        kept = [index for index in range(self.num_classes) if self.label_of(index) is not None]
        self.old_classes = self.old_classes.new_tensor(kept)

    def learn(self, x: Tensor, y: Tensor) -> None:
        old, share = self.old_classes, 1 / (self.tasks_seen + 1)
        new_weight, old_weight = (share, 1 - share) if self.distillation is None else (1, self.distillation)
        responses = self.teacher.eval()(self.preprocess(x))[:, old] if len(old) else None
        for _ in range(self.iterations):
            if responses is None:
                self.descend(x, y)
                continue
            logits = self.embed(x)
            kept = distillation_loss(logits[:, old], responses, self.temperature)
            self.optimize(new_weight * self.loss(logits, y) + old_weight * kept)
