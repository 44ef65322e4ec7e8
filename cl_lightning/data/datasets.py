"""The user's own Datasets, or any sized sequences of (x, label), as samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_lightning.contract import InputSpec, Label, as_inputs, as_label
from cl_lightning.data.source import LazyInputs, tensor_checksum
from cl_lightning.errors import UserError
from cl_lightning.runtime.seeding import seeded


class SampleChecker:
    """Turns `(x, label)` into a tensor and a plain label, and sees that all samples have one form."""

    def __init__(self) -> None:
        self._form: InputSpec | None = None

    def __call__(self, sample: Any, place: str) -> tuple[Tensor, Label]:
        try:
            if not isinstance(sample, tuple | list) or len(sample) != 2:
                raise UserError(f"Each sample must be a pair (x, label); got a {type(sample).__name__}.")
            x, label = as_inputs(sample[0]).detach(), as_label(sample[1])
            form = InputSpec.of(x[None])
            self._form = self._form or form
            if form != self._form:
                raise UserError(
                    f"It is {form.dtype} of shape {list(form.shape)}, and the first sample is "
                    f"{self._form.dtype} of shape {list(self._form.shape)}. Give all samples one form."
                )
            if x.ndim == 0:
                raise UserError("An input needs at least one dimension. Wrap a single number as [number].")
            if x.is_floating_point() and not x.isfinite().all():
                raise UserError("It holds NaN or infinite values. Remove or fill them.")
        except UserError as error:
            raise UserError(f"{place}: {error}") from None
        return x, label


class DatasetInputs(LazyInputs):
    """Several datasets end to end. They are read through once, to check them and to collect `labels`."""

    def __init__(self, datasets: dict[str, Sequence[Any]], check: SampleChecker, seed: int) -> None:
        self.labels: list[list[Label]] = []
        self._datasets = list(datasets.values())
        self._seed = seed
        self._checksum = 0
        for name, dataset in datasets.items():
            if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
                raise UserError(f"{name} is not a sized sequence. Use Scenario.from_iterable for a stream.")
            if len(dataset) == 0:
                raise UserError(f"{name} has no samples. Leave it out.")
            self.labels.append([])
            with seeded(seed, "check"):
                for row in range(len(dataset)):
                    x, label = check(dataset[row], f"{name}, sample {row}")
                    self._checksum = tensor_checksum(x, self._checksum)
                    self.labels[-1].append(label)
        self.starts = np.cumsum([0, *map(len, self.labels)])

    def read(self, rows: np.ndarray) -> Tensor:
        parts = self.starts.searchsorted(rows, side="right") - 1
        places = zip(parts.tolist(), (rows - self.starts[parts]).tolist(), strict=True)
        # A dataset's random transforms must not depend on where a run was resumed, nor disturb the learner.
        with seeded(self._seed, "read", str(rows.tolist())):
            return torch.stack([as_inputs(self._datasets[part][row][0]).detach() for part, row in places])

    def checksum(self) -> int:
        return self._checksum
