"""What each operation does to the store and the journal, as functions from one state to the next."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from cl_lightning.errors import UserError, check_count, suggestion
from cl_lightning.ledger._arrays import objects
from cl_lightning.ledger._checks import checked_ids, checked_labels
from cl_lightning.ledger._journal import REVERSIBLE, Edit, Journal
from cl_lightning.ledger._rows import Rows
from cl_lightning.ledger._state import State
from cl_lightning.ledger._store import Store


def add(state: State, rows: Rows, labels: list[Any], ids: Iterable[Any] | None) -> tuple[State, int]:
    """With further rows. Also returns how many of them replace a stored one."""
    if not len(rows):
        raise UserError("There are no samples to learn. Give at least one.")
    serials = range(state.next_serial, state.next_serial + len(rows))
    if ids is not None:
        names = checked_ids(ids, len(rows))
    else:  # a plain number could be one of the user's own ids
        names = [f"auto-{serial}" for serial in serials] if state.has_own_ids else list(serials)
    state, codes = state.with_labels(labels)
    fresh = Store.of(rows, objects(names), codes, serials.start, state.journal.next_number)
    store = state.store if len(state.store.rows) else fresh.select(slice(0))
    rows.check_like(store.rows)
    replaced = store.versions(names)
    replaced = replaced[store.live[replaced]]
    store = store.extended(fresh).with_values("live", replaced, False)
    has_own_ids = state.has_own_ids or ids is not None
    return replace(state, store=store, next_serial=serials.stop, has_own_ids=has_own_ids), len(replaced)


def relabel(state: State, ids: Iterable[Any], labels: Iterable[Any]) -> State:
    ids = checked_ids(ids)
    state, codes = state.with_labels(checked_labels(labels, len(ids)))
    store = state.store
    slots = _versions(store, checked_ids(ids, len(ids)))
    slot_of = {str(store.ids[slot]): slot for slot in slots[store.live[slots]]}
    serials = store.serials[[slot_of[str(one)] for one in ids]]
    return _edited(state, Edit(state.journal.next_number, serials, codes))


def merge(state: State, labels: Iterable[Any], into: Any) -> State:
    labels, stored = checked_labels(labels), _stored_labels(state)
    if not labels:
        raise UserError("There are no labels to merge. Name at least one.")
    for label in labels:
        if label not in stored:
            shown = ", ".join(map(repr, stored[:20])) + (" and more" if len(stored) > 20 else "")
            raise UserError(
                f"There is no label {label!r}.{suggestion(label, stored)} The labels are {shown}."
            )
    state, codes = state.with_labels([*labels, *checked_labels([into])])
    return _edited(state, Edit(state.journal.next_number, np.empty(0, np.int64), codes[:-1], int(codes[-1])))


def rename(state: State, old: Any, new: Any) -> State:
    if new in _stored_labels(state):
        raise UserError(
            f"Cannot rename {old!r} to {new!r}, which exists. Merge the two, or choose another name."
        )
    return merge(state, [old], new)


def accept(state: State, revision: int) -> State:
    journal, store = state.journal, state.store
    proposed = {n: f for n, f in journal.current_findings().items() if not f.applied and len(f.moved)}
    if check_count("The number of a revision", revision) not in proposed:
        waiting = f"These are: {', '.join(map(str, proposed))}." if proposed else "None is."
        raise UserError(f"Revision {revision} is not waiting to be accepted. {waiting}")
    finding = proposed[revision]
    slots = store.locate(finding.moved)[0]
    moved = store.serials[slots[store.labels[slots] == finding.source]]
    if not len(moved) or state.names[finding.target] not in _stored_labels(state):
        raise UserError(
            f"Revision {revision} is out of date: the labels that it concerns have changed since."
        )
    accepted = replace(finding, update=journal.next_number, moved=moved, applied=True)
    return _replayed(state, store, replace(journal, findings=(*journal.findings, accepted)))


def undo(state: State, number: int | None) -> tuple[State, int]:
    """Without one update. Also returns its number."""
    journal, store = state.journal, state.store
    possible = [
        update.number for update in journal.updates if update.kind in REVERSIBLE and not update.undone
    ]
    if number is None:
        if not possible:
            raise UserError("There is no update left to undo.")
        number = possible[-1]
    number = check_count("The number of an update", number, at_least=1)
    if number > len(journal.updates):
        raise UserError(f"There is no update {number}: the latest is {len(journal.updates)}.")
    if number not in possible:
        update = journal.updates[number - 1]
        reason = "it has been undone already" if update.undone else f"{update.kind} is final"
        raise UserError(f"Cannot undo update {number}: {reason}.")
    brought = store.updates == number
    journal, ids = journal.without(number, store.serials[brought]), store.ids[brought]
    if len(ids):
        store = store.select(~brought)
        latest = {str(store.ids[slot]): slot for slot in store.versions(ids)}
        store = store.with_values("live", np.fromiter(latest.values(), np.int64), True)
    if number == possible[-1] and state.earlier and state.earlier[-1].update == number:
        _, settings, calibration = state.earlier[-1]
        state = replace(state, settings=settings, calibration=calibration)
    state = replace(state, earlier=tuple(earlier for earlier in state.earlier if earlier.update < number))
    return _replayed(state, store, journal), number


def forget(state: State, ids: Iterable[Any]) -> State:
    kept = np.ones(len(state.store.live), bool)
    kept[_versions(state.store, checked_ids(ids))] = False
    store = state.store.select(kept)
    journal = state.journal.limited_to(store)
    used = journal.labels_in_use(store)
    names = tuple(name if code in used else None for code, name in enumerate(state.names))
    return replace(state, store=store, journal=journal, names=names, earlier=())


def _edited(state: State, edit: Edit) -> State:
    return _replayed(state, state.store, replace(state.journal, edits=(*state.journal.edits, edit)))


def _replayed(state: State, store: Store, journal: Journal) -> State:
    return replace(state, store=journal.replay(store), journal=journal)


def _stored_labels(state: State) -> list[Any]:
    return [state.names[code] for code in np.flatnonzero(state.store.counts)]


def _versions(store: Store, ids: list[Any]) -> np.ndarray:
    if not ids:
        raise UserError("No ids are given. Name at least one sample.")
    slots = store.versions(ids)
    stored = set(map(str, store.ids[slots]))
    if missing := [one for one in ids if str(one) not in stored]:
        more = f", nor {len(missing) - 1:,} more of these ids" if len(missing) > 1 else ""
        raise UserError(f"No stored sample has the id {missing[0]!r}{more}. Nothing was changed.")
    return slots
