"""A-GEM and SI with the rules of Mammoth, the code behind their published figures, where those differ.

python benchmarks/record.py rivals_as_mammoth experiment=rivals_split_mnist learner=agem \
    learner._target_=as_mammoth.AGEMWithShares seed=0,1,2
"""

from typing import Any

from torch import Tensor

from cl_lightning.learners import AGEM, SI


class AGEMWithShares(AGEM):
    """Stores `per_task` samples of each task, so the memory fills only as the tasks end."""

    def __init__(self, *, per_task: int = 100, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.keep_task_sample(per_task)


class SIWithPenaltyInPath(SI):
    """Credits a weight with its squared, clipped gradient, of which the penalty's is a part."""

    def learn(self, x: Tensor, y: Tensor) -> None:
        loss, gradient = self.gradient(x, y)
        pull = 2 * self.strength * self.importance * (self.weights().detach() - self.old_weights)
        whole = (gradient + pull).clamp(-1, 1)
        self.optimize(self.with_gradient(loss, whole))
        self.path_integral += self.lr * whole.square()
