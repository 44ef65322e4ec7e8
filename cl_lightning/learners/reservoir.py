"""Plain experience replay."""

from torch import Tensor

from cl_lightning.learners.replay import ReplayLearner
from cl_lightning.memory import ClassBalancedMemory


class Reservoir(ReplayLearner):
    """Cross-entropy on the incoming batch and exemplars from a uniform sample of the stream."""

    def learn(self, x: Tensor, y: Tensor) -> None:
        for _ in range(self.iterations):
            joint_x, joint_y = self.with_replay(x, y)
            self.optimize(self.loss(self.embed(joint_x), joint_y))


class CoPECE(Reservoir):
    """CoPE's class-balanced memory with cross-entropy, in place of its prototypes and loss."""

    memory_type = ClassBalancedMemory
