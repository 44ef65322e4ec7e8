"""From inputs as the data gave them to the floats that a network reads."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from cl_lightning.contract import InputSpec

_MOST_DEVIATIONS = {True: 10.0, False: 1e4}  # by `adaptive`; a scale that is fixed early may be far too small
_LEAST_BLOCK_VARIANCE = 16  # saved learners depend on it


class Preprocessing(nn.Module):
    """Scales bytes to [0, 1] and passes other numbers through."""

    _like: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_like", torch.zeros(()), persistent=False)  # follows the learner's precision

    def output_spec(self, inputs: InputSpec) -> InputSpec:
        """The form of what `forward` returns."""
        return inputs

    def observe(self, x: Tensor) -> None:
        """See a training batch before it is learned, to keep running statistics."""

    def forward(self, x: Tensor) -> Tensor:
        floats = x.to(self._like.dtype)
        return floats / 255 if x.dtype == torch.uint8 else floats


class Standardisation(Preprocessing):
    """Gives each of `size` columns mean 0 and deviation 1 over the stream. NaN, or missing, becomes 0.

    Args:
        adaptive: Whether the statistics follow the whole stream. Otherwise a column's centre is fixed when
            it first has a value, and its scale when it first varies, so that no earlier output changes.
        pooled: Whether all columns share one scale, as suits the outputs of a network.
    """

    count: Tensor
    centre: Tensor
    deviation: Tensor

    def __init__(self, size: int, adaptive: bool = True, pooled: bool = False) -> None:
        super().__init__()
        self.adaptive, self.pooled = adaptive, pooled
        self.register_buffer("count", torch.zeros(size, dtype=torch.long))
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("deviation", torch.zeros(size))

    @torch.no_grad()
    def observe(self, x: Tensor) -> None:
        x = x.to(self.centre)
        present = ~x.isnan()
        new = present.sum(0)
        # Measured from one of its own values, a constant column has a deviation of exactly zero.
        origin = torch.where(
            self.count > 0, self.centre, x.gather(0, present.byte().argmax(0, keepdim=True))[0].nan_to_num()
        )
        offsets = (x - origin).nan_to_num()
        unit = torch.maximum(offsets.abs().amax(0), self.deviation).clamp(min=1e-30)  # squares could overflow
        offsets, total = offsets / unit, (self.count + new).clamp(min=1)
        shift = offsets.sum(0) / total
        if not self.adaptive:
            shift *= self.count == 0
        squares = self.count * (self.deviation / unit).square() + offsets.square().sum(0)
        deviation = (squares / total - shift.square()).clamp(min=0).sqrt() * unit
        self.centre.copy_(origin + shift * unit)
        self.deviation.copy_(
            deviation if self.adaptive else self.deviation.where(self.deviation > 0, deviation)
        )
        self.count += new

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.centre)
        deviation = self.deviation.square().mean().sqrt() if self.pooled else self.deviation
        scale = torch.where(deviation > 0, deviation, self.centre.abs().clamp(min=1))
        most = _MOST_DEVIATIONS[self.adaptive]
        return torch.where(x.isnan() | (self.count == 0), 0, (x - self.centre) / scale).clamp(-most, most)


class TablePreprocessing(Preprocessing):
    """Standardised numbers, a flag for each that is missing, one-hot categories, and blocks of features.

    In a row, a category is its index in the column's list. NaN stands for a missing or an unknown one. A date
    is a number of days, and also gives a sine and a cosine for each of its "periods". A vector or an encoded
    text is a block of "width" values.
    """

    _numeric: Tensor
    _slot_columns: Tensor
    _slot_counts: Tensor
    _slots: Tensor
    _dates: Tensor
    _periods: Tensor
    _vectors: Tensor
    _vector_weights: Tensor
    _texts: Tensor
    _text_weights: Tensor

    def __init__(self, columns: Sequence[Mapping[str, Any]], adaptive: bool) -> None:
        super().__init__()
        starts = accumulate((column.get("width", 1) for column in columns), initial=0)
        # By name, so that the order of the columns in the first file changes nothing.
        placed = sorted(zip(starts, columns, strict=False), key=lambda pair: pair[1]["name"].casefold())
        singles = [(place, column) for place, column in placed if "width" not in column]
        numeric = [place for place, column in singles if "slots" not in column]
        slots = [
            (place, column["slots"], slot)
            for place, column in singles
            for slot in range(column.get("slots", 0))
        ]
        cycles = [(place, period) for place, column in singles for period in column.get("periods", ())]
        # A block's hundreds of values must not drown the other columns, so it gets this variance in all.
        most = max(_LEAST_BLOCK_VARIANCE, len(singles)) if singles else math.inf
        vectors, texts = [], []
        for start, column in placed:
            width = column.get("width", 0)
            if "encoder" in column:  # of length 1
                texts += [(start + place, math.sqrt(min(width, most))) for place in range(width)]
            else:
                vectors += [(start + place, math.sqrt(min(1, most / width))) for place in range(width)]
        self.numbers = Standardisation(len(numeric), adaptive)
        self.vectors = Standardisation(len(vectors), adaptive) if vectors else None
        self._keep({"_numeric": torch.long}, [(place,) for place in numeric])
        self._keep({"_slot_columns": torch.long, "_slot_counts": torch.long, "_slots": torch.long}, slots)
        self._keep({"_dates": torch.long, "_periods": torch.float32}, cycles)
        self._keep({"_vectors": torch.long, "_vector_weights": torch.float32}, vectors)
        self._keep({"_texts": torch.long, "_text_weights": torch.float32}, texts)

    def output_spec(self, inputs: InputSpec) -> InputSpec:
        doubled, single = (self._numeric, self._dates), (self._slots, self._vectors, self._texts)
        return InputSpec((2 * sum(map(len, doubled)) + sum(map(len, single)),), "float")

    def observe(self, x: Tensor) -> None:
        if len(self._numeric):
            self.numbers.observe(x.index_select(1, self._numeric))
        if self.vectors is not None:
            self.vectors.observe(x.index_select(1, self._vectors))

    def forward(self, x: Tensor) -> Tensor:
        parts = []
        if len(self._numeric):
            numbers = x.index_select(1, self._numeric)
            parts += [self.numbers(numbers), numbers.isnan()]
        if len(self._slots):
            codes = x.index_select(1, self._slot_columns)
            known = ~codes.isnan()
            parts.append(known & (torch.where(known, codes, 0).long() % self._slot_counts == self._slots))
        if len(self._dates):
            turns = x.index_select(1, self._dates) / self._periods
            angles = 2 * math.pi * (turns - turns.round())
            parts += [torch.where(angles.isnan(), 0, wave) for wave in (angles.sin(), angles.cos())]
        if self.vectors is not None:
            parts.append(self.vectors(x.index_select(1, self._vectors)) * self._vector_weights)
        if len(self._texts):
            parts.append(x.index_select(1, self._texts) * self._text_weights)
        return torch.cat([part.to(self._like.dtype) for part in parts], dim=1)

    def _keep(self, dtypes: Mapping[str, torch.dtype], rows: Sequence[Sequence[float]]) -> None:
        """A buffer for each field of `rows`. They follow from the schema, so no checkpoint holds them."""
        for field, (name, dtype) in enumerate(dtypes.items()):
            self.register_buffer(
                name, torch.tensor([row[field] for row in rows], dtype=dtype), persistent=False
            )


def build_preprocessing(inputs: InputSpec, adaptive: bool = False) -> Preprocessing:
    """`adaptive` suits a learner that can cope with a scale that moves; see `Standardisation`."""
    columns = inputs.schema.get("columns")
    return TablePreprocessing(columns, adaptive) if columns else Preprocessing()
