"""Which `_target_` paths a run folder may name. Its config.yaml may have been written by anybody."""

import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cl_lightning.config.hydra_internals import locate
from cl_lightning.config.resolve import Config
from cl_lightning.errors import UserError
from cl_lightning.reporting import RunFolder

_LIBRARIES = ("cl_lightning.", "torch.nn.", "torch.optim.", "torchvision.models.", "timm.")
_LOGGERS = ("pytorch_lightning.loggers.CSVLogger", "pytorch_lightning.loggers.TensorBoardLogger")
_OPENS_FILES = {"checkpoint_path", "pretrained_cfg", "pretrained_cfg_overlay"}
"""With these, timm unpickles a file."""
_HOW_TO_TRUST = (
    "If you trust the run's author, add --trust to the command (to train, trust=true; in Python, "
    "Run(path, trust=True))."
)


def check_trusted(run: RunFolder, config: Config, sections: Sequence[str]) -> None:
    """Refuse a saved config whose `sections` name code that is neither ours, a model's nor the user's."""
    for section in sections:
        for key, call in _calls(config.get(section), section):
            # Hydra creates all but these three, and would resolve an interpolation first.
            is_plain = key in ("learner", "scenario", "evaluator") or "${" not in repr(call)
            if not (is_plain and _is_allowed(str(call["_target_"]), call, run.path.resolve())):
                raise UserError(
                    f"{run.config_file} asks for {call['_target_']!r} as {key}, which is not a class of "
                    "cl_lightning, a model of torch, torchvision or timm, or code of your own project. "
                    f"Opening the run would execute it. {_HOW_TO_TRUST}"
                )
    if "learner" in sections:
        check_no_pickle(run, config)


def check_no_pickle(run: RunFolder, config: Config) -> None:
    """Refuse the checkpoint of a learner that would unpickle it. The learner's class must be trusted."""
    try:
        learner = locate(str(config["learner"].get("_target_")))
    except (ImportError, ValueError):
        return  # building it will say what is missing
    if getattr(learner, "unpickles", False):
        raise UserError(
            f"{run.checkpoint} holds a River model as a pickle, and opening one can execute any code. "
            f"{_HOW_TO_TRUST}"
        )


def _calls(value: Any, key: str) -> Iterator[tuple[str, dict[Any, Any]]]:
    if isinstance(value, dict) and "_target_" in value:
        yield key, value
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _calls(item, f"{key}.{name}")


def _is_allowed(target: str, call: dict[Any, Any], run: Path) -> bool:
    if target in _LOGGERS:
        return True
    package, in_library = target.partition(".")[0], target.startswith(_LIBRARIES)
    try:
        files = [] if in_library else _files_imported_for(target)
    except ModuleNotFoundError:
        return True  # nothing can run, and building it will say what is missing
    if not in_library and not _is_own_project(package, files, run):
        return False
    try:
        found = locate(target)
    except (ImportError, ValueError):
        return True
    # A module also holds whatever it has imported, as in mine.os.system.
    if str(getattr(found, "__module__", "")).partition(".")[0] != package:
        return False
    if in_library:
        return _is_component(found) or _is_model_constructor(found, package, call)
    here = Path.cwd().resolve()
    is_local = files and all(file.is_relative_to(here) and not _is_installed(file) for file in files)
    return bool(is_local) or _is_component(found)


def _files_imported_for(target: str) -> list[Path]:
    """The modules and package folders on the way to `target`, found without importing any."""
    package, *names = target.split(".")
    if package == "__main__":  # a script, or a notebook, which has no file
        return [Path(file).resolve() for file in [getattr(sys.modules[package], "__file__", None)] if file]
    try:
        spec = find_spec(package)
    except ValueError:  # a module that the program has made itself
        return []
    if spec is None:
        raise ModuleNotFoundError(package)
    files: list[str] = []
    while spec is not None:
        folders = list(spec.submodule_search_locations or ())
        files += folders or [str(spec.origin) if spec.has_location else sysconfig.get_path("stdlib")]
        spec = PathFinder.find_spec(names.pop(0), folders) if folders and names else None
    return [Path(file).resolve() for file in files]


def _is_own_project(package: str, files: Sequence[Path], run: Path) -> bool:
    # A package around the run folder has most likely been unpacked with it.
    if any(file.is_relative_to(run) or run.is_relative_to(file) for file in files):
        return False
    return not any(map(_is_installed, files)) or _builds_on_us(package)


def _is_installed(file: Path) -> bool:
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    return file.is_relative_to(standard) or not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


def _builds_on_us(package: str) -> bool:
    names = metadata.packages_distributions().get(package, ())
    needs = (need for name in names for need in metadata.requires(name) or ())
    return any(need.lower().replace("-", "_").startswith("cl_lightning") for need in needs)


def _is_component(found: Any) -> bool:
    from pytorch_lightning import LightningDataModule
    from torch import nn, optim

    from cl_lightning.evaluation import Evaluator

    kinds = (nn.Module, Evaluator, LightningDataModule, optim.Optimizer, optim.lr_scheduler.LRScheduler)
    return isinstance(found, type) and issubclass(found, kinds)


def _is_model_constructor(found: Any, package: str, call: dict[Any, Any]) -> bool:
    name = getattr(found, "__name__", "")
    with suppress(ImportError):
        if package == "torchvision":
            return name in ("get_model", *locate("torchvision.models.list_models")())
        if package == "timm" and _OPENS_FILES.isdisjoint(call) and len(call.get("_args_", ())) < 3:
            return name == "create_model" or locate("timm.is_model")(name)
    return False
