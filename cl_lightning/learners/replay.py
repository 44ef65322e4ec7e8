"""The base of learners that mix stored samples into each batch."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from cl_lightning.errors import check_count
from cl_lightning.learners.base import Step
from cl_lightning.learners.network import NetworkLearner
from cl_lightning.memory import ReplayMemory, ReservoirMemory
from cl_lightning.runtime.capacity import Need


class ReplayLearner(NetworkLearner):
    """A network and a replay memory, which is offered each batch once that has been learned.

    Args:
        memory_size: The number of exemplars, over all classes.
        replay_batch_size: Exemplars replayed in each iteration; by default as many as came in.
    """

    memory_type: ClassVar[type[ReplayMemory]] = ReservoirMemory

    def __init__(
        self, *, memory_size: int = 1000, replay_batch_size: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if replay_batch_size is not None:
            check_count("replay_batch_size", replay_batch_size)
        self.replay_batch_size = replay_batch_size
        self.memory = self.memory_type(memory_size, self.seed)

    def with_replay(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The batch, followed by freshly drawn exemplars."""
        memory = self.memory
        if len(memory) == 0:
            return x, y
        old_x, old_y = memory.sample(len(x) if self.replay_batch_size is None else self.replay_batch_size)
        return torch.cat([x, old_x]), torch.cat([y, old_y])

    def remember(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """Offer a learned batch to the memory, before `after_batch`. Returns the kept rows and slots.

        It is not called when the scenario's `epochs` repeat a task.
        """
        return self.memory.add(step.x, step.host_y)

    def remove_class(self, index: int) -> None:
        super().remove_class(index)
        self.memory.remove_class(index)

    def _memory_needs(self, batch: int, stream: int) -> list[Need]:
        assert self.inputs is not None
        count = min(self.memory.capacity, len(self.memory) + stream)
        replayed = min(count, batch if self.replay_batch_size is None else self.replay_batch_size)
        value_bytes = 1 if self.inputs.dtype == "uint8" and self.frozen_encoder is None else 4
        size = 2 * count * value_bytes * math.prod(self._sample_shape)  # a checkpoint copies them
        exemplars = Need(size, f"{count:,} exemplars", "Lower learner.memory_size or scenario.image_size")
        return [*super()._memory_needs(batch + (self.frozen_encoder is None) * replayed, stream), exemplars]

    def _finish_batch(self, step: Step) -> None:
        if self.first_pass:
            self.remember(step)
        super()._finish_batch(step)
