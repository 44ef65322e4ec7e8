"""CoPE that follows revised labels."""

import numpy as np
import torch
from torch.nn import functional as F

from cl_lightning.learners.cope import CoPE, move_prototypes
from cl_lightning.learners.uncovering import Uncovering

_EMBEDDING_BATCH = 128


class CoPEUncover(Uncovering, CoPE):
    """CoPE with UNCOVER on its memory. The prototypes move with the exemplars."""

    def rehearse(self, batches: int) -> None:
        # The prototype of a class that has lost all its exemplars would hold on to their region.
        held = np.bincount(self.memory.classes_in(self.memory.slots()), minlength=self.num_classes)
        offered = np.flatnonzero(self.memory.seen)
        self.prototypes[offered[held[offered] == 0].tolist()] = 0
        super().rehearse(batches)
        self._centre_prototypes()

    def _centre_prototypes(self) -> None:
        if len(self.memory):
            x, y = self.memory.get(self.memory.slots())
            with self._predicting():
                embeddings = torch.cat([F.normalize(self.infer(part)) for part in x.split(_EMBEDDING_BATCH)])
            self.prototypes = move_prototypes(self.prototypes, embeddings, y, momentum=0)
