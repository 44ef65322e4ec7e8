"""Fitting a trainer to the processes that were started for it, and connecting them."""

import os
import sys
import warnings
from datetime import timedelta
from functools import cache
from typing import Any

import torch.distributed as dist
from pytorch_lightning.plugins.environments import ClusterEnvironment, LightningEnvironment, SLURMEnvironment
from pytorch_lightning.strategies import ParallelStrategy

from cl_lightning.errors import UserError
from cl_lightning.runtime.launch import Launch, read_launch

_FIRST_PORT = 15_000
_FAILURE_WAIT = timedelta(seconds=60)


class _LaunchedEnvironment(LightningEnvironment):
    """Lightning's SLURMEnvironment allows only one task for each device, and requeues a job in mid-step."""

    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self.launch = launch

    @property
    def creates_processes_externally(self) -> bool:
        return True

    @property
    def main_address(self) -> str:
        nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ.get("SLURM_NODELIST")
        if nodes and self.launch.nodes > 1 and "MASTER_ADDR" not in os.environ:
            return SLURMEnvironment.resolve_root_node_address(nodes)
        return super().main_address

    @property
    def main_port(self) -> int:
        return int(os.environ.get("MASTER_PORT", _FIRST_PORT + self.launch.job % 10_000))

    def node_rank(self) -> int:
        return self.launch.node_rank

    def local_rank(self) -> int:
        return self.launch.local_rank

    def teardown(self) -> None:
        """Keep the variables, which the next job of a sweep reads again."""


def cluster_environment() -> ClusterEnvironment | None:
    """The plugin that tells a trainer where this process stands; None leaves the choice to Lightning."""
    if launch := read_launch():
        return _LaunchedEnvironment(launch)
    return LightningEnvironment() if "SLURM_JOB_ID" in os.environ or "SLURM_NTASKS" in os.environ else None


def must_launch_ranks(trainer: Any) -> bool:
    """Whether this process is alone on its node, and has to start a rank for each device there."""
    if not isinstance(trainer.strategy, ParallelStrategy):
        return False
    environment: Any = trainer.strategy.cluster_environment
    if isinstance(environment, _LaunchedEnvironment):
        return environment.launch.processes < trainer.world_size
    return not environment.creates_processes_externally


def check_processes(trainer: Any) -> None:
    """Refuse a trainer whose devices and nodes do not match the processes, as its ranks would never meet."""
    launch, devices, nodes = read_launch(), trainer.num_devices, trainer.num_nodes
    parallel = isinstance(trainer.strategy, ParallelStrategy)
    if parallel and not isinstance(trainer.strategy.cluster_environment, LightningEnvironment):
        return  # MPI, LSF or a plugin of the user's, which Lightning checks
    if launch is None:
        if nodes > 1 and not {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
            raise UserError(
                f"trainer.num_nodes={nodes} needs this command to run on each node. Start it with srun or "
                "torchrun, or set MASTER_ADDR, MASTER_PORT and NODE_RANK on each."
            )
        return
    by_torchrun = launch.launcher == "torchrun"
    started = f"{launch.launcher} started {launch.processes} process(es) on {launch.nodes} node(s)"
    if not parallel and not by_torchrun:
        warnings.warn(
            f"{started}, and the trainer uses one device, so each process trains on its own. To train one "
            "model on them all, use trainer=ddp.",
            stacklevel=2,
        )
    elif launch.nodes != nodes or launch.processes not in (devices * nodes, None if by_torchrun else nodes):
        each, uneven = divmod(launch.processes, launch.nodes)
        keys = f"trainer=ddp (or ddp_cpu) trainer.num_nodes={launch.nodes} trainer.devices={each}"
        raise UserError(
            f"{started}, but the trainer asks for {devices} device(s) on each of {nodes} node(s). Start one "
            f"process for each device{'' if uneven else f', or use {keys}'}."
        )


def connect_ranks(trainer: Any) -> None:
    """Join the other ranks now. From then on, a rank that dies ends the others, and none waits for it."""
    if trainer.world_size == 1 or must_launch_ranks(trainer):
        return
    if sys.platform == "win32":
        os.environ.setdefault("USE_LIBUV", "0")  # torch's builds for Windows lack it
    strategy, environment = trainer.strategy, trainer.strategy.cluster_environment
    try:
        if strategy.root_device.type == "cuda" and not dist.is_nccl_available() and not dist.is_initialized():
            # Lightning would ask for NCCL all the same.
            address = f"tcp://{environment.main_address}:{environment.main_port}"
            dist.init_process_group("gloo", address, rank=trainer.global_rank, world_size=trainer.world_size)
        strategy.setup_environment()
    except dist.DistError as error:
        raise UserError(
            f"Rank {trainer.global_rank} could not join the others at {environment.main_address}:"
            f"{environment.main_port} ({str(error).splitlines()[0]}). Check MASTER_ADDR and MASTER_PORT, "
            "and that the command runs on every node."
        ) from None
    _failure_group(dist.group.WORLD)


def all_ranks_failed() -> bool:
    """Call it after an error. Whether every connected rank calls it too, within a minute."""
    if dist.is_available() and dist.is_initialized():
        try:
            dist.monitored_barrier(_failure_group(dist.group.WORLD), _FAILURE_WAIT)
        except RuntimeError:
            return False
    return True


@cache
def _failure_group(world: Any) -> Any:
    """A second connection, on which a message cannot be taken for a part of training."""
    return dist.new_group(backend="gloo")
