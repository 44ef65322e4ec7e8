"""Helpers that many tests share."""

import os
import subprocess
import sys
from pathlib import Path

import hydra
import pytest
import torch
from lightning_fabric.plugins.environments.lightning import find_free_network_port
from omegaconf import OmegaConf

from cl_lightning import Trainer, UserError
from cl_lightning.config.files import CONF_DIR, options_of
from cl_lightning.config.resolve import register_resolvers
from cl_lightning.data import load_source
from cl_lightning.data.catalogue import data_folder
from cl_lightning.runtime import Checkpointer

ROOT = Path(__file__).parent.parent
OWN_LEARNERS = [name for name in options_of("learner") if name != "river"]  # it promises less
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def slow_but(names, *quick):
    """Parameters of which only the `quick` ones run in `make test`."""
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


def fit(learner, scenario, *callbacks, ckpt_path=None, **options):
    """Train quietly on the CPU, and return the learner."""
    defaults = {
        "accelerator": "cpu",
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "enable_checkpointing": any(isinstance(callback, Checkpointer) for callback in callbacks),
    }
    trainer = Trainer(callbacks=list(callbacks), **{**defaults, **options})
    trainer.fit(learner, datamodule=scenario, ckpt_path=ckpt_path)
    return learner


def blobs(labels, count=20, seed=0, size=6):
    """`count` float samples of each label, around a centre that depends on the label alone."""
    generator = torch.Generator().manual_seed(seed)
    samples = []
    for label in labels:
        centre = torch.randn(size, generator=torch.Generator().manual_seed(sum(str(label).encode())))
        samples += [(centre + 0.1 * torch.randn(size, generator=generator), label) for _ in range(count)]
    return samples


def inputs_of(samples):
    return torch.stack([x for x, _ in samples])


def real_source(name):
    """A downloadable source, if it is already on disk. CI supplies the data, so there it must be."""
    try:
        return load_source(name, download=False)
    except UserError:
        if os.environ.get("CL_LIGHTNING_REQUIRE_DATA"):
            raise
        pytest.skip(f"needs {name} in $CL_LIGHTNING_DATA or ~/.cache/cl_lightning")


def needs_stream(name):
    if not any((data_folder(None) / "streams").glob(f"{name}.csv*")):
        if os.environ.get("CL_LIGHTNING_REQUIRE_DATA"):
            raise FileNotFoundError(name)
        pytest.skip(f"needs streams/{name}.csv in $CL_LIGHTNING_DATA or ~/.cache/cl_lightning")


def compose(*overrides):
    """The resolved config of a command line."""
    register_resolvers()
    with hydra.initialize_config_dir(str(CONF_DIR), version_base="1.3"):
        return OmegaConf.to_container(hydra.compose("config", list(overrides)), resolve=True)


def start_cli(*arguments, cwd, **options):
    """`python -m cl_lightning` as a real process, with its output piped."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "cl_lightning", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=cwd, env=environment, **pipes, **options)


def run_two_ranks(script, folder):
    """Run `script FOLDER` as two ranks on loopback. Returns what each saved there as RANK.pt."""
    environment = {
        **os.environ,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(find_free_network_port()),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]),
    }
    command = [sys.executable, script, str(folder)]
    processes = [
        subprocess.Popen(command, env={**environment, "LOCAL_RANK": rank}, cwd=folder) for rank in "01"
    ]
    try:
        assert [process.wait(timeout=900) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in (0, 1)]
