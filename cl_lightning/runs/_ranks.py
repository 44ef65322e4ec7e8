"""Starting one process for each device.

Lightning would start them by repeating the command line, so that each would rerun a whole sweep. These are
given the run folder, and read its resolved config.
"""

import os
import signal
import subprocess
import sys
import time
from typing import Any

import torch

from cl_lightning.errors import UserError
from cl_lightning.reporting import RunFolder
from cl_lightning.runtime import Interrupted

_GRACE_SECONDS = 10
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def must_launch_ranks(trainer: Any) -> bool:
    """Whether the trainer wants processes that no torchrun or srun has started."""
    return (
        trainer.strategy.launcher is not None
        and not trainer.strategy.cluster_environment.creates_processes_externally
    )


def threads_per_rank(trainer: Any) -> int:
    return max(1, torch.get_num_threads() // (trainer.num_devices if must_launch_ranks(trainer) else 1))


def launch_ranks(run: RunFolder, trainer: Any) -> None:
    """Run this node's ranks to their end. If one fails the rest are stopped, as they would wait for ever."""
    cluster = trainer.strategy.cluster_environment
    environment = {
        **os.environ,
        "MASTER_ADDR": cluster.main_address,
        "MASTER_PORT": str(cluster.main_port),
        "NODE_RANK": str(cluster.node_rank()),
        "WORLD_SIZE": str(trainer.world_size),
        "PYTHONPATH": os.pathsep.join(path or os.getcwd() for path in sys.path),
    }
    command = [sys.executable, "-m", "cl_lightning.cli._rank", str(run.path)]
    ranks = [
        subprocess.Popen(command, env={**environment, "LOCAL_RANK": str(rank)})
        for rank in range(trainer.num_devices)
    ]
    received: list[int] = []

    def pass_on(number: int, frame: Any) -> None:
        received.append(number)
        for rank in ranks:
            rank.terminate()

    previous = {number: signal.signal(number, pass_on) for number in _STOP_SIGNALS}
    try:
        codes = _wait(ranks)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if any(codes):
        if stops := received + [code - 128 for code in codes if code - 128 in _STOP_SIGNALS]:
            raise Interrupted(stops[0])
        raise UserError(
            f"The ranks stopped with exit codes {codes}. After mending the cause: resume={run.path}"
        )


def _wait(ranks: list[subprocess.Popen[bytes]]) -> list[int]:
    deadline = float("inf")
    while None in (codes := [rank.poll() for rank in ranks]) and time.monotonic() < deadline:
        if any(codes):
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        time.sleep(0.05)
    for rank in ranks:
        rank.kill()
    return [rank.wait() for rank in ranks]
