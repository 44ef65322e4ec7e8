"""The stored samples, as a value: every change returns a new store and leaves the old one readable."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cl_lightning.ledger._arrays import luck
from cl_lightning.ledger._rows import Rows

COLUMNS = ("serials", "updates", "given", "labels", "votes", "live")
"""The numeric columns of a store, which are saved as they are."""

_MOST_RECENT = 300


class Changes(NamedTuple):
    """How the live rows of two stores differ, as slots."""

    removed: np.ndarray
    """In the earlier store."""
    added: np.ndarray
    relabelled: np.ndarray
    earlier_labels: np.ndarray
    """Of the relabelled rows."""

    @property
    def size(self) -> int:
        return len(self.removed) + len(self.added) + len(self.relabelled)


@dataclass(frozen=True, eq=False)
class Store:
    """Rows in order of arrival. A row's slot is its place in these arrays, and its serial never changes."""

    rows: Rows
    ids: np.ndarray
    keys: np.ndarray
    """A hash of each id, to find it quickly. It differs between processes."""
    serials: np.ndarray
    updates: np.ndarray
    """The number of the update that brought each row."""
    given: np.ndarray
    """The code of the label that it came with."""
    labels: np.ndarray
    """The code of the label that it has now."""
    votes: np.ndarray
    """The label that its neighbours had when it came, or -1."""
    live: np.ndarray
    """False for a row that a later one with its id has replaced. It is kept for `undo`."""
    room: Rows | None = None
    """Longer arrays that begin with `rows`, so that adding a row does not copy the others."""

    @classmethod
    def of(cls, rows: Rows, ids: np.ndarray, labels: np.ndarray, first_serial: int, update: int) -> "Store":
        count = len(rows)
        serials = np.arange(first_serial, first_serial + count)
        updates, votes = np.full(count, update, np.int32), np.full(count, -1, np.int32)
        return cls(rows, ids, keys_of(ids), serials, updates, labels, labels, votes, np.ones(count, bool))

    @cached_property
    def slots(self) -> np.ndarray:
        """Of the live rows."""
        return np.flatnonzero(self.live)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of live rows, by label code."""
        return np.bincount(self.labels[self.live])

    def extended(self, more: "Store") -> "Store":
        """With further rows. Only one store may grow into a `room`: a copy must do without it."""
        size, total = len(self.rows), len(self.rows) + len(more.rows)
        room = self.room
        if room is None or len(room) < total:
            room = Rows.of_parts(
                [np.empty((total + total // 2, *part.shape[1:]), part.dtype) for part in more.rows.parts]
            )
            for target, part in zip(room.parts, self.rows.parts, strict=True):
                target[:size] = part
        for target, part in zip(room.parts, more.rows.parts, strict=True):
            target[size:total] = part
        columns = {
            name: np.concatenate([getattr(self, name), getattr(more, name)])
            for name in ("ids", "keys", *COLUMNS)
        }
        return Store(room[:total], **columns, room=room)

    def select(self, which: Any) -> "Store":
        return Store(**{name: getattr(self, name)[which] for name in ("rows", "ids", "keys", *COLUMNS)})

    def with_values(self, column: str, slots: np.ndarray, values: Any) -> "Store":
        changed = getattr(self, column).copy()
        changed[slots] = values
        return replace(self, **{column: changed})

    def versions(self, ids: Any) -> np.ndarray:
        """The slots of all rows with these ids, the replaced ones included."""
        wanted = set(map(str, ids))
        slots = np.flatnonzero(np.isin(self.keys, keys_of(wanted)))
        return slots[np.fromiter((str(found) in wanted for found in self.ids[slots]), bool, len(slots))]

    def locate(self, serials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slots of those serials that are still stored, and a mask of which these are."""
        slots = np.searchsorted(self.serials, serials)
        found = slots < len(self.serials)
        found[found] = self.serials[slots[found]] == serials[found]
        return slots[found], found

    def live_slots(self, serials: np.ndarray) -> np.ndarray:
        slots = self.locate(serials)[0]
        return slots[self.live[slots]]

    def changes_since(self, earlier: "Store") -> Changes:
        before, size = np.where(earlier.live, earlier.labels, -1), len(earlier.serials)
        then = np.full(len(self.serials), -1, np.int32)
        if size and size <= len(self.serials) and self.serials[size - 1] == earlier.serials[-1]:
            then[:size], remains = before, self.live[:size]  # no slot has moved
        else:
            slots, remains = self.locate(earlier.serials)
            then[slots] = before[remains]
            remains[remains] = self.live[slots]
        relabelled = np.flatnonzero(self.live & (then >= 0) & (then != self.labels))
        removed, added = np.flatnonzero(earlier.live & ~remains), np.flatnonzero(self.live & (then < 0))
        return Changes(removed, added, relabelled, then[relabelled])

    def limited(self, size: int) -> "Store":
        """With at most `size` live rows, shared evenly among the labels, and as many replaced ones.

        A label keeps a fair sample of its rows. Up to a quarter of its share goes to rows that have just
        come, which are the evidence for revisions.
        """
        slots, replaced = self.slots, np.flatnonzero(~self.live)
        if len(slots) <= size and len(replaced) <= size:
            return self
        labels, serials = self.labels[slots], self.serials[slots]
        share = max(1, size // int(np.count_nonzero(self.counts)))
        recent = (serials > self.serials[-1] - _MOST_RECENT) & (_ranks(labels, -serials) < share // 4)
        priority = np.where(recent, -1, luck(serials).astype(np.int64))
        kept = slots[np.lexsort((priority, _ranks(labels, priority)))[:size]]
        replaced = replaced[np.isin(self.keys[replaced], self.keys[kept])]
        return self.select(np.sort(np.concatenate([kept, replaced[max(0, len(replaced) - size) :]])))


def keys_of(ids: Any) -> np.ndarray:
    """5 and "5" are one id, since a file cannot tell them apart."""
    return np.fromiter((hash(str(one)) for one in ids), np.int64, len(ids))


def _ranks(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The rank of each value within its group, from 0."""
    order = np.lexsort((values, groups))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
