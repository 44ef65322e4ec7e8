"""`predict RUN INPUT`: the user's labels for images or rows, as CSV."""

import argparse
import gc
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from cl_lightning.cli._model import add_reading_options, add_unknown_option, open_model, parser_for
from cl_lightning.estimator._names import holds_classifier
from cl_lightning.reporting.text import csv_line, csv_text
from cl_lightning.runs._output import output_file, output_path


def main(arguments: Sequence[str]) -> None:
    parser = parser_for("predict")
    parser.add_argument("input", metavar="INPUT", help="an image, a folder of images, or a table")
    parser.add_argument(
        "--top", type=int, default=1, metavar="K", help="also give the runners-up, up to rank K"
    )
    parser.add_argument("--output", "-o", metavar="FILE", help="write to this file, not to standard output")
    add_unknown_option(parser)
    add_reading_options(parser)
    options = parser.parse_args(arguments)
    with _no_garbage_collection():
        rows, output = _rows_and_output(options)
        header = next(rows)  # by now the model is loaded
    write_rows(chain([header], rows), output)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Searching the modules for garbage, while they are imported and at exit, is a third of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _rows_and_output(options: argparse.Namespace) -> tuple[Iterator[Sequence[Any]], Path | None]:
    source = Path(options.input).expanduser()
    if holds_classifier(options.run):
        from cl_lightning.cli._classifier import predict

        output = output_path(options.output, [source]) if options.output else None
        return iter(predict(options)), output
    run = open_model(options)
    learned = [run.config["scenario"].get(key) for key in ("path", "test")]
    output = output_path(options.output, [source, *learned]) if options.output else None
    rows = run._rows(
        source,
        options.top,
        options.unknown,
        options.skip_bad,
        options.decimal,
        options.encoding,
        options.header,
    )
    return rows, output


def write_rows(rows: Iterable[Sequence[Any]], output: Path | None) -> None:
    """As CSV: verbatim on standard output, which programs read, and safe for spreadsheets in a file."""
    cells = ([f"{cell:.6g}" if isinstance(cell, float) else cell for cell in row] for row in rows)
    if output is None:
        sys.stdout.writelines(map(csv_line, cells))
        sys.stdout.flush()
    else:
        with output_file(output) as file:
            file.writelines(csv_text([row]).encode() for row in cells)
