"""CoPE that follows revised labels."""

import numpy as np

from cl_lightning.learners.cope import CoPE, move_prototypes
from cl_lightning.learners.uncovering import Uncovering


class CoPEUncover(Uncovering, CoPE):
    """CoPE with UNCOVER on its memory. The prototypes move with the exemplars."""

    def rehearse(self, batches: int) -> None:
        # The prototype of a class that has lost all its exemplars would keep winning their region.
        held = np.bincount(self.memory.classes_in(self.memory.slots()), minlength=self.num_classes)
        offered = np.flatnonzero(self.memory.seen)
        self.prototypes[offered[held[offered] == 0].tolist()] = 0
        super().rehearse(batches)
        if len(self.memory):
            self.prototypes = move_prototypes(self.prototypes, *self._embed_exemplars(), momentum=0)
