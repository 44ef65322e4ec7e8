"""The callback that fits a stock Trainer to a stream, for the length of one call."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer, callbacks
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.trainer.states import TrainerFn, TrainerStatus
from torch.optim.lr_scheduler import ChainedScheduler, ReduceLROnPlateau

from cl_lightning._arguments import is_our_module
from cl_lightning.errors import UserError
from cl_lightning.runtime import lightning
from cl_lightning.runtime.batch_norm import TrainedBatchNormSync
from cl_lightning.runtime.checkpoints import AtomicCheckpointIO

_NEEDLESS_WARNINGS = (
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",  # Lightning 2.6 trips it with any data at all
    r"You passed in a `val_dataloader` but have no `validation_step`",  # every scenario has one
    r"The number of training batches \(\d+\) is smaller than the logging interval",
    r"Using ModelCheckpoint with manual optimization and every_n_train_steps",
    r"Detected call of `lr_scheduler.step\(\)` before",  # the fused step bypasses `optimizer.step`
)
_REPEAT_EPOCHS = (
    callbacks.LearningRateFinder,
    callbacks.BatchSizeFinder,
    callbacks.StochasticWeightAveraging,
)


class StreamAdapter(Callback):
    """A scenario puts this first among the callbacks. When the call ends, it restores the Trainer.

    One `fit` is one pass over the stream. For a learner, `global_step` counts batches, a batch is finished
    before any other callback sees it, and schedulers, clipping and monitors work as they do elsewhere.
    """

    def __init__(self, trainer: Trainer) -> None:
        module = trainer.lightning_module
        self._changes = changes = lightning.TrainerChanges(trainer)
        self._fitting = trainer.state.fn == TrainerFn.FITTING
        self._learner: Any = module if self._fitting and _is_learner(module) else None
        self._clip_value = trainer.gradient_clip_val
        self._schedulers: list[tuple[Any, int]] = []
        self._monitors = _Monitors()
        self._step = 0
        if self._fitting:
            _refuse_settings(trainer)
            changes.set(trainer, "should_stop", False)
            changes.set_epochs(1)  # which gives `configure_optimizers` a true `estimated_stepping_batches`
        if self._learner is not None:
            changes.set(trainer, "gradient_clip_val", None)  # until Lightning is past refusing it
        for message in _NEEDLESS_WARNINGS:
            changes.ignore_warning(message)

    @classmethod
    def attach(cls, trainer: Any) -> None:
        if trainer.state.status == TrainerStatus.RUNNING and cls.of(trainer) is None:
            trainer.callbacks = [cls(trainer), *trainer.callbacks]

    @staticmethod
    def of(trainer: Any) -> "StreamAdapter | None":
        return next((each for each in trainer.callbacks if isinstance(each, StreamAdapter)), None)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        changes = self._changes
        if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO and _is_learner(pl_module):
            changes.set(trainer.strategy, "checkpoint_io", AtomicCheckpointIO())
        if self._fitting and lightning.asks_for_validation(trainer):
            # Then Lightning counts batches from the start of the stream, and not from a checkpoint.
            changes.set(trainer, "check_val_every_n_epoch", None)
        if self._learner is not None:
            _refuse_callbacks(trainer)
            changes.sync_batch_norm_with(TrainedBatchNormSync())
            if pl_module.training:  # then only its frozen parts are in eval mode, as they should be
                changes.ignore_warning(r"Found \d+ module\(s\) in eval mode at the start")
            trainer.gradient_clip_val = self._clip_value
            if self._clip_value:
                changes.clip_gradients()

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        self._changes.set_epochs(-1)  # the stream ends the fit, in whichever epoch a checkpoint was saved
        if trainer.ckpt_path is None and 0 < trainer.max_steps <= trainer.global_step:
            warnings.warn(
                f"This fit learns nothing, because the Trainer has used up its max_steps={trainer.max_steps} "
                "in an earlier one. Make a new Trainer for each fit.",
                stacklevel=1,
            )
        if not _should_validate(trainer):
            self._changes.set(trainer, "limit_val_batches", 0)
            self._changes.set(trainer, "check_val_every_n_epoch", 1)
            if self._monitors.find(trainer):
                # After the Evaluator, and before the checkpoints, which Lightning keeps last.
                place = sum(not isinstance(each, callbacks.Checkpoint) for each in trainer.callbacks)
                trainer.callbacks = [*trainer.callbacks[:place], self._monitors, *trainer.callbacks[place:]]
        if self._learner is not None:
            self._changes.answer_once()
            counted = ((config, _steps_taken(config.scheduler)) for config in trainer.lr_scheduler_configs)
            self._schedulers = [(config, start) for config, start in counted if start is not None]

    def on_train_batch_start(self, trainer: Any, *_: Any) -> None:
        if self._learner is not None:
            self._step = trainer.global_step
            lightning.align_logger_step(trainer)
            if self._schedulers:
                position = trainer.datamodule.position
                self._step_schedulers(position.steps - 1, position.task)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self._learner is not None:
            lightning.set_global_step(trainer, self._step + 1)
            self._learner.settle()

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        position = trainer.datamodule.position
        self._step_schedulers(position.steps, position.task + position.task_ended)
        for config in trainer.lr_scheduler_configs if self._learner is not None else ():
            scheduler = config.scheduler
            if _steps_taken(scheduler) is None and getattr(scheduler, "last_epoch", None) == 0:
                warnings.warn(
                    f"{type(scheduler).__name__} was never stepped, as it needs a metric. Call "
                    "self.lr_schedulers().step(metric) in the learner's after_batch or on_task_end.",
                    stacklevel=1,
                )

    def teardown(self, trainer: Any, *_: Any, **__: Any) -> None:
        if self._learner is not None:
            self._learner._drop_unfinished_step()
        self._changes.close()
        trainer.callbacks = [each for each in trainer.callbacks if each not in (self, self._monitors)]

    on_exception = teardown

    def _step_schedulers(self, batches: int, tasks: int) -> None:
        """Bring each one up to date, a task being an "epoch". One that the learner steps is never behind."""
        for config, start in self._schedulers:
            due = (batches if config.interval == "step" else tasks) // config.frequency
            for _ in range(start + due - (_steps_taken(config.scheduler) or 0)):
                self._learner.lr_scheduler_step(config.scheduler, None)


def log_metrics(trainer: Trainer, metrics: Mapping[str, float]) -> None:
    """Send metrics to the loggers, against `global_step`, and to the callbacks that monitor them."""
    for logger in trainer.loggers:
        logger.log_metrics(dict(metrics), step=trainer.global_step)
    values = torch.tensor(list(metrics.values()), dtype=torch.float32).unbind()
    trainer.callback_metrics.update(zip(metrics, values, strict=True))
    if adapter := StreamAdapter.of(trainer):
        adapter._monitors.fresh.update(metrics)


class _Monitors(Callback):
    """A stream has no epochs, so EarlyStopping and ModelCheckpoint act whenever their metric is logged."""

    def __init__(self) -> None:
        self.fresh: set[str] = set()

    @staticmethod
    def find(trainer: Any) -> list[Any]:
        kinds = (callbacks.EarlyStopping, callbacks.ModelCheckpoint)
        return [each for each in trainer.callbacks if isinstance(each, kinds) and each.monitor]

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        if not self.fresh:
            return
        for monitor in self.find(trainer):
            if monitor.monitor not in self.fresh or trainer.fast_dev_run:  # type: ignore[attr-defined]
                continue
            if isinstance(monitor, callbacks.EarlyStopping):
                lightning.check_early_stopping(monitor, trainer)
            else:
                monitor.on_train_epoch_end(trainer, pl_module)
        self.fresh.clear()


def _is_learner(module: Any) -> bool:
    return isinstance(module, lightning.ManualModule)


def _should_validate(trainer: Any) -> bool:
    """Lightning's validation loop runs if `val_check_interval` asks for it, or on a subclass's own loader."""
    scenario = trainer.datamodule
    if not is_our_module(type(scenario).val_dataloader.__module__):
        return True
    if not lightning.asks_for_validation(trainer):
        return False
    if len(scenario.held_out("validation")[1]) == 0:
        warnings.warn(
            "val_check_interval has no effect, because the scenario has no validation split. "
            "Set scenario.validation=0.1.",
            stacklevel=1,
        )
        return False
    return True


def _steps_taken(scheduler: Any) -> int | None:
    """None for a scheduler that only the learner can step."""
    if isinstance(scheduler, ChainedScheduler):
        scheduler = scheduler._schedulers[0]
    return None if isinstance(scheduler, ReduceLROnPlateau) else getattr(scheduler, "last_epoch", None)


def _refuse_settings(trainer: Any) -> None:
    limit = trainer.limit_train_batches
    if trainer.overfit_batches:
        raise UserError("overfit_batches cannot repeat a stream's batches. Use the scenario's epochs.")
    if not (trainer.fast_dev_run or (limit == 1 and isinstance(limit, float))):
        raise UserError("limit_train_batches cannot shorten a stream. Use max_steps or samples_per_task.")
    if trainer.min_steps:
        raise UserError("A stream is learned once, so min_steps cannot be met. Leave it out.")
    if trainer.check_val_every_n_epoch not in (1, None):
        raise UserError(
            "A stream has no epochs for check_val_every_n_epoch to count. Use val_check_interval."
        )
    if trainer.accumulate_grad_batches != 1 and not trainer.lightning_module.automatic_optimization:
        raise UserError(
            "accumulate_grad_batches does not work here, because a learner learns each batch as it arrives. "
            "Raise the scenario's batch_size."
        )


def _refuse_callbacks(trainer: Any) -> None:
    for callback in trainer.callbacks:
        if isinstance(callback, _REPEAT_EPOCHS):
            raise UserError(
                f"{type(callback).__name__} repeats batches or epochs, and a stream is learned once. "
                "Leave it out: tune with a sweep, and average weights with the learner's ema_decay."
            )
        if isinstance(callback, callbacks.ModelCheckpoint):
            if lightning.saves_on_a_timer(callback):
                raise UserError(
                    "Lightning ignores ModelCheckpoint's train_time_interval under manual optimisation. "
                    "Use cl_lightning.runtime.Checkpointer(folder, every_seconds=...)."
                )
            if (callback.every_n_epochs or 0) > 1:
                raise UserError(
                    "A stream has no epochs for ModelCheckpoint's every_n_epochs to count. "
                    "Use every_n_train_steps."
                )
