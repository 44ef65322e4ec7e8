"""`predict RUN INPUT`: the user's labels for images or rows, as CSV."""

import argparse
import csv
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cl_lightning.cli import COMMANDS
from cl_lightning.cli._trained import add_run_arguments, trained_learner
from cl_lightning.errors import UserError, check_count
from cl_lightning.reporting.text import csv_text
from cl_lightning.runtime.files import atomic_file

if TYPE_CHECKING:
    from torch import Tensor

    from cl_lightning.data.intake import BadSamples
    from cl_lightning.learners import Learner

_Batches = Iterable[tuple[Sequence[Any], "Tensor"]]
_IMAGES_PER_BATCH = 64
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("cl-lightning predict", description=COMMANDS["predict"])
    add_run_arguments(parser)
    parser.add_argument("input", metavar="INPUT", type=Path, help="an image, a folder of images, or a table")
    parser.add_argument(
        "--top", type=int, default=1, metavar="K", help="also give the runners-up, up to rank K"
    )
    parser.add_argument(
        "--output", "-o", type=Path, metavar="FILE", help="write here, not to standard output"
    )
    parser.add_argument("--skip-bad", action="store_true", help="skip and count bad images or rows")
    parser.add_argument(
        "--decimal", choices=("auto", "point", "comma"), default="auto", help="a table's mark"
    )
    parser.add_argument("--encoding", help="a table's, unless it is UTF-8, UTF-16 or Windows-1252")
    options = parser.parse_args(arguments)
    check_count("--top", options.top, at_least=1)
    source, output = options.input.expanduser(), options.output and options.output.expanduser()
    if not source.exists():
        raise UserError(f"There is no {source}. Give an image, a folder of images, or a table.")
    if output and output.exists() and output.samefile(source):
        raise UserError(f"The output would replace the input, {source}. Choose another --output.")
    learner = trained_learner(options)

    from cl_lightning.data.intake import BadSamples
    from cl_lightning.data.table import read_rows
    from cl_lightning.scenarios.folder import image_shape_of
    from cl_lightning.scenarios.table import table_schema_of

    inputs, bad = learner.inputs, BadSamples(options.skip_bad, "--skip-bad")
    assert inputs is not None
    batches: _Batches
    if _is_table(source, expected="columns" in inputs.schema):
        heading = "row"
        batches = read_rows(source, table_schema_of(inputs), options.decimal, options.encoding, bad)
    else:
        heading, batches = "file", _read_images(source, image_shape_of(inputs), bad)
    top = min(options.top, len(learner.classes))
    answers = (_answer(learner, names, x, top) for names, x in batches)
    header = [
        heading,
        "label",
        "score",
        *(f"{name}_{rank}" for rank in range(2, top + 1) for name in ("label", "score")),
    ]
    first = next(answers, [])  # so that a file that is refused prints nothing
    _write(chain([[header], first], answers), output)
    bad.report()


def _is_table(source: Path, expected: bool) -> bool:
    from cl_lightning.data.images import IMAGE_SUFFIXES

    if source.is_dir() or source.suffix.lower() in IMAGE_SUFFIXES:
        return False
    return expected or source.suffix.lower() in _TABLE_SUFFIXES


def _read_images(source: Path, shape: tuple[int, ...], bad: "BadSamples") -> _Batches:
    import numpy as np
    import torch

    from cl_lightning.data.folder import ImageTree
    from cl_lightning.data.images import UnreadableImage, in_workers, read_image

    tree = ImageTree(source) if source.is_dir() else None
    paths, again = tee([str(source)] if tree is None else (os.path.join(source, *parts) for parts in tree))
    decoded = zip(paths, in_workers(lambda path: read_image(path, shape), again, None), strict=True)
    found = False
    while batch := list(islice(decoded, _IMAGES_PER_BATCH)):
        found = True
        sound: dict[str, np.ndarray] = {}
        for path, pixels in batch:
            if isinstance(pixels, UnreadableImage):
                bad.add(f"{path} {pixels}", "Replace or remove it")
            else:
                sound[os.fsencode(path).decode(errors="backslashreplace")] = pixels
        if sound:
            yield list(sound), torch.from_numpy(np.stack(list(sound.values())))
    if not found:
        raise UserError(f"{source} holds no images. Check the path.")
    if tree is not None:
        tree.report()


def _answer(learner: "Learner", names: Sequence[Any], x: "Tensor", top: int) -> list[list[Any]]:
    """A row for each sample. The label is empty where the answer is "unknown", or a class is ruled out."""
    scores, labels = learner.scores(x), [*learner.classes, None]
    ranked, columns = (part[:, :top] for part in scores.sort(dim=1, descending=True, stable=True))
    columns = columns.masked_fill(ranked == -float("inf"), -1)
    columns[:, 0] = learner.choose(scores)
    return [
        [
            name,
            *chain.from_iterable(
                (labels[column], f"{score:.6g}") for column, score in zip(*row, strict=True)
            ),
        ]
        for name, *row in zip(names, columns.tolist(), ranked.tolist(), strict=True)
    ]


def _write(batches: Iterator[list[list[Any]]], output: Path | None) -> None:
    if output is None:  # for programs, so verbatim
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8")
        csv.writer(sys.stdout, lineterminator="\n").writerows(chain.from_iterable(batches))
        sys.stdout.flush()
        return
    with atomic_file(output) as file:
        for rows in batches:
            file.write(csv_text(rows).encode())
