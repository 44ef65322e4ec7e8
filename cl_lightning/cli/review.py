"""`review FOLDER`: the labels that wait for a person, as CSV."""

import argparse
import shlex
from collections.abc import Sequence

from cl_lightning.cli import COMMANDS
from cl_lightning.cli.learn import user_path


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("cl-lightning review", description=COMMANDS["review"])
    add = parser.add_argument
    add("folder", metavar="FOLDER", type=user_path, help="a folder that `learn` made")
    add("--output", "-o", metavar="FILE", help="write to this file, not to standard output")
    add("--suspects", metavar="N", type=int, default=50, help="list at most N suspects (default: 50)")
    options = parser.parse_args(arguments)

    from cl_lightning.cli._classifier import output_for
    from cl_lightning.data.intake import counted
    from cl_lightning.estimator import Classifier
    from cl_lightning.estimator.names import mode_of
    from cl_lightning.estimator.review import check_no_decision_is_lost
    from cl_lightning.runs.output import write_frame

    model = Classifier.load(options.folder)
    if (output := output_for(model._state(), options.output)) is not None:
        check_no_decision_is_lost(output, model._state())
    table = model.review(options.suspects)
    write_frame(table, output, mode_of(options.folder))
    if output is not None:
        command = shlex.join(["cl-lightning", "edit", str(options.folder), "--relabel", options.output])
        advice = f" Write accept, keep or a label into the column decision, and run `{command}`."
        print(f"Wrote {counted(len(table), 'sample')} to {options.output}.{advice if len(table) else ''}")
