"""How often each subclass got each answer."""

import torch
from torch import Tensor
from torchmetrics import Metric

MAX_DENSE_CELLS = 100_000
"""A larger confusion is stored as its non-zero `cells`, each `[row, column, count]`, and has no `counts`."""


class SubclassConfusion(Metric):
    """How often each subclass (row) got each answer (column). The last column counts "unknown", or -1.

    Rows are subclasses and not labels, so one pass can be scored against any labelling.
    """

    full_state_update = False
    counts: Tensor

    def __init__(self, subclasses: int, classes: int, *, sync_on_compute: bool = True) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        self.add_state("counts", torch.zeros(subclasses, classes + 1, dtype=torch.long), dist_reduce_fx="sum")

    def update(self, answers: Tensor, subclasses: Tensor) -> None:
        self.counts.index_put_((subclasses, answers), torch.ones_like(answers), accumulate=True)

    def compute(self) -> Tensor:
        return self.counts
