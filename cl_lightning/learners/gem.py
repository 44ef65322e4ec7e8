"""GEM (Lopez-Paz and Ranzato, 2017): steps that do not raise the loss on any earlier task."""

from typing import Any

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from cl_lightning.errors import check_count, check_number
from cl_lightning.learners._gradients import GradientLearner
from cl_lightning.learners.base import Step
from cl_lightning.memory.exemplars import Exemplars
from cl_lightning.networks.growing import GrowingList

_RIDGE = 1e-3


def project(gradient: Tensor, constraints: Tensor, margin: float) -> Tensor:
    """The gradient itself, if it opposes no row of G = `constraints`. Otherwise `gradient + G'v`, where

    v minimises `v'(GG' + ridge I)v / 2 + (G gradient)'v` subject to `v >= margin`.
    """
    agreement = constraints @ gradient
    if not (agreement < 0).any():
        return gradient
    products, linear = (part.cpu().double().numpy() for part in (constraints @ constraints.T, agreement))
    if not np.isfinite(products).all() or not np.isfinite(linear).all():
        return gradient  # training has diverged, which the check on the loss reports
    # With R'R for the matrix and u = v - margin, this is least squares in u >= 0.
    values, vectors = np.linalg.eigh(products)
    roots = np.sqrt(values.clip(0) + _RIDGE)
    root = roots[:, None] * vectors.T
    target = -(vectors.T @ linear) / roots - margin * root.sum(1)
    v = nnls(root, target, maxiter=100 * len(root))[0] + margin
    return gradient.addmv(constraints.T, torch.from_numpy(v).to(gradient.dtype).to(gradient.device))


class GEM(GradientLearner):
    """Keeps the last samples of each task, and uses their gradients as constraints. It never replays them.

    Args:
        memory_size: The number of exemplars, shared equally among the tasks.
        expected_tasks: The memory is divided by this number from the start, and further if more tasks come.
        margin: The least weight of each earlier task's gradient in a projected step.
    """

    needs_task_boundaries = True

    def __init__(
        self, *, memory_size: int = 1000, expected_tasks: int = 1, margin: float = 0.5, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.memory_size = check_count("memory_size", memory_size)
        self.expected_tasks = check_count("expected_tasks", expected_tasks, at_least=1)
        self.margin = check_number("margin", margin, at_least=0)
        self.episodes = GrowingList(Exemplars)
        """The exemplars of each task, the running one last."""

    def on_task_start(self, task: int) -> None:
        self.episodes.append(Exemplars().to(self.device))
        for episode in self._episodes:
            self._trim(episode)

    def learn(self, x: Tensor, y: Tensor) -> None:
        earlier = [episode for episode in self._episodes[:-1] if len(episode)]
        for _ in range(self.iterations):
            if not earlier:
                self.descend(x, y)
                continue
            constraints = [self.gradient(episode.x, episode.y)[1] for episode in earlier]
            loss, gradient = self.gradient(x, y)
            rows = torch.stack([gradient, *constraints])
            self.optimize(self.with_gradient(loss, project(rows[0], rows[1:], self.margin)))

    def after_batch(self, step: Step) -> None:
        super().after_batch(step)
        if self.first_pass:
            self._episodes[-1].append(step.x, step.y)
            self._trim(self._episodes[-1])

    def remove_class(self, index: int) -> None:
        super().remove_class(index)
        for episode in self._episodes:
            episode.remove_class(index)

    @property
    def _episodes(self) -> list[Exemplars]:
        return list(self.episodes)  # type: ignore[arg-type]

    def _trim(self, episode: Exemplars) -> None:
        share = self.memory_size // max(self.expected_tasks, len(self.episodes))
        if len(episode) > share:
            episode.keep(slice(len(episode) - share, None))
