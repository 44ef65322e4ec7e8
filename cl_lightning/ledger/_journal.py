"""What has been done to a ledger. The stored labels are always what replaying it gives."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cl_lightning.ledger._store import Store

REVERSIBLE = ("learn", "relabel", "merge", "rename", "accept")


@dataclass(frozen=True)
class Update:
    """One change to a ledger, as its history shows it. The counts are of samples."""

    number: int
    kind: str
    """One of learn, relabel, merge, rename, accept, undo, forget and refit."""
    note: str = ""
    added: int = 0
    replaced: int = 0
    """Of those added, how many took the place of a sample with the same id."""
    relabelled: int = 0
    removed: int = 0
    stored: int = 0
    """How many there were afterwards."""
    new_labels: tuple[Any, ...] = ()
    revisions: tuple[int, ...] = ()
    """The numbers of the revisions that it found, changed, accepted or took back."""
    target: int | None = None
    """The number of the update that it undid, or of the revision that it accepted."""
    undone: bool = False


@dataclass(frozen=True)
class Revision:
    """Stored samples of one label that lie where later samples carry another."""

    number: int
    update: int
    """The update that found it."""
    old_label: Any
    new_label: Any
    status: str
    """One of applied, proposed, undone and withdrawn, which means that further samples spoke against it."""
    ids: tuple[Any, ...]
    """The stored samples that it relabels, or would."""
    evidence: tuple[Any, ...]
    """The later samples that show it."""


@dataclass(frozen=True, eq=False)
class Finding:
    """A revision as one update estimated it. Only the latest that is not void counts."""

    revision: int
    update: int
    cause: int
    """The update whose samples led to it: `update` itself, unless that accepted a proposal."""
    onset: int
    """The first update with evidence."""
    source: int
    target: int
    moved: np.ndarray
    evidence: np.ndarray
    applied: bool
    void: bool = False


@dataclass(frozen=True, eq=False)
class Edit:
    """Labels set by the user: `labels` for the rows `serials`, or with `into` a merge of `labels`."""

    update: int
    serials: np.ndarray
    labels: np.ndarray
    into: int | None = None


@dataclass(frozen=True, eq=False)
class Journal:
    """It holds rows as serials and labels as codes, so it says nothing about a row that has been removed."""

    updates: tuple[Update, ...] = ()
    """With codes in `new_labels`."""
    edits: tuple[Edit, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def next_number(self) -> int:
        return len(self.updates) + 1

    def current_findings(self) -> dict[int, Finding]:
        """By the number of the revision."""
        return {finding.revision: finding for finding in self.findings if not finding.void}

    def revised_since(self, earlier: "Journal") -> tuple[int, ...]:
        """The numbers of the revisions that have been found, changed or taken back."""
        if self.findings is earlier.findings:
            return ()
        then, now = ({(n, f.update) for n, f in each.current_findings().items()} for each in (earlier, self))
        return tuple(sorted({number for number, _ in then ^ now}))

    def current_edits(self) -> list[Edit]:
        # An edit of the update in progress has no entry in `updates` yet.
        return [
            e for e in self.edits if e.update > len(self.updates) or not self.updates[e.update - 1].undone
        ]

    def replay(self, store: Store) -> Store:
        """The store with the labels that its rows came with, changed by all that has not been undone."""
        labels = store.given.copy()
        applied = [finding for finding in self.current_findings().values() if finding.applied]
        steps: list[Edit | Finding] = [*self.current_edits(), *applied]
        for step in sorted(steps, key=lambda step: step.update):
            if isinstance(step, Finding):
                labels[store.locate(step.moved)[0]] = step.target
            elif step.into is None:
                slots, found = store.locate(step.serials)
                labels[slots] = step.labels[found]
            else:
                labels[np.isin(labels, step.labels) & (store.updates < step.update)] = step.into
        return replace(store, labels=labels)

    def without(self, number: int, serials: np.ndarray) -> "Journal":
        """With an update undone, and void the findings that it made or that rest mostly on its `serials`."""
        updates = list(self.updates)
        updates[number - 1] = replace(updates[number - 1], undone=True)
        findings = []
        for finding in self.findings:
            lost = np.isin(finding.evidence, serials)
            void = finding.void or number in (finding.update, finding.cause) or 2 * lost.sum() > len(lost)
            findings.append(replace(finding, void=bool(void)))
        return Journal(tuple(updates), self.edits, tuple(findings))

    def limited_to(self, store: Store) -> "Journal":
        """With no mention of the rows that `store` lacks."""
        edits = []
        for edit in self.edits:
            if edit.into is None:
                found = store.locate(edit.serials)[1]
                edit = replace(edit, serials=edit.serials[found], labels=edit.labels[found])
            edits.append(edit)
        findings = tuple(
            replace(
                f, moved=f.moved[store.locate(f.moved)[1]], evidence=f.evidence[store.locate(f.evidence)[1]]
            )
            for f in self.findings
        )
        return Journal(self.updates, tuple(edits), findings)

    def labels_in_use(self, store: Store) -> set[int]:
        """The codes that a stored row has, or could have again after an undo."""
        used = set(store.given.tolist()) | {f.target for f in self.findings if len(f.moved) and not f.void}
        for edit in self.current_edits():
            if edit.into is None:
                used.update(edit.labels.tolist())
            elif used.intersection(edit.labels.tolist()):
                used.add(edit.into)
        return used

    def history(self, names: Sequence[Any]) -> tuple[Update, ...]:
        merges = {edit.update: edit for edit in self.edits if edit.into is not None}
        return tuple(self.shown(update, names, merges.get(update.number)) for update in self.updates)

    @staticmethod
    def shown(update: Update, names: Sequence[Any], edit: Edit | None) -> Update:
        """An update with the names of its labels. Those that were forgotten are left out."""
        if edit is not None and edit.into is not None:
            *sources, into = (
                "?" if names[code] is None else str(names[code]) for code in (*edit.labels, edit.into)
            )
            update = replace(update, note=f"{', '.join(sources)} -> {into}")
        if not update.new_labels:
            return update
        return replace(update, new_labels=tuple(names[c] for c in update.new_labels if names[c] is not None))

    def revisions(self, store: Store, names: Sequence[Any]) -> tuple[Revision, ...]:
        versions = defaultdict(list)
        for finding in self.findings:
            versions[finding.revision].append(finding)
        current, revisions = self.current_findings(), []
        for number, findings in versions.items():
            finding = current.get(number, findings[-1])
            ids, evidence = (tuple(store.ids[store.live_slots(s)]) for s in (finding.moved, finding.evidence))
            status = "applied" if finding.applied else "proposed"
            status = "undone" if finding.void else status if len(finding.moved) else "withdrawn"
            labels = names[finding.source], names[finding.target]
            revisions.append(Revision(number, findings[0].update, *labels, status, ids, evidence))
        return tuple(revisions)
