"""`Scenario.from_tasks`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from cl_lightning.contract import InputSpec, Label
from cl_lightning.data.datasets import DatasetInputs, SampleChecker
from cl_lightning.data.source import Samples, Source
from cl_lightning.errors import UserError
from cl_lightning.scenarios._texts import Texts
from cl_lightning.scenarios.task import TaskPlan


class Datasets:
    """A label is a subclass. With a test set for each task, a label that recurs is a subclass in each."""

    def __init__(self, tasks: Sequence[Sequence[Any]], test: Any, text_model: Any) -> None:
        self._texts = Texts(text_model)
        if not isinstance(tasks, list | tuple) or not tasks or _is_sample(tasks[0]):
            raise UserError("from_tasks takes a list of tasks. For a single task, pass [dataset].")
        self._tasks = {f"Task {number}": task for number, task in enumerate(tasks, 1)}
        self._test_per_task = isinstance(test, list | tuple) and len(test) > 0 and not _is_sample(test[0])
        if self._test_per_task and len(test) != len(tasks):
            raise UserError(f"There are {len(test)} test sets for {len(tasks)} tasks. Give one, or one each.")
        tests = test if self._test_per_task else [] if test is None else [test]
        self._tests = {f"Test set {number}": part for number, part in enumerate(tests, 1)}

    def read(self, known: InputSpec | None, seed: int) -> tuple[Source, list[TaskPlan]]:
        """The samples, in the form that the learner has `known` so far, and a plan for each data set."""
        check = SampleChecker()
        self._texts.keep_to(known)
        train, test = (
            DatasetInputs({name: self._texts.in_dataset(one) for name, one in part.items()}, check, seed)
            for part in (self._tasks, self._tests)
        )
        present = [list(dict.fromkeys(labels)) for labels in train.labels]
        if self._test_per_task:
            present = [
                list(dict.fromkeys(own + tested)) for own, tested in zip(present, test.labels, strict=True)
            ]
        recurring = (
            Counter(label for labels in present for label in labels) if self._test_per_task else Counter()
        )
        subclasses: dict[tuple[int | None, Label], int] = {}

        def subclass_of(task: int, label: Label) -> int:
            return subclasses.setdefault((task if recurring[label] > 1 else None, label), len(subclasses))

        def as_samples(inputs: DatasetInputs) -> Samples:
            found = [
                subclass_of(task, label) for task, labels in enumerate(inputs.labels) for label in labels
            ]
            return Samples(inputs, np.array(found))

        plans = [
            TaskPlan(
                {subclass_of(task, label): label for label in labels},
                np.arange(*train.starts[task : task + 2]),
            )
            for task, labels in enumerate(present)
        ]
        planned = len(subclasses)
        train_samples, test_samples = as_samples(train), as_samples(test) if self._tests else None
        names = [str(label) if task is None else f"{label} (task {task + 1})" for task, label in subclasses]
        if len(set(names)) < len(names):
            twice = Counter(names).most_common(1)[0][0]
            raise UserError(f"The label {twice} occurs both as a number and as a string. Use one type.")
        untaught = {index: label for (_, label), index in subclasses.items() if index >= planned}
        return Source(train_samples, test_samples, names, self._texts.schema, untaught), plans


def _is_sample(item: Any) -> bool:
    """Tells `(x, label)` from a dataset, even from one that holds two samples."""
    if not isinstance(item, tuple | list) or len(item) != 2:
        return False
    return not isinstance(item[1], tuple | list)
