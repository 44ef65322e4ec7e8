"""Who started this process, as the variables of torchrun, Slurm and submitit tell. Imports no torch."""

import hashlib
import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

TASK_COUNTS = ("SLURM_NTASKS", "SUBMITIT_LOCAL_NTASKS")
"""A process without these variables does not count as one of a scheduler's tasks."""


@dataclass(frozen=True)
class Launch:
    """Several processes that were started together, and the place of this one among them."""

    launcher: str
    processes: int
    nodes: int
    node_rank: int
    local_rank: int
    job: int = 0


def read_launch() -> Launch | None:
    """The launch by torchrun, or by a scheduler with more than one task, that this process belongs to."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        processes = _number("WORLD_SIZE", 1)
        nodes = processes // _number("LOCAL_WORLD_SIZE", processes)
        return Launch("torchrun", processes, nodes, _number("GROUP_RANK"), _number("LOCAL_RANK"))
    if (tasks := _number("SUBMITIT_LOCAL_NTASKS")) > 1:
        rank = _number("SUBMITIT_LOCAL_LOCALRANK")
        return Launch("submitit", tasks, 1, 0, rank, _number("SUBMITIT_LOCAL_JOB_ID"))
    if (tasks := _number("SLURM_NTASKS")) > 1 and _is_slurm_task():
        nodes = _number("SLURM_STEP_NUM_NODES", _number("SLURM_NNODES", 1))
        place = _number("SLURM_NODEID"), _number("SLURM_LOCALID")
        return Launch("srun", tasks, nodes, *place, _number("SLURM_JOB_ID"))
    return None


def is_follower(trainer: Mapping[str, Any]) -> bool:
    """Whether this process works, under these `trainer` keys, for a first rank in another process."""
    devices = trainer.get("devices", 1)
    one_device = len(devices) == 1 if isinstance(devices, Sequence) else devices == 1
    if one_device and trainer.get("num_nodes", 1) == 1:
        return False
    if launch := read_launch():
        return bool(launch.node_rank or launch.local_rank)
    return bool(_number("NODE_RANK") or _number("LOCAL_RANK"))


def slurm_job() -> str | None:
    """The id of the Slurm job that this process is in, unless that is an interactive shell."""
    return None if _is_interactive() else os.environ.get("SLURM_JOB_ID")


def folder_name(title: str, settings: object) -> str:
    """A name for a new folder: by date, or in a Slurm job one that a requeued attempt finds again."""
    if job := slurm_job():
        return f"slurm{job}_{title}_{hashlib.sha256(repr(settings).encode()).hexdigest()[:6]}"
    return f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{title}"


def was_restarted() -> bool:
    """Whether Slurm or torchrun has started this command before, and is now repeating it."""
    return bool(_number("SLURM_RESTART_COUNT") or _number("TORCHELASTIC_RESTART_COUNT"))


def requeue() -> bool:
    """Ask Slurm to start this job again. False if there is no such job, or Slurm refuses."""
    if job := slurm_job():
        with suppress(OSError, subprocess.TimeoutExpired):
            return subprocess.run(["scontrol", "requeue", job], timeout=60).returncode == 0
    return False


def _is_slurm_task() -> bool:
    """False for the shell of sbatch or salloc, which has the job's variables and runs only once."""
    batch_script = os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ
    return "SLURM_PROCID" in os.environ and not batch_script and not _is_interactive()


def _is_interactive() -> bool:
    return os.environ.get("SLURM_JOB_NAME") in ("bash", "interactive")  # as Lightning decides


def _number(name: str, default: int = 0) -> int:
    return int(text) if (text := os.environ.get(name, "")).isdecimal() else default
