"""The callback that scores a learner while it learns, and never changes what it learns."""

from collections.abc import Collection
from operator import eq
from typing import Any

from pytorch_lightning import Callback, Trainer
from torch import Tensor

from cl_lightning._arguments import describe_changes
from cl_lightning.contract import Batch, Label
from cl_lightning.errors import UserError, check_choice, check_count, check_flag
from cl_lightning.evaluation._marking import MAX_MATRIX_SIZE, Marking, Record, prequential_accuracies
from cl_lightning.evaluation._scoring import Answers, collect_answers
from cl_lightning.learners import Learner
from cl_lightning.scenarios import Scenario

_NOT_LOGGED = ("step", "samples", "task_end")


class Evaluator(Callback):
    """Scores the learner on the scenario's held-out data; after `fit`, see `results()` and `history`.

    Args:
        every: Evaluate after every so many batches (the papers' rho). The stream's end is always evaluated.
        at_task_end: Evaluate when a task ends, which the task matrix and forgetting need. A stream that
            has no tasks and keeps its order, such as a table with a time column, is evaluated at each tenth.
        concepts: The history's accuracies cover the subclasses "seen" so far, or "all".
        labels: They are scored against the "current" labels, or the "final" ones.
        split: "test", or "validation" to leave the test data untouched while tuning.
        prequential: Also predict each batch before it is learned.
        window: The number of consecutive evaluations in windowed forgetting and plasticity.
        unknown: Also predict the classes that are still to come, and report how well a threshold on the best
            score would tell them from those seen (`unknown_auroc`).
        max_matrix_size: The most rows of the task matrix. With more tasks than this, consecutive tasks form
            blocks, and only the end of each block is evaluated, so that the time stays linear in the tasks.
        name: Its figures are logged as `NAME/accuracy` and so on, and those of `results()` at the end as
            `NAME/final/...`. By default the split. Two Evaluators in one Trainer need different names.
    """

    def __init__(
        self,
        *,
        every: int | None = None,
        at_task_end: bool = True,
        concepts: str = "seen",
        labels: str = "current",
        split: str = "test",
        prequential: bool = False,
        window: int = 10,
        unknown: bool = False,
        max_matrix_size: int = MAX_MATRIX_SIZE,
        name: str | None = None,
    ) -> None:
        self.every = None if every is None else check_count("evaluator.every", every, at_least=1)
        self.at_task_end = check_flag("evaluator.at_task_end", at_task_end)
        self.concepts = check_choice("evaluator.concepts", concepts, ("seen", "all"))
        self.labels = check_choice("evaluator.labels", labels, ("current", "final"))
        self.split = check_choice("evaluator.split", split, ("test", "validation"))
        self.prequential = check_flag("evaluator.prequential", prequential)
        self.window = check_count("evaluator.window", window, at_least=2)
        self.unknown = check_flag("evaluator.unknown", unknown)
        self.max_matrix_size = check_count("evaluator.max_matrix_size", max_matrix_size, at_least=1)
        self.name = split if name is None else str(name)
        self._fitting = True
        self._marking: Marking | None = None
        self._world = (0, 1)
        self._reset()

    def _reset(self) -> None:
        self.latest: dict[str, Any] | None = None
        """The row of the most recent evaluation."""
        self._records: list[Record] = []
        self._scheduled: list[Record] | None = None
        self._final: dict[str, Any] | None = None
        self._prequential = [0, 0, 0]
        self._last_label: Label | None = None
        self._task_start = 0

    @property
    def history(self) -> list[dict[str, Any]]:
        """One flat row for each evaluation of the latest `fit`."""
        return [self._marking.row(record) for record in self._records[1:]] if self._marking else []

    def results(self) -> dict[str, Any]:
        """Every metric of the latest `fit`, in plain types. An undefined one is None."""
        if self._marking is None or self._final is None:
            raise UserError("There are no results yet. Pass the Evaluator in callbacks=[...] and call fit.")
        over_time = self._marking.over_time(self._records[0], self._records[1:], self.window)
        return {**self._final, **over_time, **prequential_accuracies(self._records[-1])}

    def evaluate(self, learner: Learner, scenario: Scenario) -> dict[str, Any]:
        """Score a learner now, outside any schedule, on all concepts.

        In mid-stream the labels are those that `labels` asks for; for a scenario that has not been
        started they are the final ones.
        """
        marking = self._prepare(scenario)
        return self._figures(
            learner, scenario, marking, self._answers(learner, scenario, marking.scored, (0, 1)), (0, 1)
        )

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        self._fitting = stage == "fit"
        if self._fitting:
            self._reset()

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        self._marking = self._prepare(trainer.datamodule)
        self._world = (trainer.global_rank, trainer.world_size)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if not self._records:
            self._evaluate(pl_module, trainer.datamodule)  # the baseline of forward transfer

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Batch, batch_idx: int) -> None:
        position = trainer.datamodule.position
        if position.task_started:
            self._task_start = position.samples - len(batch[0])
        if self.prequential:
            labels = batch[1].tolist() if isinstance(batch[1], Tensor) else batch[1]
            with pl_module.stopwatch.paused():
                right = sum(map(eq, pl_module.predict(batch[0]), labels))
            # The baseline knows no more than the learner does: nothing of this batch.
            counts = len(labels), right, labels.count(self._last_label)  # type: ignore[arg-type]
            self._prequential = [old + new for old, new in zip(self._prequential, counts, strict=True)]
            self._last_label = labels[-1]

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Batch, *_: Any) -> None:
        position = trainer.datamodule.position
        assert self._marking is not None
        due = self.every is not None and position.steps % self.every == 0
        if (
            due
            or position.finished
            or (self.at_task_end and self._marking.ends_stage(position, len(batch[0])))
        ):
            self._evaluate(pl_module, trainer.datamodule, conclude=position.finished)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.datamodule.position.finished:
            # Stopped early, as by max_steps. A resumed run will not see this evaluation in its history.
            kept = len(self._records) - (self._records[-1]["step"] == pl_module.steps_seen)
            scheduled, self._records = self._records, self._records[: max(kept, 1)]
            self._evaluate(pl_module, trainer.datamodule, conclude=True)
            self._scheduled = scheduled
        figures = {key: value for key, value in self.results().items() if type(value) in (int, float)}
        pl_module.log_on_stream({f"{self.name}/final/{key}": value for key, value in figures.items()})

    @property
    def state_key(self) -> str:
        return super().state_key + ("" if self.name == "test" else f"[{self.name}]")

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        """Take over a history that was saved under another name, as earlier releases had only one."""
        saved = checkpoint["callbacks"]
        claimed = {callback.state_key for callback in trainer.callbacks}
        for key in sorted(saved.keys() - claimed):
            if key.partition("[")[0] == super().state_key and self.state_key not in saved:
                saved[self.state_key] = saved.pop(key)

    def state_dict(self) -> dict[str, Any]:
        stopped_early = self._scheduled is not None
        return {
            "settings": self._settings(),
            "records": self._scheduled if stopped_early else self._records,
            "final": None if stopped_early else self._final,
            "prequential": self._prequential,
            "last_label": self._last_label,
            "task_start": self._task_start,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if not self._fitting:  # `trainer.test(ckpt_path=...)` leaves the history of the fit alone
            return
        if changes := describe_changes(
            {"evaluator": state_dict["settings"]}, {"evaluator": self._settings()}
        ):
            raise UserError(f"Cannot resume with other settings: {changes}. Keep them as they were.")
        self._records, self._final = list(state_dict["records"]), state_dict["final"]
        self._prequential, self._last_label = state_dict["prequential"], state_dict["last_label"]
        self._task_start = state_dict["task_start"]

    def _settings(self) -> dict[str, Any]:
        names = ("every", "at_task_end", "split", "prequential", "unknown")
        return {name: getattr(self, name) for name in names}

    def _prepare(self, scenario: Scenario) -> Marking:
        if self.split == "validation" and len(scenario.held_out("validation")[1]) == 0:
            raise UserError(
                "evaluator.split=validation needs a validation split. Set scenario.validation=0.1."
            )
        return Marking(scenario, self.split, self.labels, self.concepts, self.max_matrix_size)

    def _answers(
        self, learner: Learner, scenario: Scenario, subclasses: Collection[int], world: tuple[int, int]
    ) -> Answers:
        return collect_answers(learner, scenario, self.split, subclasses, world)

    def _evaluate(self, learner: Learner, scenario: Scenario, conclude: bool = False) -> None:
        marking, position, curriculum = self._marking, scenario.position, scenario.curriculum
        assert marking is not None
        learner.settle()
        labellings = {
            "current": curriculum.labels_valid_in(position.task),
            "final": curriculum.final_labels,
            "previous": marking.previous_labels(position.task),
        }
        # A subclass whose label the learner has never seen scores 0 without being predicted.
        known = set(learner.classes)
        answerable = {
            key for labels in labellings.values() for key, label in labels.items() if label in known
        }
        with learner.stopwatch.paused():
            subclasses = marking.scored if conclude or (self.unknown and known) else answerable
            answers = self._answers(learner, scenario, subclasses, self._world)
            record: Record = {
                "step": learner.steps_seen,
                "samples": learner.samples_seen,
                "task": position.task,
                "task_start": learner.samples_seen - position.samples + self._task_start,
                "task_end": position.task_ended,
                "seen": sorted(scenario.subclasses_seen()),
                **{name: answers.matching(labels) for name, labels in labellings.items()},
                "prequential": self._prequential,
                "memory_bytes": learner.memory_bytes(),
            }
            if self.unknown:
                record["unknown_auroc"] = answers.unknown_auroc(labellings["current"], record["seen"])
            if not self._records:
                record["classes"] = learner.classes
            self._records.append(record)
            if conclude:
                self._final = self._figures(learner, scenario, marking, answers, self._world)
            if len(self._records) > 1:
                self.latest = row = marking.row(record)
                logged = (key for key in row if key not in _NOT_LOGGED and row[key] is not None)
                learner.log_on_stream({f"{self.name}/{key}": row[key] for key in logged})

    def _figures(
        self, learner: Learner, scenario: Scenario, marking: Marking, answers: Answers, world: tuple[int, int]
    ) -> dict[str, Any]:
        curriculum, position = scenario.curriculum, scenario.position
        in_mid_stream = self.labels == "current" and position.steps > 0
        labels = curriculum.labels_valid_in(position.task) if in_mid_stream else curriculum.final_labels
        hits, names = answers.matching(labels), curriculum.source.subclass_names
        validation = Marking(scenario, "validation", self.labels, self.concepts)
        validated = (
            answers
            if self.split == "validation"
            else collect_answers(learner, scenario, "validation", marking.scored, world)
        )
        return {
            "split": self.split,
            **marking.overall(hits, marking.scored, labels),
            "seen_accuracy": marking.accuracy(hits, scenario.subclasses_seen()),
            "validation_accuracy": validation.accuracy(validated.matching(labels), marking.scored),
            "tracked_subclass": None
            if scenario.tracked is None
            else names[curriculum.source.find_subclass(scenario.tracked)],
            "confusion": {
                "subclasses": [names[key] for key in marking.scored],
                "labels": [labels[key] for key in marking.scored],
                "answers": [*answers.classes, None],
                **answers.confusion(marking.scored),
            },
            "steps": position.steps,
            "samples": position.samples,
            "finished": position.finished,
            "memory_bytes": learner.memory_bytes(),
        }
