"""GDumb (Prabhu et al., 2020): keep a balanced sample of the stream, and train on it alone, from scratch."""

import copy
import math
from typing import Any

import torch
from torch import Tensor

from cl_lightning.contract import InputSpec
from cl_lightning.errors import UserError, check_count, check_flag
from cl_lightning.learners.base import Step
from cl_lightning.learners.network import NetworkLearner
from cl_lightning.memory import ClassBalancedMemory


class GDumb(NetworkLearner):
    """Trains when the stream ends, with a learning rate that falls along a cosine to a hundredth.

    Args:
        memory_size: The number of exemplars, shared equally among the classes.
        memory_passes: The passes over the exemplars in one training.
        memory_batch_size: The number of exemplars in each of its steps.
        after_each_task: Also train after each task, so that the accuracy along the stream can be measured.
            This costs time, and does not change the final network.
    """

    def __init__(
        self,
        *,
        memory_size: int = 1000,
        memory_passes: int = 128,
        memory_batch_size: int = 16,
        after_each_task: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if self.iterations > 1 or self.ema_decay or kwargs.get("scheduler"):
            raise UserError(
                "GDumb trains by a schedule of its own. Leave iterations, ema_decay and scheduler out."
            )
        self.memory = ClassBalancedMemory(memory_size, self.seed)
        self.memory_passes = check_count("memory_passes", memory_passes, at_least=1)
        self.memory_batch_size = check_count("memory_batch_size", memory_batch_size, at_least=1)
        self.after_each_task = check_flag("after_each_task", after_each_task)

    def build(self, inputs: InputSpec) -> None:
        super().build(inputs)
        self.untrained = copy.deepcopy(self.network).requires_grad_(False)

    def on_outputs_added(self) -> None:
        super().on_outputs_added()
        earlier, self.untrained = (
            self.untrained.state_dict(),
            copy.deepcopy(self.network).requires_grad_(False),
        )
        for name, values in self.untrained.state_dict().items():
            values[tuple(map(slice, earlier[name].shape))] = earlier[name]

    def learn(self, x: Tensor, y: Tensor) -> None:
        if self.first_pass:
            self.memory.add(x, y)

    def after_batch(self, step: Step) -> None:
        super().after_batch(step)
        if len(self.memory) and (
            self.last_batch or (self.after_each_task and self.stream_position.task_ended)
        ):
            self.train_from_scratch(*self.memory.get(self.memory.slots()))

    def train_from_scratch(self, x: Tensor, y: Tensor) -> None:
        self.network.load_state_dict(self.untrained.state_dict())
        (optimizer,) = self.trainer.optimizers
        optimizer.state.clear()
        for done in self.show_progress("training on the memory", range(self.memory_passes)):
            for group in optimizer.param_groups:
                group["lr"] = self.lr * (
                    0.01 + 0.99 * (1 + math.cos(math.pi * done / self.memory_passes)) / 2
                )
            # Batches of about equal size: batch norm cannot take a last one of a single sample.
            for rows in torch.randperm(len(x)).tensor_split(math.ceil(len(x) / self.memory_batch_size)):
                self.descend(x[rows], y[rows])

    def remove_class(self, index: int) -> None:
        super().remove_class(index)
        self.memory.remove_class(index)
