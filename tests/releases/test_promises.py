"""A program written against any release keeps working."""

import json
import pkgutil
from pathlib import Path

import pytest

from releases.surface import arguments_of, config_keys, flags_of


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.json")), ids=lambda file: file.stem)
def release(request):
    return json.loads(request.param.read_text(encoding="utf-8"))


def test_every_public_name_takes_the_calls_that_it_took(release):
    broken = {}
    for path, then in release["names"].items():
        thing = pkgutil.resolve_name(path)
        if then is not None:
            now = arguments_of(thing)
            if (
                now["positional"][: len(then["positional"])] != then["positional"]
                or set(then["named"]) - set(now["named"])
                or set(now["required"]) - set(then["required"])
            ):
                broken[path] = now
    assert broken == {}


def test_every_config_keeps_its_keys(release):
    lost = {choice: set(keys) - set(config_keys(choice)) for choice, keys in release["keys"].items()}
    assert {choice: keys for choice, keys in lost.items() if keys} == {}


def test_every_command_keeps_its_flags(release):
    for command, flags in release["commands"].items():
        assert set(flags) <= set(flags_of(command)), command
