"""Modules whose size is known only once the stream, or a checkpoint, says so."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn


def resize_buffers(module: nn.Module, state: Mapping[str, Any], prefix: str = "") -> None:
    """Give every buffer the shape and type that it has in `state`, so that loading can fill it."""
    for path, child in module.named_modules(prefix=prefix.removesuffix(".")):
        for name, buffer in list(child.named_buffers(recurse=False)):
            saved = state.get(f"{path}.{name}" if path else name)
            if saved is not None and (saved.shape != buffer.shape or saved.dtype != buffer.dtype):
                setattr(child, name, torch.empty_like(saved, device=buffer.device))


class GrowingList(nn.ModuleList):
    """A ModuleList that takes its length from the checkpoint, making blank entries with `factory`."""

    def __init__(self, factory: Callable[[], nn.Module]) -> None:
        super().__init__()
        # In a tuple, or a factory that is itself a module would become an entry.
        self._factory = (factory,)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any) -> None:
        length = len({key[len(prefix) :].split(".")[0] for key in state_dict if key.startswith(prefix)})
        del self[length:]
        with torch.random.fork_rng(devices=[]):
            self.extend([self._factory[0]() for _ in range(length - len(self))])
        resize_buffers(self, state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def resize_last_linear(network: nn.Module, rows: int) -> bool:
    """Give the network's last linear layer `rows` outputs, keeping those it has. False if it has none."""
    linears = [module for module in network.modules() if isinstance(module, nn.Linear)]
    if not linears:
        return False
    layer = linears[-1]
    fresh = nn.Linear(layer.in_features, rows, bias=layer.bias is not None).to(layer.weight)
    kept = min(rows, layer.out_features)
    for name, parameter in fresh.named_parameters():
        parameter.data[:kept] = getattr(layer, name).data[:kept]
        setattr(layer, name, parameter)
    layer.out_features = rows
    return True
