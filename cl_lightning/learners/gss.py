"""GSS-greedy (Aljundi et al., 2019): a memory of samples whose gradients point different ways."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from cl_lightning.errors import check_count
from cl_lightning.learners._gradient_angles import cosines_with
from cl_lightning.learners.network import NetworkLearner
from cl_lightning.memory.exemplars import Exemplars

_FIRST_SCORE = 0.1
_REFERENCE_BATCH = 10


def choose_replacements(stored: Tensor, incoming: Tensor) -> tuple[Tensor, Tensor]:
    """Which incoming rows take which slots, from the scores of both: a high score marks a redundant one."""
    weights = (stored - stored.min()) / (stored.max() - stored.min() + 0.01)
    # The floor lets the draw go on when too few weights are above zero.
    slots = torch.multinomial(weights + 1e-12, min(len(incoming), len(stored)))
    old, new = (stored[slots] + 1) / 2, (incoming[: len(slots)] + 1) / 2
    rows = (torch.rand_like(old) * (old + new) < old).nonzero()[:, 0]
    return rows, slots[rows]


class GSS(NetworkLearner):
    """Scores each sample by its gradient's highest cosine with those of the memory, and keeps low scores.

    Args:
        memory_size: The number of exemplars.
        replay_batch_size: Exemplars replayed in each iteration; by default as many as came in.
        reference_batches: How many random batches of 10 exemplars stand for the memory.
    """

    def __init__(
        self,
        *,
        memory_size: int = 1000,
        replay_batch_size: int | None = None,
        reference_batches: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.memory_size = check_count("memory_size", memory_size)
        if replay_batch_size is not None:
            check_count("replay_batch_size", replay_batch_size)
        self.replay_batch_size = replay_batch_size
        self.reference_batches = check_count("reference_batches", reference_batches, at_least=1)
        self.exemplars = Exemplars()
        """The notes are the scores, as they were on arrival."""

    def learn(self, x: Tensor, y: Tensor) -> None:
        old = self.exemplars
        count = len(x) if self.replay_batch_size is None else self.replay_batch_size
        for _ in range(self.iterations):
            self.descend(x, y)
            if count and len(old):
                rows = torch.randperm(len(old), device=x.device)[:count]
                self.descend(old.x[rows], old.y[rows])
        if len(old) > self.memory_size:  # carried on from a run with a larger memory
            old.keep(old.notes.argsort(stable=True)[: self.memory_size])
        if self.memory_size and self.first_pass:
            with _in_eval_mode(self.network):
                self._offer(x, y)

    def remove_class(self, index: int) -> None:
        super().remove_class(index)
        self.exemplars.remove_class(index)

    def _offer(self, x: Tensor, y: Tensor) -> None:
        old, floats = self.exemplars, self.preprocess(x)
        room = self.memory_size - len(old)
        if len(old) == 0:
            old.append(x[:room], y[:room], floats.new_full((len(x),), _FIRST_SCORE)[:room])
            return
        cosines = self._cosines_with_memory()
        if room == 0 and not cosines(floats[None], y[None]).max() < 0:
            return
        scores = cosines(floats[:, None], y[:, None]).amax(1).nan_to_num()
        if room:
            old.append(x[:room], y[:room], scores[:room])
        else:
            rows, slots = choose_replacements(old.notes, scores)
            old.x[slots], old.y[slots], old.notes[slots] = x[rows].to(old.x), y[rows], scores[rows]

    def _cosines_with_memory(self) -> Callable[[Tensor, Tensor], Tensor]:
        old = self.exemplars
        size = min(_REFERENCE_BATCH, len(old))
        batches = min(self.reference_batches, len(old) // size)
        rows = torch.randperm(len(old), device=old.y.device)[: batches * size]
        x = self.preprocess(old.x.index_select(0, rows)).unflatten(0, (batches, size))
        return cosines_with(self.network, self.loss, x, old.y[rows].view(batches, size))


@contextmanager
def _in_eval_mode(network: nn.Module) -> Iterator[None]:
    training = [module for module in network.modules() if module.training]
    network.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True
