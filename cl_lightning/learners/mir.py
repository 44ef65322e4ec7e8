"""MIR (Aljundi et al., 2019): replay of the maximally interfered exemplars."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional as F

from cl_lightning.errors import check_count
from cl_lightning.learners._gradients import GradientLearner
from cl_lightning.learners.replay import ReplayLearner


class MIR(GradientLearner, ReplayLearner):
    """Replays those exemplars whose loss a step on the incoming batch alone would raise the most.

    Args:
        candidates: How many exemplars are drawn and scored in each iteration. If that is no more than are
            replayed, there is nothing to choose, and replay is uniform.
    """

    def __init__(self, *, candidates: int = 50, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.candidates = check_count("candidates", candidates, at_least=1)

    def learn(self, x: Tensor, y: Tensor) -> None:
        count = min(len(self.memory), len(x) if self.replay_batch_size is None else self.replay_batch_size)
        for _ in range(self.iterations):
            if count == 0:
                self.descend(x, y)
                continue
            loss, gradient = self._gradient(x, y)
            old_x, old_y = self.memory.sample(max(self.candidates, count))
            if len(old_x) > count:
                worst = self._interference(old_x, old_y, gradient).topk(count).indices
                old_x, old_y = old_x[worst], old_y[worst]
            self.optimize(self._with_gradient(loss, gradient) + self.loss(self.embed(old_x), old_y))

    @torch.no_grad()
    def _interference(self, x: Tensor, y: Tensor, gradient: Sequence[Tensor]) -> Tensor:
        """How much each sample's loss would rise after a step down `gradient`."""
        x = self.preprocess(x)
        lr = self.trainer.strategy.optimizers[0].param_groups[0]["lr"]
        # Copies, so that a step never taken leaves no trace in the batch-norm statistics.
        virtual = {name: buffer.clone() for name, buffer in self.network.named_buffers()}
        for (name, weight), part in zip(self._trainable().items(), gradient, strict=True):
            virtual[name] = weight.add(part, alpha=-lr)
        with self._autocast():
            outputs = functional_call(self.network, virtual, x), self.network(x)
        after, before = (F.cross_entropy(logits.to(x.dtype), y, reduction="none") for logits in outputs)
        return after - before
