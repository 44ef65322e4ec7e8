"""DER++ (Buzzega et al., 2020): replay of labels, and of the logits that an exemplar had when it came."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_lightning.errors import check_number
from cl_lightning.learners.base import Step
from cl_lightning.learners.replay import ReplayLearner
from cl_lightning.networks.growing import padded


def logit_distance(logits: Tensor, stored: Tensor, widths: Tensor) -> Tensor:
    """The mean squared difference, over the first `widths` outputs of each row."""
    known = torch.arange(logits.shape[1], device=logits.device) < widths[:, None]
    return ((logits - stored) * known).square().sum() / widths.sum()


class DERpp(ReplayLearner):
    """Dark experience replay. It needs no task boundaries; with `beta=0` it is plain DER.

    Args:
        alpha: The weight of the mean squared distance from the stored logits, on one batch of exemplars.
        beta: The weight of the cross-entropy on another batch of exemplars.
    """

    logits: Tensor
    """A row for each slot of the memory."""
    widths: Tensor
    """How many outputs the network had when each row was stored."""

    def __init__(self, *, alpha: float = 0.5, beta: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = check_number("alpha", alpha, at_least=0)
        self.beta = check_number("beta", beta, at_least=0)
        self.register_buffer("logits", torch.empty(0, 0))
        self.register_buffer("widths", torch.empty(0, dtype=torch.long))

    def learn(self, x: Tensor, y: Tensor) -> Tensor:
        count = len(x) if self.replay_batch_size is None else self.replay_batch_size
        for _ in range(self.iterations):
            logits = self.embed(x)
            loss = self.loss(logits, y)
            if len(slots := self.memory.draw(count)):
                replayed = self.embed(self.memory.get(slots)[0])
                loss = loss + self.alpha * logit_distance(replayed, self.logits[slots], self.widths[slots])
                old_x, old_y = self.memory.sample(count)
                loss = loss + self.beta * self.loss(self.embed(old_x), old_y)
            self.optimize(loss)
        return logits.detach()

    def remember(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        rows, slots = super().remember(step)
        if len(slots):
            if slots.max() >= len(self.logits):
                self._make_room(min(2 * slots.max() + 1, max(self.memory.capacity, slots.max() + 1)))
            self.logits[slots], self.widths[slots] = step.result[rows], self.output_size
        return rows, slots

    def on_outputs_added(self) -> None:
        super().on_outputs_added()
        self._make_room(len(self.logits))

    def _make_room(self, slots: int) -> None:
        self.logits = padded(self.logits, (slots, self.output_size))
        self.widths = padded(self.widths, (slots,))
