"""The Python reference: every name in a package's `__all__`, from its signature and docstring."""

import re
from collections.abc import Iterator

import griffe
from docstrings import find, lineage, one_line, package, sections

PACKAGES = {
    "cl_lightning": "The top level",
    "cl_lightning.learners": "Learners",
    "cl_lightning.learners.ensemble": "Ensembles",
    "cl_lightning.scenarios": "Scenarios",
    "cl_lightning.data": "Data",
    "cl_lightning.evaluation": "Evaluation",
    "cl_lightning.memory": "Memories",
    "cl_lightning.networks": "Networks",
    "cl_lightning.networks.features": "Feature maps",
    "cl_lightning.reporting": "Reporting",
    "cl_lightning.runtime": "Runtime",
    "cl_lightning.testing": "Testing",
}
OTHERS = (
    "cl_lightning.export.export_onnx",
    "cl_lightning.text.text_encoder",
    "cl_lightning.networks.vae.VAE",
    "cl_lightning.reporting.wraps.WrapPictures",
)


def page() -> Iterator[str]:
    paths = {
        title: [f"{name}.{member}" for member in (package() if "." not in name else find(name)).exports]
        for name, title in PACKAGES.items()
    } | {"Elsewhere": list(OTHERS)}
    ours = {path: thing for group in paths.values() for path in group if (thing := _ours(path))}
    listed, shown = {thing.path for thing in ours.values()}, set()
    yield "# Python reference"
    for title, group in paths.items():
        yield f"## {title}"
        for path in group:
            if path in ours and ours[path].path not in shown:
                shown.add(ours[path].path)
                yield from _entry(path, ours[path], listed)


def _ours(path: str) -> griffe.Object | None:
    try:
        return find(path)
    except griffe.AliasResolutionError:  # Lightning's Trainer
        return None


def _entry(path: str, thing: griffe.Object, listed: set[str]) -> Iterator[str]:
    yield f"### {thing.name}"
    yield f"```python\n{path}{_signature(thing)}\n```"
    bases = lineage(thing)[1:] if thing.is_class else []
    parent = next((base for base in bases if base.path in listed), None)
    if parent:
        yield f"Extends [{parent.name}](#{parent.name.lower()})."
    yield from _docstring(thing)
    # A private base's members are shown under the first public class that inherits them.
    inherited = {base.path for base in lineage(parent)} if parent else set()
    members = {}
    for owner in [thing, *(base for base in bases if base.path not in inherited)]:
        for name, member in owner.members.items():
            if not name.startswith("_") and not member.is_alias and member.docstring:
                members.setdefault(name, member)
    for name, member in members.items():
        yield f"**`{thing.name}.{name}{_signature(member)}`**"
        yield from _docstring(member)


def _signature(thing: griffe.Object) -> str:
    if not (thing.is_function or thing.is_class):
        return ""
    parts, starred = [], False
    for parameter in thing.parameters:
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(parameter.kind.value, "")
        if parameter.kind.value == "keyword-only" and not starred:
            parts.append("*")
        starred = starred or stars == "*" or parameter.kind.value == "keyword-only"
        if parameter.name not in ("self", "cls"):
            default = "" if stars or parameter.default is None else f"={parameter.default}"
            parts.append(f"{stars}{parameter.name}{default}")
    return f"({', '.join(parts)})"


def _docstring(thing: griffe.Object) -> Iterator[str]:
    for section in sections(thing):
        if section.kind == "text":
            yield re.sub(r"^>>> .*(\n.+)*", "```pycon\n\\g<0>\n```", section.value, flags=re.MULTILINE)
        elif section.kind == "admonition":
            yield section.value.description
        else:
            yield "\n".join(
                f"- `{getattr(entry, 'name', '') or entry.annotation or section.kind.value}`: "
                + one_line(entry.description)
                for entry in section.value
            )
