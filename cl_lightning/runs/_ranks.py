"""Starting one process for each device.

Lightning would start them by repeating the command line, so that each would rerun a whole sweep. These are
handed one job's resolved config through a pipe, so no node has to wait for another to write it.
"""

import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

from cl_lightning.config.resolve import Config
from cl_lightning.errors import UserError
from cl_lightning.reporting import RunFolder
from cl_lightning.runtime.launch import TASK_COUNTS
from cl_lightning.runtime.signals import STOP_SIGNALS, Interrupted, SignalLatch

_GRACE_SECONDS = 10


def launch_ranks(run: RunFolder, config: Config, trainer: Any) -> None:
    """Run this node's ranks to their end. If one fails the rest are stopped, as they would wait for ever."""
    signals = SignalLatch(can_stop_at_once=lambda: False)
    ranks: list[subprocess.Popen[bytes]] = []
    signals.install()
    try:
        ranks += (_start(run, trainer, rank) for rank in range(trainer.num_devices))
        for rank in ranks:
            assert rank.stdin is not None
            with suppress(OSError), rank.stdin:  # one that has died is reported below
                pickle.dump(config, rank.stdin)
        _wait(ranks, signals)
    finally:
        for rank in ranks:
            rank.kill()
        codes = [rank.wait() for rank in ranks]
        signals.remove()
    if not any(codes):
        return
    if stop := signals.received or next((code - 128 for code in codes if code - 128 in STOP_SIGNALS), 0):
        while signals.received:
            signals.release(signals.received)  # the ranks have saved, so submitit may now requeue the job
        raise Interrupted(stop)
    raise UserError(f"The ranks stopped with exit codes {codes}. After mending the cause: resume={run.path}")


def _start(run: RunFolder, trainer: Any, local_rank: int) -> subprocess.Popen[bytes]:
    cluster = trainer.strategy.cluster_environment
    environment = {
        **{name: value for name, value in os.environ.items() if name not in TASK_COUNTS},
        "MASTER_ADDR": cluster.main_address,
        "MASTER_PORT": str(cluster.main_port),
        "NODE_RANK": str(cluster.node_rank()),
        "LOCAL_RANK": str(local_rank),
        "WORLD_SIZE": str(trainer.world_size),
        "PYTHONPATH": os.pathsep.join(path or os.getcwd() for path in sys.path),
    }
    command = [sys.executable, "-m", "cl_lightning.cli._rank", str(run.path)]
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE)


def _wait(ranks: list[subprocess.Popen[bytes]], signals: SignalLatch) -> None:
    deadline, passed_on = float("inf"), False
    while None in (codes := [rank.poll() for rank in ranks]) and time.monotonic() < deadline:
        if any(codes):
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        # Ctrl-C has reached the ranks already, and a second one would stop them before they save. Windows has
        # no gentler signal to send in its place.
        if signals.received and not passed_on and sys.platform != "win32":
            passed_on = True
            for rank in ranks:
                rank.send_signal(signal.SIGTERM if signals.received == signal.SIGINT else signals.received)
        time.sleep(0.05)
