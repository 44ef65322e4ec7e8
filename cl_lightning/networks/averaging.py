"""An exponential moving average of a network."""

import copy

import torch
from torch import Tensor, nn


class MovingAverage(nn.Module):
    """A copy of `network` whose weights and batch-norm statistics trail the original's."""

    def __init__(self, network: nn.Module, decay: float, warmup: bool = False) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False)
        self.decay, self.warmup = decay, warmup

    @torch.no_grad()
    def follow(self, network: nn.Module, updates: int) -> None:
        """Move towards `network`, after so many `updates`. Either rule lets go of the random start."""
        if self.warmup:
            weight = 1 - min(self.decay, (1 + updates) / (10 + updates))
        else:
            weight = (1 - self.decay) / (1 - self.decay**updates)
        torch._foreach_lerp_(_floats(self.network), _floats(network), weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)


def _floats(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in (*network.parameters(), *network.buffers()) if tensor.is_floating_point()]
