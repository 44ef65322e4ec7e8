"""Plain experience replay."""

from torch import Tensor

from cl_lightning.learners.replay import ReplayLearner
from cl_lightning.memory import ClassBalancedMemory


class Reservoir(ReplayLearner):
    """Cross-entropy on the incoming batch and exemplars from a uniform sample of the stream."""

    def learn(self, x: Tensor, y: Tensor) -> None:
        for _ in range(self.iterations):
            self.descend(*self.with_replay(x, y))


class CoPECE(Reservoir):
    """CoPE's class-balanced memory with cross-entropy, in place of its prototypes and loss."""

    memory_type = ClassBalancedMemory
