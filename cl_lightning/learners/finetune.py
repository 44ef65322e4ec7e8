"""Fine-tuning: the lower bound, and on an iid stream the upper one."""

from torch import Tensor

from cl_lightning.learners.network import NetworkLearner


class Finetune(NetworkLearner):
    """Cross-entropy on the incoming batch, with nothing against forgetting."""

    def learn(self, x: Tensor, y: Tensor) -> None:
        for _ in range(self.iterations):
            self.descend(x, y)
