"""Every use of Lightning's private parts. This is the one file to check when Lightning is upgraded."""

import warnings
from collections import OrderedDict
from contextlib import ExitStack, nullcontext, suppress
from functools import cache
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.plugins import LayerSync, TorchSyncBatchNorm
from pytorch_lightning.profilers import PassThroughProfiler
from torch.optim import Optimizer


class ManualModule(LightningModule):
    """A module that steps its own optimisers, and whose `hparams` go to the loggers."""

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False
        self._log_hyperparams = True

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this some forty times a step, and nn.Module's checks would add a tenth to the step.
        if name == "_current_fx_name":
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)


def trainer_of(module: LightningModule) -> Trainer | None:
    """`module.trainer`, which raises where there is none."""
    return module._trainer


def set_global_step(trainer: Trainer, step: int) -> None:
    """Set the clock of `max_steps`, ModelCheckpoint and the loggers, which would count optimiser steps."""
    trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.total.completed = step


def align_logger_step(trainer: Trainer) -> None:
    """The loggers have a counter of their own, which can slip by one when a run is resumed."""
    loop = trainer.fit_loop.epoch_loop
    loop._batches_that_stepped = loop.global_step


def stream_length(trainer: Trainer) -> float:
    """The batches in the whole stream, whatever `max_steps` says; infinite if they cannot be counted."""
    trainer.fit_loop.setup_data()
    return trainer.num_training_batches


def asks_for_validation(trainer: Trainer) -> bool:
    """Whether the user has set `val_check_interval`."""
    if getattr(trainer, "_val_check_time_interval", None) is not None:
        return True
    return isinstance(trainer.val_check_interval, int) or trainer.val_check_interval != 1


def check_early_stopping(stopper: EarlyStopping, trainer: Trainer) -> None:
    """Have `stopper` look at its metric now, and not again when the stream ends."""
    stopper._check_on_train_epoch_end = False
    stopper._run_early_stopping_check(trainer)


def saves_on_a_timer(checkpoint: ModelCheckpoint) -> bool:
    return checkpoint._train_time_interval is not None


class TrainerChanges(ExitStack):
    """Changes to a Trainer and to the warning filters, which `close` takes back."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self._trainer = trainer

    def set(self, owner: Any, name: str, value: Any) -> None:
        if name in vars(owner) or isinstance(getattr(type(owner), name, None), property):
            self.callback(setattr, owner, name, getattr(owner, name))
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, value)

    def ignore_warning(self, message: str) -> None:
        # Not `catch_warnings`, which would also take back the filters that others add in the meantime.
        filters: Any = warnings.filters
        warnings.filterwarnings("ignore", message)
        self.callback(_remove, filters, filters[0])

    def set_epochs(self, most: int) -> None:
        self.set(self._trainer.fit_loop, "min_epochs", 0)
        self.set(self._trainer.fit_loop, "max_epochs", most)

    def answer_once(self) -> None:
        """At every step, Lightning works out anew what cannot change during a fit. Keep its first answers."""
        trainer: Any = self._trainer
        loop, selector = trainer.fit_loop.epoch_loop, trainer._data_connector._datahook_selector
        self.set(selector, "get_instance", cache(selector.get_instance))
        names = list(loop._build_kwargs(OrderedDict(), None, 0))
        self.set(loop, "_build_kwargs", lambda _, *values: dict(zip(names, values, strict=False)))
        if not trainer.enable_validation:
            self.set(loop, "_should_check_val_epoch", lambda: False)
        if type(trainer.profiler) is PassThroughProfiler:
            self.set(trainer.profiler, "profile", nullcontext)

    def sync_batch_norm_with(self, plugin: LayerSync) -> None:
        """Replace Lightning's own plugin, if `sync_batchnorm` has installed it."""
        if type(getattr(self._trainer.strategy, "_layer_sync", None)) is TorchSyncBatchNorm:
            self.set(self._trainer.strategy, "_layer_sync", plugin)

    def clip_gradients(self) -> None:
        """Clip where Lightning does under automatic optimisation: after `on_before_optimizer_step`."""

        def clip(module: LightningModule, optimizer: Optimizer, value: Any, **options: Any) -> None:
            module.configure_gradient_clipping(optimizer, gradient_clip_val=value, **options)

        self.set(self._trainer.precision_plugin, "_clip_gradients", clip)


def _remove(entries: list[Any], entry: Any) -> None:
    with suppress(ValueError):
        entries.remove(entry)
