"""`edit FOLDER`: change a classifier without new data."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cl_lightning.cli import COMMANDS
from cl_lightning.cli.learn import user_path
from cl_lightning.errors import UserError
from cl_lightning.reporting.text import printable

if TYPE_CHECKING:
    from cl_lightning.estimator import Classifier

_EDITS = ("undo", "forget", "merge", "rename", "accept")


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("cl-lightning edit", description=COMMANDS["edit"])
    parser.add_argument("folder", metavar="FOLDER", type=user_path, help="a folder that `learn` made")
    # Each may be repeated, as argparse would otherwise drop all but the last in silence.
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--undo",
        metavar="N",
        type=int,
        nargs="?",
        action="append",
        help="take back update N alone, with its revisions (default: the last)",
    )
    add(
        "--forget",
        metavar="FILE",
        type=user_path,
        action="append",
        help="delete for good the samples whose ids the file lists, one on a line",
    )
    add("--merge", metavar="A,B=NEW", action="append", help="give the samples of several labels one label")
    add("--rename", metavar="OLD=NEW", action="append", help="give a label another name")
    add("--accept", metavar="N", type=int, action="append", help="apply the proposed revision N")
    add = parser.add_argument
    add(
        "--refit",
        action="store_true",
        help="then choose the scaling and the settings afresh from the stored samples",
    )
    add(
        "--skip-unknown",
        action="store_true",
        help="with --forget, pass over ids that the model does not have",
    )
    add("--dry-run", action="store_true", help="say what would happen, and save nothing")
    options = parser.parse_args(arguments)
    if not (options.refit or any(getattr(options, name) for name in _EDITS)):
        raise UserError(
            f"Say what to change, with one of {', '.join(f'--{name}' for name in _EDITS)} and --refit."
        )

    from cl_lightning.estimator._updating import edit, forget_listed, labels_and_name

    def change(model: "Classifier") -> None:
        for number in options.undo or ():
            model.undo(number)
        for path in options.forget or ():
            forget_listed(model, path, options.skip_unknown)
        for text in options.merge or ():
            model.merge(*labels_and_name(model, text, "--merge"))
        for text in options.rename or ():
            (old,), new = labels_and_name(model, text, "--rename")
            model.rename(old, new)
        for number in options.accept or ():
            model.accept(number)
        if options.refit:
            model.refit()

    print(*map(printable, edit(options.folder, change, options.dry_run)), sep="\n")
