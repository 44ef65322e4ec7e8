"""`history FOLDER`: a classifier's updates and revisions, or its stored samples."""

import argparse
import sys
from collections.abc import Sequence

from cl_lightning.cli import COMMANDS
from cl_lightning.cli.learn import user_path


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("cl-lightning history", description=COMMANDS["history"])
    parser.add_argument("folder", metavar="FOLDER", type=user_path, help="a folder that `learn` made")
    parser.add_argument(
        "--samples", action="store_true", help="list the stored samples with their ids instead, as CSV"
    )
    options = parser.parse_args(arguments)

    from cl_lightning.estimator import Classifier
    from cl_lightning.estimator._updating import history
    from cl_lightning.reporting.text import csv_text

    if options.samples:
        samples = Classifier.load(options.folder).samples_
        sys.stdout.write(csv_text([samples.columns, *samples.itertuples(index=False)]))
    else:
        print(*history(options.folder), sep="\n")
