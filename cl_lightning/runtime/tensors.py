"""Indexing device tensors from host-side bookkeeping, without waiting for the device."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor


def on_device(values: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(values)
    return tensor if device.type == "cpu" else tensor.to(device, non_blocking=device.type == "cuda")


def take(tensor: Tensor, rows: np.ndarray) -> Tensor:
    """`tensor[rows]`, several times faster for a few rows."""
    return tensor.index_select(0, on_device(rows, tensor.device))


def put(tensor: Tensor, rows: np.ndarray, values: Tensor) -> None:
    """`tensor[rows] = values`, several times faster for a few rows."""
    if tensor.is_mps:  # where older versions of torch lack index_copy
        tensor[on_device(rows, tensor.device)] = values
    else:
        tensor.index_copy_(0, on_device(rows, tensor.device), values)


def tensors_in(value: Any) -> Iterator[Tensor]:
    """The tensors at any depth of mappings, lists and tuples."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)
