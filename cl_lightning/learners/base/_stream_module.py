"""The part of a learner that talks to Lightning: one `fit` is one pass over one stream."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.plugins.io import TorchCheckpointIO
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from cl_lightning.contract import Batch, Demand, Horizon, InputSpec, Label, Position, StreamSource
from cl_lightning.errors import UserError
from cl_lightning.learners.base._losses import RecentLosses
from cl_lightning.runtime.checkpoints import AtomicCheckpointIO
from cl_lightning.runtime.ranks import check_ranks_agree
from cl_lightning.runtime.seeding import reseed, resolve_seed
from cl_lightning.runtime.stopwatch import Stopwatch

_MAX_UNCHECKED_STEPS = 50
_BOOKKEEPING = frozenset({"_current_fx_name", "_pending", "steps_seen", "samples_seen"})


class StreamModule(LightningModule):
    """Seeds each step, counts the stream, and sees that a batch is wholly learned before anyone looks."""

    horizon: ClassVar[Horizon] = "batch"
    """How much of the stream `learn` receives at once: a "batch" or a whole "task"."""

    needs_task_boundaries: ClassVar[bool] = False
    """Whether `on_task_start` and `on_task_end` are called. Scenarios without boundaries refuse it."""

    max_task_samples: int | None = None
    """With a task as the horizon, a larger task arrives as a seeded sample of this size."""

    inputs: InputSpec | None
    classes: Any
    settings: Any

    def __init__(self, seed: int | None) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.seed = resolve_seed(seed)
        self.steps_seen = self.samples_seen = self.tasks_seen = 0
        self.stopwatch = Stopwatch()
        # DDP and Lightning's optimiser set-up both refuse a module that has no parameter.
        self._anchor = nn.Parameter(torch.zeros(()))
        self._pending: tuple[Any, Position] | None = None
        self._losses = RecentLosses()
        self._mixed_precision = False

    def __setattr__(self, name: str, value: Any) -> None:
        # These change some forty times a step, and nn.Module's checks on them add up to a tenth of one.
        if name in _BOOKKEEPING:
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def on_task_start(self, task: int) -> None:
        """Runs before a task's first batch, if `needs_task_boundaries`. Tasks count on over several fits."""

    def on_task_end(self, task: int) -> None:
        """Runs after a task's last batch, if `needs_task_boundaries`."""

    def watch_loss(self, loss: Tensor) -> None:
        """Have a loss logged, and have training stop with a message if it is not finite."""
        self._losses.add(self.steps_seen, loss)

    def log_on_stream(self, metrics: Mapping[str, float]) -> None:
        """Send metrics to the trainer's loggers, with the number of samples seen as their step."""
        if self._trainer is not None:
            for logger in self._trainer.loggers:
                logger.log_metrics(dict(metrics), step=self.samples_seen)

    def settle(self) -> None:
        """Finish the last batch, if that is still to do.

        Lightning calls callbacks' `on_train_batch_end` before the module's, so a checkpoint or an
        evaluation would otherwise catch the learner half-way through a step.
        """
        if self._pending is None:
            return
        (step, position), self._pending = self._pending, None
        reseed(self.seed, "after", self.steps_seen, device=step.x.device)
        self._finish_batch(step)
        if position.task_ended:
            if self.needs_task_boundaries:
                self.on_task_end(self.tasks_seen)
            self.tasks_seen += 1
        if position.task_ended or self.steps_seen % self._log_every == 0:
            if (loss := self._losses.pop_mean()) is not None:
                self.log_on_stream({"train/loss": loss})
        elif self.steps_seen % _MAX_UNCHECKED_STEPS == 0:
            self._losses.check()

    def meet(self, scenario: StreamSource) -> None:
        """Get ready for a scenario's inputs, or raise if the two do not fit. `fit` does this first."""
        for hook in ("on_task_start", "on_task_end"):
            if (
                getattr(type(self), hook) is not getattr(StreamModule, hook)
                and not self.needs_task_boundaries
            ):
                raise UserError(
                    f"{type(self).__name__}.{hook} would never run. "
                    "Set needs_task_boundaries = True in the class."
                )
        needs = self.horizon, self.needs_task_boundaries, self.max_task_samples
        self._prepare(*scenario.open(Demand(type(self).__name__, *needs, self.inputs, self.classes)))

    def setup(self, stage: str) -> None:
        trainer: Any = self.trainer
        scenario = trainer.datamodule
        if stage != "fit":
            return
        if not isinstance(scenario, StreamSource):
            raise UserError(
                "A learner trains on a Scenario: call fit(learner, datamodule=scenario), with "
                "Scenario.from_tasks([dataset, ...]) or Scenario.from_iterable(samples)."
            )
        if trainer.precision in ("16-true", "bf16-true"):
            raise UserError(f"precision={trainer.precision} is too coarse for the losses. Use bf16-mixed.")
        self._pending, self._losses, self.stopwatch = None, RecentLosses(), Stopwatch()
        self._mixed_precision = trainer.precision.endswith("-mixed")
        self._log_every = trainer.log_every_n_steps or _MAX_UNCHECKED_STEPS
        trainer.precision_plugin.convert_module(self)  # now, or a float64 checkpoint would load rounded
        self.meet(scenario)
        if self.training:  # a learner's frozen parts are meant to be
            warnings.filterwarnings("ignore", message=r"Found \d+ module\(s\) in eval mode at the start")
        if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
            trainer.strategy.checkpoint_io = AtomicCheckpointIO()
        if trainer.world_size > 1:
            check_ranks_agree({"learner": {"class": type(self).__name__, **self.settings()}})

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD([self._anchor], lr=0.0)

    def on_train_start(self) -> None:
        if isinstance(wrapper := self.trainer.strategy.model, DistributedDataParallel):
            # Every rank already has the same buffers, and some are large.
            wrapper.broadcast_buffers = False
        self._random_state = torch.get_rng_state()
        self.stopwatch.start()

    def training_step(self, batch: Batch, batch_idx: int) -> None:
        x, labels = batch
        trainer: Any = self.trainer
        position = trainer.datamodule.position
        self.steps_seen += 1
        self.samples_seen += len(x)
        reseed(self.seed, "learn", self.steps_seen, device=x.device)
        if position.task_started and self.needs_task_boundaries:
            self.on_task_start(self.tasks_seen)
        labels = labels.tolist() if isinstance(labels, Tensor) else labels
        if self._mixed_precision:
            # Only passes through a network opt back in; losses and statistics stay in float32.
            with torch.autocast(x.device.type, enabled=False):
                self._pending = self._learn_batch(x, labels), position
        else:
            self._pending = self._learn_batch(x, labels), position
        # `global_step`, and so `max_steps` and ModelCheckpoint, count stream batches, not optimiser steps.
        trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.total.completed += 1

    # Lightning inspects this signature at every step.
    training_step.__signature__ = inspect.signature(training_step)  # type: ignore[attr-defined]

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        self.settle()

    def on_train_end(self) -> None:
        self.stopwatch.stop()
        torch.set_rng_state(self._random_state)
        self._losses.check()

    def predict_step(self, batch: Any, *_: Any) -> Any:
        return self.predict(batch[0] if isinstance(batch, list | tuple) else batch)  # type: ignore[operator]

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        self.settle()
        self._losses.check()
        return super().state_dict(*args, **kwargs)

    def _autocast(self) -> torch.autocast:
        """For passes whose gradients bypass the trainer. Not float16, which would need its loss scaling."""
        enabled = self._trainer is not None and self._trainer.precision == "bf16-mixed"
        return torch.autocast(self.device.type, torch.bfloat16, enabled, cache_enabled=False)

    def _adopt_new_state(self) -> None:
        """Bring modules and buffers made just now to the learner's device and precision."""
        nn.Module.to(self, self._anchor.device)
        if self._anchor.dtype == torch.float64:
            nn.Module.double(self)

    def _prepare(self, inputs: InputSpec, labels: Sequence[Label] | None) -> None:
        raise NotImplementedError

    def _learn_batch(self, x: Tensor, labels: list[Label]) -> Any:
        raise NotImplementedError

    def _finish_batch(self, step: Any) -> None:
        raise NotImplementedError
