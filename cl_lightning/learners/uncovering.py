"""UNCOVER as a mixin for any replay learner."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_lightning.contract import InputSpec
from cl_lightning.errors import check_count, check_flag
from cl_lightning.learners.base import Step
from cl_lightning.learners.replay import ReplayLearner
from cl_lightning.memory.uncover import Revision, RevisionDetector, Space
from cl_lightning.networks.features import FeatureMap, FeatureSpec, build_features
from cl_lightning.runtime.seeding import seeded

_REHEARSAL_BATCH = 10
_REHEARSALS_PER_EXEMPLAR = 5
_REHEARSALS_PER_ROUND = 25


class Uncovering(ReplayLearner):
    """Makes a replay learner follow revised labels. List it first: `class Mine(Uncovering, Reservoir)`.

    Until it finds a revision, the learner learns exactly what it would without it. Each revision is logged
    as an "uncover" event.

    Args:
        space: The fixed features in which samples are compared; see `build_features`. "auto" is edges for
            images and the identity otherwise.
        relabel: Whether stale exemplars get the new label. Otherwise they are dropped.
        rehearsals: The most batches of exemplars that are learned right after a revision, so that it takes
            effect even at the end of a stream.
        min_batches: A shorter stream is followed by batches of exemplars up to this number, as a few dozen
            samples seen once would hardly be learned.
        window: How many of the latest samples are kept. A revision is judged when its first signs are about
            two thirds of this old, or when the stream ends.
        min_evidence: How many samples in the window must contradict the memory before a test is made.
        max_separability: How well old exemplars and fresh samples may be told apart, as an AUC, in a region
            that counts as revised. Lower is more cautious.
        max_blur: How far that region may blend into its surroundings, from 0 to 1. Lower is more cautious.
    """

    space: FeatureMap

    def __init__(
        self,
        *,
        space: FeatureSpec = "auto",
        relabel: bool = True,
        rehearsals: int = 100,
        min_batches: int = 0,
        window: int = 300,
        min_evidence: int = 8,
        max_separability: float = 0.72,
        max_blur: float = 0.21,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._space_spec = (space,)  # in a tuple, a module is not registered twice
        self.relabel = check_flag("relabel", relabel)
        self.rehearsals = check_count("rehearsals", rehearsals)
        self.min_batches = check_count("min_batches", min_batches)
        self.detector = RevisionDetector(window, min_evidence, max_separability, max_blur)

    def build(self, inputs: InputSpec) -> None:
        super().build(inputs)
        (spec,) = self._space_spec
        self._images = inputs.is_image or (len(inputs.shape) == 2 and inputs.dtype == "uint8")
        if spec == "auto":
            spec = "edges" if self._images and min(inputs.shape[-2:]) >= 8 else "identity"
        with seeded(self.seed, "space"):
            self.space = build_features(spec, inputs.shape)

    def remove_class(self, index: int) -> None:
        super().remove_class(index)
        self.detector.remove_class(index)

    def learn(self, x: Tensor, y: Tensor) -> Any:
        if not self.first_pass:
            return super().learn(x, y)
        last = self.stream_position.last_new
        revisions = self.detector.observe(self.memory, x, y, Space(self._describe, self._images), last)
        if changed := sum(self.uncover(revision) for revision in revisions):
            self.rehearse(min(self.rehearsals, _REHEARSALS_PER_EXEMPLAR * changed))
        return super().learn(x, y)

    def after_batch(self, step: Step) -> None:
        super().after_batch(step)
        if self.last_batch and len(self.memory):
            for done in range(self.stream_position.steps, self.min_batches, _REHEARSALS_PER_ROUND):
                self.rehearse(min(_REHEARSALS_PER_ROUND, self.min_batches - done))

    def uncover(self, revision: Revision) -> int:
        """Apply a revision to the memory and log it. Returns how many exemplars it touched."""
        memory = self.memory
        # An earlier revision of the same step may have displaced some.
        stale, doubtful = (slots[memory.classes_in(slots) == revision.old] for slots in revision[2:])
        touched = len(stale) + len(doubtful)
        if touched:
            relabelled = len(memory.move(stale, revision.new)) if self.relabel else 0
            memory.retract(doubtful if self.relabel else np.concatenate([stale, doubtful]))
            self.record(
                "uncover",
                old_label=self.label_of(revision.old),
                new_label=self.label_of(revision.new),
                exemplars=touched,
                relabelled=relabelled,
                dropped=touched - relabelled,
            )
        return touched

    def rehearse(self, batches: int) -> None:
        """Learn from the memory alone."""
        for _ in range(batches if len(self.memory) else 0):
            super().learn(*self.memory.sample(_REHEARSAL_BATCH))
            if self.average is not None:
                self.average.follow(self.network, self.steps_seen)

    @torch.no_grad()
    def _describe(self, x: Tensor) -> Tensor:
        x = self.preprocess(x)
        if self.space.warmup and len(self.detector.recent) + len(self.detector.exemplars) == 0:
            with seeded(self.seed, "space"):
                self.space.fit(x)
        return self.space(x)
