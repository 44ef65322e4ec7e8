"""How a learner was made: the record of it in a checkpoint, and the checks against that record."""

import inspect
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from cl_lightning._arguments import describe_changes, is_our_module, keyword_defaults, plain_arguments
from cl_lightning.errors import UserError

_Learner = TypeVar("_Learner")
_FREE_TO_CHANGE = {"compile"}


def recorded_arguments(
    cls: type[Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """The arguments of a constructor call that a checkpoint can hold, and the names of the others."""
    positional = list(inspect.signature(cls.__init__).parameters)[1:]
    given = {**dict(zip(positional, args, strict=False)), **kwargs}
    arguments = plain_arguments({name: _by_path(value) for name, value in given.items()})
    return arguments, sorted(given.keys() - arguments.keys())


def writer_of(
    path: str | os.PathLike[str], header: Mapping[str, Any], base: type[_Learner], given: Collection[str]
) -> type[_Learner]:
    """The subclass of `base` that wrote a checkpoint. `given` must name the arguments that were not saved."""
    if (writer := _find_class(base, header["module"], header["learner"])) is None:
        raise UserError(
            f"{path} holds a {header['learner']} of the module {header['module']}, which is "
            f"no known {base.__name__}. Import it, and call {header['learner']}.load_from_checkpoint."
        )
    if missing := [name for name in header["own_modules"] if name not in given]:
        raise UserError(
            f"{path} was trained with your own {missing[0]}, of which only the weights are "
            f"saved. Pass one of the same kind: load_from_checkpoint(path, {missing[0]}=...)."
        )
    return writer


def check_resumable(header: Mapping[str, Any], cls: type, settings: Mapping[str, Any]) -> None:
    """Refuse to resume a checkpoint with this header in a learner of this class and these settings."""
    carry_on = "on in a new run with init_from (in Python, load_from_checkpoint and then fit)."
    if header["stream"] is None:
        raise UserError(
            "The checkpoint holds no place in a stream, because it was not saved by a Trainer between "
            f"two batches. Carry {carry_on}"
        )
    now = {"the learner": cls.__name__, **settings}
    now = {key: now[key] for key in now.keys() - _FREE_TO_CHANGE - set(header["own_modules"])}
    # A key that is newer than the checkpoint had its default.
    defaults = plain_arguments(keyword_defaults(cls))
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


def _find_class(base: type[_Learner], module: str, name: str) -> type[_Learner] | None:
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


def _family(cls: type[_Learner]) -> Iterator[type[_Learner]]:
    yield cls
    for subclass in cls.__subclasses__():
        yield from _family(subclass)
