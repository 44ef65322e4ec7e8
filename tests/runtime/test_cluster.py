"""Launchers, by their variables. benchmarks/cluster.py runs the real ones."""

import os
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist
from pytorch_lightning import Callback

from cl_lightning import Run, Trainer, UserError
from cl_lightning.runtime.cluster import (
    check_processes,
    cluster_environment,
    connect_ranks,
    must_launch_ranks,
)
from cl_lightning.runtime.launch import is_follower

SMALL = ["scenario.samples_per_task=20", "learner.hidden_sizes=[4]"]


def slurm(tasks, nodes=1, task=0, **others):
    node, local = divmod(task, tasks // nodes)
    counts = {"NTASKS": tasks, "NNODES": nodes, "PROCID": task, "NODEID": node, "LOCALID": local}
    named = {"JOB_ID": 123456, "NODELIST": "gpu[07-09]", **counts}
    return {f"SLURM_{name}": value for name, value in named.items()} | others


def torchrun(processes, each, rank=0):
    place = {"GROUP_RANK": rank // each, "LOCAL_RANK": rank % each, "RANK": rank}
    return {"TORCHELASTIC_RUN_ID": "none", "WORLD_SIZE": processes, "LOCAL_WORLD_SIZE": each, **place}


@pytest.fixture
def set_variables(monkeypatch):
    monkeypatch.delenv("MASTER_PORT", raising=False)  # Lightning leaves it set after it has spawned ranks
    return lambda variables: [monkeypatch.setenv(name, str(value)) for name, value in variables.items()]


@pytest.fixture
def trainer_under(set_variables):
    def build(variables, devices, nodes, strategy="ddp"):
        set_variables(variables)
        options = {"devices": devices, "num_nodes": nodes, "strategy": strategy, "logger": False}
        trainer = Trainer(accelerator="cpu", plugins=cluster_environment(), **options)
        check_processes(trainer)
        return trainer

    return build


@pytest.mark.parametrize(
    ("variables", "devices", "nodes", "launches", "rank"),
    [
        ({}, 2, 1, True, 0),
        (slurm(1), 2, 1, True, 0),
        (slurm(2, ENVIRONMENT="BATCH"), 2, 1, True, 0),  # a batch script without srun
        (slurm(2, task=1, ENVIRONMENT="BATCH", SLURM_STEP_ID=0), 2, 1, False, 1),
        (slurm(2, nodes=2, task=1), 2, 2, True, 2),
        (slurm(4, nodes=2, task=3), 2, 2, False, 3),
        (slurm(2, nodes=2) | torchrun(4, 2, rank=3), 2, 2, False, 3),
        ({"SUBMITIT_LOCAL_NTASKS": 2, "SUBMITIT_LOCAL_LOCALRANK": 1}, 2, 1, False, 1),
        ({"MASTER_ADDR": "first", "MASTER_PORT": 1, "NODE_RANK": 1}, 2, 2, True, 2),
    ],
)
def test_every_device_gets_a_rank(trainer_under, variables, devices, nodes, launches, rank):
    trainer = trainer_under(variables, devices, nodes)
    assert (trainer.world_size, trainer.global_rank) == (devices * nodes, rank)
    assert must_launch_ranks(trainer) == launches
    assert is_follower({"devices": devices, "num_nodes": nodes}) == (rank > 0)


def test_slurm_tasks_meet_on_the_first_node(trainer_under):
    environment = trainer_under(slurm(2, nodes=2, task=1), 1, 2).strategy.cluster_environment
    assert (environment.main_address, environment.main_port) == ("gpu07", 18456)


@pytest.mark.parametrize(
    ("variables", "devices", "nodes", "strategy", "message"),
    [
        (slurm(3), 2, 1, "ddp", "srun started 3 .* trainer.devices=3"),
        (slurm(2, nodes=2), 2, 1, "ddp", "trainer.num_nodes=2 trainer.devices=1"),
        (slurm(1), 1, 2, "ddp", "needs this command to run on each node"),
        (torchrun(1, 1), 2, 1, "ddp", "torchrun started 1 "),
        (torchrun(2, 2), 1, 1, "auto", "trainer=ddp"),
    ],
)
def test_a_mismatch_is_refused_with_the_fix(trainer_under, variables, devices, nodes, strategy, message):
    with pytest.raises(UserError, match=message):
        trainer_under(variables, devices, nodes, strategy)


def test_slurm_tasks_with_one_device_each_train_alone(trainer_under):
    with pytest.warns(UserWarning, match="each process trains on its own"):
        assert trainer_under(slurm(2, task=1), 1, 1, "auto").is_global_zero
    assert not is_follower({"devices": 1, "num_nodes": 1})


def test_gpus_are_connected_through_gloo_where_nccl_is_missing(trainer_under, monkeypatch):
    trainer, backends = trainer_under(slurm(2), 2, 1), []
    trainer.strategy.parallel_devices = [torch.device("cuda", index) for index in (0, 1)]
    monkeypatch.setattr(dist, "is_nccl_available", lambda: False)
    monkeypatch.setattr(dist, "init_process_group", lambda backend, *_, **__: backends.append(backend))
    monkeypatch.setattr(trainer.strategy, "setup_environment", lambda: None)
    monkeypatch.setattr("cl_lightning.runtime.cluster._failure_group", lambda world: None)
    connect_ranks(trainer)
    assert backends == ["gloo"]


class WarnedAtStepThree(Callback):
    def on_train_batch_start(self, trainer, learner, *_):
        if learner.steps_seen < 3 and "SLURM_RESTART_COUNT" in os.environ:
            raise AssertionError("The job started again from the beginning.")
        if learner.steps_seen == 2:
            os.kill(os.getpid(), signal.SIGUSR1)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs POSIX signals")
@pytest.mark.parametrize("mode", [[], ["-m"]])
def test_a_slurm_job_saves_at_sigusr1_requeues_itself_and_resumes(
    cli, no_plots, set_variables, monkeypatch, mode
):
    commands, run = [], subprocess.run

    def scontrol(command, **options):
        if command[0] != "scontrol":
            return run(command, **options)
        commands.append(command)
        return SimpleNamespace(returncode=0)

    monkeypatch.setattr(subprocess, "run", scontrol)
    set_variables(slurm(1))
    command = [*mode, *SMALL, f"+trainer.callbacks=[{{_target_:{__name__}.WarnedAtStepThree}}]"]
    assert "resume by itself" in cli(*command).err
    assert commands == [["scontrol", "requeue", "123456"]]
    set_variables({"SLURM_RESTART_COUNT": 1})
    assert cli(*command).code == 0
    (checkpoint,) = Path("runs").rglob("last.ckpt")
    assert Run(checkpoint).results["finished"]
