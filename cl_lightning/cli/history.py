"""`history FOLDER`: a classifier's updates and revisions, or its stored samples."""

import argparse
from collections.abc import Sequence

from cl_lightning.cli import COMMANDS
from cl_lightning.cli.learn import user_path


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("cl-lightning history", description=COMMANDS["history"])
    parser.add_argument("folder", metavar="FOLDER", type=user_path, help="a folder that `learn` made")
    parser.add_argument(
        "--samples",
        action="store_true",
        help="list the stored samples instead, as CSV with their own columns",
    )
    options = parser.parse_args(arguments)

    from cl_lightning.estimator import Classifier
    from cl_lightning.estimator.updating import history
    from cl_lightning.runs.output import write_frame

    if options.samples:
        write_frame(Classifier.load(options.folder).record_, None)
    else:
        print(*history(options.folder), sep="\n")
