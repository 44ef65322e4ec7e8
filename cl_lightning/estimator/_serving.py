"""What `predict`, `evaluate` and `export` do with a classifier's folder. They only read it."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from cl_lightning.data.folder import ImageTree
from cl_lightning.data.images import IMAGE_SUFFIXES
from cl_lightning.data.intake import BadSamples, loosely
from cl_lightning.errors import UserError, check_count, check_number
from cl_lightning.estimator._data_files import (
    FileOptions,
    check_takes,
    encode_table,
    open_table,
    read_labelled,
    sound_images,
)
from cl_lightning.estimator._fitted import Fitted
from cl_lightning.estimator._saving import read_model
from cl_lightning.ledger import Rows
from cl_lightning.serving import score_labels


def open_to_ask(folder: str | os.PathLike[str]) -> Fitted:
    fitted = read_model(Path(folder).expanduser())[1]
    if len(fitted.classes) == 0:
        raise UserError(f"The model in {folder} has no samples left. Give it some with `cl-lightning learn`.")
    return fitted


def answer_rows(
    fitted: Fitted, source: Path, options: FileOptions, top: int, unknown: float | None
) -> Iterator[Sequence[Any]]:
    """A header, and each sample's id, row or file, with its label and that label's probability as `score`."""
    top = min(check_count("--top", top, at_least=1), len(fitted.classes))
    if unknown is not None:
        check_number("--unknown", unknown, above=0, below=1)
    heading, names, rows = _read_unlabelled(fitted, source, options)
    header = [heading, "label", "score"]
    header += [f"{name}_{rank}" for rank in range(2, top + 1) for name in ("label", "score")]
    header += ["best_guess"] * (unknown is not None and top > 1)
    labels, probabilities = fitted.classes.tolist(), fitted.probabilities(rows)
    familiar = [True] * len(rows) if unknown is None else fitted.snapshot.familiar(rows, unknown)

    def row_of(name: Any, shares: Any, is_familiar: bool) -> list[Any]:
        ranked = (-shares).argsort(kind="stable")[:top]
        best, *rest = chain.from_iterable((labels[place], float(shares[place])) for place in ranked)
        return [name, best if is_familiar else None, *rest, best][: len(header)]

    return chain([header], map(row_of, names, probabilities, familiar))


def evaluate(fitted: Fitted, data: Path | None, options: FileOptions) -> dict[str, Any]:
    """The figures on labelled data or, without any, those of leaving out each stored sample in turn."""
    if data is None:
        answers = fitted.ledger.leave_one_out()
        return {"protocol": "leave-one-out", **score_labels(answers.labels, answers.predicted)}
    samples = read_labelled(data, fitted, options, learning=False)
    scores = score_labels(samples.labels, fitted.answers(samples.rows))
    known = set(map(str, fitted.classes))
    return {**scores, "unlearned_labels": [label for label in scores["labels"] if label not in known]}


def _read_unlabelled(fitted: Fitted, source: Path, options: FileOptions) -> tuple[str, Sequence[Any], Rows]:
    if not source.exists():
        raise UserError(f"There is no {source}. Give an image, a folder of images, or a table.")
    are_images = source.is_dir() or source.suffix.lower() in IMAGE_SUFFIXES
    check_takes(fitted.encoding, source, are_images)
    bad = BadSamples(options.skip_bad, "--skip-bad")
    names: Sequence[Any]
    if are_images:
        tree = ImageTree(source) if source.is_dir() else None
        paths = [str(source)] if tree is None else [os.path.join(source, *parts) for parts in tree]
        if tree is not None:
            tree.report()
        paths = [paths[place] for place in sound_images(source, paths, bad)]
        heading, rows = "file", fitted.encoding.encode(paths, True)
        names = [os.fsencode(path).decode(errors="backslashreplace") for path in paths]
    else:
        table = open_table(source, fitted, options, bad)
        rows, id_column = (
            encode_table(fitted.encoding, table, options, source),
            fitted.reading.get("id", "id"),
        )
        heading = next((name for name in table.cells if loosely(name) == loosely(id_column)), "row")
        names = table.numbers if heading == "row" else [str(id).strip() for id in table.cells[heading]]
    bad.report()
    return heading, names, rows
