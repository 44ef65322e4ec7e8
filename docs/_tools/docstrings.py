"""Reading the package's docstrings, and laying them out as Markdown."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[2]


@cache
def package() -> griffe.Module:
    return griffe.load("cl_lightning", search_paths=[ROOT])


def find(path: str) -> griffe.Object:
    found = package()[path.removeprefix("cl_lightning.")]
    return found.final_target if found.is_alias else found


def lineage(cls: griffe.Class) -> list[griffe.Class]:
    """The class and its bases in this package, nearest first."""
    return [cls, *cls.mro()]


def sections(thing: griffe.Object) -> list[griffe.DocstringSection]:
    return thing.docstring.parse("google", warnings=False) if thing.docstring else []


def described_arguments(thing: griffe.Object) -> dict[str, str]:
    """The entries of a docstring's "Args" section. One entry may name several arguments."""
    return {
        name.strip(): one_line(entry.description)
        for section in sections(thing)
        if section.kind == "parameters"
        for entry in section.value
        for name in entry.name.split(",")
    }


def summary(thing: griffe.Object) -> str:
    return one_line(thing.docstring.value.split("\n\n")[0]) if thing.docstring else ""


def one_line(text: str) -> str:
    return " ".join(text.split())


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
