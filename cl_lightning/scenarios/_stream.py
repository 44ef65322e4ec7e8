"""Cutting tasks into batches, and handing those to Lightning."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_lightning.contract import Batch, Position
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

    def progress(self, task: int, offset: Any) -> Any:
        """How much of the stream, from 0 to 1, lies before `offset` in `task`."""
        return (self.epochs * sum(self.sizes[:task]) + offset) / (self.epochs * sum(self.sizes))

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


class Stream:
    """Not a DataLoader, which Lightning would shuffle under DDP: every rank reads the same batches.

    Lightning may read ahead, so each batch's position waits in `upcoming` until the batch is used.
    """

    def __init__(self, batches: Callable[[], Iterator[tuple[Batch, Position]]]) -> None:
        self._batches = batches
        self.upcoming: deque[Position] = deque()

    def __iter__(self) -> Iterator[Batch]:
        self.upcoming.clear()
        for batch, position in self._batches():
            self.upcoming.append(position)
            yield batch

    # The scenario saves the position. These tell Lightning that the stream can be resumed.

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class SizedStream(Stream):
    def __init__(self, batches: Callable[[], Iterator[tuple[Batch, Position]]], length: int) -> None:
        super().__init__(batches)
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
