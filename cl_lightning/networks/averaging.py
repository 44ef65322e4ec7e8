"""An exponential moving average of a network."""

import copy

import torch
from torch import Tensor, nn


class MovingAverage(nn.Module):
    """A copy of `network` whose weights and batch-norm statistics trail the original's."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False)
        self.decay = decay

    @torch.no_grad()
    def follow(self, network: nn.Module, updates: int) -> None:
        """Move towards `network`; faster during the first `updates`, to let go of the random start."""
        decay = min(self.decay, (1 + updates) / (10 + updates))
        torch._foreach_lerp_(_floats(self.network), _floats(network), 1 - decay)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)


def _floats(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in (*network.parameters(), *network.buffers()) if tensor.is_floating_point()]
