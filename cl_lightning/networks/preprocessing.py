"""From inputs as the data gave them to the floats that a network reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cl_lightning.contract import InputSpec

_MOST_DEVIATIONS = {True: 10.0, False: 1e4}  # by `adaptive`; a scale that is fixed early may be far too small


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
        return floats.div_(255) if x.dtype == torch.uint8 else floats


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
    """Standardised numbers, a flag for each that is missing, and one-hot categories.

    In a row, a category is its index in the column's list. NaN stands for a missing or an unknown one.
    """

    _numeric: Tensor
    _slot_columns: Tensor
    _slot_counts: Tensor
    _slots: Tensor

    def __init__(self, columns: Sequence[Mapping[str, Any]], adaptive: bool) -> None:
        super().__init__()
        # By name, so that the order of the columns in the first file changes nothing.
        places = sorted(range(len(columns)), key=lambda place: columns[place]["name"].casefold())
        numeric = [place for place in places if "slots" not in columns[place]]
        slots = [(place, slot) for place in places for slot in range(columns[place].get("slots", 0))]
        self.numbers = Standardisation(len(numeric), adaptive)
        for name, values in {
            "_numeric": numeric,
            "_slot_columns": [place for place, _ in slots],
            "_slot_counts": [columns[place]["slots"] for place, _ in slots],
            "_slots": [slot for _, slot in slots],
        }.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.long), persistent=False)

    def output_spec(self, inputs: InputSpec) -> InputSpec:
        return InputSpec((2 * len(self._numeric) + len(self._slots),), "float")

    def observe(self, x: Tensor) -> None:
        if len(self._numeric):
            self.numbers.observe(x.index_select(1, self._numeric))

    def forward(self, x: Tensor) -> Tensor:
        parts = []
        if len(self._numeric):
            numbers = x.index_select(1, self._numeric)
            parts += [self.numbers(numbers), numbers.isnan()]
        if len(self._slots):
            codes = x.index_select(1, self._slot_columns)
            known = ~codes.isnan()
            parts.append(known & (torch.where(known, codes, 0).long() % self._slot_counts == self._slots))
        return torch.cat([part.to(self._like.dtype) for part in parts], dim=1)


def build_preprocessing(inputs: InputSpec, adaptive: bool = False) -> Preprocessing:
    """`adaptive` suits a learner that can cope with a scale that moves; see `Standardisation`."""
    columns = inputs.schema.get("columns")
    return TablePreprocessing(columns, adaptive) if columns else Preprocessing()
