"""Every use of Lightning's private parts. This is the one file to check when Lightning is upgraded."""

import inspect
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.plugins import LayerSync, TorchSyncBatchNorm
from torch.optim import Optimizer

_Hook = TypeVar("_Hook", bound=Callable[..., Any])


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


def with_cached_signature(hook: _Hook) -> _Hook:
    """Lightning inspects the signature of `training_step` at every step."""
    hook.__signature__ = inspect.signature(hook)  # type: ignore[attr-defined]
    return hook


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
