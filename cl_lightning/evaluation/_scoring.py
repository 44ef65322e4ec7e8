"""One pass of a learner over held-out samples."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import torch

from cl_lightning.contract import Label
from cl_lightning.evaluation.confusion import SubclassConfusion
from cl_lightning.evaluation.metrics import auroc
from cl_lightning.learners import Learner
from cl_lightning.scenarios import Scenario

_CHUNK = 256


@dataclass(frozen=True)
class Answers:
    """`counts[subclass, column]`, with a column for each of `classes` and a last one for "unknown"."""

    counts: np.ndarray
    classes: list[Label]
    best_scores: np.ndarray
    subclasses: np.ndarray
    """Of the same samples as `best_scores`."""

    def matching(self, labelling: Mapping[int, Label]) -> list[int]:
        """For each subclass, how many of its samples got the label that `labelling` gives it."""
        columns = {label: column for column, label in enumerate(self.classes)}
        hits = [0] * len(self.counts)
        for subclass, label in labelling.items():
            if label in columns:
                hits[subclass] = int(self.counts[subclass, columns[label]])
        return hits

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
    count, device = len(scenario.curriculum.source.subclass_names), learner.device
    confusion = SubclassConfusion(count, len(learner.classes), sync_on_compute=world[1] > 1).to(device)
    confusion.update(*torch.zeros(2, 0, dtype=torch.long, device=device))  # a rank may have no chunk
    allowed = _labels_of_own_task(learner, scenario).to(device) if scenario.paradigm == "task" else None
    best = torch.zeros(len(rows), device=device)
    own_best = best.split(_CHUNK)[world[0] :: world[1]]
    for number, (chunk, x) in enumerate(zip(chunks, samples.read_ahead(chunks), strict=True)):
        truth = torch.from_numpy(samples.subclasses[chunk]).to(device)
        scores = learner.scores(scenario.drifted(x.to(device))).to(device)
        if scores.shape[1]:
            own_best[number].copy_(scores.amax(1))
        if allowed is not None:
            scores = scores.masked_fill(~allowed[truth], -torch.inf)
        confusion.update(learner.choose(scores), truth)
    if world[1] > 1 and len(rows):
        torch.distributed.all_reduce(best)
    counts = confusion.compute().reshape(count, -1).cpu().numpy()  # torchmetrics squeezes a single count
    return Answers(counts, learner.classes, best.cpu().numpy(), samples.subclasses[rows])


def _labels_of_own_task(learner: Learner, scenario: Scenario) -> torch.Tensor:
    """`[subclass, class]`: whether the class is a label of the subclass's latest task."""
    curriculum = scenario.curriculum
    plans = curriculum.plans
    reached = len(plans) if len(curriculum.tasks) < len(plans) else scenario.position.task + 1
    allowed = torch.ones(len(curriculum.source.subclass_names), len(learner.classes), dtype=torch.bool)
    for plan in [*reversed(plans), *plans[:reached]]:
        labels = set(plan.labelling.values())
        allowed[list(plan.labelling)] = torch.tensor(
            [label in labels for label in learner.classes], dtype=torch.bool
        )
    return allowed
