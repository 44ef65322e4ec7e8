"""UNCOVER for a replay memory: find the exemplars whose label the stream has since revised."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cl_lightning.errors import check_count, check_number
from cl_lightning.memory.replay import ReplayMemory
from cl_lightning.memory.uncover_region import shared_region
from cl_lightning.runtime.tensors import on_device, take

_BLOCK = 50
_ELECTORATE = 650  # of a memory that is n times as large, only every nth exemplar votes
_VOTERS = 5
_MAJORITY = 0.75
_NOBODY = -1
_FRACTIONS_OF_A_UNIQUE_ROW = 4
_SURE, _LIKELY, _DOUBTFUL = 0.8, 0.6, 0.4  # how deep in a region an exemplar lies
_WINDOW = ("recent", "recent_y", "recent_votes", "recent_arrivals")


class Space(NamedTuple):
    """Where samples are compared."""

    describe: Callable[[Tensor], Tensor]
    """From inputs, as the data gave them, to features."""
    images: bool
    """Images are described once. Other inputs are kept and described afresh, as their scaling may move."""


class Revision(NamedTuple):
    """The exemplars of class `old` that lie where the stream now says `new`."""

    old: int
    new: int
    stale: np.ndarray
    """Slots that are surely among them."""
    doubtful: np.ndarray
    """Slots at the region's edge, for which neither label is safe."""


class RevisionDetector(nn.Module):
    """Watches a stream beside a memory. It draws no random numbers and never changes the memory.

    Every 50 samples, each one's nearest exemplars vote on its class, which is cheap. Where the votes keep
    going to another class, `shared_region` decides between a revision and classes that are only alike.

    Args:
        window: How many of the latest samples are remembered. A revision is judged when it is about two
            thirds of this old, or when the stream ends.
        min_evidence: How many of them must contradict the memory.
        max_separability: The limit on `Region.separability`. Lower is more cautious.
        max_blur: The limit on `Region.blur`. Lower is more cautious.
    """

    recent: Tensor
    recent_y: Tensor
    recent_votes: Tensor
    recent_arrivals: Tensor
    exemplars: Tensor
    exemplar_arrivals: Tensor

    def __init__(self, window: int, min_evidence: int, max_separability: float, max_blur: float) -> None:
        super().__init__()
        self.min_evidence = check_count("min_evidence", min_evidence, at_least=1)
        self.window = check_count("window", window, at_least=max(3 * _BLOCK, self.min_evidence))
        self.max_separability = check_number("max_separability", max_separability, at_least=0.5)
        self.max_blur = check_number("max_blur", max_blur, at_least=0)
        for name in ("recent", "exemplars"):
            self.register_buffer(name, torch.empty(0))
        for name in ("recent_y", "recent_votes", "recent_arrivals", "exemplar_arrivals"):
            self.register_buffer(name, torch.empty(0, dtype=torch.long))
        self._waiting: list[tuple[Tensor, Tensor]] = []  # the batches that do not yet make a block

    def __setattr__(self, name: str, value: Any) -> None:
        # Buffers are replaced for every block, and nn.Module's checks on them add up to a tenth of the work.
        if name in self.__dict__.get("_buffers", ()):
            self._buffers[name] = value
        else:
            super().__setattr__(name, value)

    def observe(
        self, memory: ReplayMemory, x: Tensor, y: Tensor, space: Space, last: bool = False
    ) -> Iterator[Revision]:
        """See a batch before it is offered to `memory`. Act on each revision before asking for the next.

        `last` says that no more samples are coming for now, so that nothing is left undecided.
        """
        self._waiting.append((x, y))
        waiting = sum(classes.shape[0] for _, classes in self._waiting)
        if waiting < _BLOCK and not last:
            return
        clock = memory.offered + len(y) - waiting
        (x, y), self._waiting = self._joined(x.device), []
        if len(memory) == 0:
            return
        blocks = max(1, waiting // _BLOCK)
        parts = zip(x.tensor_split(blocks), y.tensor_split(blocks), strict=True)
        for block, (block_x, block_y) in enumerate(parts, start=1):
            arrivals, clock = np.arange(clock, clock + len(block_y)), clock + len(block_y)
            yield from self._take_in(memory, block_x, block_y, arrivals, space)
            for old, new in self._suspects(math.inf if last and block == blocks else arrivals[-1]):
                revision = self._examine(memory, old, new, space)
                self.recent_votes[(self.recent_votes == old) & (self.recent_y == new)] = _NOBODY
                if revision is not None:
                    yield revision

    def remove_class(self, index: int) -> None:
        """Drop what is held on a class."""
        self._waiting = [(x[y != index], y[y != index]) for x, y in self._waiting]
        recent = self.recent_y != index
        for name in _WINDOW:
            setattr(self, name, getattr(self, name)[recent])
        self.recent_votes[self.recent_votes == index] = _NOBODY
        self.exemplars.zero_()  # the descriptions of those that remain are made anew
        self.exemplar_arrivals.fill_(_NOBODY)

    def get_extra_state(self) -> list[Tensor]:
        return list(self._joined(torch.device("cpu"))) if self._waiting else []

    def set_extra_state(self, state: list[Tensor]) -> None:
        self._waiting = [(state[0], state[1])] if state else []

    def _joined(self, device: torch.device) -> tuple[Tensor, Tensor]:
        x, y = (torch.cat([part.to(device) for part in parts]) for parts in zip(*self._waiting, strict=True))
        return x, y

    @torch.no_grad()
    def _take_in(
        self, memory: ReplayMemory, x: Tensor, y: Tensor, arrivals: np.ndarray, space: Space
    ) -> list[Revision]:
        """Move a block into the window, with its votes. Returns the exemplars that it corrects."""
        slots = memory.slots()
        slots = slots[slots % max(1, len(slots) // _ELECTORATE) == 0]
        slots = slots[memory.arrivals(slots) < arrivals[0]]
        kept = self._describe(memory, slots, x, space) if space.images else x
        classes, votes, copies = y.cpu().numpy(), np.full(len(y), _NOBODY), []
        if len(slots):
            exemplars, points = self._compare(memory, slots, kept, space)
            rows, voters = _strangers(exemplars, points, memory.classes_in(slots), classes)
            votes[rows] = _majority(memory.classes_in(slots[voters]), memory.samples_behind(slots[voters]))
            if len(rows):
                copies = _corrected_copies(
                    memory, slots[voters[:, 0]], take(x, rows), classes[rows], space.images
                )
        block = (kept, y, on_device(votes, y.device), on_device(arrivals, y.device))
        for name, new in zip(_WINDOW, block, strict=True):
            setattr(self, name, torch.cat([getattr(self, name).to(new)[len(new) - self.window :], new]))
        return copies

    def _describe(self, memory: ReplayMemory, slots: np.ndarray, x: Tensor, space: Space) -> Tensor:
        """The features of `x`. Those of the exemplars in `slots` are brought up to date in the same pass."""
        known = self.exemplar_arrivals.cpu().numpy()
        known = np.concatenate([known, np.full(max(0, slots.max(initial=0) + 1 - len(known)), _NOBODY)])
        changed = slots[known[slots] != memory.arrivals(slots)]
        features = space.describe(torch.cat([x, memory.get(changed)[0].to(x)]))
        if (missing := len(known) - len(self.exemplars)) > 0:
            blank = features.new_zeros(missing, features.shape[1])
            self.exemplars = torch.cat([self.exemplars.to(blank), blank])
        self.exemplars.index_copy_(0, on_device(changed, x.device), features[len(x) :])
        known[changed] = memory.arrivals(changed)
        self.exemplar_arrivals = on_device(known, x.device)
        return features[: len(x)]

    def _compare(self, memory: ReplayMemory, slots: np.ndarray, kept: Tensor, space: Space) -> list[Tensor]:
        """The exemplars in `slots`, and samples as the window keeps them, as points of one space."""
        if space.images:
            return [take(self.exemplars, slots), kept]
        points = space.describe(torch.cat([memory.get(slots)[0].to(kept), kept]))
        # Unscaled, one column could decide alone; uncentred, float32 could lose the distances.
        points = (points - points.mean(0)) / (points.amax(0) - points.amin(0)).clamp(min=1)
        return list(points.split([len(slots), len(kept)]))

    def _suspects(self, now: float) -> list[tuple[int, int]]:
        """The pairs (voted class, true class) with enough cases, a quarter of which are old enough."""
        votes, y, arrivals = (
            part.cpu().numpy() for part in (self.recent_votes, self.recent_y, self.recent_arrivals)
        )
        cases: dict[tuple[int, int], list[int]] = {}
        for row in np.flatnonzero((votes != _NOBODY) & (votes != y)).tolist():
            cases.setdefault((int(votes[row]), int(y[row])), []).append(arrivals[row])
        ripe = now - min(2 * self.window // 3, self.window - _BLOCK - 25)
        return [
            pair
            for pair, times in cases.items()
            if len(times) >= self.min_evidence and times[len(times) // 4] <= ripe
        ]

    @torch.no_grad()
    def _examine(self, memory: ReplayMemory, old: int, new: int, space: Space) -> Revision | None:
        slots = memory.slots()
        if space.images:
            self._describe(memory, slots, memory.get(slots[:1])[0], space)
        exemplars, recent = (part.float().cpu() for part in self._compare(memory, slots, self.recent, space))
        y, votes, arrivals = (part.cpu() for part in (self.recent_y, self.recent_votes, self.recent_arrivals))
        stored_y, stored_at = (
            torch.from_numpy(memory.classes_in(slots)),
            torch.from_numpy(memory.arrivals(slots)),
        )

        fresh = (y == new) & _not_outvoted(recent, y)
        against = fresh & (votes == old)
        if against.sum() < self.min_evidence:
            return None
        onset = arrivals[against][0]
        # A sample of the window may be an exemplar too. Only one of the two takes part.
        earlier, later = stored_at < onset, arrivals >= onset
        points = torch.cat([exemplars, recent])
        region = shared_region(
            points,
            old=torch.cat([earlier & (stored_y == old), torch.zeros_like(later)]),
            fresh=torch.cat([torch.zeros_like(earlier), later & fresh]),
            others=torch.cat([earlier & (stored_y != old), later & (y != new)]),
            max_separability=self.max_separability,
            max_blur=self.max_blur,
        )
        if region is None:
            return None
        stored, inside = region.membership[: len(slots)], region.membership[len(slots) :] > 0.5
        start = _takeover(y[inside] == new)
        if start is None or against[inside][start:].sum() < self.min_evidence:
            return None
        depth, is_old = (stored * (stored_at < arrivals[inside][start])).numpy(), (stored_y == old).numpy()
        held = memory.samples_behind(slots) * (depth > _LIKELY)
        if held[is_old].sum() <= held[~is_old & (stored_y != new).numpy()].sum():  # not its region to lose
            return None
        stale, doubtful = (
            slots[is_old & (depth > _SURE)],
            slots[is_old & (depth > _DOUBTFUL) & (depth <= _SURE)],
        )
        # Where two classes only touch, the region is all edge.
        return Revision(old, new, stale, doubtful) if len(stale) >= len(doubtful) else None


def _strangers(
    exemplars: Tensor, points: Tensor, stored_y: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The points whose nearest exemplar has another class, and for each its voters, the nearest first."""
    distances = torch.addmm(
        torch.linalg.vector_norm(exemplars, dim=1) ** 2, points, exemplars.T, alpha=-2
    ).cpu()
    rows = np.flatnonzero(stored_y[distances.numpy().argmin(1)] != y)
    return rows, take(distances, rows).topk(min(_VOTERS, len(exemplars)), largest=False).indices.numpy()


def _majority(classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row of voters, the class that holds most of the weight by far, if one does."""
    support = ((classes[:, :, None] == classes[:, None]) * weights[:, None]).sum(2)
    winners = classes[np.arange(len(classes)), support.argmax(1)]
    return np.where(support.max(1) >= _MAJORITY * weights.sum(1), winners, _NOBODY)


def _corrected_copies(
    memory: ReplayMemory, nearest: np.ndarray, x: Tensor, new: np.ndarray, images: bool
) -> list[Revision]:
    """A sample that comes again under another label corrects its exemplar, and needs no more evidence."""
    old = memory.classes_in(nearest)
    stored, x = memory.get(nearest)[0].flatten(1), x.flatten(1)
    if images:
        same = (stored == x).all(1)
    else:  # Frozen features vary in their last bits; rows of a few counts or categories recur by chance.
        same = stored.float().isclose(x.float(), atol=1e-5, equal_nan=True).all(1)
        same &= (x % 1 > 0).sum(1) >= _FRACTIONS_OF_A_UNIQUE_ROW
    rows = np.flatnonzero(same.cpu().numpy() & (old != new))
    slots: dict[tuple[int, int], list[int]] = {}
    for row in rows:
        slots.setdefault((int(old[row]), int(new[row])), []).append(nearest[row])
    return [Revision(*pair, np.unique(found), nearest[:0]) for pair, found in slots.items()]


def _not_outvoted(points: Tensor, y: Tensor) -> Tensor:
    """Which samples share their class with enough of their neighbours not to be taken for label noise."""
    centred = points - points.mean(0)
    nearest = torch.cdist(centred, centred).topk(min(_VOTERS + 1, len(y)), largest=False).indices
    return (y[nearest] == y[:, None]).float().mean(1) >= 0.5


def _takeover(says_new: Tensor) -> int | None:
    """Where, among a region's samples in order, the new class took over for good; None if it has not."""
    lead_from_here = (says_new.float() - _MAJORITY).flip(0).cumsum(0).flip(0)
    return int(lead_from_here.argmax()) if (lead_from_here > 0).any() else None
