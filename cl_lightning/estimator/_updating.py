"""What `learn`, `edit` and `history` do to a classifier's folder. Each returns the lines to print."""

import csv
import shlex
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from cl_lightning.data.intake import counted, listed, warn
from cl_lightning.errors import UserError, suggestion
from cl_lightning.estimator._classifier import Classifier
from cl_lightning.estimator._data_files import FileOptions, Samples, read_ids, read_labelled
from cl_lightning.estimator._fitted import Fitted
from cl_lightning.estimator._gate import judge
from cl_lightning.estimator._names import PAGE_FILE, holds_classifier
from cl_lightning.estimator._page import describe_accuracy
from cl_lightning.estimator._saving import leave_one_out, updating, write_model
from cl_lightning.estimator._words import describe_revision, describe_update
from cl_lightning.ledger import Update
from cl_lightning.reporting.text import aligned

_MOST_REVISIONS = 10


class GateFailed(UserError):
    """An update was not saved. `lines` say what it would have done."""

    def __init__(self, message: str, lines: list[str]) -> None:
        super().__init__(message)
        self.lines = lines


def learn(
    data: Path,
    folder: Path,
    options: FileOptions,
    parameters: dict[str, Any],
    test: Path | None = None,
    max_drop: float | None = None,
    dry_run: bool = False,
) -> list[str]:
    """Create or update a folder. `parameters` are those of `Classifier` that the user gave."""
    _check_can_hold_a_model(folder)
    if test is not None and not test.exists():
        raise UserError(f"There is no {test}. Give --test a labelled table or folder.")
    with nullcontext() if dry_run else updating(folder, _say_waiting(folder)):
        model = Classifier.load(folder) if holds_classifier(folder) else Classifier(**parameters)
        before = model._state() if model.__sklearn_is_fitted__() else None
        if parameters.get("features", model.features) != model.features:
            raise UserError(
                f"{folder} was made with the features {model.features!r}, which cannot change. Leave "
                "--features out, or learn into a new folder."
            )
        model.set_params(**parameters)
        ledger = model._new_ledger() if before is None else before.ledger
        ledger.revisions, ledger.memory_size = model.revisions, model.memory_size
        try:
            samples = read_labelled(data, before, options, model.features)
        except UserError as error:
            if before is None:  # the folder's name may be mistyped
                raise UserError(f"{error} ({folder} holds no model yet, so this would start one.)") from None
            raise
        _warn_of_repeats(samples, before)
        update = ledger.learn(samples.rows, samples.labels, samples.ids, note=data.resolve().name)
        after = Fitted.after_update(
            update, samples.encoding, ledger, before.times if before else None, samples.reading
        )
        lines = list(_report(after, update, None if dry_run else folder))
        if before and (
            lost := [label for label in before.classes.tolist() if label not in after.snapshot.classes]
        ):
            lines.append(f"No sample of {listed(lost)} is left, so the model no longer gives that answer.")
        if before is None:
            lines[1:1] = [f"  {heading}: {line}" for heading, line in samples.encoding.summary().items()]
        if test is not None:
            verdict = judge(before, after, read_labelled(test, after, options, learning=False), max_drop)
            lines.append(verdict.words)
            if verdict.failure:
                tried = [*_report(after, update, None), verdict.words]
                raise GateFailed(
                    f"{verdict.failure}. The update was not saved, and {folder} is unchanged.", tried
                )
        return [*lines, *_finish(model, after, folder, dry_run)]


def edit(folder: Path, change: Callable[[Classifier], Any], dry_run: bool = False) -> list[str]:
    """Apply `change` to the saved model, and save it."""
    if not holds_classifier(folder):
        Classifier.load(folder)  # which says so, before a lock is put there
    with nullcontext() if dry_run else updating(folder, _say_waiting(folder)):
        model = Classifier.load(folder)
        earlier = len(model._state().snapshot.history)
        change(model)
        after = model._state()
        updates = after.snapshot.history[earlier:]
        lines = [line for update in updates for line in _report(after, update, None if dry_run else folder)]
        return [*lines, *_finish(model, after, folder, dry_run)]


def history(folder: Path) -> list[str]:
    fitted = Classifier.load(folder)._state()
    snapshot = fitted.snapshot
    updates = [
        [
            update.number,
            fitted.time_of(update.number),
            f"{update.stored:,}",
            describe_update(update) + " Undone later." * update.undone,
        ]
        for update in snapshot.history
    ]
    lines = aligned([["update", "time (UTC)", "samples", "what happened"], *updates]).split("\n")
    if snapshot.revisions:
        revisions = [
            [one.number, one.update, f"{describe_revision(one, snapshot)}."] for one in snapshot.revisions
        ]
        lines += ["", *aligned([["revision", "update", "what was found"], *revisions]).split("\n")]
    return lines


def forget_listed(model: Classifier, path: Path, skip_unknown: bool) -> None:
    fitted = model._state()
    ids = read_ids(path, fitted.reading.get("id"), fitted.ledger)
    if unknown := [id for id in ids if id not in fitted.ledger]:
        share = f"{len(unknown):,} of the {counted(len(ids), 'id')} in {path}"
        problem = f"The model has no sample for {share}: {listed(unknown)}."
        if not skip_unknown:
            raise UserError(
                f"{problem} Nothing was forgotten. Check them against `cl-lightning history --samples`, "
                "or add --skip-unknown."
            )
        warn(problem)
    if known := [id for id in ids if id in fitted.ledger]:
        model.forget(known)


def labels_and_name(model: Classifier, text: str, option: str) -> tuple[list[str], str]:
    """The sides of `cat,dog=pet`. The model's labels decide where to cut, as they may hold commas and `=`."""
    known = {str(label) for label in model.classes_}
    readings = []
    for place in (place for place, character in enumerate(text) if character == "="):
        left, new = text[:place].strip(), text[place + 1 :].strip()
        split = [label.strip() for label in next(csv.reader([left], skipinitialspace=True), [])]
        if left and new:
            readings.append(([left] if left in known else split, new))
    if not readings:
        form = "cat,dog=pet" if option == "--merge" else "old=new"
        raise UserError(f"{option} takes the form {form}; got {text!r}.")
    fitting = [reading for reading in readings if known >= set(reading[0])]
    if not fitting:
        label = next(label for label in readings[0][0] if label not in known)
        raise UserError(
            f"The model has no label {label!r}.{suggestion(label, known)} Its labels are "
            f"{listed(sorted(known), 10)}."
        )
    if len(fitting) > 1:
        raise UserError(f"{text!r} can be cut at more than one '='. Put the old labels in double quotes.")
    if option == "--rename" and len(fitting[0][0]) > 1:
        raise UserError("--rename takes one label. To give several labels one name, use --merge.")
    return fitting[0]


def _report(fitted: Fitted, update: Update, folder: Path | None) -> Iterator[str]:
    """What an update did and, if it is saved in a `folder`, the commands that follow from it."""
    command = f"cl-lightning edit {shlex.quote(str(folder))}"
    yield f"Update {update.number}: {describe_update(update)}"
    revisions = [fitted.snapshot.revisions[number - 1] for number in update.revisions]
    for revision in revisions[:_MOST_REVISIONS]:
        accept = f"; accept with `{command} --accept {revision.number}`"
        hint = accept if folder and revision.status == "proposed" else ""
        yield f"Revision {revision.number}: {describe_revision(revision, fitted.snapshot)}{hint}."
    if len(revisions) > _MOST_REVISIONS:
        yield f"`cl-lightning history` lists the {len(revisions) - _MOST_REVISIONS:,} other revisions."
    if update.kind == "forget":
        yield "Copies of the folder, exports and your own data files still hold what they held."
        if update is fitted.snapshot.history[-1]:
            yield "These samples still affect the scaling and the hyperparameters. --refit removes that."
    elif folder and update.number > 1 and update.kind not in ("undo", "refit"):
        yield f"Undo with `{command} --undo {update.number}`."


def _finish(model: Classifier, fitted: Fitted, folder: Path, dry_run: bool) -> list[str]:
    answers = None if dry_run else write_model(folder, model.get_params(deep=False), fitted, page=True)
    snapshot = fitted.snapshot
    size = f"{counted(len(snapshot), 'sample')} under {counted(len(snapshot.classes), 'label')}"
    accuracy = describe_accuracy(leave_one_out(fitted) if answers is None else answers, len(snapshot))
    if dry_run:
        return [f"The model would hold {size}. {accuracy}", "This was a dry run, and nothing was saved."]
    return [f"The model holds {size}; see {folder / PAGE_FILE}.", accuracy]


def _check_can_hold_a_model(folder: Path) -> None:
    if not folder.is_dir() or holds_classifier(folder):
        return
    if others := sorted(path.name for path in folder.iterdir() if not path.name.startswith(".")):
        raise UserError(
            f"{folder} holds no classifier, and is not empty: it has {listed(others, 3)}. Name a new or "
            "empty folder. The data come first, and the model's folder second."
        )


def _warn_of_repeats(samples: Samples, before: Fitted | None) -> None:
    """Without ids, a file that is sent twice is stored twice."""
    if before is None or samples.ids is not None or samples.rows.notes is None:
        return
    stored = set(before.snapshot.notes)
    repeats = sum(note in stored for note in samples.rows.notes)
    if 2 * repeats > len(samples.rows):
        warn(
            f"{repeats:,} of the {counted(len(samples.rows), 'row')} look like stored samples, and are "
            "stored again. To replace samples, give each an id with --id."
        )


def _say_waiting(folder: Path) -> Callable[[], None]:
    return lambda: warn(f"Another command is updating {folder}. Waiting for it to end.")
