"""Run by each of two ranks for test_sharding.py: `sharded.py FOLDER`."""

import os
import sys

import torch

from cl_lightning import UserError
from cl_lightning.learners import Ensgendel
from cl_lightning.scenarios import Scenario
from learners.ensemble.clusters import points, quick_ensgendel, stream
from support import fit

# Fewer units than ranks, then an odd number, then one that only uncovers.
TASKS = [{"r": 0}, {"g": 1, "b": 2}, {"g": 2}]


class Watched(Ensgendel):
    def build(self, inputs):
        super().build(inputs)
        self.trained_here = set()

    def train_unit(self, index, *arguments):
        self.trained_here.add((self.steps_seen, index))
        return super().train_unit(index, *arguments)


def run(**options):
    learner = fit(quick_ensgendel(Watched), stream(TASKS), **options)
    return {"state": learner.state_dict(), "trained": sorted(learner.trained_here)}


class FailsForTheSecondLabel(Ensgendel):
    def cover(self, index, task):
        if index == 1:
            raise UserError("The second unit failed.")


if __name__ == "__main__":
    ddp = {"devices": 2, "strategy": "ddp"}
    found = run(**ddp)
    try:
        fit(
            FailsForTheSecondLabel(),
            Scenario.from_tasks([list(zip(points("r", 2), "ab", strict=True))]),
            **ddp,
        )
    except UserError as error:
        found["error"] = str(error)
    torch.save(found, f"{sys.argv[1]}/{os.environ['LOCAL_RANK']}.pt")
