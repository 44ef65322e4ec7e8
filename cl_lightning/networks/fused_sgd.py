"""Plain SGD on an MLP, without ever storing a weight's gradient."""

from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from cl_lightning.networks.backbones import MLP

_MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def is_plain_mlp(network: nn.Module) -> bool:
    """Whether it is the built-in MLP, with nothing frozen and nothing hooked."""
    return (
        type(network) is MLP
        and all(type(layer) in (nn.Flatten, nn.Linear, nn.ReLU) for layer in network)
        and not any(_hooks_of(network))
        and all(map(_is_plain, network.parameters()))
    )


def _hooks_of(network: nn.Module) -> list[dict[int, Any]]:
    return [getattr(module, name) for module in network.modules() for name in _MODULE_HOOKS]


def _is_plain(weight: Tensor) -> bool:
    return weight.requires_grad and not (weight._backward_hooks or weight._post_accumulate_grad_hooks)


class FusedSGD:
    """On a small batch, writing the gradients out and reading them back takes a third of an MLP's step.

    So the product that would give a weight's gradient is added straight into the weight.
    """

    def __init__(self, network: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer, self._parameters = optimizer, list(network.parameters())
        self._layers = [
            (layer.weight.data, layer.bias.data)
            for layer in network.children()
            if isinstance(layer, nn.Linear)
        ]
        self._inputs: list[Tensor] = []
        everywhere = import_module("torch.optim.optimizer")
        self._hooks = [
            *_hooks_of(network),
            *(getattr(nn.modules.module, f"_global{name}") for name in _MODULE_HOOKS),
            optimizer._optimizer_step_pre_hooks,
            optimizer._optimizer_step_post_hooks,
            everywhere._global_optimizer_pre_hooks,
            everywhere._global_optimizer_post_hooks,
        ]

    @staticmethod
    def suits(network: nn.Module, optimizer: torch.optim.Optimizer) -> bool:
        """Whether these are the built-in MLP and SGD."""
        return type(optimizer) is torch.optim.SGD and is_plain_mlp(network)

    def is_exact(self) -> bool:
        """Whether the next step is plain SGD, with nothing frozen or hooked. A callback can change that."""
        group, *others = self._optimizer.param_groups
        options = group["momentum"] or group["weight_decay"] or group["maximize"]
        return not (others or options or any(self._hooks)) and all(map(_is_plain, self._parameters))

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1)
        self._inputs = []
        for weight, bias in self._layers:
            self._inputs.append(x.relu_() if self._inputs else x)
            x = nn.functional.linear(x, weight, bias)
        return x

    def step(self, gradient: Tensor) -> None:
        """Descend, given the loss's gradient at the outputs of the last `forward`."""
        lr = self._optimizer.param_groups[0]["lr"]
        for weight, bias in reversed(self._layers):
            x = self._inputs.pop()
            # Through the weight as it was, and the ReLU before it. The first layer has neither.
            below = gradient.mm(weight).mul_(x.sign()) if self._inputs else gradient
            weight.addmm_(gradient.t(), x, alpha=-lr)
            bias.sub_(gradient.sum(0), alpha=lr)
            gradient = below
