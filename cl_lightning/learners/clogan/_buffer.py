"""The few real samples that CloGAN keeps, spread over clusters so that they differ."""

import warnings

import numpy as np
import torch
from torch import Tensor

from cl_lightning.memory.exemplars import Exemplars
from cl_lightning.memory.sampling import occurrence

_MAX_CLUSTERED = 2000


def evenly(clusters: Tensor) -> Tensor:
    """All rows, in a random order whose every prefix is as even over the clusters as their sizes allow."""
    shuffled = torch.randperm(len(clusters)).numpy()
    turns = occurrence(clusters.cpu().numpy()[shuffled])
    return torch.from_numpy(shuffled[turns.argsort(kind="stable")]).to(clusters.device)


class ClusteredBuffer(Exemplars):
    """Each label of each task is a group, noted beside its samples, with an equal share of the capacity."""

    def __init__(self, capacity: int, clusters: int) -> None:
        super().__init__()
        self.capacity, self.clusters = capacity, clusters

    def store(self, x: Tensor, y: Tensor, floats: Tensor) -> None:
        """Take in a task, whose samples are clustered as `floats`, and shrink the older groups for it."""
        if self.capacity == 0:
            return
        first = int(self.notes.max()) + 1 if len(self) else 0
        for group, index in enumerate(y.unique(), first):
            rows = (y == index).nonzero()[: max(_MAX_CLUSTERED, self.capacity), 0]
            rows = rows[evenly(self._cluster(floats[rows]))]
            self.append(x[rows], y[rows], torch.full_like(rows, group))
        # Groups are stored in that even order, so keeping the first of each keeps them even.
        turns = occurrence(self.notes.cpu().numpy())
        self.keep(torch.from_numpy(np.sort(turns.argsort(kind="stable")[: self.capacity])).to(y.device))

    def _cluster(self, floats: Tensor) -> Tensor:
        from sklearn.cluster import KMeans
        from sklearn.exceptions import ConvergenceWarning

        means = KMeans(min(self.clusters, len(floats)), n_init=1, random_state=int(torch.randint(2**31, ())))
        with warnings.catch_warnings():
            warnings.simplefilter(
                "ignore", ConvergenceWarning
            )  # duplicates give fewer clusters, which is fine
            return torch.from_numpy(means.fit_predict(floats.flatten(1).cpu().numpy())).to(floats.device)
