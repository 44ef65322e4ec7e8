"""A-GEM (Chaudhry et al., 2019): steps that do not raise the average loss on the earlier tasks."""

from typing import Any

import torch
from torch import Tensor

from cl_lightning.errors import check_count
from cl_lightning.learners._gradients import GradientLearner
from cl_lightning.learners._task_sample import TaskSampling
from cl_lightning.memory import ReservoirMemory


def project(gradient: Tensor, reference: Tensor) -> Tensor:
    """The vector nearest to `gradient` whose product with `reference` is not negative."""
    product = gradient @ reference
    squared_length = (reference @ reference).clamp(min=torch.finfo(reference.dtype).tiny)
    return gradient - product.clamp(max=0) / squared_length * reference


class AGEM(TaskSampling, GradientLearner):
    """Uses the gradient on exemplars of the finished tasks as one constraint. It never replays them.

    Args:
        memory_size: The number of exemplars, drawn about equally from the finished tasks. As many samples
            of the running task are held besides, until it ends.
        reference_batch_size: The number of exemplars that the reference gradient is computed on.
    """

    def __init__(self, *, memory_size: int = 1000, reference_batch_size: int = 128, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reference_batch_size = check_count("reference_batch_size", reference_batch_size, at_least=1)
        self.memory = ReservoirMemory(memory_size, self.seed)
        self.keep_task_sample(memory_size)

    def learn(self, x: Tensor, y: Tensor) -> None:
        for _ in range(self.iterations):
            if len(self.memory) == 0:
                self.descend(x, y)
                continue
            loss, gradient = self.gradient(x, y)
            _, reference = self.gradient(*self.memory.sample(self.reference_batch_size))
            self.optimize(self.with_gradient(loss, project(gradient, reference)))

    def on_task_end(self, task: int) -> None:
        self.memory.add(*self.take_task_sample())

    def remove_class(self, index: int) -> None:
        super().remove_class(index)
        self.memory.remove_class(index)
