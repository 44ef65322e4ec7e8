"""`edit FOLDER`: change a classifier without new data."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from cl_lightning.cli import COMMANDS
from cl_lightning.cli.learn import add_model_options, parameters_of, user_path
from cl_lightning.errors import UserError
from cl_lightning.reporting.text import printable

if TYPE_CHECKING:
    from cl_lightning.estimator import Classifier

_EDITS = ("undo", "forget", "relabel", "merge", "rename", "accept", "reject")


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
        help="take back update N alone, with its revisions; it may be an undo (default: the last)",
    )
    add(
        "--forget",
        metavar="FILE",
        type=user_path,
        action="append",
        help="delete for good the samples whose ids the file lists, one on a line",
    )
    add(
        "--relabel",
        metavar="FILE",
        type=user_path,
        action="append",
        help="take the decisions in a file that `review` wrote, or the labels in a table of id and label",
    )
    add("--merge", metavar="A,B=NEW", action="append", help="give the samples of several labels one label")
    add("--rename", metavar="OLD=NEW", action="append", help="give a label another name")
    add("--accept", metavar="N", type=int, action="append", help="apply the proposed revision N")
    add("--reject", metavar="N", type=int, action="append", help="drop revision N, proposed or applied")
    add = parser.add_argument
    add(
        "--refit",
        action="store_true",
        help="then choose the columns' kinds and the settings afresh from the stored samples",
    )
    add(
        "--skip-unknown",
        action="store_true",
        help="with --forget, pass over ids that the model does not have",
    )
    add("--dry-run", action="store_true", help="say what would happen, and save nothing")
    add_model_options(parser)
    options = parser.parse_args(arguments)
    parameters = parameters_of(options)
    if not (options.refit or parameters or any(getattr(options, name) for name in _EDITS)):
        raise UserError(
            f"Say what to change, with one of {', '.join(f'--{name}' for name in _EDITS)} and --refit."
        )

    from cl_lightning.estimator.updating import (
        configure,
        edit,
        forget_listed,
        labels_and_name,
        relabel_listed,
    )

    def change(model: "Classifier", name: str, value: Any) -> None:
        if name == "forget":
            forget_listed(model, value, options.skip_unknown)
        elif name == "relabel":
            relabel_listed(model, value)
        elif name in ("merge", "rename"):
            labels, new = labels_and_name(model, value, f"--{name}")
            getattr(model, name)(labels if name == "merge" else labels[0], new)
        else:
            getattr(model, name)(value)

    changes: list[Callable[[Classifier], Any]] = [
        partial(change, name=name, value=value) for name in _EDITS for value in getattr(options, name) or ()
    ]
    changes.append(lambda model: configure(model, parameters))
    if options.refit:
        changes.append(lambda model: model.refit())
    print(*map(printable, edit(options.folder, changes, options.dry_run)), sep="\n")
