"""A scenario's held-out samples, as batches for `trainer.validate`, `test` and `predict`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from cl_lightning.errors import UserError

if TYPE_CHECKING:
    from cl_lightning.scenarios.base import Scenario

_BATCH_SIZE = 256
_HOW_TO_GET = {"test": "Give it a test set.", "validation": "Set scenario.validation=0.1."}


class HeldOutBatches:
    """Batches `(x, labels)`, under the labels that are valid at the stream's present position.

    Under the paradigm "task", a third entry has the labels that compete for each sample. This is no
    DataLoader, which Lightning would shuffle and pad under DDP: every rank reads every sample once.

    Args:
        only_seen: Whether to leave out the subclasses that the stream has not come to yet.
    """

    def __init__(self, scenario: "Scenario", split: str, only_seen: bool) -> None:
        self._scenario, self._only_seen = scenario, only_seen
        self._samples, self._rows = scenario.held_out(split)
        if len(self._rows) == 0:
            raise UserError(f"The scenario has no {split} samples. {_HOW_TO_GET[split]}")

    def __len__(self) -> int:
        return -(-len(self._rows) // _BATCH_SIZE)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        scenario, samples, rows = self._scenario, self._samples, self._rows
        curriculum, position = scenario.curriculum, scenario.position
        labels = curriculum.labels_valid_in(position.task) if position.steps else curriculum.final_labels
        if self._only_seen and position.steps:
            rows = rows[np.isin(samples.subclasses[rows], list(scenario.subclasses_seen()))]
        # Lightning asks for the length only once, so fewer rows make smaller batches.
        chunks = [chunk for chunk in np.array_split(rows, len(self)) if len(chunk)]
        rivals = scenario.labels_of_own_task() if scenario.paradigm == "task" else None
        for chunk, x in zip(chunks, samples.read_ahead(chunks), strict=True):
            subclasses = samples.subclasses[chunk].tolist()
            batch = scenario.drifted(x), [labels[subclass] for subclass in subclasses]
            yield batch if rivals is None else (*batch, [rivals.get(subclass) for subclass in subclasses])
