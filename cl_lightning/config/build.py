"""Objects from a resolved config."""

import inspect
from pathlib import Path
from typing import Any

import hydra
import torch
from hydra.errors import InstantiationException
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.accelerators import MPSAccelerator
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import ClusterEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from cl_lightning._arguments import keyword_defaults
from cl_lightning.config.hydra_internals import locate
from cl_lightning.config.resolve import Config, only_edits_labels
from cl_lightning.contract import InputSpec
from cl_lightning.errors import UserError, suggestion
from cl_lightning.evaluation import Evaluator
from cl_lightning.learners import Learner, NetworkLearner, RiverLearner
from cl_lightning.networks.backbones import choose_backbone, read_backbone, reads_images
from cl_lightning.reporting import RunFolder
from cl_lightning.runtime.checkpoints import read_checkpoint
from cl_lightning.runtime.cluster import cluster_environment
from cl_lightning.runtime.hardware import has_native_bf16
from cl_lightning.runtime.seeding import seeded
from cl_lightning.scenarios import Scenario

_CREATED_BY_LEARNER = ("learner.optimizer", "learner.scheduler")
_SUBCLASSED = ("learner", "scenario", "evaluator")


def construct(cls: Any, section: str, arguments: dict[str, Any], **if_accepted: Any) -> Any:
    """`cls(**arguments)`, with a message for a key that it lacks or needs. Keys like `_name_` are ours."""
    accepted = keyword_defaults(cls)
    for key in arguments.keys() & {"_args_", "_partial_", *([] if section in _SUBCLASSED else ["_target_"])}:
        raise UserError(f"{section}.{key} would have no effect. Leave it out.")
    arguments = {key: value for key, value in arguments.items() if not key.startswith("_")}
    arguments = {**{key: value for key, value in if_accepted.items() if key in accepted}, **arguments}
    for key in arguments.keys() - accepted.keys():
        raise UserError(
            f"There is no key {section}.{key}.{suggestion(key, accepted)} "
            f"The keys are: {', '.join(accepted)}."
        )
    for key in accepted.keys() - arguments.keys():
        if inspect.signature(cls.__init__).parameters.get(key) and accepted[key] is inspect.Parameter.empty:
            raise UserError(f"{section}.{key} must be set. Add it to the command or the YAML file.")
    return cls(**{key: _instantiate(value, f"{section}.{key}") for key, value in arguments.items()})


def build_learner(config: Config) -> Learner:
    with seeded(config["seed"], "own modules"):
        return construct(
            _target(config, "learner", Learner), "learner", config["learner"], seed=config["seed"]
        )


def build_scenario(config: Config) -> Scenario:
    if only_edits_labels(config):
        raise UserError(
            "This run only renamed or removed labels, and has no data of its own. "
            "Use it with predict, export or init_from, or give evaluate a labelled file."
        )
    shared = {key: config[key] for key in ("seed", "data_dir")}
    return construct(_target(config, "scenario", Scenario), "scenario", config["scenario"], **shared)


def classes_of(config: Config) -> tuple[type, type, type]:
    return (
        _target(config, "learner", Learner),
        _target(config, "scenario", Scenario),
        _evaluator_class(config),
    )


def build_evaluator(config: Config) -> Evaluator:
    return construct(_evaluator_class(config), "evaluator", config["evaluator"])


def load_learner(run: RunFolder, config: Config) -> tuple[Learner, dict[str, Any]]:
    """The learner in a run's checkpoint, built from a config that can be trusted; and the checkpoint."""
    if not run.checkpoint.exists():
        raise UserError(
            f"{run.path} has no checkpoint yet. Wait for the run to write last.ckpt, or resume it."
        )
    checkpoint, learner = read_checkpoint(run.checkpoint), build_learner(config)
    if str(config["trainer"]["precision"]).startswith("64"):
        learner.double()
    if isinstance(learner, RiverLearner):
        learner.trust()  # `check_trusted` lets no such learner through unasked
    learner.restore(checkpoint)
    return learner, checkpoint


def build_trainer(config: Config, folder: Path, callbacks: list[Callback]) -> Trainer:
    """The user's `trainer.callbacks` come after `callbacks`, and `trainer.logger` after `logger`."""
    options = {"enable_model_summary": False, "default_root_dir": folder, **config["trainer"]}
    if options.get("accelerator") == "auto" and MPSAccelerator.is_available():
        options["accelerator"] = "cpu"  # a small network at batch 10 is not expected to gain from MPS
    if options["precision"] == "auto":
        options["precision"] = "32-true"
    plugins = _objects(options.get("plugins"), "trainer.plugins", object)
    if not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        options["plugins"] = [*plugins, *filter(None, [cluster_environment()])]
    own_callbacks = _objects(options.get("callbacks"), "trainer.callbacks", Callback)
    if any(isinstance(callback, ProgressBar) for callback in own_callbacks):  # Lightning allows only one
        callbacks = [callback for callback in callbacks if not isinstance(callback, ProgressBar)]
    loggers = [
        *_objects(config["logger"] and {"save_dir": str(folder), **config["logger"]}, "logger", Logger),
        *_objects(options.get("logger"), "trainer.logger", Logger),
    ]
    options.update(callbacks=[*callbacks, *own_callbacks], logger=loggers or False)
    try:
        return construct(Trainer, "trainer", options)
    except UserError:
        raise
    except (MisconfigurationException, ValueError, TypeError) as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise UserError(
            f"The trainer cannot be set up: {reason}. Check the trainer keys, or use trainer=cpu."
        ) from None


def choose_precision(learner: Learner, inputs: InputSpec, device: torch.device) -> str:
    """bfloat16 for ResNets and timm models where the hardware has it. An MLP would only pay for the casts."""
    settings = learner.settings() if isinstance(learner, NetworkLearner) else {}
    network = None if getattr(learner, "frozen_encoder", None) else settings.get("network")
    is_large = network is not None and reads_images(choose_backbone(read_backbone(network)[0], inputs.shape))
    return "bf16-mixed" if is_large and has_native_bf16(device) else "32-true"


def _evaluator_class(config: Config) -> type:
    return _target(config, "evaluator", Evaluator) if "_target_" in config["evaluator"] else Evaluator


def _target(config: Config, section: str, base: type) -> type:
    path = config[section].get("_target_")
    try:
        cls = locate(path)
    except (ImportError, ValueError, TypeError, AttributeError) as error:
        raise UserError(
            f"Cannot import the {section} {path!r} ({error.__cause__ or error}). Check _target_, and that "
            "its module is installed or in the current folder."
        ) from None
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise UserError(f"{path} is not a {base.__name__}. Subclass cl_lightning's, or mend _target_.")
    return cls


def _objects(value: Any, key: str, kind: type) -> list[Any]:
    """What a key describes: one `_target_`, a list of them, or a mapping of names to them."""
    if isinstance(value, dict) and "_target_" not in value:
        value = [item for item in value.values() if item is not None]
    made = _instantiate(value if isinstance(value, list) else [value] if value else [], key)
    for wrong in (each for each in made if not isinstance(each, kind)):
        raise UserError(
            f"{key} takes {kind.__name__}s of pytorch_lightning, each written as {{_target_:CLASS,...}}; "
            f"got {wrong!r}."
        )
    return made


def _instantiate(value: Any, key: str) -> Any:
    if isinstance(value, list):
        return [_instantiate(item, key) for item in value]
    if not (isinstance(value, dict) and "_target_" in value):
        return value
    deferred = {"_partial_": True} if key in _CREATED_BY_LEARNER else {}
    try:
        return hydra.utils.instantiate({**value, **deferred}, _convert_="all")
    except InstantiationException as error:
        raise UserError(f"Cannot create {key}: {' '.join(str(error.__cause__ or error).split())}") from None
