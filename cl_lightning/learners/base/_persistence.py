"""The part of a learner that remembers how it was made, and checks checkpoints against that."""

import inspect
import os
from collections.abc import Iterator
from functools import partial
from typing import Any, TypeVar

import pytorch_lightning
from pytorch_lightning import LightningModule
from pytorch_lightning.trainer.states import TrainerFn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from cl_lightning import __version__
from cl_lightning._arguments import describe_changes, is_our_module, keyword_defaults, plain_arguments
from cl_lightning.contract import Position
from cl_lightning.errors import UserError
from cl_lightning.learners.base._losses import DIVERGENCE_ADVICE
from cl_lightning.runtime.checkpoints import (
    CHECKPOINT_FORMAT,
    HEADER,
    check_format,
    read_checkpoint,
    write_checkpoint,
)
from cl_lightning.runtime.lightning import trainer_of
from cl_lightning.runtime.seeding import LOCK
from cl_lightning.runtime.stopwatch import Stopwatch

_Self = TypeVar("_Self", bound="Persistent")
_FREE_TO_CHANGE = {"compile"}


class Persistent(LightningModule):
    """Records the outermost constructor call, so that subclasses need no `save_hyperparameters`."""

    seed: int
    steps_seen: int
    stopwatch: Stopwatch
    stream_position: Position
    _mid_step: bool
    _arguments: dict[str, Any]
    _own_modules: list[str]

    def __new__(cls: type[_Self], *args: Any, **kwargs: Any) -> _Self:
        learner = super().__new__(cls)
        positional = list(inspect.signature(cls.__init__).parameters)[1:]
        given = {**dict(zip(positional, args, strict=False)), **kwargs}
        arguments = plain_arguments({name: _by_path(value) for name, value in given.items()})
        # Past nn.Module's __setattr__, which is not usable before __init__.
        vars(learner).update(_arguments=arguments, _own_modules=sorted(given.keys() - arguments.keys()))
        return learner

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, defaults included; modules and other objects are left out."""
        settings = {**plain_arguments(keyword_defaults(type(self))), **self._arguments, "seed": self.seed}
        return {name: value for name, value in settings.items() if name not in self._own_modules}

    @property
    def hparams(self) -> Any:
        hparams = super().hparams
        hparams.update(self.settings())
        return hparams

    @property
    def hparams_initial(self) -> Any:
        return self.hparams

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls: type[_Self], checkpoint_path: str | os.PathLike[str], map_location: Any = None, **kwargs: Any
    ) -> _Self:
        """The learner in a checkpoint, ready to predict or to `fit` on more data.

        On a base class, such as `Learner`, it returns whichever subclass wrote the file. Keywords replace
        saved arguments; a network of the user's own must be given again.
        """
        if not kwargs.pop("weights_only", True):
            raise UserError("Checkpoints are only opened with weights_only=True. Leave the argument out.")
        strict = kwargs.pop("strict", True)
        checkpoint = read_checkpoint(checkpoint_path)
        header = checkpoint[HEADER]
        if (writer := _find_class(cls, header["module"], header["learner"])) is None:
            raise UserError(
                f"{checkpoint_path} holds a {header['learner']} of the module {header['module']}, which is "
                f"no known {cls.__name__}. Import it, and call {header['learner']}.load_from_checkpoint."
            )
        if missing := [name for name in header["own_modules"] if name not in kwargs]:
            raise UserError(
                f"{checkpoint_path} was trained with your own {missing[0]}, of which only the weights are "
                f"saved. Pass one of the same kind: load_from_checkpoint(path, {missing[0]}=...)."
            )
        learner = writer(**{**header["arguments"], **kwargs})
        learner.seed = kwargs.get("seed", header["settings"]["seed"])
        learner.restore(checkpoint, strict=strict)
        return learner if map_location is None else learner.to(map_location)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint for `load_from_checkpoint`, with no need of a Trainer.

        It holds all that the learner knows, but no optimiser and no place in a stream. To resume a `fit`,
        use a `Checkpointer` or `trainer.save_checkpoint`.
        """
        with LOCK:
            checkpoint: dict[str, Any] = {
                "pytorch-lightning_version": pytorch_lightning.__version__,
                "state_dict": self.state_dict(),
            }
            self.on_save_checkpoint(checkpoint)
            checkpoint[HEADER]["stream"] = None
            write_checkpoint(checkpoint, path)

    def restore(self, checkpoint: dict[str, Any], strict: bool = True) -> None:
        """Take on the state in a loaded checkpoint, keeping this learner's settings."""
        self.on_load_checkpoint(checkpoint)
        try:
            self.load_state_dict(checkpoint["state_dict"], strict=strict)
        except RuntimeError as error:
            detail = " ".join(str(error).split())[:300]
            raise UserError(
                f"The checkpoint does not fit this learner; keep its networks' settings. {detail}"
            ) from None

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if not all(parameter.isfinite().all() for parameter in self.parameters()):
            raise UserError(f"The weights are not finite after step {self.steps_seen}. {DIVERGENCE_ADVICE}")
        checkpoint[HEADER] = {
            "format": CHECKPOINT_FORMAT,
            "version": __version__,
            "learner": type(self).__name__,
            "module": type(self).__module__,
            "arguments": self._arguments,
            "own_modules": self._own_modules,
            "settings": self.settings(),
            "train_seconds": list(self.stopwatch.read()),
            # Not under Lightning's key for it, the class's name: another class would start from zero unasked.
            "stream": self._stream_state(),
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        check_format(checkpoint)
        header = checkpoint[HEADER]
        trainer: Any = trainer_of(self)
        if trainer is not None and trainer.state.fn == TrainerFn.FITTING and not trainer.state.stopped:
            self._check_resumable(header)
            trainer.datamodule.load_stream_state(header["stream"])
            self.stream_position = trainer.datamodule.position
        else:
            self.stream_position = Position()  # these weights are not those at the scenario's position
        self.stopwatch = Stopwatch(*header["train_seconds"])

    def _stream_state(self) -> dict[str, Any] | None:
        """None unless the learner has learned all of the trainer's stream up to its position, and no more."""
        scenario: Any = getattr(trainer_of(self), "datamodule", None)
        in_step = getattr(scenario, "position", None) == self.stream_position and not self._mid_step
        return scenario.stream_state() if in_step else None

    def _check_resumable(self, header: dict[str, Any]) -> None:
        carry_on = "on in a new run with init_from (in Python, load_from_checkpoint and then fit)."
        if header["stream"] is None:
            raise UserError(
                "The checkpoint holds no place in a stream, because it was not saved by a Trainer between "
                f"two batches. Carry {carry_on}"
            )
        now = {"the learner": type(self).__name__, **self.settings()}
        now = {key: now[key] for key in now.keys() - _FREE_TO_CHANGE - set(header["own_modules"])}
        # A key that is newer than the checkpoint had its default.
        defaults = plain_arguments(keyword_defaults(type(self)))
        before = {**defaults, "the learner": header["learner"], **header["settings"]}
        for key in {"optimizer", "scheduler"} & now.keys() & before.keys():
            if before[key] != now[key]:
                before[key], now[key] = str(before[key]), str(now[key])  # a name and a mapping share no key
        if changes := describe_changes(before, now):
            raise UserError(
                f"Cannot resume with other settings: {changes}. Keep them as they were, or carry {carry_on}"
            )


def _by_path(value: Any) -> Any:
    """An optimiser's or a scheduler's class, or a partial of it, in a form that a checkpoint can hold."""
    cls, keywords = (value.func, value.keywords) if isinstance(value, partial) else (value, {})
    if isinstance(cls, type) and issubclass(cls, Optimizer | LRScheduler) and "." not in cls.__qualname__:
        return {"_target_": f"{cls.__module__}.{cls.__name__}", **keywords}
    return value


def _find_class(base: type[_Self], module: str, name: str) -> type[_Self] | None:
    """A class may have moved, as from a script to a module. But a user's class is never one of ours."""
    namesakes = [
        found
        for found in dict.fromkeys(_family(base))
        if found.__name__ == name and is_our_module(found.__module__) == is_our_module(module)
    ]
    if base in namesakes:
        return base
    if in_place := [found for found in namesakes if found.__module__ == module]:
        return in_place[-1]  # a notebook may have defined it several times
    return namesakes[0] if len(namesakes) == 1 else None


def _family(cls: type[_Self]) -> Iterator[type[_Self]]:
    yield cls
    for subclass in cls.__subclasses__():
        yield from _family(subclass)
