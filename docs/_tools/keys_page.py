"""The reference of config keys: defaults from conf/, meanings from the docstrings and YAML comments."""

import json
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import hydra
from docstrings import ROOT, described_arguments, find, lineage, summary, table
from omegaconf import OmegaConf

CONF = ROOT / "conf"
GROUPS = ("learner", "scenario", "trainer", "logger", "experiment")
INTRODUCTION = """# Keys

A key is set as `KEY=VALUE`, on the command line or in `Run.train`. The keys under `learner.` and `scenario.`
are the arguments of their classes. Any other argument of a class, or of Lightning's `Trainer`, is added with
a plus: `+trainer.profiler=simple`. `--cfg job` shows the values of a given command."""
SHARED = {
    "learner": {
        "cl_lightning.learners.NetworkLearner": ("Every learner with a network", "finetune"),
        "cl_lightning.learners.ReplayLearner": ("Every replay learner", "reservoir"),
    },
    "scenario": {"cl_lightning.scenarios.Scenario": ("Every scenario", "split_digits")},
}
"""The base classes whose keys are listed once: a heading, and the choice that has their usual values."""


def page() -> Iterator[str]:
    yield INTRODUCTION
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        general = _compose()
        comments = _comments("config")
        plain = {key: value for key, value in general.items() if not isinstance(value, dict)}
        yield "## General"
        yield _keys("", plain, comments)
        for key, path in (("evaluator", "evaluation.Evaluator"), ("checkpoint", "runtime.Checkpointer")):
            yield f"## {key}"
            yield _keys(f"{key}.", general[key], described_arguments(find(path)))
        for group in ("trainer", "logger", "experiment"):
            yield f"## {group}"
            yield table(
                [f"`{group}=`", "meaning"], ([f"`{name}`", _head(group, name)] for name in _names(group))
            )
            if group == "trainer":
                yield _keys("trainer.", general["trainer"], _comments("trainer/default"))
        yield "## Learners"
        yield (
            "A learner's tuned values are looked up under the scenario's family and source, such as "
            "`split_mnist` or `drift_cifar10`, then under its source, and then under its family."
        )
        yield from _group("learner", _names("learner"))
        yield "## Scenarios"
        yield "[Scenarios](scenarios.md) lists the built-in choices. Each is a preset of a class below."
        firsts = {}
        for name in sorted(_names("scenario"), key=lambda name: name != "split_digits"):
            for path in _targets(name):
                firsts.setdefault(path, name)
        yield from _group("scenario", list(firsts.values()))


def _group(group: str, names: list[str]) -> Iterator[str]:
    shared: dict[str, dict[str, Any]] = {}
    usual_tuning = _compose(f"learner={next(iter(SHARED['learner'].values()))[1]}")["learner"]["_tuned_"]
    for path, (heading, example) in SHARED[group].items():
        base, values = find(path), _compose(f"{group}={example}")[group]
        meanings = described_arguments(base)
        shared[base.path] = {key: value for key, value in values.items() if key in meanings}
        yield f"### {heading}"
        yield _keys(f"{group}.", shared[base.path], meanings)
        yield from _tuning(values.get("_tuned_", {}), {}, set(meanings))
        usual_tuning = values.get("_tuned_", usual_tuning)
    for name in names:
        values = _compose(f"{group}={name}")[group]
        classes = lineage(find(values["_target_"]))
        meanings = {key: text for cls in classes[::-1] for key, text in described_arguments(cls).items()}
        usual = {key: value for cls in classes for key, value in shared.get(cls.path, {}).items()}
        own = {key: value for key, value in values.items() if usual.get(key, ...) != value}
        if group == "learner":
            yield f"### {name}"
            yield f"{_head(group, name) or summary(classes[0])} Its class is `{classes[0].name}`."
        else:
            yield f"### {re.sub(r'(?<!^)(?=[A-Z])', ' ', classes[0].name.removesuffix('Scenario')).lower()}"
            yield f"{summary(classes[0])} The defaults are those of `scenario={name}`."
        yield _keys(f"{group}.", own, _comments(f"{group}/{name}") | meanings)
        yield from _tuning(values.get("_tuned_", {}), usual_tuning if usual else {}, set(values))


def _keys(prefix: str, values: dict[str, Any], meanings: dict[str, str]) -> str:
    values = {key: value for key, value in values.items() if not key.startswith("_") and key not in GROUPS}
    if missing := [prefix + key for key in values if key not in meanings]:
        raise SystemExit(f"Describe {', '.join(missing)} in the class's docstring or in a YAML comment.")
    rows = [[f"`{prefix}{key}`", _default(value), meanings[key]] for key, value in values.items()]
    return table(["key", "default", "meaning"], rows) if rows else ""


def _tuning(tuned: dict[str, Any], usual: dict[str, Any], keys: set[str]) -> Iterator[str]:
    rows = []
    for profile, values in tuned.items():
        own = {k: v for k, v in values.items() if k in keys and usual.get(profile, {}).get(k, ...) != v}
        if own:
            rows.append([f"`{profile}`", " ".join(f"`{key}={_spell(value)}`" for key, value in own.items())])
    if rows:
        yield table(["on", "tuned values"], rows)


def _default(value: Any) -> str:
    if value == "???":
        return "required"
    if isinstance(value, str) and (
        fallback := re.fullmatch(r"\$\{(?:tuned:|oc\.select:[^,]*,)(.*)\}", value)
    ):
        return f"`{fallback[1]}`"
    return f"`{_spell(value)}`"


def _spell(value: Any) -> str:
    return json.dumps(value, separators=(",", ":")).replace('"', "")


def _compose(*choices: str) -> Any:
    return OmegaConf.to_container(hydra.compose("config", list(choices)))


def _names(group: str) -> list[str]:
    return sorted(file.stem for file in (CONF / group).glob("*.yaml"))


def _targets(scenario: str) -> list[str]:
    """The class that a scenario's own file names, or else that of a shared file that it starts from."""
    config = OmegaConf.load(CONF / "scenario" / f"{scenario}.yaml")
    bases = [
        OmegaConf.load(CONF / "scenario" / f"{base.split('@')[0]}.yaml")
        for base in config.defaults
        if "shared/" in base
    ]
    return [file._target_ for file in (config, *bases) if "_target_" in file][:1]


def _lines(name: str) -> list[str]:
    return (CONF / f"{name}.yaml").read_text(encoding="utf-8").splitlines()


def _head(group: str, name: str) -> str:
    """The comment that opens a YAML file."""
    lines = takewhile(lambda line: line.startswith("#"), _lines(f"{group}/{name}"))
    return " ".join(line.lstrip("# ") for line in lines if "@package" not in line).strip()


def _comments(name: str) -> dict[str, str]:
    """For each top-level key of a YAML file, the comment at the end of its line."""
    found = re.findall(r"^(\w+):[^#\n]*# (.*)$", "\n".join(_lines(name)), re.MULTILINE)
    return {key: text[0].upper() + text[1:].rstrip(".") + "." for key, text in found}
