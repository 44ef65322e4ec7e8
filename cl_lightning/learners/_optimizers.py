"""Optimisers and learning-rate schedulers, from the keys of a network learner."""

import inspect
import math
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pytorch_lightning import Trainer
from torch import nn, optim
from torch.optim import lr_scheduler

from cl_lightning.errors import UserError, check_choice, check_number
from cl_lightning.runtime.lightning import stream_length

Recipe = str | Mapping[str, Any] | Callable[..., Any]
"""A name, `{"_target_": path, **keywords}`, or a class or function."""

_NAMED: dict[str, dict[str, Callable[..., Any]]] = {
    "optimizer": {"sgd": optim.SGD, "adam": optim.Adam, "adamw": optim.AdamW, "rmsprop": optim.RMSprop},
    "scheduler": {
        "cosine": lr_scheduler.CosineAnnealingLR,
        "linear": lr_scheduler.PolynomialLR,
        "one_cycle": partial(lr_scheduler.OneCycleLR, cycle_momentum=False),
    },
}
_BASES = {"optimizer": optim.Optimizer, "scheduler": lr_scheduler.LRScheduler}
_LENGTH_KEYWORDS = ("T_max", "total_steps", "total_iters")
_HIGH_ADAPTIVE_LR = 0.005


@dataclass(frozen=True)
class Optimization:
    """See `NetworkLearner` for the arguments."""

    optimizer: Recipe = "sgd"
    weight_decay: float | None = None
    momentum: float | None = None
    scheduler: Recipe | None = None

    def __post_init__(self) -> None:
        for key, recipe in (("optimizer", self.optimizer), ("scheduler", self.scheduler or "cosine")):
            if not (callable(recipe) or (isinstance(recipe, Mapping) and "_target_" in recipe)):
                check_choice(f"{key}, unless it has a _target_,", recipe, _NAMED[key])
        if self.weight_decay is not None:
            check_number("weight_decay", self.weight_decay, at_least=0)
        if self.momentum is not None:
            check_number("optimizer_momentum", self.momentum, at_least=0, below=1)

    def configure(self, parameters: list[nn.Parameter], lr: float, trainer: Trainer | None) -> Any:
        """What `configure_optimizers` returns."""
        optimizer = self._make_optimizer(parameters, lr, trainer)
        if self.scheduler is None:
            return optimizer
        assert trainer is not None
        scheduler = self._make_scheduler(self.scheduler, optimizer, trainer)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def _make_optimizer(self, parameters: list[nn.Parameter], lr: float, trainer: Trainer | None) -> Any:
        factory = _factory("optimizer", self.optimizer)
        accepted = inspect.signature(factory).parameters
        options: dict[str, Any] = {} if self.weight_decay is None else {"weight_decay": self.weight_decay}
        if self.momentum is not None and "betas" in accepted:
            options["betas"] = self.momentum, accepted["betas"].default[1]
        elif self.momentum is not None:
            options["momentum"] = self.momentum
        for twice in options.keys() & factory.keywords.keys():
            raise UserError(f"The optimiser's {twice} is set in optimizer and by a key of its own. Drop one.")
        if "lr" not in factory.keywords:
            options["lr"] = lr
        if self.optimizer in ("adam", "adamw", "rmsprop") and lr >= _HIGH_ADAPTIVE_LR:
            warnings.warn(
                f"lr={lr} suits SGD, and is probably too high for {self.optimizer}. Try lr=0.001.",
                stacklevel=1,
            )
        # The fused kernels cannot clip scaled gradients, and SGD's cannot start a momentum in mid-stream.
        clips_scaled = trainer is not None and trainer.gradient_clip_val and trainer.precision == "16-mixed"
        plain_sgd = self.optimizer == "sgd" and not self.momentum
        if (plain_sgd or self.optimizer in ("adam", "adamw")) and not clips_scaled:
            options["fused"] = True
        return _make("optimizer", factory, parameters, options)

    def _make_scheduler(self, recipe: Recipe, optimizer: optim.Optimizer, trainer: Trainer) -> Any:
        factory = _factory("scheduler", recipe)
        still_open = inspect.signature(factory).parameters.keys() - factory.keywords.keys()
        options = {"max_lr": optimizer.param_groups[0]["lr"]} if "max_lr" in still_open else {}
        for name in still_open.intersection(_LENGTH_KEYWORDS):
            # Not `max_steps` where it can be helped: a run that it stops must resume on the same schedule.
            length = stream_length(trainer)
            if math.isinf(length) and (length := trainer.max_steps) == -1:
                raise UserError(
                    "The scheduler needs the length of the stream, which an iterable does not have. "
                    "Set the Trainer's max_steps."
                )
            options[name] = length
        scheduler = _make("scheduler", factory, optimizer, options)
        if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
            raise UserError(
                "scheduler cannot be ReduceLROnPlateau, which needs a metric. Choose another, or return it "
                "from configure_optimizers in a subclass and step it in after_batch."
            )
        return scheduler


def _factory(key: str, recipe: Recipe) -> "partial[Any]":
    if isinstance(recipe, str):
        return partial(_NAMED[key][recipe])
    if callable(recipe):
        return partial(recipe)
    # A checkpoint can hold this path, so nothing is imported for it and nothing else is called.
    module, _, name = str(recipe["_target_"]).rpartition(".")
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if not (isinstance(found, type) and issubclass(found, _BASES[key])):
        raise UserError(
            f"The {key} {recipe['_target_']!r} is no known subclass of torch's {_BASES[key].__name__}. "
            "Check the spelling, and import its module first."
        )
    return partial(found, **{name: value for name, value in recipe.items() if not name.startswith("_")})


def _make(key: str, factory: Callable[..., Any], first: Any, options: dict[str, Any]) -> Any:
    try:
        return factory(first, **options)
    except (TypeError, ValueError) as error:
        raise UserError(f"Cannot create the {key}: {error}. Check its arguments.") from error
