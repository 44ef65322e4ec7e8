"""Time the default number of threads against every other, on an idle machine and with one core taken.

python benchmarks/threads.py

Needs Split-MNIST, Split-CIFAR10 and an otherwise quiet machine. Each count is timed in turn, in one process.
"""

import os
import statistics
import subprocess
import sys
from contextlib import contextmanager, nullcontext

from cl_lightning.cli import limit_spinning

if __name__ == "__main__":  # before torch is imported, as it reads these only once
    os.environ.pop("OMP_NUM_THREADS", None)
    os.environ.pop("MKL_NUM_THREADS", None)
    limit_spinning()

import torch
from timing import BlockTimer, fit, save

from cl_lightning.config import build
from cl_lightning.config.compose import compose
from cl_lightning.runtime.threads import choose_threads, usable_threads

STEPS_PER_BLOCK = {"split_digits": 12, "split_mnist": 40, "split_cifar10": 3}
TURNS = 5


@contextmanager
def one_core_taken():
    other = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        yield
    finally:
        other.kill()
        other.wait()


def measure(config, scenario, block):
    """The default count, and the median milliseconds of a step for each count."""
    learner, most = build.build_learner(config), usable_threads()
    learner.meet(scenario)
    default = choose_threads(learner, learner.inputs.shape, scenario.batch_size)
    counts = sorted({default, most, *(2**power for power in range(most.bit_length()))})
    order = counts * (TURNS + 1)
    timer = BlockTimer(block, lambda: torch.set_num_threads(order[len(timer.blocks) % len(order)]))
    torch.set_num_threads(order[0])
    fit(learner, scenario, timer, max_steps=block * len(order) + 1)
    torch.set_num_threads(most)
    blocks = timer.blocks[len(counts) :]  # the first turn warms up
    times = {count: statistics.median(blocks[place :: len(counts)]) for place, count in enumerate(counts)}
    return {
        "default_threads": default,
        "milliseconds": {count: round(time, 2) for count, time in times.items()},
        "default_over_best": round(times[default] / min(times.values()), 2),
    }


if __name__ == "__main__":
    figures = {}
    for name, block in STEPS_PER_BLOCK.items():
        config = compose([f"scenario={name}"], None)
        scenario = build.build_scenario(config)
        for machine, load in (("idle", nullcontext), ("busy", one_core_taken)):
            with load():
                figures[f"{name}, {machine}"] = measure(config, scenario, block)
    save("threads", {"cases": figures})
