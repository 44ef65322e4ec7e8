"""Finding structure among a task's samples: clusters, neighbours, and labels that the neighbours deny."""

import torch
from torch import Tensor
from torch.nn import functional as F

NEIGHBOURS = 10
_LANDSLIDE = 8


def k_means(x: Tensor, count: int, weights: Tensor, iterations: int = 8) -> tuple[Tensor, Tensor, Tensor]:
    """At most `count` centres, the weight of each, and each point's centre."""
    origin = x.mean(dim=0)
    x = x - origin
    centres = x[torch.multinomial(weights, min(count, len(x)))]
    for _ in range(iterations):
        _, nearest = (
            (centres.square().sum(dim=1) - 2 * x @ centres.T).argmin(dim=1).unique(return_inverse=True)
        )
        members = F.one_hot(nearest).T * weights
        sizes = members.sum(dim=1)
        centres = members @ x / sizes[:, None]
    return centres + origin, sizes, nearest


def nearest_neighbours(x: Tensor, chunk: int = 1024) -> Tensor:
    """The rows of each sample's `NEIGHBOURS` nearest others. There must be more samples than that."""
    x = x - x.mean(dim=0)
    lengths, found = x.square().sum(dim=1), []
    for start in range(0, len(x), chunk):
        distances = torch.addmm(lengths, x[start : start + chunk], x.T, alpha=-2)
        distances.diagonal(start).fill_(torch.inf)
        found.append(distances.topk(NEIGHBOURS, largest=False).indices)
    return torch.cat(found)


def outvoted(x: Tensor, y: Tensor) -> Tensor:
    """Which samples look mislabelled: nearly all their neighbours agree on one other label.

    A label whose samples are nearly all outvoted, and no nearer to each other than chance has it, is
    nothing but noise in this task, and goes entirely. Labels too rare to win a vote are spared.
    """
    sizes = y.bincount()
    if len(x) <= NEIGHBOURS or sizes.count_nonzero() < 2:
        return torch.zeros_like(y, dtype=torch.bool)
    neighbours = nearest_neighbours(x)
    votes = y[neighbours]
    support = (votes == y[:, None]).sum(dim=1)
    majority = votes.cpu().mode(dim=1).values.to(y.device)
    against = (votes == majority[:, None]) & (majority != y)[:, None]
    wrong = against.sum(dim=1) >= _LANDSLIDE
    wrong = (against | wrong[neighbours]).sum(dim=1) >= _LANDSLIDE  # the outvoted cannot vouch for others
    wrong &= majority != y
    for index in y.unique().tolist():
        own = y == index
        chance = (sizes[index] - 1) / (len(y) - 1)
        if sizes[index] <= NEIGHBOURS:
            wrong[own] = False
        elif wrong[own].float().mean() > 0.5:
            is_noise = support[own].float().mean() / NEIGHBOURS < 2 * chance + 0.03
            wrong[own] = is_noise | (support[own] == 0)
    return wrong
