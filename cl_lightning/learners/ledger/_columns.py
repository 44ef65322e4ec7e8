"""From a batch as a scenario gives it to the vectors, numbers and categories that a ledger stores."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cl_lightning.contract import InputSpec
from cl_lightning.data.encode import starts_of
from cl_lightning.ledger import Rows
from cl_lightning.networks.encoding import FrozenEncoder
from cl_lightning.networks.features import FeatureSpec

_TEXT_STEPS = 128


class Columns(NamedTuple):
    """The arguments of a `Scorer`."""

    vectors: Tensor | None = None
    numbers: Tensor | None = None
    codes: Tensor | None = None


class EncodedColumns(FrozenEncoder):
    """Any input, through a fixed feature map."""

    @property
    def widths(self) -> list[int]:
        """Of the blocks that `Columns.vectors` holds side by side."""
        return [self.features.size] if Rows.is_wide(self.features.size) else []

    def columns(self, x: Tensor) -> Columns:
        return Columns(vectors=self(x)) if self.widths else Columns(numbers=self(x))

    def content(self, x: Tensor) -> Tensor:
        """What is equal in a sample and its copy. A backbone's rounding depends on the batch."""
        return x.reshape(len(x), -1)


class TableColumns(nn.Module):
    """A table's rows, unscaled. The code of a category serves as its name."""

    _vectors: Tensor
    _numbers: Tensor
    _codes: Tensor
    _dates: Tensor
    _periods: Tensor
    _is_text: Tensor

    def __init__(self, columns: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        starts = starts_of(columns)
        # By name, so that the order of the columns in the first file changes nothing.
        placed = sorted(zip(starts, columns, strict=False), key=lambda pair: pair[1]["name"].casefold())
        self.widths = [column["width"] for _, column in placed if "width" in column]
        cycles = [(start, period) for start, column in placed for period in column.get("periods", ())]
        for name, places in {
            "_vectors": [
                start + place for start, column in placed for place in range(column.get("width", 0))
            ],
            "_numbers": [start for start, column in placed if not column.keys() & {"width", "slots"}],
            "_codes": [start for start, column in placed if "slots" in column],
            "_dates": [start for start, _ in cycles],
        }.items():
            self.register_buffer(name, torch.tensor(places, dtype=torch.long), persistent=False)
        self.register_buffer("_periods", torch.tensor([float(p) for _, p in cycles]), persistent=False)
        is_text = ["encoder" in column for column in columns for _ in range(column.get("width", 1))]
        self.register_buffer("_is_text", torch.tensor(is_text), persistent=False)

    def observe(self, x: Tensor, first: bool) -> None:
        """Nothing is fitted here: the ledger derives the scaling from its rows."""

    def columns(self, x: Tensor) -> Columns:
        x = x.to(self._periods.dtype)
        vectors, numbers, codes, dates = (
            x.index_select(1, places) if len(places) else None
            for places in (self._vectors, self._numbers, self._codes, self._dates)
        )
        if dates is not None and numbers is not None:
            turns = dates / self._periods
            angles = 2 * math.pi * (turns - turns.round())
            numbers = torch.cat([numbers, angles.sin(), angles.cos()], dim=1)
        return Columns(vectors, numbers, codes)

    def content(self, x: Tensor) -> Tensor:
        """What is equal in a row and its copy. A text model's rounding depends on the batch."""
        return torch.where(self._is_text, (x * _TEXT_STEPS).round() / _TEXT_STEPS, x)


def build_columns(spec: FeatureSpec, inputs: InputSpec) -> EncodedColumns | TableColumns:
    if spec in ("auto", "identity", None) and "columns" in inputs.schema:
        return TableColumns(inputs.schema["columns"])
    if spec == "auto" and inputs.is_image and min(inputs.shape[1:]) >= 8:
        patches = {"name": "whitened_patches", "filters": 128, "kernel_size": 5, "grid": 3}
        return EncodedColumns("edges" if inputs.shape[0] == 1 else patches, inputs)
    return EncodedColumns("identity" if spec in ("auto", None) else spec, inputs)
