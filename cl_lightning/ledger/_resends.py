"""Which rows of a delivery are stored samples, sent again?

An id says so. Without one, an equal row may be a retried job or a growing export, or it may merely recur, as
rows with few columns do. Equal rows count as sent again if chance cannot explain so many of them.
"""

from collections.abc import Callable, Sequence
from itertools import islice, takewhile
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtrc

from cl_lightning.ledger._arrays import objects, prints_of, ranks
from cl_lightning.ledger._checks import id_key, is_made_up
from cl_lightning.ledger._rows import Rows
from cl_lightning.ledger._state import State

_CHANCE_OF_OVERLAP, _CHANCE_OF_ORDER = 0.01, 1e-6
_RECENT_UPDATES = 100


class Likeness(NamedTuple):
    """How a delivery's rows are compared with the stored ones."""

    content: Callable[[Rows], np.ndarray] = lambda rows: rows.prints
    """A hash for each row."""
    marks: Callable[[Rows], np.ndarray] = lambda rows: np.zeros(len(rows), np.uint64)
    """A hash of what is not learned from, yet tells samples without ids apart, such as a row's number."""
    agree: Callable[[Rows, Rows], np.ndarray] = lambda stored, new: np.ones(len(new), bool)
    """Whether rows with the same `content` also agree in what that leaves out."""
    completed: Callable[[Rows, Rows], Rows] = lambda stored, new: stored
    """Stored rows with what they lacked, taken from the same rows sent again."""


class Recognised(NamedTuple):
    slots: np.ndarray
    """For each row, the stored one that it is a version of, or -1."""
    same: np.ndarray
    """Whether it has that row's content."""
    spent: np.ndarray
    """Whether it came in the same delivery before, and has been dropped or replaced since."""
    digest: int


def recognise(
    state: State, rows: Rows, labels: Sequence[Any], ids: Sequence[Any], likeness: Likeness
) -> Recognised:
    """`ids` are all None, or none is."""
    store, named = state.store, ids[0] is not None
    content = likeness.content(rows)
    keys = content + (prints_of(objects(map(id_key, ids))) if named else likeness.marks(rows))
    digests = np.cumsum(prints_of(keys, objects(labels), np.arange(len(rows))))
    slots = store.find(ids) if named else np.full(len(rows), -1)
    repeated = _repeated_start(state, digests)
    if len(store.slots) and (slots < 0).any():
        stored = likeness.content(store.rows)
        if not named and _chance_of(content[:repeated], stored[store.slots]) > _CHANCE_OF_ORDER:
            repeated = 0
        _pair_by_content(state, rows, labels, ids, slots, (stored, content), likeness, repeated)
    is_live = np.append(store.live, False)[slots]
    same = is_live.copy()
    if is_live.any():
        earlier = store.rows[slots[is_live]]
        same[is_live] = (likeness.content(earlier) == content[is_live]) & likeness.agree(
            earlier, rows[is_live]
        )
    return Recognised(slots, same, ~is_live & (np.arange(len(rows)) < repeated), int(digests[-1]))


def pair(stored: np.ndarray, new: np.ndarray) -> np.ndarray:
    """For each new key, the place of an equal stored one, or -1. No place is given twice."""
    order = stored.argsort(kind="stable")
    places = np.searchsorted(stored[order], new) + ranks(new, np.arange(len(new)))
    found = places < len(stored)
    found[found] = stored[order[places[found]]] == new[found]
    paired = np.full(len(new), -1)
    paired[found] = order[places[found]]
    return paired


def overlap_by_chance(one: np.ndarray, other: np.ndarray, shared: int) -> float:
    """The probability that two independent draws of keys share so many.

    A fresh key equals one of the larger draw about as often as that draw's own keys have a copy, unless the
    smaller draw shows that two keys are seldom equal.
    """
    smaller, larger = sorted((one, other), key=len)
    few, many = (np.unique(draw, return_counts=True)[1] for draw in (smaller, larger))
    has_copy = (many[many > 1].sum() + 0.5) / (len(larger) + 1)
    pair_is_equal = (few @ (few - 1) + 1) / (len(smaller) * (len(smaller) - 1) + 1)
    return float(bdtrc(shared - 1, len(smaller), min(has_copy, pair_is_equal * len(larger))))


def _repeated_start(state: State, digests: np.ndarray) -> int:
    """The length of the longest recent delivery that this one begins with, since any undo or forget."""
    recent = takewhile(
        lambda update: update.kind not in ("undo", "forget"),
        islice(reversed(state.journal.updates), _RECENT_UPDATES),
    )
    longest = 0
    for update in recent:
        if longest < (sent := update.added + update.unchanged) <= len(digests):
            longest = sent if int(digests[sent - 1]) == update.digest else longest
        if "memory_size" in update.options:  # what was dropped before may have room now
            break
    return longest


def _chance_of(sequence: np.ndarray, stored: np.ndarray) -> float:
    """The probability of drawing these very keys from the stored ones."""
    if not len(sequence):
        return 1.0
    stored = np.sort(stored)
    counts = np.searchsorted(stored, sequence, "right") - np.searchsorted(stored, sequence)
    return float(np.exp(np.log(counts.clip(1) / len(stored)).sum()))


def _pair_by_content(
    state: State,
    rows: Rows,
    labels: Sequence[Any],
    ids: Sequence[Any],
    slots: np.ndarray,
    contents: tuple[np.ndarray, np.ndarray],
    likeness: Likeness,
    repeated: int,
) -> None:
    """Fill in the `slots` that no id has found."""
    store, (stored, content), places = state.store, contents, np.flatnonzero(slots < 0)
    free = np.setdiff1d(store.slots, slots) if (slots >= 0).any() else store.slots
    equal = free[np.isin(stored[free], content[places])]
    if ids[0] is not None and len(equal):
        # An id in another case names the same sample only if the content agrees, as ids may differ so.
        spelled = {(id_key(store.ids[slot]).casefold(), stored[slot]): slot for slot in equal}
        slots[places] = [spelled.pop((id_key(ids[at]).casefold(), content[at]), -1) for at in places.tolist()]
        places = places[slots[places] < 0]
        equal = equal[np.fromiter(map(is_made_up, store.ids[equal]), bool, len(equal))]
    if not len(equal) or not len(places):
        return
    old, new = stored[equal] + likeness.marks(store.rows[equal]), (content + likeness.marks(rows))[places]
    if not (shared := int(np.count_nonzero(pair(old, new) >= 0))):
        return
    if overlap_by_chance((stored + likeness.marks(store.rows))[free], new, shared) > _CHANCE_OF_OVERLAP:
        places, new = places[places < repeated], new[places < repeated]
    # Copies may have several labels. Those that agree are paired first, and the others are corrections.
    _, codes, meant_at = state.with_labels(list(labels))
    new_labels = state.journal.merged(codes, meant_at)[places]
    given = state.journal.merged(store.given[equal], store.meant_at[equal])
    waiting, unused = np.ones(len(places), bool), np.ones(len(equal), bool)
    readings = (store.given[equal], codes[places]), (given, new_labels), (store.labels[equal], new_labels)
    for theirs, ours in (*readings, (0 * given, 0 * new_labels)):
        found = pair(prints_of(old, theirs)[unused], prints_of(new, ours)[waiting])
        taken, served = np.flatnonzero(unused)[found[found >= 0]], np.flatnonzero(waiting)[found >= 0]
        slots[places[served]], unused[taken], waiting[served] = equal[taken], False, False
