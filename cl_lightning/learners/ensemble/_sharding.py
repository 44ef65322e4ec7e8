"""Sharing out independent units over ranks."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn

from cl_lightning.errors import UserError

_Result = TypeVar("_Result")


def map_sharded(work: Callable[[int], _Result], keys: Iterable[int], world_size: int) -> dict[int, _Result]:
    """`work(key)` for every key, on every rank. The keys are dealt out to the ranks in order."""
    if world_size == 1:
        return {key: work(key) for key in keys}
    owners = _deal(keys, world_size)
    own: Any
    try:
        own = {key: work(key) for key, owner in owners.items() if owner == dist.get_rank()}
    except UserError as error:  # the others would wait for ever
        own = str(error)
    gathered: list[Any] = [None] * world_size
    dist.all_gather_object(gathered, own)
    for message in gathered:
        if isinstance(message, str):
            raise UserError(message)
    return {key: gathered[owner][key] for key, owner in owners.items()}


@torch.no_grad()
def share_units(units: Mapping[int, nn.Module], world_size: int) -> None:
    """Send each unit from the rank that `map_sharded` dealt it to, to all others."""
    for key, owner in _deal(units, world_size).items() if world_size > 1 else ():
        for tensor in (*units[key].parameters(), *units[key].buffers()):
            shared = tensor.detach().contiguous()
            dist.broadcast(shared, src=owner)
            tensor.copy_(shared)


def _deal(keys: Iterable[int], world_size: int) -> dict[int, int]:
    return {key: place % world_size for place, key in enumerate(keys)}
