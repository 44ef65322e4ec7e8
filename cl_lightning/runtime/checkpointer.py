"""The callback that keeps `last.ckpt` current."""

import os
import time
import warnings
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint

from cl_lightning.errors import check_count, check_flag, check_number
from cl_lightning.runtime.files import skipping_open_files
from cl_lightning.runtime.signals import SignalLatch

_TASKS_ALWAYS_SAVED = 20
_TRAINING_PER_WRITE = 10  # later task ends may spend a tenth of the time on writing


class Checkpointer(Checkpoint):
    """Writes `folder/last.ckpt` at task ends, on a timer, at the end, and at a signal.

    After Ctrl-C, SIGTERM, SIGUSR1 or SIGUSR2 it finishes the batch, saves, and raises `Interrupted`.
    A second Ctrl-C stops at once.

    Args:
        folder: Where the checkpoint goes.
        every_seconds: The longest time between two writes, or None for no timer.
        every_steps: Also write after every so many stream batches.
        at_task_end: Whether to write when a task ends. After the 20th task, one is skipped if the last
            write took more than a tenth of the time since, so that many small tasks stay fast.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        every_seconds: float | None = 60,
        every_steps: int | None = None,
        at_task_end: bool = True,
    ) -> None:
        if every_seconds is not None:
            check_number("checkpoint.every_seconds", every_seconds, at_least=0)
        if every_steps is not None:
            check_count("checkpoint.every_steps", every_steps, at_least=1)
        self.path = Path(folder) / "last.ckpt"
        self.every_seconds = every_seconds
        self.every_steps = every_steps
        self.at_task_end = check_flag("checkpoint.at_task_end", at_task_end)
        self._saved_at = self._write_seconds = 0.0
        self._saved_steps: int | None = None
        self._skipped = False  # whether another program kept the last write from replacing a file
        self._signals: SignalLatch | None = None

    def save(self, trainer: Trainer) -> None:
        """Write the checkpoint now. Call it on every rank, between two batches."""
        learner: Any = trainer.lightning_module
        learner.settle()
        with learner.stopwatch.paused():
            trainer.save_checkpoint(self.path, weights_only=False)
        self._saved_at, self._saved_steps = time.monotonic(), _position(trainer).steps

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        def can_stop_at_once() -> bool:
            # A whole task can take minutes, and all that came before it is on disk.
            in_long_step = pl_module.horizon == "task" and trainer.world_size == 1
            return in_long_step and not self._skipped and self._saved_steps == _position(trainer).steps - 1

        self._signals = SignalLatch(can_stop_at_once)

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        assert self._signals is not None
        self._saved_at, self._saved_steps = time.monotonic(), _position(trainer).steps
        self._signals.install()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        assert self._signals is not None
        position, received = _position(trainer), self._signals.received
        waited = time.monotonic() - self._saved_at
        due = self.every_seconds is not None and waited >= self.every_seconds
        if self.at_task_end and position.task_ended:
            due |= position.task < _TASKS_ALWAYS_SAVED or waited >= _TRAINING_PER_WRITE * self._write_seconds
        if trainer.world_size > 1:
            # Clocks and signals differ between ranks, and saving needs them all.
            votes = torch.tensor([received, due], device=trainer.strategy.root_device)
            torch.distributed.all_reduce(votes, op=torch.distributed.ReduceOp.MAX)
            received, due = votes.tolist()
        counted = self.every_steps is not None and position.steps % self.every_steps == 0
        if received:
            self.save(trainer)
            self._signals.release(received)
        elif due or counted:
            self._save_unless_open(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.strategy.broadcast(self._skipped) or self._saved_steps != _position(trainer).steps:
            self.save(trainer)
        self._stop_listening()

    def on_exception(self, *_: Any) -> None:
        # No save here: a half-done step would be skipped on resuming.
        self._stop_listening()

    def _save_unless_open(self, trainer: Trainer) -> None:
        start = time.monotonic()
        with skipping_open_files() as skipped:
            self.save(trainer)
        self._saved_at = time.monotonic()
        self._write_seconds = self._saved_at - start
        if skipped and not self._skipped:
            warnings.warn(
                f"Another program has {skipped[0]} open. Training goes on, and the file is brought up to "
                "date once it is closed.",
                stacklevel=1,
            )
        self._skipped = bool(skipped)

    def _stop_listening(self) -> None:
        if self._signals is not None:
            self._signals.remove()
            self._signals = None


def _position(trainer: Any) -> Any:
    return trainer.datamodule.position
