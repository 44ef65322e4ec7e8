"""Permuted MNIST, and its like on any source."""

import math
import zlib
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_lightning.data.source import LazyInputs, Samples, Source
from cl_lightning.errors import check_count
from cl_lightning.runtime.seeding import numpy_generator
from cl_lightning.scenarios.builtin import _BuiltInScenario
from cl_lightning.scenarios.task import TaskPlan


class PermutedScenario(_BuiltInScenario):
    """Each task holds all of the source's samples, with their pixels in a seeded order of its own.

    The first task is permuted too. A class keeps its label in every task, unless `paradigm` is "class" or
    "task": then each task has labels of its own.

    Args:
        num_tasks: The number of permutations.
    """

    def __init__(
        self, source: str | Source = "mnist", *, num_tasks: int = 20, paradigm: str = "domain", **options: Any
    ) -> None:
        super().__init__(source, paradigm=paradigm, **options)
        self.num_tasks = check_count("num_tasks", num_tasks, at_least=1)

    def load_source(self) -> Source:
        plain, tasks = super().load_source(), range(self.num_tasks)
        shape = plain.train.read(np.zeros(1, int)).shape[1:]
        pixels = math.prod(shape[1:] if len(shape) == 3 else shape)  # the channels of a pixel stay together
        orders = np.stack([numpy_generator(self.seed, "pixels", task).permutation(pixels) for task in tasks])

        def permuted(samples: Samples) -> Samples:
            subclasses = [samples.subclasses + task * len(plain.subclass_names) for task in tasks]
            return Samples(_Permuted(samples, torch.from_numpy(orders)), np.concatenate(subclasses))

        names = [f"{name} (task {task + 1})" for task in tasks for name in plain.subclass_names]
        return Source(permuted(plain.train), plain.test and permuted(plain.test), names)

    def plan_tasks(self, source: Source) -> list[TaskPlan]:
        classes = len(source.subclass_names) // self.num_tasks
        own_labels = self.paradigm in ("class", "task")
        return [
            TaskPlan({key: key if own_labels else key - first for key in range(first, first + classes)})
            for first in range(0, len(source.subclass_names), classes)
        ]


class _Permuted(LazyInputs):
    """`samples` once for each row of `orders`, end to end, without a copy of them."""

    def __init__(self, samples: Samples, orders: Tensor) -> None:
        self._samples, self._orders = samples, orders

    def read(self, rows: np.ndarray) -> Tensor:
        tasks, places = np.divmod(rows, len(self._samples.subclasses))
        x = self._samples.read(places)
        pixels = x.reshape(len(x), -1, self._orders.shape[1])
        return pixels.gather(2, self._orders[tasks][:, None].expand_as(pixels)).view(x.shape)

    def checksum(self) -> int:
        return zlib.crc32(self._orders.numpy().data, self._samples.checksum())
