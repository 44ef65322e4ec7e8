"""Dealing classes out to tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cl_lightning.contract import Label
from cl_lightning.data.intake import listed, natural_key
from cl_lightning.errors import UserError, check_count, suggestion
from cl_lightning.runtime.seeding import numpy_generator
from cl_lightning.scenarios.task import TaskPlan

ClassOrder = Sequence[int | str] | str | None


@dataclass(frozen=True)
class ClassSplit:
    """`num_tasks` tasks of about equal size or, without it, tasks of `classes_per_task`."""

    num_tasks: int | None
    first_task_classes: int | None
    class_order: ClassOrder
    classes_per_task: int | None = None

    def __post_init__(self) -> None:
        for name in ("num_tasks", "first_task_classes", "classes_per_task"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), at_least=1)
        order = self.class_order
        if not (isinstance(order, list | tuple) and order) and not (order is None or str(order) == "random"):
            raise UserError(f"class_order must be random or a list such as [3,1,0,2]; got {order!r}.")
        if not (self.num_tasks or self.classes_per_task) and (self.first_task_classes or order):
            raise UserError("first_task_classes and class_order describe a split. Set num_tasks as well.")

    def plans(
        self, labels: Mapping[int, Label], names: Sequence[str], seed: int, paradigm: str
    ) -> list[TaskPlan]:
        """Split the subclasses in `labels`. In a domain-incremental split, a label is a place in the task."""
        groups = self._deal(self._order(labels, names, seed))
        by_place = paradigm == "domain"
        return [
            TaskPlan({key: place if by_place else labels[key] for place, key in enumerate(group)})
            for group in groups
        ]

    def _order(self, labels: Mapping[int, Label], names: Sequence[str], seed: int) -> list[int]:
        order = sorted(labels, key=lambda key: natural_key(str(labels[key])))
        if self.class_order == "random":
            numpy_generator(seed, "class order").shuffle(order)
        elif self.class_order is not None:
            known = {str(labels[key]): key for key in order} | {names[key]: key for key in order}
            for name in self.class_order:
                if str(name) not in known:
                    raise UserError(
                        f"class_order names {name!r}, and the data have no such class."
                        f"{suggestion(name, known)} They have {listed([names[key] for key in order], 20)}."
                    )
            order = [known[str(name)] for name in self.class_order]
            if len(set(order)) < len(order):
                raise UserError(f"class_order names a class twice: {self.class_order}. Name each once.")
        return order

    def _deal(self, order: list[int]) -> list[list[int]]:
        first = [order[: self.first_task_classes]] if self.first_task_classes else []
        rest = order[self.first_task_classes or 0 :]
        if (self.first_task_classes or 0) > len(order):
            raise UserError(f"first_task_classes is too large: there are {len(order)} classes. Lower it.")
        if self.num_tasks is None:
            size = self.classes_per_task or len(order)
            return first + [rest[start : start + size] for start in range(0, len(rest), size)]
        further = self.num_tasks - len(first)
        if not min(1, len(rest)) <= further <= len(rest):
            after = f", with {self.first_task_classes} in the first" if first else ""
            least, most = len(first) + min(1, len(rest)), len(first) + len(rest)
            raise UserError(
                f"{len(order)} classes cannot make {self.num_tasks} tasks{after}. "
                f"Set num_tasks to a number from {least} to {most}."
            )
        return first + [part.tolist() for part in (np.array_split(rest, further) if rest else ())]
