"""Looking at losses in bulk, since reading each one would make every step wait for the device."""

import torch
from torch import Tensor

from cl_lightning.errors import UserError

DIVERGENCE_ADVICE = "Lower the learning rate, and check the inputs for huge, infinite or missing values."


class RecentLosses:
    def __init__(self) -> None:
        self._steps: list[int] = []
        self._losses: list[Tensor] = []

    def add(self, step: int, loss: Tensor) -> None:
        self._steps.append(step)
        self._losses.append(loss.detach())

    def check(self) -> None:
        """Raise, naming the step, if a loss was not finite."""
        if self._losses and not (finite := torch.stack(self._losses).isfinite()).all():
            first = finite.tolist().index(False)
            raise UserError(
                f"The loss became {self._losses[first].item()} at step {self._steps[first]}. "
                + DIVERGENCE_ADVICE
            )

    def pop_mean(self) -> float | None:
        self.check()
        mean = torch.stack(self._losses).mean().item() if self._losses else None
        self._steps, self._losses = [], []
        return mean
