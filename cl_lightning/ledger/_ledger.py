"""The ledger's operations. Each turns one `State` into the next; the head catches up when it is asked."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from cl_lightning.errors import UserError, check_choice, check_count
from cl_lightning.ledger import _edits, _saving
from cl_lightning.ledger._arrays import objects, sample
from cl_lightning.ledger._calibration import CALIBRATION_ROWS, calibrate, probabilities
from cl_lightning.ledger._checks import checked_ids, checked_labels
from cl_lightning.ledger._head import Head, label_boost
from cl_lightning.ledger._journal import REVERSIBLE, Revision, Update
from cl_lightning.ledger._revisions import find_revisions
from cl_lightning.ledger._rows import Rows
from cl_lightning.ledger._settings import Settings, has_moved_on
from cl_lightning.ledger._snapshot import LeaveOneOut, Snapshot
from cl_lightning.ledger._state import State
from cl_lightning.ledger._votes import Voters

MAX_ROWS = 2_000_000
"""The most samples that a ledger stores."""


class Ledger:
    """Samples stored under ids, and a classifier that always equals one solved afresh from them.

    Every method that changes it is one numbered update. An update that fails changes nothing.

    Args:
        revisions: What to do when fresh samples show that stored ones have a stale label: "apply" relabels
            those, "propose" waits for `accept`, and "off" does not look.
        memory_size: The most samples to keep, shared evenly among the labels. Those dropped are gone for
            good, also after `undo`. None keeps all, up to `MAX_ROWS`.
        seed: Of the random features.
    """

    MODES = ("apply", "propose", "off")

    def __init__(self, revisions: str = "apply", memory_size: int | None = None, seed: int = 0) -> None:
        self.revisions, self.memory_size, self.seed = revisions, memory_size, check_count("seed", seed)
        self._check_options()
        self._lock = threading.RLock()
        self._state = State()
        # Caches, all derived from the state.
        self._head: Head | None = None
        self._voters: Voters | None = None
        self._snapshot: Snapshot | None = None

    def __len__(self) -> int:
        return len(self._state.store.slots)

    def __contains__(self, sample_id: object) -> bool:
        return len(self._state.store.versions(checked_ids([sample_id]))) > 0

    @property
    def settings(self) -> Settings | None:
        """The scaling, the features and the ridge; None while no samples are stored."""
        return self._state.settings

    def ids_of(self, label: Any) -> list[Any]:
        """The ids of the stored samples that have a label."""
        state = self._state
        code = state.names.index(label) if label in state.names else -1
        return state.store.ids[state.store.live & (state.store.labels == code)].tolist()

    def found_revisions(self) -> tuple[Revision, ...]:
        """The same as a snapshot's `revisions`, without the work of solving."""
        state = self._state
        return state.journal.revisions(state.store, state.names)

    def learn(
        self, rows: Rows, labels: Iterable[Any], ids: Iterable[Any] | None = None, note: str = ""
    ) -> Update:
        """Store samples, and look for revised labels. A sample with a stored id replaces the stored one."""
        with self._changing() as before:
            self._check_options()
            if self.memory_size is None and len(self) + len(rows) > MAX_ROWS:
                raise UserError(
                    f"A ledger stores at most {MAX_ROWS:,} samples. It has {len(self):,}, and "
                    f"{len(rows):,} more are too many. Set memory_size to keep a balanced sample of them."
                )
            state, replaced = _edits.add(before, rows, checked_labels(labels, len(rows)), ids)
            novel = before.settings is not None and before.settings.inputs.overlooks(rows)
            state = state.with_fitting_settings(self.seed, novel=novel)
            if self.revisions != "off":
                assert state.settings
                if self._voters is None or self._voters.inputs is not state.settings.inputs:
                    self._voters = Voters(state.settings.inputs)
                apply = self.revisions == "apply"
                store, journal = find_revisions(state.store, state.journal, self._voters, apply)
                state = replace(state, store=store, journal=journal)
            unlimited = len(state.store.slots)
            if self.memory_size is not None:
                state = replace(state, store=state.store.limited(self.memory_size))
            removed = unlimited - len(state.store.slots)
            return self._commit(
                state, "learn", note=str(note), added=len(rows), replaced=replaced, removed=removed
            )

    def relabel(self, ids: Iterable[Any], labels: Iterable[Any]) -> Update:
        """Give stored samples other labels, one for each id."""
        with self._changing() as state:
            return self._commit(_edits.relabel(state, ids, labels), "relabel")

    def merge(self, labels: Iterable[Any], into: Any) -> Update:
        """Give all stored samples of these labels the label `into`, which may be new."""
        with self._changing() as state:
            return self._commit(_edits.merge(state, labels, into), "merge")

    def rename(self, old: Any, new: Any) -> Update:
        """Give a label a name that no other has."""
        with self._changing() as state:
            return self._commit(_edits.rename(state, old, new), "rename")

    def accept(self, revision: int) -> Update:
        """Apply a proposed revision."""
        with self._changing() as state:
            return self._commit(_edits.accept(state, revision), "accept", target=int(revision))

    def undo(self, number: int | None = None) -> Update:
        """Take back one update, by default the latest, and the revisions that it caused. Later ones stay."""
        with self._changing() as before:
            state, number = _edits.undo(before, number)
            removed = len(state.store.changes_since(before.store).removed)
            return self._commit(state, "undo", target=number, removed=removed)

    def forget(self, ids: Iterable[Any]) -> Update:
        """Remove samples for good, with their earlier versions and all that the journal says about them.

        They still have a small part in the settings, such as a column's mean, until `refit`.
        """
        with self._changing() as before:
            state = _edits.forget(before, ids)
            self._voters = None
            return self._commit(state, "forget", removed=len(before.store.slots) - len(state.store.slots))

    def refit(self) -> Update:
        """Choose the settings afresh. The result equals a new ledger that has learned the stored samples."""
        with self._changing() as state:
            self._head = self._voters = None
            return self._commit(replace(state, settings=None, calibration=None, earlier=()), "refit")

    def snapshot(self) -> Snapshot:
        """The classifier as it is now. This is where the work of solving is done."""
        with self._changing() as state:
            if self._snapshot is None:
                if state.settings is not None and state.calibration is None:
                    slots = sample(state.store.slots, CALIBRATION_ROWS)
                    calibration = calibrate(state.store, state.settings.inputs, slots, *self._held_out(slots))
                    self._state = replace(state, calibration=calibration)
                self._snapshot = Snapshot(self._state, self.solution()[1])
            return self._snapshot

    def solution(self) -> tuple[list[Any], np.ndarray]:
        """The labels and the weights of a snapshot, without the work of calibrating it."""
        with self._changing() as state:
            codes = np.flatnonzero(state.store.counts)
            weights = self._by_class(self._solved().weights) if len(codes) else np.empty((0, 0))
            return [state.names[code] for code in codes], weights

    def discard_solution(self) -> None:
        """Free the head's memory. The next solution is then computed from the stored rows alone."""
        with self._lock:
            self._head = None

    def leave_one_out(self, most: int | None = None) -> LeaveOneOut:
        """The answer for each stored sample if it were left out; with `most`, for an even sample of them."""
        with self._changing() as state:
            snapshot, slots = self.snapshot(), sample(state.store.slots, most)
            if not len(slots):
                return LeaveOneOut(*[np.empty(0)] * 6)
            scores, columns = self._held_out(slots)
        classes, own = objects(snapshot.classes), (np.arange(len(slots)), columns)
        predicted, confidence = (
            classes[scores.argmax(1)],
            probabilities(scores, snapshot.temperature).max(1),
        )
        own_scores, scores[own] = scores[own], -np.inf
        ids, notes = state.store.ids[slots], state.store.rows.notes[slots]
        return LeaveOneOut(ids, classes[columns], predicted, notes, own_scores - scores.max(1), confidence)

    def copy(self) -> "Ledger":
        """An independent ledger. It shares the stored rows, which never change, and so is cheap."""
        with self._lock:
            twin = Ledger(self.revisions, self.memory_size, self.seed)
            twin._state = replace(self._state, store=replace(self._state.store, room=None))
            twin._head, twin._snapshot = self._head and self._head.copy(), self._snapshot
            return twin

    def state(self, solved: bool = True) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Plain data that JSON can hold, and numeric arrays, from which `from_state` makes this ledger again.

        With `solved`, they include the weights, so that the loaded ledger predicts at once.
        """
        with self._changing():
            weights = self.snapshot().weights if solved else None
            options = {"revisions": self.revisions, "memory_size": self.memory_size, "seed": self.seed}
            head = self._solved() if solved and len(self) >= _saving.ROWS_WORTH_SUMS else None
            return _saving.save(options, self._state, weights, head)

    @classmethod
    def from_state(cls, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Ledger":
        options, state, weights, head = _saving.load(meta, arrays)
        ledger = cls(**options)
        ledger._state, ledger._head = state, head
        ledger._snapshot = None if weights is None else Snapshot(state, weights)
        return ledger

    def __reduce__(self) -> tuple[Any, ...]:
        return Ledger.from_state, self.state(solved=self._snapshot is not None)

    def __deepcopy__(self, memo: Any) -> "Ledger":
        return self.copy()

    def _check_options(self) -> None:
        check_choice("revisions", self.revisions, self.MODES)
        if self.memory_size is not None:
            self.memory_size = check_count("memory_size", self.memory_size)
            if self.memory_size > MAX_ROWS:
                raise UserError(f"memory_size must be at most {MAX_ROWS:,}; got {self.memory_size:,}.")

    @contextmanager
    def _changing(self) -> Iterator[State]:
        with self._lock:
            try:
                yield self._state
            except UserError:  # raised before any cache is touched
                raise
            except BaseException:
                self._head = self._voters = None
                raise

    def _commit(self, state: State, kind: str, **details: Any) -> Update:
        before = self._state
        state = state.with_fitting_settings(self.seed, removal=kind in ("undo", "forget"))
        store, journal, number = state.store, state.journal, before.journal.next_number
        changes = store.changes_since(before.store)
        if (calibration := state.calibration) is not None and calibration is before.calibration:
            relabelled = len(changes.relabelled) >= 0.02 * len(store.slots)
            if relabelled or has_moved_on(store, calibration.chosen_at, gained=0.1, lost=0.1):
                state = replace(state, calibration=None)
        new_labels = np.setdiff1d(np.flatnonzero(store.counts), np.flatnonzero(before.store.counts))
        update = Update(
            number,
            kind,
            relabelled=len(changes.relabelled),
            stored=len(store.slots),
            new_labels=tuple(new_labels.tolist()),
            revisions=journal.revised_since(before.journal),
            **details,
        )
        state = replace(state, journal=replace(journal, updates=(*journal.updates, update)))
        self._snapshot, self._state = None, state.remembering(before) if kind in REVERSIBLE else state
        edit = journal.edits[-1] if journal.edits and journal.edits[-1].update == number else None
        return journal.shown(update, state.names, edit)

    def _solved(self) -> Head:
        state = self._state
        assert state.settings
        if self._head is None or not self._head.settings.solves_like(state.settings):
            self._head = Head(state.settings, state.store)
        self._head.follow(state.store)
        return self._head

    def _by_class(self, columns: np.ndarray) -> np.ndarray:
        """From a column for each label code to the scaled columns of the labels that have rows."""
        counts = self._state.store.counts
        if np.count_nonzero(counts) < columns.shape[1]:
            columns = columns.take(np.flatnonzero(counts), axis=1)
        return columns * label_boost(counts[counts > 0])

    def _held_out(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The leave-one-out scores of these rows, and the column of each one's own label."""
        store = self._state.store
        columns = np.searchsorted(np.flatnonzero(store.counts), store.labels[slots])
        return self._by_class(self._solved().leave_one_out(slots)), columns
