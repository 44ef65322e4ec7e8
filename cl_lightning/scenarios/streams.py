"""Streams without tasks or test data: each sample is predicted, and then learned."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cl_lightning.data.catalogue import data_folder
from cl_lightning.data.source import Samples, Source
from cl_lightning.errors import UserError, check_choice, check_count
from cl_lightning.runtime.seeding import numpy_generator
from cl_lightning.scenarios import _generators
from cl_lightning.scenarios.base import Scenario
from cl_lightning.scenarios.table import TableScenario
from cl_lightning.scenarios.task import TaskPlan

_IN_ORDER: dict[str, Any] = {"paradigm": "data", "shuffle": False}


class StreamScenario(TableScenario):
    """A table in its own order, with nothing held out. Each row is predicted, and then learned.

    Args:
        path: The table.
        source: In place of `path`, the NAME of `streams/NAME.csv` or `streams/NAME.csv.gz` in `data_dir`.
        drifts: The numbers of rows after which the stream is known to change. Figures mark them.
        data_dir: By default `$CL_LIGHTNING_DATA`, or else `~/.cache/cl_lightning`.
    """

    prequential = True

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        source: str | None = None,
        drifts: Sequence[int] = (),
        data_dir: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        if (path is None) == (source is None):
            raise UserError("Give scenario.path, for scenario=stream, or a named stream; and not both.")
        if not isinstance(drifts, list | tuple):
            raise UserError(f"drifts must be a list of row counts, such as [2000,5000]; got {drifts!r}.")
        self._drifts = [check_count("Each of drifts", drift, at_least=1) for drift in drifts]
        table = _find_stream(str(source), data_dir) if path is None else path
        super().__init__(table, **{**_IN_ORDER, "holdout": 0.0, **options})

    def drift_points(self) -> list[int]:
        return sorted({*super().drift_points(), *self._drifts})


class GeneratedScenario(Scenario):
    """A synthetic stream that drifts, drawn from the seed. Each sample is predicted, and then learned.

    Args:
        source: "sea", "hyperplane" or "rbf".
        drift: How one concept gives way to the next. "abrupt": at once. "gradual": the samples of both mix
            for half as long as a concept lasts. "recurring": the first two take turns. "incremental": the
            concept itself moves, with every sample.
        length: The number of samples.
        concepts: The number of equal parts, with a concept each.
    """

    prequential = True

    def __init__(
        self,
        source: str = "sea",
        *,
        drift: str = "abrupt",
        length: int = 10_000,
        concepts: int = 4,
        **options: Any,
    ) -> None:
        super().__init__(**{**_IN_ORDER, **options})
        self.source = check_choice("source", source, _generators.SOURCES)
        self.drift = check_choice("drift", drift, _generators.DRIFTS)
        self.concepts = check_count("concepts", concepts, at_least=1)
        self.length = check_count("length", length, at_least=self.concepts)

    def load_source(self) -> Source:
        mixing, drawing = (numpy_generator(self.seed, purpose) for purpose in ("drift", "generated"))
        places = _generators.concept_places(self.drift, self.length, self.concepts, mixing)
        x, classes = _generators.SOURCES[self.source](places, drawing)
        standardised = torch.from_numpy((x - 0.5) * math.sqrt(12)).float()
        names = [str(index) for index in range(classes.max() + 1)]
        return Source(Samples(standardised, classes), None, names)

    def plan_tasks(self, source: Source) -> list[TaskPlan]:
        return [TaskPlan({key: key for key in np.unique(source.train.subclasses).tolist()})]

    def drift_points(self) -> list[int]:
        parts = () if self.drift == "incremental" else range(1, self.concepts)
        # Validation or samples_per_task may have thinned the stream out.
        places = [math.ceil(part * self.length / self.concepts) for part in parts]
        return (
            [int((self.tasks[0].rows < place).sum()) for place in places]
            if self.curriculum.keeps_order
            else []
        )


def _find_stream(name: str, data_dir: str | os.PathLike[str] | None) -> Path:
    folder = data_folder(data_dir) / "streams"
    for file in (folder / f"{name}.csv", folder / f"{name}.csv.gz"):
        if file.is_file():
            return file
    raise UserError(
        f"There is no {folder / name}.csv, and streams are not downloaded. Put the table there, with a "
        'header and the column "label"; the page on scenarios says where it is published.'
    )
