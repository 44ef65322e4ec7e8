"""A trained learner's answers to the user's files, and their score where the files have labels."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_lightning.config import _build
from cl_lightning.config._resolve import Config, only_edits_labels
from cl_lightning.data.folder import ImageTree
from cl_lightning.data.images import IMAGE_SUFFIXES, UnreadableImage, in_workers, read_image
from cl_lightning.data.intake import BadSamples
from cl_lightning.data.table import read_rows
from cl_lightning.errors import UserError
from cl_lightning.evaluation.held_out import read_held_out
from cl_lightning.learners import Learner
from cl_lightning.reporting import RunFolder
from cl_lightning.scenarios import FolderScenario, TableScenario
from cl_lightning.scenarios.folder import image_shape_of
from cl_lightning.scenarios.table import table_schema_of

_Batches = Iterable[tuple[Sequence[Any], Any]]
_BATCH = 64
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
_MAX_CALIBRATION_SAMPLES = 2_000


def read_inputs(
    learner: Learner, source: Path, decimal: str, encoding: str | None, bad: BadSamples
) -> tuple[str, _Batches]:
    """Whether a sample is a "row" or a "file", and batches of the samples' names and inputs."""
    assert learner.inputs is not None
    if _is_table(source, learner):
        return "row", read_rows(source, table_schema_of(learner.inputs), decimal, encoding, bad)
    return "file", _read_images(source, image_shape_of(learner.inputs), bad)


def answer_rows(
    learner: Learner, heading: str, batches: _Batches, top: int, threshold: float | None
) -> Iterator[list[Any]]:
    """A header, and a row for each sample. A label is None where it is "unknown", or is ruled out."""
    top, labels = min(top, len(learner.classes)), [*learner.classes, None]
    header = [heading, "label", "score"]
    header += [f"{name}_{rank}" for rank in range(2, top + 1) for name in ("label", "score")]
    if threshold is not None and top > 1:
        header.append("best_guess")  # or the runners-up of an unknown row would lack their winner

    def rows_of(names: Sequence[Any], x: Any) -> Iterator[list[Any]]:
        scores = learner.scores(x)
        ranked, columns = (part[:, :top] for part in scores.sort(dim=1, descending=True, stable=True))
        columns = columns.masked_fill(ranked == -torch.inf, -1)
        guesses, columns[:, 0] = columns[:, 0].tolist(), learner.choose(scores)
        if threshold is not None:
            columns[ranked[:, 0] < threshold, 0] = -1
        for name, places, values, guess in zip(
            names, columns.tolist(), ranked.tolist(), guesses, strict=True
        ):
            pairs = zip((labels[place] for place in places), values, strict=True)
            yield [name, *chain.from_iterable(pairs), labels[guess]][: len(header)]

    rows = chain.from_iterable(rows_of(names, x) for names, x in batches)
    first = list(islice(rows, 1))  # before the header, so that a file that is refused yields nothing
    return chain([header], first, rows)


def answers_and_truth(
    learner: Learner, source: Path, label: str | None, skip_bad: bool, **table_options: Any
) -> tuple[list[Any], list[Any]]:
    """For a labelled table or folder. Of a folder with training and test images, the test images count."""
    options: dict[str, Any] = {"holdout": 0, "skip_bad": skip_bad}
    scenario = (
        TableScenario(source, label=label, **table_options, **options)
        if _is_table(source, learner)
        else FolderScenario(source, **options)
    )
    inputs = learner.inputs
    learner.meet(scenario)
    learner.inputs, curriculum = inputs, scenario.curriculum
    assert inputs is not None
    samples = curriculum.source.test or curriculum.source.train
    rows, answers = np.arange(len(samples.subclasses)), []
    for x in samples.read_ahead(rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH)):
        for place, column in enumerate(inputs.schema.get("columns", ())):
            if "categories" in column:  # as in predict, a category that was never learned is missing
                x[x[:, place] >= len(column["categories"]), place] = torch.nan
        answers += learner.predict(x)
    return answers, [curriculum.final_labels[key] for key in samples.subclasses.tolist()]


def kept_scores(run: RunFolder, config: Config) -> Tensor | None:
    """The best scores on held-out samples of known labels, if the run has kept them."""
    has_them = (run.held_out.exists() and run.results_file.exists()) or only_edits_labels(config)
    return read_held_out(run.held_out)[1] if has_them else None


def scenario_scores(learner: Learner, config: Config) -> Tensor:
    """The best scores on the scenario's validation samples of known labels, or else on its test samples."""
    scenario = _build.build_scenario(config)
    learner.meet(scenario)
    samples, rows = scenario.held_out("validation")
    if len(rows) == 0:
        samples, rows = scenario.held_out("test")
    known = [key for key, label in scenario.curriculum.final_labels.items() if label in learner.classes]
    rows = rows[np.isin(samples.subclasses[rows], known)]
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MAX_CALIBRATION_SAMPLES])
    return learner.scores(samples.read(rows) if len(rows) else []).amax(1)


def _is_table(source: Path, learner: Learner) -> bool:
    if source.is_dir() or source.suffix.lower() in IMAGE_SUFFIXES:
        return False
    return bool(learner.inputs and "columns" in learner.inputs.schema) or (
        source.suffix.lower() in _TABLE_SUFFIXES
    )


def _read_images(source: Path, shape: tuple[int, ...], bad: BadSamples) -> _Batches:
    tree = ImageTree(source) if source.is_dir() else None
    paths, again = tee([str(source)] if tree is None else (os.path.join(source, *parts) for parts in tree))
    decoded = zip(paths, in_workers(lambda path: read_image(path, shape), again, None), strict=True)
    found = False
    while batch := list(islice(decoded, _BATCH)):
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
