"""Working with several ranks that all read the same stream."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from cl_lightning._arguments import describe_changes
from cl_lightning.errors import UserError


def check_ranks_agree(settings: Mapping[str, Any]) -> None:
    """Raise on every rank if any two were started with different settings."""
    gathered: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(gathered, dict(settings))
    for rank, theirs in enumerate(gathered):
        if theirs != gathered[0]:
            raise UserError(
                f"The ranks disagree on the config: between rank 0 and rank {rank}, "
                f"{describe_changes(gathered[0], theirs) or 'the keys differ'}. "
                "Start every rank with the same command and the same data."
            )


def can_shard(network: nn.Module, synchronised_batch_norm: bool) -> bool:
    """Whether the network gives a sample the same output whichever part of the batch it is passed with."""
    for module in network.modules():
        synchronised = synchronised_batch_norm and isinstance(module, nn.SyncBatchNorm)
        if isinstance(module, nn.modules.batchnorm._BatchNorm) and not synchronised:
            return False
        if isinstance(module, nn.modules.dropout._DropoutNd) and module.p > 0:
            return False
    return True


def sharded_forward(network: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`network(x)` on every rank, each having computed only its own rows."""
    rank, world = dist.get_rank(), dist.get_world_size()
    if len(x) < world:
        return network(x)
    start, stop = len(x) * rank // world, len(x) * (rank + 1) // world
    own = network(x[start:stop])
    if own.requires_grad:
        own.register_hook(lambda gradient: gradient * world)  # DDP averages, and the rows must add up
    everyone = own.new_zeros(len(x), *own.shape[1:])
    everyone[start:stop] = own.detach()
    dist.all_reduce(everyone)
    return torch.cat([everyone[:start], own, everyone[stop:]])
