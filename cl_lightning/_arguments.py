"""Constructor arguments of classes that pass `**kwargs` up to their bases."""

import inspect
from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any

import numpy as np


def keyword_defaults(cls: type) -> dict[str, Any]:
    """Every keyword that `cls(...)` accepts, with its default (`inspect.Parameter.empty` if it has none)."""
    defaults: dict[str, Any] = {}
    for base in cls.__mro__[:-1]:
        if "__init__" not in vars(base):
            continue
        parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
        for parameter in parameters:
            if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                defaults.setdefault(parameter.name, parameter.default)
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    return defaults


def is_our_module(name: str) -> bool:
    return name.startswith("cl_lightning.")


def plain_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that a weights-only checkpoint can hold, as built-in types. Modules are left out."""
    plain = {}
    for name, value in arguments.items():
        try:
            plain[name] = _plain(value)
        except TypeError:
            continue
    return plain


def _plain(value: Any) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range) or type(value).__name__ == "ListConfig":
        return [_plain(item) for item in value]
    raise TypeError(type(value))


def flatten(settings: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys, as the command line spells them."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def describe_changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    """The settings that differ, in words; empty if none does. A key that one side lacks is passed over."""
    old, new = flatten(before), flatten(now)
    changed = [key for key in old if key in new and old[key] != new[key]]
    return "; ".join(f"{key} was {old[key]!r} and is now {new[key]!r}" for key in changed)
