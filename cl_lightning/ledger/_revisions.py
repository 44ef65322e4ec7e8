"""Finding revised labels: which pairs of labels to examine after an update, and on which rows.

Evidence adds up across updates. A pair is examined whenever its evidence has grown by a quarter, and a
revision is estimated again in the same way until it has enough, so it matters little how samples are batched.
"""

import math
from dataclasses import replace

import numpy as np

from cl_lightning.ledger._arrays import blocks, nearest, sample
from cl_lightning.ledger._journal import Finding, Journal
from cl_lightning.ledger._region import LEAST_EVIDENCE, revised_region
from cl_lightning.ledger._store import Store
from cl_lightning.ledger._votes import Voters, change_point

_MOST_VOTED_ON = 3000
_WINDOW = 2000  # rows of one label
_GROWTH = 1.25
_ENOUGH_EVIDENCE = 60
_MOST_EXAMINED = 1000
_NEARBY = 900
_NOTHING = np.empty(0, np.int64)


def find_revisions(store: Store, journal: Journal, voters: Voters, apply: bool) -> tuple[Store, Journal]:
    """Vote on the rows of the update in progress, and add to the journal what they show."""
    update = journal.next_number
    first = int(np.searchsorted(store.updates, update))
    fresh = sample(np.arange(first, len(store.live)), _MOST_VOTED_ON)
    voters.follow(store)
    by_older, by_all = voters.vote_on_fresh(store, fresh, first)
    search = _Search(store.with_values("votes", fresh, by_older), journal, voters, apply)

    arrived, settled = set(store.labels[first:].tolist()), set()
    for finding in journal.current_findings().values():
        if finding.target in arrived and search.is_open(finding):
            search.estimate_again(finding)
            settled.add((finding.source, finding.target))
    pairs = set(zip(by_older.tolist(), store.labels[fresh].tolist(), strict=True))
    for source, target in sorted(pairs - settled):
        if source not in (target, -1) and (onset := search.onset(source, target)) is not None:
            search.examine(source, target, onset)
    # As a baseline for later updates, a new subclass must not count as a conflict with its neighbours.
    return search.store.with_values("votes", fresh, by_all), search.journal


class _Search:
    def __init__(self, store: Store, journal: Journal, voters: Voters, apply: bool) -> None:
        self.store, self.journal, self.voters, self.apply = store, journal, voters, apply
        self.update = journal.next_number

    def is_open(self, finding: Finding) -> bool:
        """Whether more evidence may still change a revision: it has little, and nothing builds on it."""
        if finding.applied != self.apply or finding.update != finding.cause:
            return False
        if finding.applied and len(finding.evidence) >= _ENOUGH_EVIDENCE:
            return False
        if any(
            edit.into is not None and edit.update > finding.update for edit in self.journal.current_edits()
        ):
            return False
        labels = self.store.labels[self.store.live_slots(finding.moved)]
        untouched = (labels == (finding.target if finding.applied else finding.source)).all()
        updates = self.store.updates[self._rows_of(finding.target, finding.onset)]
        return bool(untouched and np.count_nonzero(updates < self.update) <= _MOST_EXAMINED)

    def onset(self, source: int, target: int) -> int | None:
        """The update since which rows of `target` lie among those of `source`, if it is time to look."""
        store = self.store
        rows = self._rows_of(target)
        voted = rows[store.votes[rows] >= 0]
        voted = voted[-(_WINDOW + np.count_nonzero(store.updates[voted] == self.update)) :]
        conflicts, updates = store.votes[voted] == source, store.updates[voted]
        if conflicts.sum() < LEAST_EVIDENCE:
            return None
        explained = False
        for finding in self.journal.current_findings().values():
            if (finding.source, finding.target) == (source, target) and len(finding.moved):
                conflicts[(finding.onset <= updates) & (updates <= finding.update)] = False
                explained = True
        onset = change_point(conflicts, updates)
        if (
            onset is None
            and not explained
            and np.count_nonzero(store.updates[rows] < self.update) <= _MOST_EXAMINED
        ):
            onset = int(store.updates[rows[0]])  # a young label has no earlier rate to compare with
        return onset if onset and self._has_grown(updates[conflicts & (updates >= onset)]) else None

    def estimate_again(self, finding: Finding) -> None:
        if self._has_grown(self.store.updates[self._rows_of(finding.target, finding.onset)]):
            self.examine(finding.source, finding.target, finding.onset, finding)

    def examine(self, source: int, target: int, onset: int, earlier: Finding | None = None) -> None:
        store = self.store
        if earlier is not None:
            store = store.with_values("labels", store.locate(earlier.moved)[0], source)
        moved, evidence = self._region(store, source, target, onset)
        if earlier is None and not len(moved):
            return
        if earlier is not None and np.array_equal(moved, earlier.moved) and len(evidence) < _ENOUGH_EVIDENCE:
            return
        findings = self.journal.findings
        number = earlier.revision if earlier else 1 + max((found.revision for found in findings), default=0)
        finding = Finding(
            number, self.update, self.update, onset, source, target, moved, evidence, self.apply
        )
        self.journal = replace(self.journal, findings=(*findings, finding))
        if self.apply:
            self.store = self.journal.replay(self.store)

    def _region(self, store: Store, source: int, target: int, onset: int) -> tuple[np.ndarray, np.ndarray]:
        """The serials of the rows to relabel and of the evidence; both are empty if nothing was revised."""
        fresh = sample(self._rows_of(target, onset), _MOST_EXAMINED)
        points = self._points(fresh)
        among = self.voters.vote(points, store.labels, int(np.searchsorted(store.updates, onset))) == source
        fresh, points = fresh[among], points[among]
        if len(fresh) < LEAST_EVIDENCE:
            return _NOTHING, _NOTHING
        # Not the onset itself: a stray conflict from long before can put that too early.
        turn = store.updates[fresh[len(fresh) // 8]]
        rows = np.flatnonzero(store.live & (store.labels == source))
        confirmed = store.updates[rows] >= turn
        for edit in self.journal.current_edits():
            if edit.update >= onset:
                confirmed |= np.isin(store.serials[rows], edit.serials)
        old, contrary = self._nearby(rows[~confirmed], rows[confirmed], points)
        region = revised_region(self._points(old), points, self._points(contrary), float(among.mean()))
        if region is None:
            return _NOTHING, _NOTHING
        return store.serials[old[region.old]], store.serials[fresh[region.fresh]]

    def _nearby(
        self, old: np.ndarray, contrary: np.ndarray, fresh: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of a large label, the old and the contrary rows in and around the region of the `fresh` points."""
        contrary = sample(contrary, 10 * _MOST_EXAMINED)
        if len(old) > _NEARBY:
            fresh = sample(fresh, 100)
            distances = [
                np.concatenate(
                    [
                        [],
                        *(nearest(self._points(rows[part]), fresh, 1)[1][:, 0] for part in blocks(len(rows))),
                    ]
                )
                for rows in (old, contrary)
            ]
            # About half of a revised region's rows are as near to a fresh point as these are to each other.
            half = int((distances[0] <= np.median(nearest(fresh, fresh, 2)[1][:, 1])).sum())
            reach = np.sort(distances[0])[min(len(old), max(_NEARBY, 10 * half)) - 1]
            old, contrary = old[distances[0] <= reach], contrary[distances[1] <= reach]
        return old, contrary

    def _rows_of(self, label: int, since: int = 0) -> np.ndarray:
        """The slots of the live rows that came with a label, or were given it by a merge."""
        store = self.store
        start = int(np.searchsorted(store.updates, since))
        slots = start + np.flatnonzero(store.live[start:] & (store.labels[start:] == label))
        moved = [f.moved for f in self.journal.current_findings().values() if f.applied and f.target == label]
        moved += [edit.serials for edit in self.journal.current_edits()]
        return slots[~np.isin(store.serials[slots], np.concatenate(moved))] if moved else slots

    def _has_grown(self, updates: np.ndarray) -> bool:
        """Whether the rows of this update take the number of these rows past the next step."""

        def step(count: int) -> int:
            return -1 if count < LEAST_EVIDENCE else int(math.log(count / LEAST_EVIDENCE, _GROWTH))

        return step(len(updates)) > step(int(np.count_nonzero(updates < self.update)))

    def _points(self, slots: np.ndarray) -> np.ndarray:
        return self.voters.inputs.points(self.store.rows, slots)
