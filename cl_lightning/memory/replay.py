"""Reservoir memories. Exemplars live on the device, as the data gave them; the bookkeeping is on the host."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cl_lightning.errors import check_count
from cl_lightning.memory.sampling import draw_groups, draw_members, occurrence, uniform_below
from cl_lightning.runtime.seeding import numpy_generator
from cl_lightning.runtime.tensors import on_device, put, take

_FREE = -1
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def equal_shares(capacity: int, present: np.ndarray) -> np.ndarray:
    """`capacity // groups` for each group that is `present`, as the published methods have it.

    Where that would leave over a tenth of the capacity empty, the rest goes to groups spread evenly over the
    order of arrival, one slot each.
    """
    groups = np.flatnonzero(present)
    share, rest = divmod(capacity, max(1, len(groups)))
    shares = np.full(len(present), share)
    if 10 * rest > capacity:
        # A fixed rank for each group, so that few of them gain or lose a slot when another arrives.
        shares[groups[(groups * _GOLDEN_RATIO % 1).argsort()[:rest]]] += 1
    return shares


class ReplayMemory(nn.Module):
    """One reservoir for each group of classes, with equal shares of `capacity`. Subclasses write `group_of`.

    An exemplar keeps its *slot* until it is replaced or removed. No operation of a training step takes
    time that grows with the capacity.
    """

    _inputs: Tensor

    def __init__(self, capacity: int, seed: int = 0) -> None:
        super().__init__()
        self.capacity = check_count("memory_size", capacity)
        self.seen = np.zeros(0, np.int64)
        """How many samples each group has been offered."""
        self.offered = 0
        """How many samples have been offered in all."""
        self._arrivals = np.zeros(0, np.int64)  # slot -> how many were offered before its exemplar
        self._sizes = np.zeros(0, np.int64)
        self._members = np.zeros((0, 0), np.int64)  # [group, place] -> slot
        self._classes = np.zeros(0, np.int64)  # slot -> class
        self._free: list[int] = []
        self._quotas = np.zeros(0, np.int64)
        self._generator = numpy_generator(seed, "memory")
        self.register_buffer("_inputs", torch.empty(0), persistent=False)

    def group_of(self, classes: np.ndarray) -> np.ndarray:
        """The reservoir that each class belongs to."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self._classes) - len(self._free)

    @property
    def nbytes(self) -> int:
        """The size of the exemplars held, with their labels."""
        return len(self) * (self._inputs[0].nbytes + self._classes.itemsize) if len(self) else 0

    def slots(self) -> np.ndarray:
        """The slots that hold an exemplar."""
        return np.flatnonzero(self._classes != _FREE)

    def classes_in(self, slots: np.ndarray) -> np.ndarray:
        """The class of the exemplar in each slot, on the host."""
        return self._classes[slots]

    def arrivals(self, slots: np.ndarray) -> np.ndarray:
        """For each exemplar, how many samples had been offered before it."""
        return self._arrivals[slots]

    def samples_behind(self, slots: np.ndarray) -> np.ndarray:
        """How many samples of the stream each exemplar stands for."""
        groups = self.group_of(self._classes[slots])
        return self.seen[groups] / self._sizes[groups]

    def get(self, slots: np.ndarray) -> tuple[Tensor, Tensor]:
        """The inputs and classes in `slots`."""
        return take(self._inputs, slots), on_device(self._classes[slots], self._inputs.device)

    def draw(self, count: int) -> np.ndarray:
        """Up to `count` distinct slots: for each a group, uniformly, and then one of its exemplars."""
        count = min(count, len(self))
        if count == 0:
            return np.zeros(0, np.int64)
        groups = draw_groups(self._sizes, count, self._generator)
        return self._members[groups, draw_members(groups, self._sizes, self._generator)]

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """The inputs and classes of up to `count` exemplars, chosen by `draw`."""
        return self.get(self.draw(count))

    def add(self, x: Tensor, y: Tensor | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Offer a batch, as if one sample at a time. Returns the rows that were stored, and their slots."""
        classes = y.cpu().numpy() if isinstance(y, Tensor) else y
        groups = self.group_of(classes)
        offered = np.bincount(groups, minlength=len(self.seen))
        if len(offered) > len(self.seen) or not self.seen[groups].all():
            self._share_out(offered)
        earlier = occurrence(groups)
        next_place = self._sizes[groups] + earlier
        quotas = self._quotas[groups]
        has_room = next_place < quotas
        lottery = uniform_below(self.seen[groups] + earlier + 1, self._generator)
        places = np.where(has_room, next_place, lottery)
        self.seen += offered
        if has_room.any():
            self._occupy(groups[has_room], places[has_room], x)
        rows = np.flatnonzero(places < quotas)
        slots = self._members[groups[rows], places[rows]]
        if len(set(slots.tolist())) < len(slots):
            latest = occurrence(slots[::-1])[::-1] == 0
            rows, slots = rows[latest], slots[latest]
        if len(rows):
            inputs = self._inputs
            put(inputs, slots, take(x, rows).to(inputs))
            self._classes[slots] = classes[rows]
            self._arrivals[slots] = self.offered + rows
        self.offered += len(classes)
        return rows, slots

    def remove(self, slots: np.ndarray) -> None:
        """Drop exemplars. Their groups fill up again from the next samples offered."""
        slots = np.intersect1d(slots, self.slots())
        for group in np.unique(self.group_of(self._classes[slots])):
            members = self._members[group, : self._sizes[group]]
            kept = members[~np.isin(members, slots)]
            self._members[group, : len(kept)] = kept
            self._sizes[group] = len(kept)
        self._classes[slots] = _FREE
        self._free += slots.tolist()

    def retract(self, slots: np.ndarray) -> None:
        """Drop exemplars as if the samples that they stand for had never been offered."""
        counts = np.bincount(self.group_of(self._classes[slots]), self.samples_behind(slots), len(self.seen))
        self.seen = np.maximum(self.seen - counts.round().astype(np.int64), self.seen > 0)
        self.remove(slots)

    def move(self, slots: np.ndarray, index: int) -> np.ndarray:
        """Give exemplars the class `index`, as if the samples that they stand for had always had it.

        They get their share of that class's reservoir. Returns the slots of those that are kept.
        """
        group = int(self.group_of(np.array([index]))[0])
        if group >= len(self.seen) or not self.seen[group]:
            self._share_out(np.bincount([group], minlength=len(self.seen)))
            self.seen[group] = 1
        slots = self._generator.permutation(np.intersect1d(slots, self.slots()))
        if len(slots) == 0:
            return slots
        moved = round(self.samples_behind(slots).sum())
        self.retract(slots)  # which leaves their inputs in place
        self.seen[group] += moved
        room = self._quotas[group] - self._sizes[group]
        kept = slots[: max(room, math.ceil(self._quotas[group] * moved / self.seen[group]))]
        if len(kept) > room:
            self.remove(
                self._generator.permutation(self._members[group, : self._sizes[group]])[: len(kept) - room]
            )
        self._free = [*np.setdiff1d(self._free, kept).tolist(), *kept.tolist()]  # the last are taken first
        self._occupy(np.full(len(kept), group), self._sizes[group] + np.arange(len(kept)), self._inputs)
        self._classes[kept] = index
        return kept

    def remove_class(self, index: int) -> None:
        """Drop every exemplar of a class."""
        self.remove(np.flatnonzero(self._classes == index))

    def _share_out(self, offered: np.ndarray) -> None:
        """Divide the capacity anew, among the groups seen before and those now `offered`."""
        new = len(offered) - len(self.seen)
        self.seen, self._sizes = np.pad(self.seen, (0, new)), np.pad(self._sizes, (0, new))
        self._quotas = equal_shares(self.capacity, self.seen + offered > 0)
        for group in np.flatnonzero(self._sizes > self._quotas):
            members = self._members[group, : self._sizes[group]]
            self.remove(self._generator.permutation(members)[self._quotas[group] :])
        self._members = np.pad(self._members[:, : self._quotas.max(initial=0)], ((0, new), (0, 0)))

    def _occupy(self, groups: np.ndarray, places: np.ndarray, like: Tensor) -> None:
        """Give each (group, place) a free slot. Storage doubles as needed, so a huge capacity is free."""
        if (missing := len(groups) - len(self._free)) > 0:
            held = len(self._classes)
            extra = min(self.capacity - held, max(held, missing))
            blank = like.new_zeros(extra, *like.shape[1:])
            self._inputs = torch.cat([self._inputs, blank.to(self._inputs)]) if held else blank
            self._classes = np.pad(self._classes, (0, extra), constant_values=_FREE)
            self._arrivals = np.pad(self._arrivals, (0, extra))
            self._free[:0] = range(held + extra - 1, held - 1, -1)
        if (short := places.max() + 1 - self._members.shape[1]) > 0:
            self._members = np.pad(self._members, ((0, 0), (0, max(short, self._members.shape[1]))))
        self._members[groups, places] = self._free[: -len(groups) - 1 : -1]
        del self._free[-len(groups) :]
        self._sizes += np.bincount(groups, minlength=len(self._sizes))

    def get_extra_state(self) -> dict[str, Any]:
        in_use = np.arange(self._members.shape[1]) < self._sizes[:, None]
        return {
            # Only the slots in use: what was removed must not live on in a checkpoint.
            "inputs": take(self._inputs, self.slots()).cpu(),
            "classes": torch.tensor(self._classes),
            "members": torch.tensor(self._members[in_use]),
            "sizes": torch.tensor(self._sizes),
            "seen": torch.tensor(self.seen),
            "arrivals": torch.tensor(self._arrivals),
            "offered": self.offered,
            "free": torch.tensor(self._free, dtype=torch.long),
            "generator": self._generator.bit_generator.state,
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._classes, self._sizes, self.seen, self._arrivals = (
            state[name].cpu().numpy().copy() for name in ("classes", "sizes", "seen", "arrivals")
        )
        self.offered = state["offered"]
        in_use = np.arange(self._sizes.max(initial=0)) < self._sizes[:, None]
        self._members = np.zeros(in_use.shape, np.int64)
        self._members[in_use] = state["members"].cpu().numpy()
        self._free = state["free"].tolist()
        self._generator.bit_generator.state = state["generator"]
        inputs = state["inputs"].to(self._inputs.device)
        self._inputs = inputs.new_zeros(len(self._classes), *inputs.shape[1:])
        self._inputs[on_device(self.slots(), inputs.device)] = inputs
        self._share_out(np.zeros_like(self.seen))  # the capacity may be another than it was


class ReservoirMemory(ReplayMemory):
    """A uniform sample of the whole stream."""

    def group_of(self, classes: np.ndarray) -> np.ndarray:
        return np.zeros_like(classes)


class ClassBalancedMemory(ReplayMemory):
    """A uniform sample of each class, with `equal_shares` of the capacity, replayed equally often."""

    def group_of(self, classes: np.ndarray) -> np.ndarray:
        return classes

    def remove_class(self, index: int) -> None:
        super().remove_class(index)
        if index < len(self.seen):
            self.seen[index] = 0
            self._share_out(np.zeros_like(self.seen))
