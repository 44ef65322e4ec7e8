"""UNCOVER for a replay memory: find the exemplars whose label the stream has since revised."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cl_lightning.errors import check_count, check_number
from cl_lightning.memory.replay import ReplayMemory
from cl_lightning.memory.uncover_thresholds import THRESHOLDS
from cl_lightning.memory.uncover_verdict import Exemplars, Limits, Window, judge
from cl_lightning.runtime.tensors import on_device, put, take

_NOBODY = -1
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
    going to another class, `judge` decides between a revision and classes that are only alike.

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
    revised_arrivals: Tensor
    """Identifies the exemplars whose class comes from a revision, and not from the stream."""

    def __init__(self, window: int, min_evidence: int, max_separability: float, max_blur: float) -> None:
        super().__init__()
        self.min_evidence = check_count("min_evidence", min_evidence, at_least=1)
        shortest = max(3 * THRESHOLDS.block_size, self.min_evidence)
        self.window = check_count("window", window, at_least=shortest)
        self.max_separability = check_number("max_separability", max_separability, at_least=0.5)
        self.max_blur = check_number("max_blur", max_blur, at_least=0)
        for name in ("recent", "exemplars"):
            self.register_buffer(name, torch.empty(0))
        for name in (*_WINDOW[1:], "exemplar_arrivals", "revised_arrivals"):
            self.register_buffer(name, torch.empty(0, dtype=torch.long))
        self._waiting: list[tuple[Tensor, Tensor]] = []  # the batches that do not yet make a block

    def observe(
        self, memory: ReplayMemory, x: Tensor, y: Tensor, space: Space, last: bool = False
    ) -> Iterator[Revision]:
        """See a batch before it is offered to `memory`. Act on each revision before asking for the next.

        `last` says that no more samples are coming for now, so that nothing is left undecided.
        """
        self._waiting.append((x, y))
        waiting = sum(classes.shape[0] for _, classes in self._waiting)
        if waiting < THRESHOLDS.block_size and not last:
            return
        clock = memory.offered + len(y) - waiting
        (x, y), self._waiting = self._joined(x.device), []
        if len(memory) == 0:
            return
        blocks = max(1, waiting // THRESHOLDS.block_size)
        parts = zip(x.tensor_split(blocks), y.tensor_split(blocks), strict=True)
        for block, (block_x, block_y) in enumerate(parts, start=1):
            arrivals, clock = np.arange(clock, clock + len(block_y)), clock + len(block_y)
            for correction in self._take_in(memory, block_x, block_y, arrivals, space):
                yield self._noted(memory, correction)
            for old, new in self._suspects(math.inf if last and block == blocks else arrivals[-1]):
                revision = self._examine(memory, old, new, space)
                self.recent_votes[(self.recent_votes == old) & (self.recent_y == new)] = _NOBODY
                if revision is not None:
                    yield self._noted(memory, revision)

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

    # `revised_arrivals` is saved only if there are any, so a checkpoint without it is complete.

    def _save_to_state_dict(self, destination: Any, prefix: str, *args: Any, **kwargs: Any) -> None:
        super()._save_to_state_dict(destination, prefix, *args, **kwargs)
        if len(self.revised_arrivals) == 0:
            del destination[f"{prefix}revised_arrivals"]

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any) -> None:
        if (key := f"{prefix}revised_arrivals") not in state_dict:
            self.revised_arrivals = state_dict[key] = self.revised_arrivals[:0]
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _noted(self, memory: ReplayMemory, revision: Revision) -> Revision:
        still_held = np.intersect1d(self.revised_arrivals.cpu().numpy(), memory.arrivals(memory.slots()))
        revised = np.union1d(still_held, memory.arrivals(revision.stale))
        self.revised_arrivals = on_device(revised, self.revised_arrivals.device)
        return revision

    def _joined(self, device: torch.device) -> tuple[Tensor, Tensor]:
        x, y = (torch.cat([part.to(device) for part in parts]) for parts in zip(*self._waiting, strict=True))
        return x, y

    @torch.no_grad()
    def _take_in(
        self, memory: ReplayMemory, x: Tensor, y: Tensor, arrivals: np.ndarray, space: Space
    ) -> list[Revision]:
        """Move a block into the window, with its votes. Returns the exemplars that it corrects."""
        slots = memory.slots()
        slots = slots[slots % max(1, len(slots) // THRESHOLDS.electorate) == 0]
        slots = slots[memory.arrivals(slots) < arrivals[0]]
        kept = self._describe(memory, slots, x, space) if space.images else x
        classes, votes, copies = y.cpu().numpy(), np.full(len(y), _NOBODY), []
        if len(slots):
            exemplars, points = self._compare(memory, slots, kept, space)
            rows, voters = _disputed(exemplars, points, memory.classes_in(slots), classes)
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
        put(self.exemplars, changed, features[len(x) :])
        known[changed] = memory.arrivals(changed)
        self.exemplar_arrivals = on_device(known, x.device)
        return features[: len(x)]

    def _compare(self, memory: ReplayMemory, slots: np.ndarray, kept: Tensor, space: Space) -> list[Tensor]:
        """The exemplars in `slots`, and samples as the window keeps them, as points of one space."""
        if space.images:
            return [take(self.exemplars, slots), kept]
        points = space.describe(torch.cat([memory.get(slots)[0].to(kept), kept]))
        # Scaling keeps one wide column from deciding alone, and centring keeps float32 distances exact.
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
        longest_wait = self.window - THRESHOLDS.block_size - THRESHOLDS.window_reserve
        due = now - min(int(THRESHOLDS.waiting_share_of_window * self.window), longest_wait)
        return [
            pair
            for pair, times in cases.items()
            if len(times) >= self.min_evidence
            and times[int(THRESHOLDS.early_share_of_evidence * len(times))] <= due
        ]

    @torch.no_grad()
    def _examine(self, memory: ReplayMemory, old: int, new: int, space: Space) -> Revision | None:
        slots = memory.slots()
        if space.images:
            self._describe(memory, slots, memory.get(slots[:1])[0], space)
        exemplars, recent = (part.float().cpu() for part in self._compare(memory, slots, self.recent, space))
        stored_y, stored_at, weights = (
            torch.from_numpy(of(slots)) for of in (memory.classes_in, memory.arrivals, memory.samples_behind)
        )
        revised = torch.isin(stored_at, self.revised_arrivals.cpu())
        stored = Exemplars(exemplars, stored_y, stored_at, weights, revised)
        window = Window(recent, self.recent_y.cpu(), self.recent_arrivals.cpu(), self.recent_votes.cpu())
        limits = Limits(self.min_evidence, self.max_separability, self.max_blur)
        stale, doubtful = judge(stored, window, old, new, limits)
        return Revision(old, new, slots[stale.numpy()], slots[doubtful.numpy()]) if stale.any() else None


def _disputed(
    exemplars: Tensor, points: Tensor, stored_y: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The points whose nearest exemplar has another class, and for each its voters, the nearest first."""
    distances = torch.addmm(
        torch.linalg.vector_norm(exemplars, dim=1) ** 2, points, exemplars.T, alpha=-2
    ).cpu()
    rows = np.flatnonzero(stored_y[distances.numpy().argmin(1)] != y)
    voters = min(THRESHOLDS.voters, len(exemplars))
    return rows, take(distances, rows).topk(voters, largest=False).indices.numpy()


def _majority(classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row of voters, the class that holds a clear majority of the weight, if one does."""
    support = ((classes[:, :, None] == classes[:, None]) * weights[:, None]).sum(2)
    winners = classes[np.arange(len(classes)), support.argmax(1)]
    return np.where(support.max(1) >= THRESHOLDS.majority * weights.sum(1), winners, _NOBODY)


def _corrected_copies(
    memory: ReplayMemory, nearest: np.ndarray, x: Tensor, new: np.ndarray, images: bool
) -> list[Revision]:
    """A sample that comes again under another label corrects its exemplar, and needs no more evidence."""
    old = memory.classes_in(nearest)
    stored, x = memory.get(nearest)[0].flatten(1), x.flatten(1)
    if images:
        same = (stored == x).all(1)
    else:
        same = stored.float().isclose(x.float(), atol=THRESHOLDS.copy_tolerance, equal_nan=True).all(1)
        same &= (x % 1 > 0).sum(1) >= THRESHOLDS.fractions_of_a_unique_row
    rows = np.flatnonzero(same.cpu().numpy() & (old != new))
    slots: dict[tuple[int, int], list[int]] = {}
    for row in rows:
        slots.setdefault((int(old[row]), int(new[row])), []).append(nearest[row])
    return [Revision(*pair, np.unique(found), nearest[:0]) for pair, found in slots.items()]
