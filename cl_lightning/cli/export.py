"""`export RUN FILE.onnx`: a run's learner as a model that needs neither this package nor torch."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from cl_lightning.cli import COMMANDS
from cl_lightning.cli._trained import add_run_arguments, trained_learner
from cl_lightning.errors import UserError
from cl_lightning.reporting.text import byte_size


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("cl-lightning export", description=COMMANDS["export"])
    add_run_arguments(parser)
    parser.add_argument("file", metavar="FILE.onnx", type=Path, help="where the model goes")
    options = parser.parse_args(arguments)
    file = options.file.expanduser()
    if file.suffix.lower() != ".onnx":
        raise UserError(f"The model's file must end in .onnx; got {file}.")
    learner = trained_learner(options)

    from cl_lightning.export import export_onnx

    export_onnx(learner, file)
    print(f"Wrote {file}: {len(learner.classes):,} labels, {byte_size(file.stat().st_size)}.")
