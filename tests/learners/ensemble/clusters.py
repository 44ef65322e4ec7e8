"""Small streams of Gaussian clusters, and small learners for them."""

import torch

from cl_lightning.learners import Ensgendel, EnsgendelPlus
from cl_lightning.scenarios import Scenario
from support import fit

CENTRES = {"r": (1, -1, -1), "g": (-1, 1, -1), "b": (-1, -1, 1), "far": (4, 4, 4)}
ADD = [{"r": 0}, {"b": 1}]
EXP = [{"r": 0}, {"b": 1, "g": 0}]
INC = [{"r": 0, "g": 1}, {"b": 1, "g": 0}]
SEP = [{"r": 0, "g": 0}, {"b": 1, "g": 1}]


def points(cluster, count=100, seed=99):
    generator = torch.Generator().manual_seed(1000 * seed + list(CENTRES).index(cluster))
    return torch.tensor(CENTRES[cluster]) + 0.1 * torch.randn(count, 3, generator=generator)


def stream(tasks, count=60, first_seed=0):
    return Scenario.from_tasks(
        [
            [(x, label) for cluster, label in task.items() for x in points(cluster, count, seed)]
            for seed, task in enumerate(tasks, first_seed)
        ]
    )


def share(learner, x, label):
    """The share of `x` that is given `label`."""
    return learner.predict(x).count(label) / len(x)


def events(learner, kind):
    return [event for event in learner.events if event["event"] == kind]


def quick_ensgendel(cls=Ensgendel, **options):
    return cls(**{"rounds": 3, "wrap_samples": 60, "lr": 0.01, "max_epochs": 40, **options})


def trained(make, tasks, **options):
    return fit(make(**options), stream(tasks))


BOTH = [quick_ensgendel, EnsgendelPlus]
