"""Write down what a release promises: `python tests/releases/surface.py VERSION`, run on that release.

Public are the names in an `__all__`, the dotted paths in the docs, the `_target_` paths, and those members of
the public classes that the docs mention. A file that has been written is never changed.
"""

import contextlib
import inspect
import io
import json
import pkgutil
import re
import sys
from importlib import import_module
from pathlib import Path

import hydra
from omegaconf import OmegaConf

import cl_lightning
from cl_lightning._arguments import flatten, keyword_defaults
from cl_lightning.cli import COMMANDS, main

ROOT = Path(cl_lightning.__file__).parent.parent
GROUPS = ("learner", "scenario", "trainer", "logger", "experiment")


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("cl_lightning")


def arguments_of(thing):
    """Those that may be given by position, in order; all that may be named; and those that must be given."""
    parameters = inspect.signature(thing.__init__ if inspect.isclass(thing) else thing).parameters
    defaults = {
        name: parameter.default
        for name, parameter in parameters.items()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL) and name != "self"
    }
    positional = [name for name in defaults if parameters[name].kind != inspect.Parameter.KEYWORD_ONLY]
    if inspect.isclass(thing):
        defaults = keyword_defaults(thing)
    required = [name for name, default in defaults.items() if default is inspect.Parameter.empty]
    return {"positional": positional, "named": sorted(defaults), "required": sorted(required)}


def config_keys(choice):
    with hydra.initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        config = OmegaConf.to_container(hydra.compose("config", [choice] if choice else []))
    group = choice.partition("=")[0]
    keys = [key for key in flatten(config) if "._" not in key]
    if group in ("", "experiment"):
        return sorted(key for key in keys if key.split(".")[0] not in GROUPS)
    return sorted(key for key in keys if key.startswith(f"{group}."))


def flags_of(command):
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        main([command, "--help"])
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", printed.getvalue())))


def _public_paths(docs):
    paths = set(re.findall(r"(?<![\w/])cl_lightning(?:\.\w+)+", docs)) - {"cl_lightning.conf"}
    for module, names in re.findall(r"from (cl_lightning[\w.]*) import ([\w, ]+)", docs):
        paths |= {f"{module}.{name.strip()}" for name in names.split(",")}
    for file in (ROOT / "conf").rglob("*.yaml"):
        paths |= set(re.findall(r"_target_: (cl_lightning[\w.]+)", file.read_text()))
    found = pkgutil.walk_packages(cl_lightning.__path__, "cl_lightning.")
    for module in ["cl_lightning", *(info.name for info in found if "__main__" not in info.name)]:
        paths |= {f"{module}.{name}" for name in getattr(import_module(module), "__all__", ())}
    return paths


def _describe():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *(ROOT / "notebooks").glob("*.ipynb")]
    docs = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", docs, re.DOTALL))
    mentioned = set(re.findall(r"\b[a-z]\w+", code)) | set(re.findall(r"\.([a-z]\w+)", docs))
    names = {}
    for path in sorted(_public_paths(docs)):
        thing = names[path] = pkgutil.resolve_name(path)
        owners = [thing] if inspect.ismodule(thing) else filter(is_ours, getattr(thing, "__mro__", ()))
        for owner in owners:
            for member in sorted(vars(owner).keys() & mentioned):
                if not inspect.ismodule(owner) or is_ours(vars(owner)[member]):
                    names[f"{path}.{member}"] = getattr(thing, member)
    files = [file for group in GROUPS for file in sorted((ROOT / "conf" / group).glob("*.yaml"))]
    choices = ["", *(f"{file.parent.name}={file.stem}" for file in files)]
    return {
        "names": {
            path: arguments_of(thing) if callable(thing) and is_ours(thing) else None
            for path, thing in names.items()
        },
        "keys": {choice: config_keys(choice) for choice in choices},
        "commands": {command: flags_of(command) for command in COMMANDS},
    }


if __name__ == "__main__":
    sections = [
        f'"{section}": {{\n'
        + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in rows.items())
        + "\n}"
        for section, rows in _describe().items()
    ]
    with open(Path(__file__).with_name(f"{sys.argv[1]}.json"), "x", encoding="utf-8") as file:
        file.write("{\n" + ",\n".join(sections) + "\n}\n")
