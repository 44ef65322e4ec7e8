"""A progress bar over the stream, cheap enough to update at every step."""

from typing import Any

from pytorch_lightning.callbacks import ProgressBar

from cl_lightning.evaluation import Evaluator
from cl_lightning.reporting.text import percent
from cl_lightning.runtime.console import Bar


class StreamProgress(ProgressBar):
    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__()
        self._evaluator = evaluator
        self.is_enabled = True
        self._bar: Bar | None = None
        self._shown: Any = None

    def disable(self) -> None:
        self.is_enabled = False

    def enable(self) -> None:
        self.is_enabled = True

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        total = trainer.num_training_batches
        self._bar = Bar(
            total=None if total == float("inf") else total,
            initial=trainer.datamodule.position.steps,
            unit="step",
            disable=not self.is_enabled,
        )

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        assert self._bar is not None
        task, latest = trainer.datamodule.position.task, self._evaluator.latest
        if self._shown is None or task != self._shown[0] or latest is not self._shown[1]:
            self._shown = task, latest
            self._bar.set_description(
                f"task {task + 1}/{len(trainer.datamodule.curriculum.tasks)}", refresh=False
            )
            # While the test samples have a single label, accuracy means nothing.
            if latest is not None and latest["accuracy"] is not None and latest["constant_accuracy"] != 1:
                self._bar.set_postfix_str(f"accuracy {percent(latest['accuracy'])}", refresh=False)
        self._bar.update()

    def on_train_end(self, *_: Any) -> None:
        if self._bar is not None:
            self._bar.close()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()
