"""What a learner and a scenario tell each other. Neither imports the other; both import this."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from cl_lightning.errors import UserError

Label = int | str
Horizon = Literal["batch", "task"]
Batch = tuple[Tensor, Tensor | list[Label]]
"""Inputs, and the user's labels: a tensor if all of the stream's labels are ints, else a list."""


@dataclass(frozen=True)
class InputSpec:
    """The form of one sample."""

    shape: tuple[int, ...]
    dtype: Literal["uint8", "float"]
    schema: dict[str, Any] = field(default_factory=dict)
    """Plain data that a reader needs to bring later files into the same form; kept in checkpoints."""

    @classmethod
    def of(cls, batch: Tensor, schema: dict[str, Any] | None = None) -> "InputSpec":
        return cls(tuple(batch.shape[1:]), "uint8" if batch.dtype == torch.uint8 else "float", schema or {})

    @property
    def is_image(self) -> bool:
        """Whether a sample is `[channels, height, width]`."""
        return len(self.shape) == 3


@dataclass(frozen=True)
class Demand:
    """What a learner asks of a stream."""

    learner: str
    horizon: Horizon = "batch"
    needs_task_boundaries: bool = False
    max_task_samples: int | None = None
    inputs: InputSpec | None = None
    """The form that it has learned so far, if it has learned anything."""
    labels: Sequence[Label] = ()
    """The labels that it knows."""


class Position(NamedTuple):
    """Where a stream stands after a batch."""

    steps: int = 0
    samples: int = 0
    task: int = 0
    offset: int = 0
    """How far the stream is into `task`, in samples."""
    task_started: bool = False
    task_ended: bool = False
    finished: bool = False
    first_pass: bool = True
    """False for a batch whose samples the stream has shown before, in an earlier epoch of the task."""
    last_new: bool = False
    """Whether this is the last batch with new samples. With one epoch, that is the stream's last."""


@runtime_checkable
class StreamSource(Protocol):
    """A scenario, as a learner sees it."""

    position: Position

    def open(self, demand: Demand) -> tuple[InputSpec, Sequence[Label] | None]:
        """Get ready for a learner, or refuse it. Returns the inputs' form and, if known, the labels."""

    def stream_state(self) -> dict[str, Any]:
        """The scenario's part of a checkpoint."""

    def load_stream_state(self, state: dict[str, Any]) -> None:
        """Move to a saved position, or refuse one that belongs to another stream."""


def as_label(value: Any) -> Label:
    """A plain int or str from whatever Python, NumPy or torch scalar the user's data hold."""
    if type(value) in (int, str):
        return value
    if isinstance(value, Tensor | np.ndarray) and np.prod(value.shape) == 1:
        value = value.item()
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Integral | np.bool_) or (isinstance(value, Real) and float(value).is_integer()):
        return int(value)  # type: ignore[arg-type]
    raise UserError(f"A label must be a whole number or a string; got {value!r}. Give each sample one class.")


def as_inputs(value: Any) -> Tensor:
    """A tensor from a tensor, an array, a PIL image, nested numbers, or a list of those."""
    if isinstance(value, Tensor):
        return value
    if hasattr(value, "getbands"):
        from torchvision.transforms.functional import pil_to_tensor

        return pil_to_tensor(value)
    try:
        if isinstance(value, list | tuple) and value and not np.isscalar(value[0]):
            return torch.stack([as_inputs(item) for item in value])
        return torch.from_numpy(np.array(value))
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"Inputs must be numeric tensors, arrays or images of one shape: {error}") from None
