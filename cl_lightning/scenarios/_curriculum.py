"""The tasks of a scenario once they are drawn, and which labels are valid when."""

import zlib
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cl_lightning.contract import Label
from cl_lightning.data.source import Source
from cl_lightning.errors import UserError, check_count, check_flag, check_number
from cl_lightning.runtime.seeding import numpy_generator
from cl_lightning.scenarios import _drawing
from cl_lightning.scenarios.task import Task, TaskPlan


@dataclass(frozen=True)
class DrawingOptions:
    seed: int
    samples_per_task: int | None
    validation: float
    shuffle: bool
    iid: bool
    blur: float
    label_noise: float
    ramp: int

    def __post_init__(self) -> None:
        if self.samples_per_task is not None:
            check_count("samples_per_task", self.samples_per_task, at_least=1)
        check_number("validation", self.validation, at_least=0, below=1)
        check_flag("shuffle", self.shuffle)
        check_flag("iid", self.iid)
        check_number("blur", self.blur, at_least=0)
        check_number("label_noise", self.label_noise, at_least=0, below=1)
        check_count("ramp", self.ramp)


class Curriculum:
    """Draws the tasks. Each purpose has its own generator, so that one option does not move the others."""

    def __init__(self, source: Source, plans: list[TaskPlan], options: DrawingOptions) -> None:
        self.source, self.plans, self._options = source, plans, options
        self.labels = list(dict.fromkeys(label for plan in plans for label in plan.labelling.values()))
        """Every label of the stream."""
        self._target_of = {label: target for target, label in enumerate(self.labels)}
        self.final_labels = {**source.test_only_labels, **_merge(plan.labelling for plan in plans)}
        """The label that each scored subclass has at the end."""
        held = _drawing.stratified_share(
            source.train.subclasses, options.validation, self._random("validation")
        )
        self.validation_rows = np.flatnonzero(held)
        drawn = []
        earlier: dict[int, Label] = {}
        for number, plan in enumerate(plans):
            drawn.append(self._draw(number, held, earlier))
            earlier.update(plan.labelling)
        labellings = [plan.labelling for plan in plans]
        if options.iid or options.blur:
            drawn = self._mix(drawn)
        if options.iid:
            labellings = [earlier]
        self.labellings = labellings
        """For each task of the stream; an iid stream is one task, whatever the plans."""
        names = source.subclass_names
        self.tasks = [
            Task({names[key]: label for key, label in labelling.items()}, source.train, *samples, self.labels)
            for labelling, samples in zip(labellings, drawn, strict=True)
        ]

    @property
    def keeps_order(self) -> bool:
        """Whether the samples of a task come in the order of their source."""
        return not (self._options.shuffle or self._options.iid)

    def labels_valid_in(self, task: int) -> dict[int, Label]:
        """Each subclass's latest label by that task; for one still to come, its first."""
        return {**self._first_labels, **_merge(self.labellings[: task + 1])}

    def subclasses_seen(self, task: int, offset: int) -> set[int]:
        """Those of the tasks so far, and any that a blurred boundary has let in early.

        An ordered stream without tasks has only seen the subclasses of its samples so far.
        """
        if len(self.plans) == 1 and self.keeps_order and offset < len(self.tasks[0]):
            return set(np.unique(self.source.train.subclasses[self.tasks[0].rows[:offset]]).tolist())
        seen = {subclass for labelling in self.labellings[: task + 1] for subclass in labelling}
        if self._options.blur:
            rows = [*(earlier.rows for earlier in self.tasks[:task]), self.tasks[task].rows[:offset]]
            seen.update(np.unique(self.source.train.subclasses[np.concatenate(rows)]).tolist())
        return seen

    @cached_property
    def checksum(self) -> int:
        """Of the data, and of their order and labels in the stream."""
        parts = [repr(self.labels).encode(), str(self.source.test and self.source.test.checksum()).encode()]
        parts += [
            array.astype(np.int64).tobytes() for task in self.tasks for array in (task.rows, task.targets)
        ]
        return zlib.crc32(b"|".join(parts), self.source.train.checksum())

    @cached_property
    def _first_labels(self) -> dict[int, Label]:
        return {**self.source.test_only_labels, **_merge(reversed(self.labellings))}

    @cached_property
    def _rows_by_subclass(self) -> dict[int, np.ndarray]:
        return _drawing.rows_by_subclass(self.source.train.subclasses)

    def _draw(
        self, number: int, held: np.ndarray, earlier: dict[int, Label]
    ) -> tuple[np.ndarray, np.ndarray]:
        """A task's rows and targets. `held` masks the validation rows; `earlier` has the labels so far."""
        plan, options, subclasses = self.plans[number], self._options, self.source.train.subclasses
        if (rows := plan.rows) is None:
            parts = [self._rows_by_subclass[key] for key in plan.labelling if key in self._rows_by_subclass]
            rows = np.sort(np.concatenate([np.zeros(0, np.int64), *parts]))
        rows = rows[~held[rows]]
        if len(rows) == 0:
            raise UserError(f"Task {number + 1} has no training samples. Give it some, or leave it out.")
        size = plan.size or options.samples_per_task
        chosen = _drawing.choose_rows(subclasses[rows], size, plan.shares, self._random("rows", number))
        rows = rows[chosen if options.shuffle else np.sort(chosen)]
        # With no order there is no "before" and "after", so an iid stream teaches the final labels.
        labelling = self.final_labels if options.iid else plan.labelling
        targets = self._targets(subclasses[rows], labelling)
        if options.ramp and not options.iid:
            old = self._targets(subclasses[rows], ChainMap(earlier, labelling))
            targets = _drawing.ramp_targets(targets, old, options.ramp, self._random("ramp", number))
        if options.label_noise:
            noise = self._random("noise", number)
            targets = _drawing.flip_targets(targets, np.unique(targets), options.label_noise, noise)
        return rows, targets

    def _mix(self, drawn: list[tuple[np.ndarray, np.ndarray]]) -> list[tuple[np.ndarray, np.ndarray]]:
        sizes = [len(rows) for rows, _ in drawn]
        rows, targets = (np.concatenate(part) for part in zip(*drawn, strict=True))
        if self._options.iid:
            pieces = [self._random("iid").permutation(len(rows))]
        else:
            order = _drawing.blurred_order(sizes, self._options.blur, self._random("blur"))
            pieces = np.split(order, np.cumsum(sizes)[:-1])
        return [(rows[piece], targets[piece]) for piece in pieces]

    def _targets(self, subclasses: np.ndarray, labelling: Mapping[int, Label]) -> np.ndarray:
        present, places = np.unique(subclasses, return_inverse=True)
        targets = [self._target_of.get(labelling.get(key), -1) for key in present.tolist()]  # type: ignore[arg-type]
        return np.array(targets)[places]

    def _random(self, *purpose: int | str) -> np.random.Generator:
        return numpy_generator(self._options.seed, "stream", *purpose)


def _merge(labellings: Iterable[dict[int, Label]]) -> dict[int, Label]:
    return {subclass: label for labelling in labellings for subclass, label in labelling.items()}
