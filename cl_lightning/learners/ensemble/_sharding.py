"""Sharing out independent units over ranks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn

from cl_lightning.errors import UserError

_Result = TypeVar("_Result")


def train_sharded(
    units: Mapping[int, nn.Module], train: Callable[[int], _Result], world_size: int
) -> Sequence[_Result]:
    """Run `train` on each unit's key, dealing the keys out in order; every rank gets all units and results."""
    if world_size == 1:
        return [train(index) for index in units]
    owners = {index: place % world_size for place, index in enumerate(units)}
    own: Any
    try:
        own = {index: train(index) for index, owner in owners.items() if owner == dist.get_rank()}
    except UserError as error:  # the others would wait for ever
        own = str(error)
    gathered: list[Any] = [None] * world_size
    dist.all_gather_object(gathered, own)
    for message in gathered:
        if isinstance(message, str):
            raise UserError(message)
    for index, unit in units.items():
        for tensor in (*unit.parameters(), *unit.buffers()):
            shared = tensor.detach().contiguous()
            dist.broadcast(shared, src=owners[index])
            with torch.no_grad():
                tensor.copy_(shared)
    return [gathered[owner][index] for index, owner in owners.items()]
