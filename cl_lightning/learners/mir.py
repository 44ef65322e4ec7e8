"""MIR (Aljundi et al., 2019): replay of the maximally interfered exemplars."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional as F

from cl_lightning.errors import check_count, check_flag
from cl_lightning.learners._gradients import GradientLearner
from cl_lightning.learners.replay import ReplayLearner
from cl_lightning.migrations import mir_state


class MIR(GradientLearner, ReplayLearner):
    """Replays those exemplars whose loss a step on the incoming batch alone would raise the most.

    Args:
        candidates: How many exemplars are drawn and scored in each iteration. If that is no more than are
            replayed, there is nothing to choose, and replay is uniform.
        earlier_tasks_only: Draw no candidates from the running task, and so replay nothing in the first, as
            the authors' code does. This needs task boundaries.
    """

    def __init__(self, *, candidates: int = 50, earlier_tasks_only: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.candidates = check_count("candidates", candidates, at_least=1)
        self.earlier_tasks_only = check_flag("earlier_tasks_only", earlier_tasks_only)
        self.needs_task_boundaries = earlier_tasks_only  # type: ignore[misc]
        self._task, self._offered_before_task = 0, 0

    def learn(self, x: Tensor, y: Tensor) -> None:
        if self._task != self.tasks_seen:
            self._task, self._offered_before_task = self.tasks_seen, self.memory.offered
        count = len(x) if self.replay_batch_size is None else self.replay_batch_size
        for _ in range(self.iterations):
            slots = self._draw(max(self.candidates, count) if count else 0)
            if len(slots) == 0:
                self.descend(x, y)
                continue
            loss, gradient = self.gradient(x, y)
            old_x, old_y = self.memory.get(slots)
            if len(old_x) > count:
                worst = self._interference(old_x, old_y, gradient).topk(count).indices
                old_x, old_y = old_x[worst], old_y[worst]
            self.optimize(self.with_gradient(loss, gradient) + self.loss(self.embed(old_x), old_y))

    def get_extra_state(self) -> dict[str, Any]:
        return {**super().get_extra_state(), "task_start": [self._task, self._offered_before_task]}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self._task, self._offered_before_task = mir_state(state)["task_start"]

    def _draw(self, count: int) -> np.ndarray:
        if not self.earlier_tasks_only:
            return self.memory.draw(count)
        slots = self.memory.slots()
        earlier = slots[self.memory.arrivals(slots) < self._offered_before_task]
        return earlier[torch.randperm(len(earlier))[:count].numpy()]

    @torch.no_grad()
    def _interference(self, x: Tensor, y: Tensor, gradient: Tensor) -> Tensor:
        """How much each sample's loss would rise after a step down `gradient`."""
        x = self.preprocess(x)
        lr = self.trainer.strategy.optimizers[0].param_groups[0]["lr"]
        # Copies, so that a step never taken leaves no trace in the batch-norm statistics.
        virtual = {name: buffer.clone() for name, buffer in self.network.named_buffers()}
        for (name, weight), part in zip(self._trainable().items(), self._by_weight(gradient), strict=True):
            virtual[name] = weight.add(part, alpha=-lr)
        with self._autocast():
            outputs = functional_call(self.network, virtual, x), self.network(x)
        after, before = (F.cross_entropy(logits.to(x.dtype), y, reduction="none") for logits in outputs)
        return after - before
