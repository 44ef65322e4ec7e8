"""A project of someone else's: it uses public names alone."""

import numpy as np
import torch
from torch.nn import functional as F

from cl_lightning.data import Samples, Source
from cl_lightning.learners import CoPE, Ensgendel, ReplayLearner
from cl_lightning.scenarios import Scenario, TaskPlan


class WarmCoPE(CoPE):
    """Starts each prototype at its class's first samples, in place of at random."""

    def learn(self, x, y):
        for index in range(len(self.memory.seen), self.num_classes):  # the classes that this batch brings
            with torch.no_grad():
                self.prototypes[index] = F.normalize(self.embed(x[y == index])).mean(0)
            self.record("warm_start", label=self.label_of(index))
        return super().learn(x, y)


class DarkReplay(ReplayLearner):
    """Replays the outputs that the network gave when an exemplar was stored, in place of its label."""

    def build(self, inputs):
        super().build(inputs)
        self.register_buffer("outputs", torch.zeros(self.memory.capacity, self.output_size))

    def learn(self, x, y):
        for _ in range(self.iterations):
            outputs = self.embed(x)
            loss = self.loss(outputs, y)
            if len(slots := self.memory.draw(len(x))):
                replayed = self.embed(self.memory.get(slots)[0])[:, : self.outputs.shape[1]]
                loss = loss + F.mse_loss(replayed, self.outputs[slots])
            self.optimize(loss)
        return outputs.detach()

    def remember(self, step):
        rows, slots = super().remember(step)
        self.outputs[slots] = step.result[rows, : self.outputs.shape[1]]
        return rows, slots


class CautiousEnsemble(Ensgendel):
    """Gives up ground only to a label that brings enough samples."""

    def __init__(self, *, min_samples=10, **kwargs):
        super().__init__(**kwargs)
        self.min_samples = min_samples

    def uncover(self, index, rival, task):
        if len(task.of(rival)) < self.min_samples:
            return {"refused": 1}
        self.record("cautious_uncover", label=self.label_of(index))
        return super().uncover(index, rival, task)


class Corners(Scenario):
    """Four clouds of points, two to a task."""

    def __init__(self, *, spread=0.1, **options):
        super().__init__(**options)
        self.spread = spread

    def load_source(self):
        generator = np.random.default_rng(0)
        centres = np.array([(-1, 1), (1, 1), (-1, -1), (1, -1)])

        def draw(each):
            subclasses = np.repeat(np.arange(4), each)
            points = generator.normal(centres[subclasses], self.spread)
            return Samples(torch.from_numpy(points).float(), subclasses)

        return Source(train=draw(200), test=draw(50), subclass_names=["nw", "ne", "sw", "se"])

    def plan_tasks(self, source):
        return [TaskPlan({0: "north-west", 1: "north-east"}), TaskPlan({2: "south-west", 3: "south-east"})]
