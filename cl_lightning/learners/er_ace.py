"""ER-ACE (Caccia et al., 2022): replay with an asymmetric cross-entropy."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cl_lightning.learners.replay import ReplayLearner


def asymmetric_cross_entropy(logits: Tensor, y: Tensor, incoming: int) -> Tensor:
    """The first `incoming` rows compete only among their own classes; the rest, replayed, among all."""
    columns = torch.arange(logits.shape[1], device=logits.device)
    absent = (y[:incoming, None] != columns).all(0)
    loss = F.cross_entropy(logits[:incoming].masked_fill(absent, -torch.inf), y[:incoming])
    return loss + F.cross_entropy(logits[incoming:], y[incoming:]) if len(y) > incoming else loss


class ERACE(ReplayLearner):
    """Keeps new classes from pushing the old ones' outputs down: only replay sets them against each other."""

    def learn(self, x: Tensor, y: Tensor) -> None:
        for _ in range(self.iterations):
            joint_x, joint_y = self.with_replay(x, y)
            logits = self.embed(joint_x)[:, : self.num_classes]
            self.optimize(asymmetric_cross_entropy(logits, joint_y, len(x)))
