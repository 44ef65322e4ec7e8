"""Every use of Hydra's private parts. Its public entry points read `sys.argv` or share global state."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import _locate, _run_hydra, create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.utils import env_override, setup_globals
from hydra.types import RunMode
from omegaconf import DictConfig

from cl_lightning.config.files import CONF_DIR
from cl_lightning.errors import UserError

locate = _locate
"""The object at a dotted path, importing what it takes. Unlike `get_object`, it logs nothing."""


def compose_alone(settings: Sequence[str], config_dir: str | os.PathLike[str] | None = None) -> DictConfig:
    """Hydra's `compose`, which also works inside the caller's own Hydra application. Has the key `hydra`."""
    search_path = create_config_search_path(str(CONF_DIR))
    if config_dir is not None:
        if not (folder := Path(config_dir).expanduser().absolute()).is_dir():
            raise UserError(f"config_dir must be a folder of YAML files, and there is none at {folder}.")
        search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
    setup_globals()
    return ConfigLoaderImpl(search_path).load_configuration("config", list(settings), RunMode.RUN)


def config_dir_in(arguments: Sequence[str]) -> str | None:
    """The command line's `--config-dir`."""
    return get_args_parser().parse_known_args(arguments)[0].config_dir


def run_application(arguments: Sequence[str], job: Callable[[DictConfig], Any]) -> None:
    """`hydra.main(...)(job)()` on these arguments. Errors are raised, where Hydra would print them."""
    version.setbase("1.3")
    parser = get_args_parser()
    options = parser.parse_intermixed_args(arguments)
    options.resolve |= options.cfg == "job"
    with env_override({"HYDRA_FULL_ERROR": "1"}):
        _run_hydra(options, parser, job, str(CONF_DIR), "config")
