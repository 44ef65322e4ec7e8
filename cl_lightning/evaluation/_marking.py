"""From counts of right answers to accuracies and the metrics over them."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cl_lightning.contract import Label, Position
from cl_lightning.evaluation import metrics
from cl_lightning.scenarios import Scenario

Record = dict[str, Any]
"""One evaluation, in plain types. `current`, `final` and `previous` count, for each subclass, the answers
that match its label now, at the end, and before its latest revision."""

MAX_MATRIX_SIZE = 100
_MAX_SUBCLASS_COLUMNS = 2000
_FROM_BEFORE = ("accuracy_before", "drop", "recovered", "recovery_samples", "unchanged_loss")


class _Groups:
    """Sets of subclasses, such as tasks or labels, that are all scored in one pass."""

    def __init__(self, sets: Iterable[Collection[int]]) -> None:
        self.sets = list(sets)
        self._group = np.repeat(np.arange(len(self.sets)), [len(members) for members in self.sets])
        self._subclass = np.array([key for members in self.sets for key in members], np.int64)

    def sums(self, counts: Sequence[float] | np.ndarray) -> np.ndarray:
        return np.bincount(self._group, np.asarray(counts)[self._subclass], len(self.sets))

    def accuracies(self, hits: Sequence[float] | np.ndarray, totals: np.ndarray) -> list[float | None]:
        """Over each set's pooled samples; None for a set that has none."""
        pairs = zip(self.sums(hits).tolist(), self.sums(totals).tolist(), strict=True)
        return [right / total if total else None for right, total in pairs]


class Marking:
    """Knows how many held-out samples each subclass has, which task it belongs to, and when it is revised.

    The task matrix grows with the square of the tasks. So beyond `max_matrix_size` tasks, its rows and
    columns are blocks of consecutive tasks.
    """

    def __init__(
        self,
        scenario: Scenario,
        split: str,
        labels: str,
        concepts: str,
        max_matrix_size: int = MAX_MATRIX_SIZE,
    ) -> None:
        self._curriculum = curriculum = scenario.curriculum
        self._labels, self._concepts = labels, concepts
        self._task_ids_given = scenario.paradigm == "task"
        self._names = curriculum.source.subclass_names
        samples, rows = scenario.held_out(split)
        self._totals = np.bincount(samples.subclasses[rows], minlength=len(self._names))
        self._tracked = (
            None if scenario.tracked is None else curriculum.source.find_subclass(scenario.tracked)
        )
        self._tasks = _Groups(plan.labelling for plan in curriculum.plans)
        numbers = range(len(curriculum.plans))
        self.tasks_per_block = size = math.ceil(len(numbers) / max_matrix_size)
        self._tasks_in_block = [numbers[start : start + size] for start in numbers[::size]]
        self._blocks = _Groups(
            {key for task in block for key in self._tasks.sets[task]} for block in self._tasks_in_block
        )
        is_one_sequence = len(numbers) == 1 and curriculum.keeps_order
        self._sequence_length = scenario.epochs * len(curriculum.tasks[0]) if is_one_sequence else None
        self._stages = 10 if len(rows) else 100  # with nothing held out, an evaluation costs nothing
        self.scored = sorted(curriculum.final_labels)
        self.revisions: list[dict[int, Label]] = []
        """For each task, the old label of each subclass that it revises."""
        valid: dict[int, Label] = {}
        for labelling in curriculum.labellings:
            self.revisions.append(
                {key: valid[key] for key in labelling if valid.get(key, labelling[key]) != labelling[key]}
            )
            valid.update(labelling)
        self._stable_totals = self._totals_of(set(self.scored).difference(*self.revisions))

    def ends_stage(self, position: Position, batch_size: int) -> bool:
        """Whether a batch ends a block of tasks, or a stage of an ordered stream that has no tasks."""
        if self._sequence_length is None:
            return position.task_ended and self._ends_block(position.task)
        before, now = (
            self._stages * samples // self._sequence_length
            for samples in (position.offset - batch_size, position.offset)
        )
        return now > before

    def _ends_block(self, task: int) -> bool:
        """Whether the end of a task gives a row of the task matrix."""
        return (task + 1) % self.tasks_per_block == 0 or task + 1 == len(self._curriculum.tasks)

    def previous_labels(self, task: int) -> dict[int, Label]:
        return {key: label for revision in self.revisions[: task + 1] for key, label in revision.items()}

    def accuracy(self, hits: Sequence[int], subclasses: Collection[int]) -> float | None:
        """Over the pooled samples of `subclasses`."""
        return _Groups([subclasses]).accuracies(hits, self._totals)[0]

    def overall(
        self, hits: Sequence[int], subclasses: Collection[int], labels: Mapping[int, Label]
    ) -> dict[str, Any]:
        """The accuracy with samples, labels, tasks or subclasses weighted alike."""
        totals = self._totals_of(subclasses)
        counted = np.asarray(hits) * (totals > 0)
        by_label = _Groups(_by_label(subclasses, labels).values())
        sizes = totals.tolist()
        by_subclass = {self._names[key]: hits[key] / sizes[key] if sizes[key] else None for key in subclasses}
        by_task = self._tasks.accuracies(counted, totals)
        return {
            "accuracy": self.accuracy(hits, subclasses),
            "balanced_accuracy": metrics.defined_mean(by_label.accuracies(counted, totals)),
            "mean_task_accuracy": metrics.defined_mean(by_task),
            "mean_subclass_accuracy": metrics.defined_mean(list(by_subclass.values())),
            "constant_accuracy": float(by_label.sums(totals).max() / totals.sum()) if totals.any() else None,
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
        by_subclass = figures.pop("subclass_accuracy")
        del figures["task_accuracy"]
        (by_block,) = self._table([record], self._blocks, self._totals_of(self._counted(record)))
        listed = self.scored if len(self.scored) <= _MAX_SUBCLASS_COLUMNS else []
        return {
            **{key: record[key] for key in ("step", "samples")},
            "task": record["task"] + 1,
            "task_end": record["task_end"],
            **figures,
            **record["prequential"],
            **({"train_flops": record["train_flops"]} if "train_flops" in record else {}),
            **({"unknown_auroc": record["unknown_auroc"]} if "unknown_auroc" in record else {}),
            "memory_bytes": record["memory_bytes"],
            **{f"task/{_span(b)}": value for b, value in zip(self._tasks_in_block, by_block, strict=True)},
            **{f"subclass/{self._names[key]}": by_subclass.get(self._names[key]) for key in listed},
        }

    def over_time(self, initial: Record, records: list[Record], window: int) -> dict[str, Any]:
        """The metrics that compare evaluations. Revised subclasses are left out of all forgetting."""
        ends = [record for record in records if record["task_end"] and self._ends_block(record["task"])]
        blocks = [record["task"] // self.tasks_per_block for record in records]
        # An iid stream, or a history without the task ends, has no square matrix.
        in_order = len(self._tasks.sets) == len(self._curriculum.tasks)
        square = in_order and all(end["task"] // self.tasks_per_block == row for row, end in enumerate(ends))
        matrix = self._table(ends, self._blocks, self._totals)
        stable_matrix = self._table(ends, self._blocks, self._stable_totals) if square else []
        traces = np.array(self._table(records, self._blocks, self._stable_totals), float)
        has_begun = np.arange(traces.shape[1]) <= np.array(blocks)[:, None]
        # The present counts in full, revised subclasses too, or the worst case could beat the result.
        present = np.array(self._table(records[-1:], self._blocks, self._totals), float)
        worst = np.fmin(traces, present)
        worst[-1, blocks[-1]] = present[0, blocks[-1]]
        by_label, label_traces = self._label_forgetting(records)
        if len(self._tasks.sets) == 1:  # With no tasks to forget, the labels take their place.
            forgetting = metrics.defined_mean(list(by_label.values()))
            falling = label_traces
            rising = np.where(np.isnan(label_traces[-1]), np.nan, np.nan_to_num(label_traces))  # from 0
        else:
            forgetting = metrics.forgetting(stable_matrix)
            falling, rising = np.where(has_begun | (not in_order), traces, np.nan), traces
        return {
            "anytime_accuracy": metrics.defined_mean(
                [self.accuracy(record[self._labels], self._counted(record)) for record in records]
            ),
            "average_incremental_accuracy": metrics.average_incremental_accuracy(matrix) if square else None,
            "forgetting": forgetting,
            "label_forgetting": by_label,
            "backward_transfer": metrics.backward_transfer(stable_matrix),
            "forward_transfer": metrics.forward_transfer(stable_matrix, self._baseline(initial)),
            "min_accuracy": metrics.min_accuracy(traces, blocks) if in_order else None,
            "worst_case_accuracy": metrics.worst_case_accuracy(worst, blocks) if in_order else None,
            "windowed_forgetting": metrics.windowed_forgetting(falling, window),
            "windowed_plasticity": metrics.windowed_plasticity(rising, window),
            "unknown_auroc": metrics.defined_mean([record.get("unknown_auroc") for record in records]),
            "task_matrix": matrix,
            "tasks_per_block": self.tasks_per_block,
            "drift": [found for task in range(len(self.revisions)) if (found := self._drift(task, records))],
        }

    def _label_forgetting(self, records: list[Record]) -> tuple[dict[str, float | None], np.ndarray]:
        """Each label's best earlier accuracy less its last; and `[record, label]`, NaN before it arrives."""
        members = _by_label(self.scored, self._curriculum.final_labels)
        groups = _Groups(members.values())
        traces = np.array(self._table(records, groups, self._stable_totals), float)
        for trace, record in zip(traces, records, strict=True):
            trace[groups.sums(self._mask_of(record["seen"])) == 0] = np.nan
        drops = (np.fmax.reduce(traces[:-1], initial=np.nan) - traces[-1]).tolist()
        pairs = zip(members, drops, strict=True)
        return {str(label): None if math.isnan(drop) else drop for label, drop in pairs}, traces

    def _baseline(self, initial: Record) -> list[float | None]:
        """For each block, the accuracy that is no sign of transfer from the blocks before it.

        On a label that the learner knew before the stream, it is the accuracy that it had then. On one
        that an earlier block has brought, it is chance. A label that is new cannot be answered at all.
        """
        final = self._curriculum.final_labels
        # Version 0.1 did not record the labels. A trained learner is then taken to have known them all.
        inherited = set(initial.get("classes", final.values() if initial["step"] else ()))
        known, baseline = set(inherited), []
        for block in self._tasks_in_block:
            right = {}
            for task in block:
                own = {final[key] for key in self._tasks.sets[task]}
                choices = len(own & known) if self._task_ids_given else len(known)
                for key in self._tasks.sets[task]:
                    by_chance = self._totals[key] / choices if final[key] in known else 0
                    right[key] = initial[self._labels][key] if final[key] in inherited else by_chance
            stable = [key for key in right if self._stable_totals[key]]
            total = int(self._totals[stable].sum())
            baseline.append(float(sum(right[key] for key in stable)) / total if total else None)
            known.update(label for task in block for label in self._curriculum.plans[task].labelling.values())
        return baseline

    def _drift(self, task: int, records: list[Record]) -> dict[str, Any] | None:
        """How the learner took the revisions of one task, always against the labels valid at the time."""
        if not (changed := list(self.revisions[task])):
            return None
        earlier = [record for record in records if record["task"] < task]
        during = [record for record in records if record["task"] == task]
        if not (earlier and during) or (before := self.accuracy(earlier[-1]["current"], changed)) is None:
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
        figures = {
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
        # Under blur, the new label comes while the old is still being learned, so there is no "before".
        return figures if self._curriculum.has_sharp_boundaries else figures | dict.fromkeys(_FROM_BEFORE)

    def _counted(self, record: Record) -> list[int]:
        return self.scored if self._concepts == "all" else record["seen"]

    def _mask_of(self, subclasses: Collection[int]) -> np.ndarray:
        mask = np.zeros(len(self._totals), bool)
        mask[list(subclasses)] = True
        return mask

    def _totals_of(self, subclasses: Collection[int]) -> np.ndarray:
        return self._totals * self._mask_of(subclasses)

    def _table(self, records: list[Record], groups: _Groups, totals: np.ndarray) -> list[list[float | None]]:
        """`[record][group]`: the accuracy on those of the group's subclasses that `totals` counts."""
        return [
            groups.accuracies(np.asarray(record[self._labels]) * (totals > 0), totals) for record in records
        ]


def _by_label(subclasses: Collection[int], labels: Mapping[int, Label]) -> dict[Label, list[int]]:
    members = defaultdict(list)
    for key in subclasses:
        members[labels[key]].append(key)
    return members


def _span(tasks: range) -> str:
    return f"{tasks[0] + 1}-{tasks[-1] + 1}" if len(tasks) > 1 else str(tasks[0] + 1)
