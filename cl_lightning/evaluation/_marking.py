"""From counts of right answers to accuracies and the metrics over them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from cl_lightning.contract import Label
from cl_lightning.evaluation import metrics
from cl_lightning.scenarios import Scenario

Record = dict[str, Any]
"""One evaluation, in plain types. `current`, `final` and `previous` count, for each subclass, the answers
that match its label now, at the end, and before its latest revision."""


class Marking:
    """Knows how many held-out samples each subclass has, which task it belongs to, and when it is revised."""

    def __init__(self, scenario: Scenario, split: str, labels: str, concepts: str) -> None:
        self._curriculum = curriculum = scenario.curriculum
        self._labels, self._concepts = labels, concepts
        self._names = curriculum.source.subclass_names
        samples, rows = scenario.held_out(split)
        self._totals = np.bincount(samples.subclasses[rows], minlength=len(self._names))
        self._tracked = (
            None if scenario.tracked is None else curriculum.source.find_subclass(scenario.tracked)
        )
        self._groups = [set(plan.labelling) for plan in curriculum.plans]
        self.scored = sorted(curriculum.final_labels)
        self.revisions: list[dict[int, Label]] = []
        """For each task, the old label of each subclass that it revises."""
        valid: dict[int, Label] = {}
        for labelling in curriculum.labellings:
            self.revisions.append(
                {key: valid[key] for key in labelling if valid.get(key, labelling[key]) != labelling[key]}
            )
            valid.update(labelling)

    def previous_labels(self, task: int) -> dict[int, Label]:
        return {key: label for revision in self.revisions[: task + 1] for key, label in revision.items()}

    def accuracy(self, hits: Sequence[int], subclasses: Collection[int]) -> float | None:
        """Over the pooled samples of `subclasses`."""
        total = int(self._totals[list(subclasses)].sum())
        return sum(hits[key] for key in subclasses) / total if total else None

    def overall(
        self, hits: Sequence[int], subclasses: Collection[int], labels: Mapping[int, Label]
    ) -> dict[str, Any]:
        """The accuracy with samples, labels, tasks or subclasses weighted alike."""
        by_label = defaultdict(list)
        for key in subclasses:
            by_label[labels[key]].append(key)
        by_subclass = {self._names[key]: self.accuracy(hits, [key]) for key in subclasses}
        by_task = [self.accuracy(hits, group.intersection(subclasses)) for group in self._groups]
        total = int(self._totals[list(subclasses)].sum())
        commonest = max((int(self._totals[keys].sum()) for keys in by_label.values()), default=0)
        return {
            "accuracy": self.accuracy(hits, subclasses),
            "balanced_accuracy": metrics.defined_mean(
                [self.accuracy(hits, keys) for keys in by_label.values()]
            ),
            "mean_task_accuracy": metrics.defined_mean(by_task),
            "mean_subclass_accuracy": metrics.defined_mean(list(by_subclass.values())),
            "constant_accuracy": commonest / total if total else None,
            "tracked_accuracy": None
            if self._tracked is None
            else by_subclass.get(self._names[self._tracked]),
            "task_accuracy": by_task,
            "subclass_accuracy": by_subclass,
        }

    def row(self, record: Record) -> dict[str, Any]:
        """An evaluation as one flat row of the history."""
        final = self._labels == "final"
        labels = self._curriculum.final_labels if final else self._curriculum.labels_valid_in(record["task"])
        figures = self.overall(record[self._labels], self._counted(record), labels)
        by_task, by_subclass = figures.pop("task_accuracy"), figures.pop("subclass_accuracy")
        return {
            **{key: record[key] for key in ("step", "samples")},
            "task": record["task"] + 1,
            "task_end": record["task_end"],
            **figures,
            **prequential_accuracies(record),
            **({"unknown_auroc": record["unknown_auroc"]} if "unknown_auroc" in record else {}),
            "memory_bytes": record["memory_bytes"],
            **{f"task/{number}": value for number, value in enumerate(by_task, 1)},
            **{f"subclass/{self._names[key]}": by_subclass.get(self._names[key]) for key in self.scored},
        }

    def over_time(self, initial: Record, records: list[Record], window: int) -> dict[str, Any]:
        """The metrics that compare evaluations. Revised subclasses are left out of all forgetting."""
        revised = set().union(*self.revisions)
        stable = [group - revised for group in self._groups]
        ends = [record for record in records if record["task_end"]]
        tasks = [record["task"] for record in records]
        # An iid stream, or a history without the task ends, has no square matrix.
        in_order = len(self._groups) == len(self._curriculum.tasks)
        square = in_order and [record["task"] for record in ends] == list(range(len(ends)))
        matrix = self._table(ends, self._groups)
        stable_matrix = self._table(ends, stable) if square else []
        traces = self._table(records, stable)
        begun = (
            np.where(np.arange(len(stable)) <= np.array(tasks)[:, None], np.array(traces, float), np.nan)
            if in_order
            else traces
        )
        # The present counts in full, revised subclasses too, or the worst case could beat the result.
        present = np.array(self._table(records[-1:], self._groups), float)
        worst = np.fmin(np.array(traces, float), present)
        worst[-1, tasks[-1]] = present[0, tasks[-1]]
        return {
            "anytime_accuracy": metrics.defined_mean(
                [self.accuracy(record[self._labels], self._counted(record)) for record in records]
            ),
            "average_incremental_accuracy": metrics.average_incremental_accuracy(matrix) if square else None,
            "forgetting": metrics.forgetting(stable_matrix),
            "backward_transfer": metrics.backward_transfer(stable_matrix),
            "forward_transfer": metrics.forward_transfer(stable_matrix, self._table([initial], stable)[0]),
            "min_accuracy": metrics.min_accuracy(traces, tasks) if in_order else None,
            "worst_case_accuracy": metrics.worst_case_accuracy(worst, tasks) if in_order else None,
            "windowed_forgetting": metrics.windowed_forgetting(begun, window),
            "windowed_plasticity": metrics.windowed_plasticity(traces, window),
            "unknown_auroc": metrics.defined_mean([record.get("unknown_auroc") for record in records]),
            "task_matrix": matrix,
            "drift": [found for task in range(len(self.revisions)) if (found := self._drift(task, records))],
        }

    def _drift(self, task: int, records: list[Record]) -> dict[str, Any] | None:
        """How the learner took the revisions of one task, always against the labels valid at the time."""
        changed = list(self.revisions[task])
        earlier = [record for record in records if record["task"] < task]
        during = [record for record in records if record["task"] == task]
        if (
            not (changed and earlier and during)
            or (before := self.accuracy(earlier[-1]["current"], changed)) is None
        ):
            return None
        again = (
            later for later in range(task + 1, len(self.revisions)) if self.revisions[later].keys() & changed
        )
        end = next(again, len(self.revisions))
        since = [record for record in records if task <= record["task"] < end]
        accuracies: list[Any] = [self.accuracy(record["current"], changed) for record in since]
        recovery = metrics.recovery(
            accuracies, [record["samples"] - during[0]["task_start"] for record in since], before
        )
        unchanged = set(earlier[-1]["seen"]) - set(changed)
        kept = [self.accuracy(record["current"], unchanged) for record in (earlier[-1], during[-1])]
        return {
            "task": task + 1,
            "subclasses": [self._names[key] for key in changed],
            "accuracy_before": before,
            "accuracy_after": accuracies[len(during) - 1],
            "drop": before - accuracies[0],
            "recovered": recovery is not None,
            "recovery_samples": recovery,
            "old_label_share": self.accuracy(during[-1]["previous"], changed),
            "unchanged_loss": None if kept[0] is None or kept[1] is None else kept[0] - kept[1],
        }

    def _counted(self, record: Record) -> list[int]:
        return self.scored if self._concepts == "all" else record["seen"]

    def _table(self, records: list[Record], groups: list[set[int]]) -> list[list[float | None]]:
        return [[self.accuracy(record[self._labels], group) for group in groups] for record in records]


def prequential_accuracies(record: Record) -> dict[str, float | None]:
    tried, right, repeats = record["prequential"]
    return {
        "prequential_accuracy": right / tried if tried else None,
        "repeat_last_label_accuracy": repeats / tried if tried else None,
    }
