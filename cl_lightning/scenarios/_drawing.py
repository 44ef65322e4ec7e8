"""Choosing, ordering and corrupting the samples of a stream, as pure functions."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from cl_lightning.errors import UserError


def rows_by_subclass(subclasses: np.ndarray) -> dict[int, np.ndarray]:
    """The rows of each subclass that has any, both in rising order."""
    order = subclasses.argsort(kind="stable")
    present, starts = np.unique(subclasses[order], return_index=True)
    return dict(zip(present.tolist(), np.split(order, starts)[1:], strict=True))


def stratified_share(subclasses: np.ndarray, share: float, generator: Generator) -> np.ndarray:
    """A mask of `share` of each subclass, which never takes a subclass's last sample."""
    chosen = np.zeros(len(subclasses), bool)
    for rows in rows_by_subclass(subclasses).values() if share else ():
        count = min(max(1, round(share * len(rows))), len(rows) - 1)
        chosen[generator.choice(rows, count, replace=False)] = True
    return chosen


def choose_rows(
    subclasses: np.ndarray, size: int | None, shares: dict[int, float], generator: Generator
) -> np.ndarray:
    """Up to `size` places in `subclasses`, in random order, with the given shares for some subclasses."""
    order = generator.permutation(len(subclasses))
    if not shares:
        return order[:size]
    if size is None:
        raise UserError("shares needs the size of the task. Set samples_per_task.")
    parts = [(subclasses[order] == subclass, round(share * size)) for subclass, share in shares.items()]
    parts.append((~np.isin(subclasses[order], list(shares)), max(0, size - sum(count for _, count in parts))))
    if any(members.sum() < count for members, count in parts[:-1]) or parts[-1][0].sum() < parts[-1][1] - 1:
        raise UserError(f"There are too few samples for these shares of {size}. Lower samples_per_task.")
    return generator.permutation(np.concatenate([order[members][:count] for members, count in parts]))


def ramp_targets(new: np.ndarray, old: np.ndarray, length: int, generator: Generator) -> np.ndarray:
    """Sample i still has its `old` target with probability 1 - i / length."""
    return np.where(generator.random(len(new)) * length >= np.arange(len(new)), old, new)


def flip_targets(targets: np.ndarray, choices: np.ndarray, share: float, generator: Generator) -> np.ndarray:
    """Give `share` of the samples another of the sorted `choices`, uniformly."""
    flipped = generator.permutation(len(targets))[: round(share * len(targets))]
    steps = generator.integers(1, len(choices), len(flipped))
    noisy = targets.copy()
    noisy[flipped] = choices[(choices.searchsorted(targets[flipped]) + steps) % len(choices)]
    return noisy


def blurred_order(sizes: list[int], blur: float, generator: Generator) -> np.ndarray:
    """An order of the whole stream in which each sample has drifted by a normal `blur` of a task."""
    times = np.concatenate([task + np.arange(size) / size for task, size in enumerate(sizes)])
    return np.argsort(times + generator.normal(0, blur, len(times)), kind="stable")


def deal_si_blurry(
    classes: int, tasks: int, disjoint_share: float, generator: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's task, and whether it is blurry. Tasks get random numbers of each kind, but never none."""
    order, disjoint = generator.permutation(classes), round(disjoint_share * classes)
    task_of = np.empty(classes, np.int64)
    for kind in np.split(order, [disjoint]):
        cuts = np.sort(generator.integers(len(kind) + 1, size=tasks - 1))
        task_of[kind] = cuts.searchsorted(np.arange(len(kind)), side="right")
    for empty in np.setdiff1d(np.arange(tasks), task_of):
        task_of[generator.choice(np.flatnonzero(task_of == np.bincount(task_of).argmax()))] = empty
    return task_of, np.isin(np.arange(classes), order[disjoint:])


def leak_samples(task_of: np.ndarray, blurry: np.ndarray, share: float, generator: Generator) -> np.ndarray:
    """Each sample's task, once `share` of the `blurry` ones have each gone to a random other task."""
    tasks, candidates = task_of.max() + 1, np.flatnonzero(blurry)
    moved = generator.choice(candidates, round(share * len(candidates)), replace=False)
    leaked = task_of.copy()
    leaked[moved] = (task_of[moved] + generator.integers(1, tasks, len(moved))) % tasks
    return leaked


def rotate(images: Tensor, degrees: Tensor) -> Tensor:
    """Turn each image anticlockwise about its centre by its own angle, filling the corners with zeros."""
    angles = torch.deg2rad(degrees.to(images.device, torch.float32))
    cos, sin, aspect = angles.cos(), angles.sin(), images.shape[2] / images.shape[3]
    maps = torch.stack([cos, -sin * aspect, 0 * cos, sin / aspect, cos, 0 * cos], 1).view(-1, 2, 3)
    grid = F.affine_grid(maps, list(images.shape), align_corners=False)
    turned = F.grid_sample(images.float(), grid, align_corners=False)
    return (turned if images.is_floating_point() else turned.round()).to(images.dtype)
