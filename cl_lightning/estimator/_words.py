"""What an update did, in plain sentences."""

from collections.abc import Iterator

from cl_lightning.data.intake import counted, listed
from cl_lightning.ledger import Revision, Snapshot, Update


def describe_update(update: Update) -> str:
    """One sentence, which leaves the revisions to `describe_revision`."""
    source = f" from {update.note}" if update.note else ""
    opening = {
        "learn": f"Learned {counted(update.added, 'sample')}{source}",
        "relabel": f"Relabelled {counted(update.relabelled, 'sample')}",
        "merge": f"Merged {' into '.join(update.note.rsplit(' -> ', 1))}",
        "rename": f"Renamed {' to '.join(update.note.rsplit(' -> ', 1))}",
        "accept": f"Accepted revision {update.target}",
        "undo": f"Undid update {update.target}",
        "forget": f"Forgot {counted(update.removed, 'sample')}",
        "refit": "Chose the settings afresh from the stored samples",
    }[update.kind]
    details = "; ".join(_details(update))
    return f"{opening}{': ' if details else ''}{details}."


def _details(update: Update) -> Iterator[str]:
    if update.kind == "learn":
        if new := update.new_labels:
            yield f"{counted(len(new), 'new label')} ({listed(new)})"
        if update.replaced:
            yield f"{counted(update.replaced, 'stored sample')} with the same id replaced"
        if update.removed:
            yield f"{counted(update.removed, 'sample')} dropped to stay within the memory size"
    elif update.kind in ("merge", "accept", "undo"):
        for count, verb in (
            (update.removed, "removed"),
            (update.relabelled, "relabelled"),
        ):
            if count:
                yield f"{counted(count, 'sample')} {verb}"


def describe_revision(revision: Revision, snapshot: Snapshot) -> str:
    count, one = len(revision.ids), len(revision.ids) == 1
    new = "the new " if revision.new_label in snapshot.history[revision.update - 1].new_labels else ""
    old_label, new_label = repr(revision.old_label), f"{new}{revision.new_label!r}"
    alike = f"{counted(count, 'stored sample')} of {old_label} look{'s' if one else ''} like {new_label}"
    return {
        "applied": f"{alike}, and {'was' if one else 'were'} relabelled",
        "proposed": f"{alike}, and {'is' if one else 'are'} not relabelled yet",
        "withdrawn": f"The change from {old_label} to {new_label} no longer concerns any stored sample",
        "undone": f"The change from {old_label} to {new_label} was undone",
    }[revision.status]
