import joblib
import psutil
import pytest
import torch
from torch import nn

from cl_lightning import Run
from cl_lightning.networks.backbones import MLP, SlimResNet18
from cl_lightning.runtime import threads


@pytest.fixture
def machine(monkeypatch):
    """Four cores. Each glance at their load, in percent, takes the next entry, and at last repeats one."""
    glances = []
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 4)
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: [0, 1, 2, 3], raising=False)
    monkeypatch.setattr(psutil, "cpu_percent", lambda *_, **__: glances.pop(0) if glances[1:] else glances[0])
    return glances


@pytest.mark.parametrize(
    ("loads", "count"),
    [
        ([[2, 0, 5, 0]], 4),
        ([[100, 0, 5, 0]], 3),
        ([[50, 50, 50, 50]], 2),
        ([[100] * 4], 1),
        ([[100] * 4, [0] * 4], 4),
        ([[100] * 4 + [0] * 4], 1),  # the idle cores are not ours
    ],
)
def test_a_large_network_gets_the_idle_cores(machine, loads, count):
    machine += loads
    assert threads.choose_threads(SlimResNet18(3, 10), (3, 32, 32), 10) == count


def test_a_small_step_gets_one_thread_and_ranks_share_the_cores_whatever_the_load(machine, monkeypatch):
    machine.append([0] * 4)
    assert threads.choose_threads(MLP(64, 100), (64,), 10) == 1
    assert threads.choose_threads(MLP(64, 100), (64,), 500) == 4
    assert threads.choose_threads(nn.Identity(), (784,), 100) == 4
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)  # a container's quota
    assert threads.choose_threads(MLP(784, 100), (784,), 10) == 3
    machine[0] = [100] * 4
    assert threads.choose_threads(MLP(784, 100), (784,), 10, ranks=1) == 3


def test_a_resumed_run_keeps_its_count(machine, tmp_path, no_plots):
    machine.append([0, 0, 0, 100])
    run = Run.train("scenario.batch_size=100", "trainer.max_steps=1", f"output_dir={tmp_path}")
    machine[0] = [100] * 4
    assert run.config["threads"] == run.resume().config["threads"] == 3
    assert Run.train("trainer.max_steps=1", f"output_dir={tmp_path}/default").config["threads"] == 1
