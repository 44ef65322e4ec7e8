"""A task, as it is planned and as it is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from cl_lightning.contract import Label
from cl_lightning.data.source import Samples


@dataclass(frozen=True, eq=False)
class TaskPlan:
    """What a task is to hold. Subclasses are indices into the source's `subclass_names`."""

    labelling: dict[int, Label]
    """The task's subclasses, and the label that each has in it."""
    rows: np.ndarray | None = None
    """The training samples to choose from; by default all of those subclasses."""
    size: int | None = None
    """At most this many samples; by default the scenario's `samples_per_task`."""
    shares: dict[int, float] = field(default_factory=dict)
    """The part of the task that a subclass makes up; the others fill the rest."""


@dataclass(frozen=True, eq=False)
class Task(Sequence[tuple[Tensor, Label]]):
    """A sequence of `(x, label)`, in the order of the stream, before any rotation."""

    labelling: dict[str, Label]
    """The label of each subclass in this task, by the subclass's name."""
    samples: Samples = field(repr=False)
    rows: np.ndarray = field(repr=False)
    targets: np.ndarray = field(repr=False)
    """For each of `rows`, an index into `stream_labels`."""
    stream_labels: list[Label] = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[place] for place in range(len(self))[index]]
        return self.samples.read(self.rows[[index]])[0], self.stream_labels[self.targets[index]]
