"""Write the generated pages of docs/reference from the source: `python docs/_tools/reference.py`."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import keys_page
import python_page
from docstrings import ROOT

from cl_lightning.cli import COMMANDS, main

NOTICE = "<!-- Generated from the source by docs/_tools/reference.py. Run `make docs` after a change. -->"


def commands_page() -> Iterator[str]:
    yield "# Commands"
    for command in ("", *COMMANDS):
        with (
            mock.patch.dict(os.environ, COLUMNS="110", NO_COLOR="1"),
            contextlib.redirect_stdout(io.StringIO()) as printed,
            contextlib.suppress(SystemExit),
        ):
            main([*command.split(), "--help"])
        yield f"## {command or 'Training'}"
        yield f"```text\n{printed.getvalue().strip()}\n```"


PAGES = {"keys": keys_page.page, "python": python_page.page, "commands": commands_page}


def path_of(name: str) -> Path:
    return ROOT / "docs" / "reference" / f"{name}.md"


def text_of(name: str) -> str:
    return "\n\n".join(block for block in (NOTICE, *PAGES[name]()) if block) + "\n"


if __name__ == "__main__":
    for name in PAGES:
        path_of(name).write_text(text_of(name), encoding="utf-8")
