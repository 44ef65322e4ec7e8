"""`resume=RUN` and `init_from=RUN`: an earlier run's settings take the place of the defaults."""

from collections.abc import Sequence

from hydra.core.config_store import ConfigStore

from cl_lightning._arguments import describe_changes
from cl_lightning.config.overrides import value_of
from cl_lightning.config.resolve import NOT_SAVED, OWN_DATA, Config, as_literal, settings_of
from cl_lightning.config.trust import check_trusted
from cl_lightning.errors import UserError
from cl_lightning.reporting import RunFolder

_SAVED = "_saved"


def adopt_saved_settings(arguments: Sequence[str]) -> list[str]:
    """Arguments under which Hydra starts from the earlier run's settings, if the command names one."""
    resume, init_from = value_of("resume", arguments), value_of("init_from", arguments)
    if not (earlier := resume or init_from):
        return list(arguments)
    run = RunFolder.existing(earlier)
    saved = run.read_config()
    groups = ["learner"]
    if not resume and not value_of("scenario", arguments):
        describes_data = any(argument.lstrip("+").startswith("scenario.") for argument in arguments)
        if not describes_data and (value_of("rename", arguments) or value_of("remove", arguments)):
            saved["scenario"] = {"_name_": "relabelled", "_family_": saved["scenario"].get("_family_")}
            groups.append("scenario")
        elif saved["scenario"].get("_family_") in OWN_DATA:
            arguments = list(arguments)
            arguments.insert(_first_setting(arguments), f"scenario={saved['scenario']['_family_']}")
    if resume:
        if {"-m", "--multirun"} & set(arguments):
            raise UserError("resume takes a single run. To finish a sweep, run it again with its output_dir.")
        saved["trainer"]["max_steps"] = -1
        groups += ["scenario", *(group for group in ("trainer", "logger") if not value_of(group, arguments))]
    apart = {"format", "learner", "scenario", "trainer", "logger", "hydra", *NOT_SAVED}
    others = {key: value for key, value in saved.items() if resume and key not in apart}
    if value_of("trust", arguments) != "True":
        check_trusted(run, saved, [*groups, *others])
    _store("earlier", others, package="_global_")
    for group in groups:
        if (asked := value_of(group, arguments)) not in (None, saved[group].get("_name_")):
            raise UserError(
                f"{earlier} was run with {group}={saved[group]['_name_']}, and cannot go on with "
                f"{group}={asked}. Leave {group}= out, or start a new run."
            )
        _store(group, saved[group])
    kept = [argument for argument in arguments if argument.partition("=")[0] not in groups]
    added = [f"{group}={_SAVED}" for group in groups] + ([f"+earlier={_SAVED}"] if resume else [])
    first_setting = _first_setting(kept)
    return [*kept[:first_setting], *added, *kept[first_setting:]]


def _store(group: str, values: Config, package: str | None = None) -> None:
    """Offer saved values as a choice of `group`. They are data, so Hydra must find no instruction in them."""
    node = as_literal({key: value for key, value in values.items() if key != "defaults"})
    ConfigStore.instance().store(group=group, name=_SAVED, node=node, package=package)


def _first_setting(arguments: Sequence[str]) -> int:
    return next(place for place, argument in enumerate(arguments) if "=" in argument and argument[0] != "-")


def check_same_run(config: Config, run: RunFolder) -> None:
    """Refuse to continue `run` under settings that would change its results."""
    saved = run.read_config()
    for key, section in (("precision", "trainer"), ("threads", None)):
        # Both change the rounding, so "decide for me" means "as before".
        now, before = (config[section], saved[section]) if section else (config, saved)
        if now[key] in ("auto", None):
            now[key] = before[key]
    if config["evaluator"]["prequential"] is None:
        config["evaluator"]["prequential"] = saved["evaluator"]["prequential"]
    before, now = ({**settings_of(each), "seed": each["seed"]} for each in (saved, config))
    for settings in (before, now):
        trainer = settings["trainer"]
        trainer.update(precision=str(trainer["precision"]).removesuffix("-true"), max_steps=None)
        trainer.setdefault("gradient_clip_val", None)
        settings["evaluator"].setdefault("_target_", None)
    if changes := describe_changes(before, now):
        raise UserError(
            f"{run.path} holds a run with other settings: {changes}. Keep them as they were, or use a new "
            "output_dir (with init_from, to carry the learner on)."
        )
