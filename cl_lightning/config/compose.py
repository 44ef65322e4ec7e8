"""From `key=value` settings to a resolved config, for the command line and for Python alike."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from cl_lightning._arguments import flatten
from cl_lightning.config.best import with_best_setting
from cl_lightning.config.earlier_run import adopt_saved_settings
from cl_lightning.config.files import options_of
from cl_lightning.config.hydra_internals import compose_alone, config_dir_in
from cl_lightning.config.overrides import explain, quote_values
from cl_lightning.config.resolve import Config, register_resolvers, resolve
from cl_lightning.errors import UserError


def compose(settings: Sequence[str], config_dir: str | os.PathLike[str] | None = None) -> Config:
    """The config of a single run."""
    for setting in settings:
        if not isinstance(setting, str) or setting.startswith("-"):
            raise UserError(
                f'Give each setting as one "key=value" string; got {setting!r}. To sweep, call Run.train '
                "in a loop. YAML files of your own go in config_dir=."
            )
    with prepared(settings, config_dir) as arguments:
        composed = compose_alone(arguments, config_dir)
        with open_dict(composed):
            hydra = composed.pop("hydra")
        if hydra.mode == RunMode.MULTIRUN:
            raise UserError(
                "This experiment is a sweep. Run it from the command line, or call Run.train in a loop."
            )
        return with_best_setting(resolve(composed, hydra.runtime.choices), arguments)


@contextmanager
def prepared(
    arguments: Sequence[str], config_dir: str | os.PathLike[str] | None = None
) -> Iterator[list[str]]:
    """The arguments as Hydra needs them. Within the block, Hydra's errors become plain messages."""
    register_resolvers()
    try:
        yield (arguments := adopt_saved_settings(quote_values(arguments)))
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(explain(error, _known_keys(arguments, config_dir))) from None


def _known_keys(arguments: Sequence[str], config_dir: str | os.PathLike[str] | None) -> list[str]:
    """The keys that the chosen learner and scenario have, to suggest one."""
    settings = (argument.partition("=") for argument in arguments)
    firsts = [(key, value.split(",")[0]) for key, _, value in settings if key.isidentifier()]
    choices = [f"{key}={value}" for key, value in firsts if options_of(key)]
    try:
        config: Any = OmegaConf.to_container(compose_alone(choices, config_dir or config_dir_in(arguments)))
    except (HydraException, OmegaConfBaseException):  # one of the choices is itself the mistake
        config = OmegaConf.to_container(compose_alone([]))
    return [key for key in flatten(config) if "._" not in key and not key.startswith("hydra.")]
