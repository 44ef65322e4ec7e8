"""Show that CoPE's step time and resident memory grow with neither the stream nor the replay memory.

python benchmarks/flatness.py

Times are ratios to the floor, which takes turns with the learner.
"""

import statistics

import psutil
import torch
from timing import BlockTimer, fit, floor_step, milliseconds, save

from cl_lightning.learners import CoPE
from cl_lightning.networks.backbones import MLP
from cl_lightning.scenarios import SplitScenario

BLOCK = 250


def profile(memory_size: int, steps: int) -> tuple[list[float], list[float]]:
    """For each block of Split-MNIST steps, its time in floor steps and the resident megabytes after it."""
    floor = floor_step(MLP(784, 100), (1, 28, 28))
    floors, resident = [], []

    def measure() -> None:
        floors.append(milliseconds(floor, 20))
        resident.append(psutil.Process().memory_info().rss / 1e6)

    timer = BlockTimer(BLOCK, measure)
    scenario = SplitScenario("mnist", epochs=-(-steps // 6002))
    fit(CoPE(memory_size=memory_size), scenario, timer, max_steps=steps + 1)
    return [ours / bare for ours, bare in zip(timer.blocks, floors, strict=True)], resident


def medians(values: list[float], parts: int) -> list[float]:
    size = len(values) // parts
    return [round(statistics.median(values[part * size : (part + 1) * size]), 2) for part in range(parts)]


if __name__ == "__main__":
    torch.set_num_threads(1)
    ratios, resident = profile(2000, 50_000)
    # The larger memory is full after 2,000 steps.
    by_size = {size: medians(profile(size, 6000)[0], 2)[1] for size in (2000, 20_000)}
    figures = {
        "floor_steps_by_fifth_of_50000_batches": medians(ratios, 5),
        "resident_megabytes_by_fifth": medians(resident, 5),
        "floor_steps_by_memory_size": by_size,
    }
    save("flatness", figures)
