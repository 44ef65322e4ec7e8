"""The one exception for problems that the user can fix, and the checks that raise it."""

import difflib
import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any, TypeVar

_Choice = TypeVar("_Choice")
_prefix = ContextVar("prefix", default="")


class UserError(ValueError):
    """Bad input or settings. The message names the cause and the fix; the CLI prints nothing else."""


class DataWarning(UserWarning):
    """Something in the user's data that is handled, but perhaps not as they meant."""


@contextmanager
def settings_after(prefix: str) -> Iterator[None]:
    """Within the block, messages spell a setting as the user types it after `prefix`: "--" or "scenario."."""
    token = _prefix.set(prefix)
    try:
        yield
    finally:
        _prefix.reset(token)


def setting(name: str) -> str:
    """A reader's setting, for a message: date_order, --date-order or scenario.date_order."""
    prefix = _prefix.get()
    return prefix + (name.replace("_", "-") if prefix == "--" else name)


def settings_are_typed() -> bool:
    """Whether a command or a scenario is reading, and not a call from Python."""
    return bool(_prefix.get())


def check_number(
    name: str,
    value: Any,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
) -> float:
    """Return `value` as a float, if it is a finite number within the given bounds."""
    bounds = {"at least": at_least, "above": above, "at most": at_most, "below": below}
    if not (
        isinstance(value, Real)
        and not isinstance(value, bool)
        and math.isfinite(number := float(value))
        and (at_least is None or number >= at_least)
        and (above is None or number > above)
        and (at_most is None or number <= at_most)
        and (below is None or number < below)
    ):
        wanted = " and ".join(f"{word} {bound}" for word, bound in bounds.items() if bound is not None)
        raise UserError(f"{name} must be a number{', ' + wanted if wanted else ''}; got {value!r}.")
    return number


def check_count(name: str, value: Any, *, at_least: int = 0) -> int:
    """Return `value` as an int, if it is a whole number of at least `at_least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < at_least:
        raise UserError(f"{name} must be a whole number, at least {at_least}; got {value!r}.")
    return int(value)


def check_flag(name: str, value: Any) -> bool:
    """Return `value`, if it is a bool: the string "no" would otherwise count as true."""
    if not isinstance(value, bool):
        raise UserError(f"{name} must be true or false; got {value!r}.")
    return value


def check_choice(name: str, value: _Choice, choices: Collection[Any]) -> _Choice:
    """Return `value`, if it is one of `choices`."""
    if value not in list(choices):
        listed = ", ".join(map(str, choices))
        raise UserError(f"{name} must be one of {listed}; got {value!r}.{suggestion(value, choices)}")
    return value


def suggestion(value: object, choices: Iterable[object]) -> str:
    """A sentence that proposes the choice closest to a mistyped `value`, or nothing."""
    close = difflib.get_close_matches(str(value), [str(choice) for choice in choices], n=1)
    return f" Did you mean {close[0]}?" if close else ""
