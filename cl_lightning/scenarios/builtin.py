"""Scenarios over the built-in sources."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cl_lightning.contract import Label, as_label
from cl_lightning.data.catalogue import SOURCE_NAMES, load_source
from cl_lightning.data.source import Source
from cl_lightning.errors import UserError, check_choice, check_count, check_flag, check_number
from cl_lightning.scenarios._splitting import ClassOrder, ClassSplit
from cl_lightning.scenarios.base import Scenario
from cl_lightning.scenarios.task import TaskPlan


class _BuiltInScenario(Scenario):
    """A scenario over one source.

    Args:
        source: digits, mnist, fashion_mnist, cifar10, cifar100, gauss, or a `Source` of your own.
        data_dir: Where the source's files are; by default `$CL_LIGHTNING_DATA`, or `~/.cache/cl_lightning`.
        download: Whether to fetch the files if they are missing.
    """

    def __init__(
        self,
        source: str | Source,
        *,
        data_dir: str | os.PathLike[str] | None = None,
        download: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.source = source if isinstance(source, Source) else check_choice("source", source, SOURCE_NAMES)
        self.data_dir = data_dir
        self.download = check_flag("download", download)

    def prepare_data(self) -> None:
        # One process on each node downloads, while the others wait.
        _ = self.curriculum

    def load_source(self) -> Source:
        return (
            self.source
            if isinstance(self.source, Source)
            else load_source(self.source, self.data_dir, self.download)
        )


class SplitScenario(_BuiltInScenario):
    """The source's classes, a few at a time. With `paradigm="domain"` a label is a place within the task.

    Args:
        classes_per_task: The number of classes in a task; the last may have fewer.
        num_tasks: The number of tasks, which then decides in place of `classes_per_task`. If the classes do
            not divide evenly, the earlier tasks get one more.
        first_task_classes: The number of classes in the first task; the other tasks share the rest.
        class_order: The classes to use, by index or name, or "random" for an order drawn from the seed.
            By default all, in label order.
    """

    def __init__(
        self,
        source: str | Source = "digits",
        *,
        classes_per_task: int = 2,
        num_tasks: int | None = None,
        first_task_classes: int | None = None,
        class_order: ClassOrder = None,
        **options: Any,
    ) -> None:
        super().__init__(source, **options)
        self.classes_per_task = check_count("classes_per_task", classes_per_task, at_least=1)
        self.class_order = class_order
        self._split = ClassSplit(num_tasks, first_task_classes, class_order, classes_per_task)

    def plan_tasks(self, source: Source) -> list[TaskPlan]:
        labels = {index: index for index in range(len(source.subclass_names))}
        return self._split.plans(labels, source.subclass_names, self.seed, self.paradigm)


class ImbalancedScenario(SplitScenario):
    """A split in which one task is much longer than the others: the stream S(Ti) of CoPE's paper.

    Args:
        long_task: Which task is the long one, counted from 1.
        long_size: The number of samples in that task.
        short_size: The number of samples in each other task.
    """

    def __init__(
        self, source: str | Source, *, long_task: int = 1, long_size: int, short_size: int, **options: Any
    ) -> None:
        super().__init__(source, **options)
        if self._options.samples_per_task is not None:
            raise UserError("An imbalanced stream has no one samples_per_task. Set long_size and short_size.")
        self.long_task = check_count("long_task", long_task, at_least=1)
        self.long_size = check_count("long_size", long_size, at_least=1)
        self.short_size = check_count("short_size", short_size, at_least=1)

    def plan_tasks(self, source: Source) -> list[TaskPlan]:
        plans = super().plan_tasks(source)
        check_number("long_task", self.long_task, at_most=len(plans))
        return [
            replace(plan, size=self.long_size if number == self.long_task else self.short_size)
            for number, plan in enumerate(plans, 1)
        ]


class CustomScenario(_BuiltInScenario):
    """Any list of tasks. A subclass that returns under another label is concept drift.

    Args:
        tasks: For each task, the label of each of its subclasses: `[{1: 0, 7: 1}, {9: 1, 7: 0}]`.
        shares: For each task, the part of it that some subclasses make up: `[{}, {7: 0.1}]`.
        samples_per_subclass: Size each task by its number of subclasses, in place of `samples_per_task`.
    """

    def __init__(
        self,
        source: str | Source,
        tasks: Sequence[Mapping[Any, Label]],
        *,
        shares: Sequence[Mapping[Any, float] | None] | None = None,
        samples_per_subclass: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(source, **options)
        if not (isinstance(tasks, Sequence) and tasks and all(isinstance(t, Mapping) and t for t in tasks)):
            raise UserError(
                "tasks must be a list of subclass:label maps, such as [{1:0,7:1},{9:1,7:0}]; "
                f"got {tasks!r}."
            )
        shares = [None] * len(tasks) if shares is None else shares
        if not (isinstance(shares, Sequence) and len(shares) == len(tasks)) or not all(
            isinstance(share or {}, Mapping) for share in shares
        ):
            raise UserError(
                f"shares must have one map for each task, such as [{{}},{{7:0.1}}]; got {shares!r}."
            )
        if samples_per_subclass is not None:
            check_count("samples_per_subclass", samples_per_subclass, at_least=1)
        self._samples_per_subclass = samples_per_subclass
        self._tasks = [(task, share or {}) for task, share in zip(tasks, shares, strict=True)]

    def plan_tasks(self, source: Source) -> list[TaskPlan]:
        plans = []
        for number, (task, shares) in enumerate(self._tasks, 1):
            labelling = {source.find_subclass(key): as_label(label) for key, label in task.items()}
            if len(labelling) < len(task):
                raise UserError(f"Task {number} names a subclass twice: {task}. Name each once.")
            parts = {
                source.find_subclass(key): check_number("A share", part, above=0)
                for key, part in shares.items()
            }
            if not parts.keys() <= labelling.keys() or sum(parts.values()) > 1 + 1e-9:
                raise UserError(
                    f"The shares of task {number} must name its own subclasses and add up to at most 1."
                )
            size = self._samples_per_subclass and self._samples_per_subclass * len(labelling)
            plans.append(TaskPlan(labelling, size=size, shares=parts))
        return plans
