"""The default command: one run, or a sweep, composed by Hydra."""

import os
import sys
from collections.abc import Sequence
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cl_lightning._arguments import flatten
from cl_lightning.cli import _sweep, exit_on_user_error
from cl_lightning.config._earlier_run import adopt_saved_settings
from cl_lightning.config._files import CONF_DIR, options_of
from cl_lightning.config._overrides import explain, quote_values
from cl_lightning.config._resolve import register_resolvers, resolve
from cl_lightning.errors import UserError


def run_job(composed: DictConfig) -> float | None:
    """Returns the validation accuracy, for optimising sweepers, and never the test accuracy."""
    if HydraConfig.get().mode == RunMode.MULTIRUN:
        return _sweep.run_job(composed)
    with exit_on_user_error():  # here, or Hydra would print a line of its own before the message
        config = resolve(composed)
        from cl_lightning.runs._job import run_alone

        return run_alone(config)["validation_accuracy"]


def main(arguments: Sequence[str]) -> None:
    register_resolvers()
    _sweep.Tally.latest = None
    arguments = list(arguments)
    # Hydra reads sys.argv, and prints its own tracebacks unless told to let errors through.
    with mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
        try:
            arguments = adopt_saved_settings(quote_values(arguments))
            shows_values = {"--cfg", "-c"} & set(arguments) and "job" in arguments
            with mock.patch.object(
                sys, "argv", [sys.argv[0], *arguments, *(["--resolve"] if shows_values else [])]
            ):
                hydra.main(str(CONF_DIR), "config", version_base="1.3")(run_job)()
        except (HydraException, OmegaConfBaseException) as error:
            raise UserError(explain(error, _known_keys(arguments))) from None
    if _sweep.Tally.latest is not None:
        _sweep.Tally.latest.conclude()


def _known_keys(arguments: Sequence[str]) -> list[str]:
    """The keys that the chosen learner and scenario have, to suggest one."""
    settings = (argument.partition("=") for argument in arguments)
    firsts = [(key, value.split(",")[0]) for key, _, value in settings if key.isidentifier()]
    choices = [
        f"{key}={value}" for key, value in firsts if options_of(key) and value in (*options_of(key), "_saved")
    ]
    with hydra.initialize_config_dir(str(CONF_DIR), version_base="1.3"):
        keys = flatten(OmegaConf.to_container(hydra.compose("config", choices)))  # type: ignore[arg-type]
    return [key for key in keys if "._" not in key]
