"""Modules whose size is known only once the stream, or a checkpoint, says so."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn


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


def resize_output_layer(network: nn.Module, rows: int, run: Callable[[], Tensor]) -> bool:
    """Give the linear layer that produces the network's outputs `rows` of them, keeping those that it has.

    `run` passes a batch through the network. If the result does not take that width, nothing is changed.
    """
    called: list[Any] = []
    linears = [module for module in network.modules() if isinstance(module, nn.Linear)]
    hooks = [layer.register_forward_hook(lambda layer, *_: called.append(layer)) for layer in linears]
    try:
        width = run().shape[1]
    finally:
        for hook in hooks:
            hook.remove()
    # A network may use a layer's weights without calling it.
    candidates = [layer for layer in [*linears, *called] if layer.out_features == width]
    if not candidates or "weight" not in (before := dict(candidates[-1].named_parameters(recurse=False))):
        return False
    layer, kept = candidates[-1], min(rows, width)
    fresh = nn.Linear(layer.in_features, rows, bias=layer.bias is not None).to(layer.weight)
    for name, parameter in fresh.named_parameters():
        parameter.data[:kept] = before[name].data[:kept]
        setattr(layer, name, parameter.requires_grad_(before[name].requires_grad))
    layer.out_features = rows
    with suppress(RuntimeError, ValueError):
        if run().shape[1] == rows:
            return True
    for name, parameter in before.items():
        setattr(layer, name, parameter)
    layer.out_features = width
    return False


def padded(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """`tensor` in the first corner of a larger one, whose other entries are zero."""
    larger = tensor.new_zeros(shape)
    larger[tuple(map(slice, tensor.shape))] = tensor
    return larger
