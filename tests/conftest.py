import os
from types import SimpleNamespace

os.environ["CL_LIGHTNING_OFFLINE"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
import torch
from hypothesis import HealthCheck, settings

from cl_lightning.cli import main

torch.set_num_threads(1)
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run the command line in this process, in an empty folder. Returns its code, out and err."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
            code = 0
        except SystemExit as stop:
            code = stop.code or 0
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


@pytest.fixture
def no_plots(request, monkeypatch):
    """Drawing takes longer than small runs do."""
    if "plots" not in request.node.name:
        monkeypatch.setattr("cl_lightning.runs._job.write_plots", lambda *arguments: None)
