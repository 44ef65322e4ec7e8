"""Online EWC (Schwarz et al., 2018): a quadratic penalty, weighted by a running Fisher information."""

from typing import Any

import torch
from torch import Tensor, nn

from cl_lightning.contract import InputSpec
from cl_lightning.errors import check_count, check_number
from cl_lightning.learners._gradients import GradientLearner, as_vector
from cl_lightning.learners._task_sample import TaskSampling


@torch.enable_grad()
def fisher_diagonal(network: nn.Module, x: Tensor) -> Tensor:
    """The mean over samples of sum_y p(y | x) * (gradient of log p(y | x)) ** 2, estimated without bias.

    Random signs make the products of different labels' terms cancel, so one backward pass serves all labels.
    """
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    total = torch.zeros_like(as_vector(weights))
    for sample in x.split(1):
        log_p = network(sample)[0].log_softmax(0)
        signed = (log_p.detach() / 2).exp() * (2 * torch.randint_like(log_p, 2) - 1)
        total += as_vector(torch.autograd.grad(log_p, weights, signed, materialize_grads=True)).square()
    return total / len(x)


class EWC(TaskSampling, GradientLearner):
    """Holds each weight near its value after the last task, the more so the more earlier tasks need it.

    Args:
        strength: The paper's lambda: the penalty is `strength / 2 * sum(fisher * (weights - old) ** 2)`.
        gamma: What the earlier tasks' Fisher information is multiplied by when a task's is added.
        fisher_samples: How many samples of a task are held until its end, to estimate that on.
    """

    fisher: Tensor
    old_weights: Tensor

    def __init__(
        self, *, strength: float = 1.0, gamma: float = 1.0, fisher_samples: int = 1000, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.strength = check_number("strength", strength, at_least=0)
        self.gamma = check_number("gamma", gamma, at_least=0, at_most=1)
        self.keep_task_sample(check_count("fisher_samples", fisher_samples, at_least=1))

    def build(self, inputs: InputSpec) -> None:
        super().build(inputs)
        self.register_per_weight("fisher", torch.zeros_like(self.weights()))
        self.register_per_weight("old_weights", self.weights())

    def learn(self, x: Tensor, y: Tensor) -> None:
        for _ in range(self.iterations):
            penalty = self.fisher @ (self.weights() - self.old_weights).square()
            self.optimize(self.loss(self.embed(x), y) + self.strength / 2 * penalty)

    def on_task_end(self, task: int) -> None:
        x, _ = self.take_task_sample()
        with self._predicting():
            self.fisher = self.gamma * self.fisher + fisher_diagonal(self.network, self.preprocess(x))
            self.old_weights = self.weights()
