"""docs/own-data.md, run from top to bottom."""

import re
import shlex
from pathlib import Path

import pytest

from cl_lightning.reporting import RunFolder
from support import ROOT


def without_figures(text):
    """Figures differ a little between machines."""
    return re.sub(r"(?<![\w-])-?\d[\d.]*", "#", " ".join(text.split()))


def test_the_story_prints_what_the_page_shows(cli, capsys):
    pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    page = (ROOT / "docs/own-data.md").read_text(encoding="utf-8")
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if kind == "python":
            exec(block, {})
            printed = capsys.readouterr().out
        elif kind == "sh":
            for line in block.splitlines():
                done = cli(*shlex.split(line.removeprefix("python -m cl_lightning ")))
                assert done.code == 0, done.err
                printed = done.out
        else:
            assert without_figures(block) in without_figures(printed)
    changes = RunFolder("runs/wed").read_results()["changes"]
    assert changes["unrevised"]["after"] >= 0.9
    assert 0.3 < changes["revised"][0]["moved"] < 0.7
    assert Path("answers.csv").read_text().count("\n") == 49
