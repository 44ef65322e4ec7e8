"""Plain SGD on an MLP, without ever storing a weight's gradient."""

from torch import Tensor, nn

from cl_lightning.networks.backbones import MLP


class FusedSGD:
    """On a small batch, writing the gradients out and reading them back takes a third of an MLP's step.

    So the product that would give a weight's gradient is added straight into the weight.
    """

    def __init__(self, network: MLP) -> None:
        self._layers = [
            (layer.weight.data, layer.bias.data) for layer in network if isinstance(layer, nn.Linear)
        ]
        self._inputs: list[Tensor] = []

    @staticmethod
    def suits(network: nn.Module) -> bool:
        """Whether it is an MLP with nothing frozen and nothing hooked."""
        return (
            type(network) is MLP
            and all(type(layer) in (nn.Flatten, nn.Linear, nn.ReLU) for layer in network)
            and all(
                parameter.requires_grad and not parameter._backward_hooks
                for parameter in network.parameters()
            )
            and not any(part._forward_hooks or part._forward_pre_hooks for part in network.modules())
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1)
        self._inputs = []
        for weight, bias in self._layers:
            self._inputs.append(x.relu_() if self._inputs else x)
            x = nn.functional.linear(x, weight, bias)
        return x

    def step(self, gradient: Tensor, lr: float) -> None:
        """Descend, given the loss's gradient at the outputs of the last `forward`."""
        for weight, bias in reversed(self._layers):
            x = self._inputs.pop()
            # Through the weight as it was, and the ReLU before it. The first layer has neither.
            below = gradient.mm(weight).mul_(x.sign()) if self._inputs else gradient
            weight.addmm_(gradient.t(), x, alpha=-lr)
            bias.sub_(gradient.sum(0), alpha=lr)
            gradient = below
