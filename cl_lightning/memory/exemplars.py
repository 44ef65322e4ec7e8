"""A store for methods that decide for themselves which samples to keep."""

import torch
from torch import Tensor, nn


class Exemplars(nn.Module):
    """Inputs `x` as the data gave them, classes `y`, and the method's `notes` on each, row for row."""

    x: Tensor
    y: Tensor
    notes: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("x", torch.empty(0))
        self.register_buffer("y", torch.empty(0, dtype=torch.long))
        self.register_buffer("notes", torch.empty(0))

    def __len__(self) -> int:
        return len(self.y)

    def append(self, x: Tensor, y: Tensor, notes: Tensor | None = None) -> None:
        notes = x.new_empty(len(x), 0) if notes is None else notes
        for name, rows in {"x": x, "y": y, "notes": notes}.items():
            held = getattr(self, name)
            setattr(self, name, torch.cat([held, rows.to(held)]) if len(held) else rows.clone())

    def keep(self, rows: Tensor | slice) -> None:
        """Drop all but `rows`: indices, a mask or a slice."""
        self.x, self.y, self.notes = (held[rows].clone() for held in (self.x, self.y, self.notes))

    def remove_class(self, index: int) -> None:
        self.keep(self.y != index)
