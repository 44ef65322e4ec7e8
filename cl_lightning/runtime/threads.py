"""Choosing the number of CPU threads.

Torch's threads wait for each other after every operation. One that shares its core with another program holds
up all the rest, so a thread too many can make training ten times slower.
"""

import math
from collections.abc import Sequence

import torch
from torch import nn

_LEAST_WORK_TO_SHARE = 4_000_000  # multiply-adds in a forward pass; below it, a step is mostly Python
_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_GLANCES, _GLANCE_SECONDS = 3, 0.1
_BUSY_SHARE = 0.25  # of a core, from which it counts as taken


def choose_threads(model: nn.Module, input_shape: Sequence[int], batch_size: int, ranks: int = 0) -> int:
    """One thread for a small model, and otherwise one for each idle core.

    Args:
        model: What is trained.
        input_shape: The shape of one sample.
        batch_size: The samples in a step.
        ranks: In a run on several devices, the number of processes that share these cores. Their count does
            not follow the load, because ranks that round differently would drift apart.
    """
    if not gains_from_threads(model, input_shape, batch_size):
        return 1
    return max(1, usable_threads() // ranks) if ranks else idle_threads()


def gains_from_threads(model: nn.Module, input_shape: Sequence[int], batch_size: int) -> bool:
    """Whether a step has enough arithmetic to share out. A model may still grow, so its inputs count too."""
    if any(isinstance(module, _CONVOLUTIONS) for module in model.modules()):
        return True
    weights = sum(weight.numel() for weight in model.parameters())
    return batch_size * max(weights, math.prod(input_shape) ** 2) >= _LEAST_WORK_TO_SHARE


def usable_threads() -> int:
    """Torch's own count, which follows OMP_NUM_THREADS, within a container's CPU quota, which it ignores."""
    import joblib

    return min(torch.get_num_threads(), joblib.cpu_count())


def idle_threads() -> int:
    """As many of the usable threads as there are cores that no other program is using, and at least one."""
    import psutil

    usable, idle = usable_threads(), 1
    process = psutil.Process()
    allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else None
    for _ in range(_GLANCES):  # the quietest glance counts, so that a moment's activity costs no thread
        if idle < usable:
            loads = psutil.cpu_percent(_GLANCE_SECONDS, percpu=True)
            ours = [load / 100 for core, load in enumerate(loads) if allowed is None or core in allowed]
            idle = max(idle, math.ceil(len(ours) - sum(ours) - (1 - _BUSY_SHARE)))
    return min(usable, idle)
