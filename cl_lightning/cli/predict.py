"""`predict RUN INPUT`: the user's labels for images or rows, as CSV."""

import sys
from collections.abc import Iterable, Sequence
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
    source = Path(options.input).expanduser()
    if holds_classifier(options.run):
        from cl_lightning.cli._classifier import predict

        output = output_path(options.output, [source]) if options.output else None
        return write_rows(predict(options), output)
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
    write_rows(rows, output)


def write_rows(rows: Iterable[Sequence[Any]], output: Path | None) -> None:
    """As CSV: verbatim on standard output, which programs read, and safe for spreadsheets in a file."""
    cells = ([f"{cell:.6g}" if isinstance(cell, float) else cell for cell in row] for row in rows)
    if output is None:
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8")
        sys.stdout.writelines(map(csv_line, cells))
        sys.stdout.flush()
    else:
        with output_file(output) as file:
            file.writelines(csv_text([row]).encode() for row in cells)
