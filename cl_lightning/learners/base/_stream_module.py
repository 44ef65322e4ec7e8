"""The part of a learner that talks to Lightning: one `fit` is one pass over one stream."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from cl_lightning.contract import Batch, Demand, Horizon, InputSpec, Label, Position, StreamSource
from cl_lightning.errors import UserError
from cl_lightning.learners.base._losses import RecentLosses
from cl_lightning.runtime.adapter import StreamAdapter, log_metrics
from cl_lightning.runtime.capacity import LimitedWeights, Need, check_fits
from cl_lightning.runtime.lightning import ManualModule, trainer_of
from cl_lightning.runtime.ranks import check_ranks_agree
from cl_lightning.runtime.seeding import LOCK, reseed, resolve_seed
from cl_lightning.runtime.stopwatch import Stopwatch

_MAX_UNCHECKED_STEPS = 50


class StreamModule(ManualModule):
    """Seeds each step, counts the stream, and sees that a batch is wholly learned before anyone looks."""

    horizon: ClassVar[Horizon] = "batch"
    """How much of the stream `learn` receives at once: a "batch" or a whole "task"."""

    needs_task_boundaries: ClassVar[bool] = False
    """Whether `on_task_start` and `on_task_end` are called. Scenarios without boundaries refuse it."""

    max_task_samples: int | None = None
    """With a task as the horizon, a larger task arrives as a seeded sample of this size."""

    stream_position = Position()
    """Where the stream of the latest `fit` stands, counting the batch that is being learned."""

    last_batch = False
    """Whether the stream ends with the batch that is being learned."""

    first_pass = True
    """False while the scenario's `epochs` repeat a task. A method that stores samples stores none then."""

    inputs: InputSpec | None
    classes: Any
    settings: Any

    def __init__(self, seed: int | None) -> None:
        super().__init__()
        self.seed = resolve_seed(seed)
        self.steps_seen = self.samples_seen = self.tasks_seen = 0
        self.stopwatch = Stopwatch()
        # DDP and Lightning's optimiser set-up both refuse a module that has no parameter.
        self._anchor = nn.Parameter(torch.zeros(()))
        self._pending: Any = None
        self._mid_step = self._mixed_precision = False
        self._losses = RecentLosses()

    def on_task_start(self, task: int) -> None:
        """Runs before a task's first batch, if `needs_task_boundaries`. Tasks count on over several fits."""

    def on_task_end(self, task: int) -> None:
        """Runs after a task's last batch, if `needs_task_boundaries`."""

    def watch_loss(self, loss: Tensor) -> None:
        """Have a loss logged, and have training stop with a message if it is not finite."""
        self._losses.add(self.steps_seen, loss)

    def log_on_stream(self, metrics: Mapping[str, float]) -> None:
        """Send metrics to the trainer's loggers, and to the callbacks that monitor them.

        Their step is `global_step`, which counts batches. The samples seen go with them, as "samples".
        """
        if (trainer := trainer_of(self)) is not None:
            log_metrics(trainer, {**metrics, "samples": self.samples_seen})

    def settle(self) -> None:
        """Finish the last batch, if that is still to do. A `fit` does so first in `on_train_batch_end`."""
        with LOCK:
            if (step := self._drop_unfinished_step()) is None:
                return
            reseed(self.seed, "after", self.steps_seen, device=step.x.device)
            self._finish_batch(step)
            if task_ended := self.stream_position.task_ended:
                if self.needs_task_boundaries:
                    self.on_task_end(self.tasks_seen)
                self.tasks_seen += 1
            self.__dict__["_mid_step"] = False
        if task_ended or self.steps_seen % self._log_every == 0:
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
        offered = scenario.open(Demand(type(self).__name__, *needs, self.inputs, self.classes))
        with LOCK, LimitedWeights():
            self._prepare(*offered)

    def _memory_needs(self, batch: int, stream: int) -> list[Need]:
        """What training takes beside the weights, given the samples in a batch and in the whole stream."""
        assert self.inputs is not None
        key = "scenario.batch_size" if self.horizon == "batch" else "learner.max_task_samples"
        what = f"{batch:,} samples of shape {list(self.inputs.shape)} at a time"
        # Each is held at least as it was read and, twice, as floats.
        return [Need(9 * batch * math.prod(self.inputs.shape), what, f"Lower {key} or scenario.image_size")]

    def setup(self, stage: str) -> None:
        trainer: Any = self.trainer
        if trainer.precision in ("16-true", "bf16-true"):
            raise UserError(f"precision={trainer.precision} is too coarse for the losses. Use bf16-mixed.")
        if trainer.precision == "64-true" and trainer.strategy.root_device.type == "mps":
            raise UserError("Apple's MPS has no float64. Use precision=32, or trainer=cpu.")
        if stage != "fit":
            return
        if StreamAdapter.of(trainer) is None:
            raise UserError(
                "A learner trains on a Scenario: call fit(learner, datamodule=scenario), with "
                "Scenario.from_tasks([dataset, ...]) or Scenario.from_iterable(samples)."
            )
        if trainer.gradient_clip_val and type(self).configure_optimizers is StreamModule.configure_optimizers:
            raise UserError(
                f"gradient_clip_val would have no effect, because {type(self).__name__} does not train "
                "through the Trainer's optimiser. Leave it out."
            )
        self._losses, self.stopwatch = RecentLosses(), Stopwatch()
        self.stream_position, self._mid_step = Position(), False
        self._mixed_precision = trainer.precision.endswith("-mixed")
        self._log_every = trainer.log_every_n_steps or _MAX_UNCHECKED_STEPS
        trainer.precision_plugin.convert_module(self)  # now, or a float64 checkpoint would load rounded
        self.meet(trainer.datamodule)
        if sizes := getattr(trainer.datamodule, "sizes", None):
            check_fits(*self._memory_needs(*sizes()))
        if trainer.world_size > 1:
            check_ranks_agree({"learner": {"class": type(self).__name__, **self.settings()}})

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD([self._anchor], lr=0.0)

    def on_train_start(self) -> None:
        if isinstance(wrapper := self.trainer.strategy.model, DistributedDataParallel):
            # Every rank already has the same buffers, and some are large.
            wrapper.broadcast_buffers = False
        with LOCK:
            self._random_state = torch.get_rng_state()
        self.stopwatch.start()

    def training_step(self, batch: Batch, batch_idx: int) -> None:
        x, labels = batch
        labels = labels.tolist() if isinstance(labels, Tensor) else labels
        position = self.trainer.datamodule.position  # type: ignore[attr-defined]
        with LOCK:
            self.__dict__.update(  # past nn.Module's checks, which are slow
                steps_seen=self.steps_seen + 1,
                samples_seen=self.samples_seen + len(labels),
                stream_position=position,
                last_batch=position.finished,
                first_pass=position.first_pass,
                _mid_step=True,
            )
            reseed(self.seed, "learn", self.steps_seen, device=x.device)
            if position.task_started and self.needs_task_boundaries:
                self.on_task_start(self.tasks_seen)
            if self._mixed_precision:
                # Only passes through a network opt back in; losses and statistics stay in float32.
                with torch.autocast(x.device.type, enabled=False):
                    step = self._learn_batch(x, labels)
            else:
                step = self._learn_batch(x, labels)
            self.__dict__["_pending"] = step
            LOCK.acquire()  # other threads go on waiting until the step is finished

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        self.settle()

    def on_train_end(self) -> None:
        self.stopwatch.stop()
        with LOCK:
            torch.set_rng_state(self._random_state)
        self._losses.check()

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        with LOCK:
            self.settle()
            self._losses.check()
            return super().state_dict(*args, **kwargs)

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        with LOCK:
            self._drop_unfinished_step()
            return super().load_state_dict(*args, **kwargs)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        with LOCK:
            return super()._apply(*args, **kwargs)

    def _drop_unfinished_step(self) -> Any:
        """Hand over the step that `training_step` left for `settle`, if any, and give up its lock."""
        if (step := self._pending) is not None:
            self.__dict__["_pending"] = None
            LOCK.release()
        return step

    def _autocast(self) -> torch.autocast:
        """For passes whose gradients bypass the trainer. Not float16, which would need its loss scaling."""
        enabled = (trainer := trainer_of(self)) is not None and trainer.precision == "bf16-mixed"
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
