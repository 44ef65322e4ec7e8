"""Cutting tasks into batches, and handing those to Lightning."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, tee
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cl_lightning.contract import Batch, Label, Position, as_label
from cl_lightning.runtime.seeding import numpy_generator


@dataclass(frozen=True)
class Schedule:
    """Which samples of which task make up each batch. A batch never spans two tasks or two epochs."""

    sizes: Sequence[int]
    batch_size: int | None
    """None for one batch a task."""
    epochs: int
    max_task_samples: int | None
    seed: int

    def __len__(self) -> int:
        if self.batch_size is None:
            return len(self.sizes)
        return self.epochs * sum(-(-size // self.batch_size) for size in self.sizes)

    def after(self, start: Position) -> Iterator[tuple[np.ndarray, Position]]:
        """For each batch past `start`: its places within its task, and the position that it leads to."""
        steps, samples = start.steps, start.samples
        for task in range(start.task, len(self.sizes)):
            before = start.offset if task == start.task else 0
            for places, offset in self._batches(task):
                if offset > before:
                    steps, samples = steps + 1, samples + len(places)
                    ended = offset == self.epochs * self.sizes[task]
                    last_task, size = task == len(self.sizes) - 1, self.sizes[task]
                    passes = before < size, last_task and before < size <= offset
                    flags = before == 0, ended, ended and last_task, *passes
                    yield places, Position(steps, samples, task, offset, *flags)
                    before = offset

    def _batches(self, task: int) -> Iterator[tuple[np.ndarray, int]]:
        size = self.sizes[task]
        if self.batch_size is None:
            chosen = numpy_generator(self.seed, "task sample", task).permutation(size)[
                : self.max_task_samples
            ]
            yield np.sort(chosen), self.epochs * size
            return
        for epoch in range(self.epochs):
            order = (
                numpy_generator(self.seed, "epoch", task, epoch).permutation(size)
                if epoch
                else np.arange(size)
            )
            for start in range(0, size, self.batch_size):
                stop = min(start + self.batch_size, size)
                yield order[start:stop], epoch * size + stop


class Delivery(NamedTuple):
    batch: Batch
    position: Position
    is_new: np.ndarray
    """False for each sample that an earlier task has held too."""


class Arrivals(NamedTuple):
    """Inputs that the learner has not seen yet, with the labels that will follow them."""

    x: Tensor
    labels: Tensor | list[Label]
    is_new: np.ndarray


class Stream:
    """Not a DataLoader, which Lightning would shuffle under DDP: every rank reads the same batches.

    A batch can be learned once its last label has come, `delay` samples after its last input. So the inputs
    arrive that far ahead of the batches. Lightning may read ahead too, so each batch's position and the
    arrivals before it wait in `upcoming` until the batch is used.
    """

    def __init__(self, deliveries: Callable[[], Iterator[Delivery]], delay: int) -> None:
        self._deliveries, self._delay = deliveries, delay
        self.upcoming: deque[tuple[Position, Arrivals | None]] = deque()

    def __iter__(self) -> Iterator[Batch]:
        self.upcoming.clear()
        for (batch, position, _), arrivals in self._delayed() if self._delay else self._prompt():
            self.upcoming.append((position, arrivals))
            yield batch

    def _prompt(self) -> Iterator[tuple[Delivery, Arrivals | None]]:
        for delivery in self._deliveries():
            yield (
                delivery,
                Arrivals(*delivery.batch, delivery.is_new) if delivery.position.first_pass else None,
            )

    def _delayed(self) -> Iterator[tuple[Delivery, Arrivals | None]]:
        deliveries, ahead = tee(self._deliveries())
        samples = (sample for batch, _, is_new in ahead for sample in zip(*batch, is_new, strict=True))
        for number, delivery in enumerate(deliveries):
            early = [] if number else list(islice(samples, self._delay))
            if delivery.position.steps > 1:
                early = []  # they arrived before the checkpoint that this stream resumes from
            if arrived := [*early, *islice(samples, len(delivery.is_new))]:
                x, labels, is_new = zip(*arrived, strict=True)
                yield delivery, Arrivals(torch.stack(x), list(map(as_label, labels)), np.array(is_new))
            else:
                yield delivery, None

    # The scenario saves the position. These tell Lightning that the stream can be resumed.

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class SizedStream(Stream):
    def __init__(self, deliveries: Callable[[], Iterator[Delivery]], delay: int, length: int) -> None:
        super().__init__(deliveries, delay)
        self._length = length

    def __len__(self) -> int:
        return self._length


class HeldOutBatches:
    """For `validate`, `test` and `predict`. No DataLoader either: every rank reads each sample once."""

    def __init__(self, batches: Callable[[], Iterator[tuple[Any, ...]]], length: int) -> None:
        self._batches, self._length = batches, length

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self._batches()

    def __len__(self) -> int:
        return self._length
