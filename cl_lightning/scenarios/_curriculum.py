"""The tasks of a scenario once they are drawn, and which labels are valid when."""

import hashlib
import zlib
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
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
    symmetric_noise: float
    si_blurry: Sequence[float] | None
    ramp: int
    prefix: int | None
    multiple: int
    """Each task is cut to a multiple of this many samples."""

    def __post_init__(self) -> None:
        if self.samples_per_task is not None:
            check_count("samples_per_task", self.samples_per_task, at_least=1)
        check_number("validation", self.validation, at_least=0, below=1)
        check_flag("shuffle", self.shuffle)
        check_flag("iid", self.iid)
        check_number("blur", self.blur, at_least=0)
        check_number("label_noise", self.label_noise, at_least=0, below=1)
        check_number("symmetric_noise", self.symmetric_noise, at_least=0, below=1)
        if self.label_noise and self.symmetric_noise:
            raise UserError("label_noise and symmetric_noise are two kinds of one thing. Set only one.")
        if self.si_blurry is not None:
            if not isinstance(self.si_blurry, Sequence) or len(self.si_blurry) != 2:
                raise UserError(f"si_blurry takes two shares, such as [0.5,0.1]; got {self.si_blurry!r}.")
            check_number("si_blurry's share of disjoint classes", self.si_blurry[0], at_least=0, at_most=1)
            check_number("si_blurry's share of leaking samples", self.si_blurry[1], at_least=0, below=1)
        check_count("ramp", self.ramp)
        if self.prefix is not None:
            check_count("prefix", self.prefix, at_least=1)


_Drawn = list[tuple[np.ndarray, np.ndarray]]
"""The rows and the targets of each task."""


class Curriculum:
    """Draws the tasks. Each purpose has its own generator, so that one option does not move the others."""

    def __init__(self, source: Source, plans: list[TaskPlan], options: DrawingOptions) -> None:
        self.source, self._options = source, options
        blurry: list[int] = []
        if options.si_blurry is not None:
            plans, blurry = self._deal_si_blurry(plans, options.si_blurry[0])
        self.plans = plans
        self.labels = list(dict.fromkeys(label for plan in plans for label in plan.labelling.values()))
        """Every label of the stream."""
        self._target_of = {label: target for target, label in enumerate(self.labels)}
        self.final_labels = {**source.test_only_labels, **_merge(plan.labelling for plan in plans)}
        """The label that each scored subclass has at the end."""
        pairs = {pair for plan in plans for pair in plan.labelling.items()}
        if options.ramp and len(pairs) == len(dict(pairs)):
            raise UserError("ramp slows the revision of a label, and this stream revises none. Set it to 0.")
        held = _drawing.stratified_share(
            source.train.subclasses, options.validation, self._random("validation")
        )
        self.validation_rows = np.flatnonzero(held)
        drawn = []
        earlier: dict[int, Label] = {}
        for number, plan in enumerate(plans):
            drawn.append(self._draw(number, held, earlier))
            earlier.update(plan.labelling)
        self._planned = [(plan.labelling, rows) for plan, (rows, _) in zip(plans, drawn, strict=True)]
        if options.si_blurry is not None:
            drawn = self._leak(drawn, blurry, options.si_blurry[1])
        if options.iid or options.blur:
            drawn = self._mix(drawn)
        self.whole_length = sum(len(rows) - len(rows) % options.multiple for rows, _ in drawn)
        """The samples in all tasks, without regard to a prefix."""
        drawn = self._cut(drawn)
        if not options.iid:
            self.plans = plans[: len(drawn)]
        labellings = [earlier] if options.iid else [plan.labelling for plan in self.plans]
        self.final_labels = {**source.test_only_labels, **_merge(labellings)}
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

    @property
    def has_sharp_boundaries(self) -> bool:
        """Whether no sample comes before or after its own task."""
        return not self._options.blur

    def subclasses_seen(self, task: int, offset: int) -> set[int]:
        """Those of the tasks that have ended, and those of which a sample has come."""
        ended = task + (offset >= len(self.tasks[task]))
        place = sum(map(len, self.tasks[:task])) + min(offset, len(self.tasks[task]))
        subclasses, first_places = self._first_places
        arrived = self.final_labels.keys() & subclasses[first_places < place].tolist()
        return arrived.union(*self.labellings[:ended])

    @cached_property
    def is_new(self) -> list[np.ndarray]:
        """For each task, a mask of the samples that have not come earlier in the stream."""
        rows = np.concatenate([task.rows for task in self.tasks])
        mask = np.zeros(len(rows), bool)
        mask[np.unique(rows, return_index=True)[1]] = True
        return np.split(mask, np.cumsum([len(task) for task in self.tasks[:-1]], dtype=np.int64))

    def fingerprints(self) -> dict[str, str]:
        """Of the "source", and of the "stream": the tasks drawn from it, before they are mixed or cut."""
        train, test = self.source.train, self.source.test
        digest = hashlib.sha256(repr([train.checksum(), test and test.checksum()]).encode())
        source = digest.hexdigest()[:12]
        for labelling, rows in self._planned:
            digest.update(repr(sorted((int(key), str(label)) for key, label in labelling.items())).encode())
            digest.update(rows.astype(np.int64).tobytes())
        return {"source": source, "stream": digest.hexdigest()[:12]}

    @cached_property
    def checksum(self) -> int:
        """Of the data, and of their order and labels in the stream."""
        parts = [repr(self.labels).encode(), str(self.source.test and self.source.test.checksum()).encode()]
        parts += [
            array.astype(np.int64).tobytes() for task in self.tasks for array in (task.rows, task.targets)
        ]
        return zlib.crc32(b"|".join(parts), self.source.train.checksum())

    @cached_property
    def _first_places(self) -> tuple[np.ndarray, np.ndarray]:
        """The subclasses in the stream, and the number of samples before the first of each."""
        rows = np.concatenate([task.rows for task in self.tasks])
        return np.unique(self.source.train.subclasses[rows], return_index=True)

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
        rows = self._rows_of(plan)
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
        if share := options.label_noise or options.symmetric_noise:
            choices = np.unique(targets) if options.label_noise else np.arange(len(self.labels))
            if len(choices) < 2:
                raise UserError(
                    f"Task {number + 1} has one label, so label noise has no other to give. If other tasks "
                    "have more, set symmetric_noise in place of label_noise."
                )
            targets = _drawing.flip_targets(targets, choices, share, self._random("noise", number))
        return rows, targets

    def _deal_si_blurry(self, plans: list[TaskPlan], share: float) -> tuple[list[TaskPlan], list[int]]:
        """As many tasks, with the subclasses dealt out anew; and the subclasses that are blurry."""
        labels = _merge(plan.labelling for plan in plans)
        is_split = len(plans) > 1 and len(labels) == sum(len(plan.labelling) for plan in plans)
        if not is_split or any(plan.size or plan.shares for plan in plans):
            raise UserError(
                "si_blurry needs a plain split: several tasks, each class in one of them, and no size or "
                "shares for a single task. Use a split scenario, or set num_tasks."
            )
        subclasses, keys = self.source.train.subclasses, np.array(list(labels))
        pool = np.concatenate([self._rows_of(plan) for plan in plans])
        task_of, blurry = _drawing.deal_si_blurry(len(keys), len(plans), share, self._random("si-blurry"))
        groups = (keys[task_of == task].tolist() for task in range(len(plans)))
        dealt = [
            TaskPlan({key: labels[key] for key in group}, np.sort(pool[np.isin(subclasses[pool], group)]))
            for group in groups
        ]
        return dealt, keys[blurry].tolist()

    def _rows_of(self, plan: TaskPlan) -> np.ndarray:
        if plan.rows is not None:
            return plan.rows
        parts = [self._rows_by_subclass[key] for key in plan.labelling if key in self._rows_by_subclass]
        return np.sort(np.concatenate([np.zeros(0, np.int64), *parts]))

    def _leak(self, drawn: _Drawn, blurry: list[int], share: float) -> _Drawn:
        rows, targets = (np.concatenate(part) for part in zip(*drawn, strict=True))
        task_of = np.repeat(np.arange(len(drawn)), [len(own) for own, _ in drawn])
        random = self._random("leak")
        task_of = _drawing.leak_samples(
            task_of, np.isin(self.source.train.subclasses[rows], blurry), share, random
        )
        order = random.permutation(len(rows)) if self._options.shuffle else rows.argsort(kind="stable")
        pieces = (order[task_of[order] == task] for task in range(len(drawn)))
        return [(rows[piece], targets[piece]) for piece in pieces]

    def _cut(self, drawn: _Drawn) -> _Drawn:
        """Leave out what does not fill a batch, and all that lies past the prefix."""
        multiple, left, kept = self._options.multiple, self._options.prefix or self.whole_length, []
        for number, (rows, targets) in enumerate(drawn, 1):
            if len(rows) < multiple:
                raise UserError(
                    f"Task {number} has {len(rows)} samples, which fill no batch. Lower batch_size, or give "
                    "it more samples."
                )
            if size := min(len(rows), left) // multiple * multiple:
                kept.append((rows[:size], targets[:size]))
            left -= size
        if not kept:
            raise UserError("With drop_last, prefix must fill a batch. Raise it, or lower batch_size.")
        return kept

    def _mix(self, drawn: _Drawn) -> _Drawn:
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
