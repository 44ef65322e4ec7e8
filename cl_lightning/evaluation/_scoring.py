"""One pass of a learner over held-out samples."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from cl_lightning.contract import Label
from cl_lightning.evaluation.confusion import MAX_DENSE_CELLS, SubclassConfusion
from cl_lightning.evaluation.metrics import auroc
from cl_lightning.learners import Learner
from cl_lightning.scenarios import Scenario

_CHUNK = 256


@dataclass(frozen=True)
class Answers:
    """What a learner said about each held-out sample."""

    columns: np.ndarray
    """The answer, as a place in `classes`, or -1 for "unknown"."""
    best_scores: np.ndarray
    subclasses: np.ndarray
    classes: list[Label]
    subclass_count: int

    def matching(self, labelling: Mapping[int, Label]) -> list[int]:
        """For each subclass, how many of its samples got the label that `labelling` gives it."""
        column_of = {label: column for column, label in enumerate(self.classes)}
        wanted = np.full(self.subclass_count, len(self.classes))  # no answer is in this column
        wanted[list(labelling)] = [column_of.get(label, len(self.classes)) for label in labelling.values()]
        right = self.columns == wanted[self.subclasses]
        return np.bincount(self.subclasses[right], minlength=self.subclass_count).tolist()

    def confusion(self, scored: Sequence[int]) -> dict[str, Any]:
        """The counts for the sorted subclasses `scored`, dense or else as cells."""
        rows, width = np.searchsorted(scored, self.subclasses), len(self.classes) + 1
        if len(scored) * width > MAX_DENSE_CELLS:
            cells, counts = np.unique(rows * width + self.columns % width, return_counts=True)
            return {"counts": None, "cells": np.column_stack([*divmod(cells, width), counts]).tolist()}
        confusion = SubclassConfusion(len(scored), len(self.classes), sync_on_compute=False)
        confusion.update(torch.from_numpy(self.columns), torch.from_numpy(rows))
        return {"counts": confusion.counts.tolist()}

    def unknown_auroc(self, labelling: Mapping[int, Label], seen: Collection[int]) -> float | None:
        """How well the best score tells the subclasses `seen` from those whose label is still to come."""
        known = set(self.classes)
        familiar = [key for key in seen if labelling[key] in known]
        novel = [key for key, label in labelling.items() if label not in known]
        return auroc(*(self.best_scores[np.isin(self.subclasses, keys)] for keys in (familiar, novel)))


def collect_answers(
    learner: Learner, scenario: Scenario, split: str, subclasses: Collection[int], world: tuple[int, int]
) -> Answers:
    """Predict the held-out samples of `subclasses`. Rank `world[0]` of `world[1]` takes its share."""
    samples, rows = scenario.held_out(split)
    rows = rows[np.isin(samples.subclasses[rows], list(subclasses))]
    chunks = [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)][world[0] :: world[1]]
    device = learner.device
    own_task = _OwnTask(learner, scenario) if scenario.paradigm == "task" else None
    best = torch.zeros(len(rows), device=device)
    columns = torch.zeros(len(rows), dtype=torch.long, device=device)
    own_best, own_columns = (part.split(_CHUNK)[world[0] :: world[1]] for part in (best, columns))
    for number, (chunk, x) in enumerate(zip(chunks, samples.read_ahead(chunks), strict=True)):
        scores = learner.scores(scenario.drifted(x.to(device))).to(device)
        if scores.shape[1]:
            own_best[number].copy_(scores.amax(1))
        if own_task is not None:
            scores = scores.masked_fill(~own_task.allows(samples.subclasses[chunk]).to(device), -torch.inf)
        own_columns[number].copy_(learner.choose(scores))
    if world[1] > 1 and len(rows):
        torch.distributed.all_reduce(best)
        torch.distributed.all_reduce(columns)
    count = len(scenario.curriculum.source.subclass_names)
    return Answers(
        columns.cpu().numpy(), best.cpu().numpy(), samples.subclasses[rows], learner.classes, count
    )


class _OwnTask:
    """The classes among which a sample competes when task ids are given: its subclass's latest task's."""

    def __init__(self, learner: Learner, scenario: Scenario) -> None:
        self._column_of = {label: column for column, label in enumerate(learner.classes)}
        self._rivals = scenario.labels_of_own_task()

    def allows(self, subclasses: np.ndarray) -> torch.Tensor:
        """`[sample, class]`. A subclass that no task holds competes among all classes."""
        allowed = np.zeros((len(subclasses), len(self._column_of)), bool)
        for row, subclass in zip(allowed, subclasses.tolist(), strict=True):
            own = self._column_of.keys() & self._rivals.get(subclass, self._column_of)
            row[[self._column_of[label] for label in own]] = True
        return torch.from_numpy(allowed)
