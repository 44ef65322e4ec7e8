"""The ensembles' training time in floor steps, and the gain of a second rank.

    python benchmarks/ensemble_speed.py scenarios   # the four basic MNIST scenarios
    python benchmarks/ensemble_speed.py ranks       # ten classes, on one process and on two

Every process has one thread. Times are the runs' `train_seconds`, with the values that the command line uses.
"""

import contextlib
import io
import statistics
import sys
import tempfile
from typing import Any

import torch
from timing import floor_step, milliseconds, save

from cl_lightning.cli import main
from cl_lightning.networks.backbones import MLP
from cl_lightning.reporting import RunFolder
from cl_lightning.runtime.checkpoints import read_checkpoint
from cl_lightning.testing import assert_same_state

SCENARIOS = ("add_mnist021", "exp_mnist021", "inc_mnist021", "sep_mnist021")
TEN_CLASSES = ("learner=ensgendel", "scenario=split_mnist", "scenario.samples_per_task=1000")


def run(*overrides: str) -> tuple[float, dict[str, Any]]:
    """A run's training seconds and its final state."""
    quiet = ["threads=1", "evaluator.at_task_end=false", "trainer.enable_progress_bar=false"]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        main([*overrides, *quiet, f"output_dir={folder}/run"])
        done = RunFolder(f"{folder}/run")
        return round(done.read_results()["train_seconds"], 2), read_checkpoint(done.checkpoint)["state_dict"]


def time_scenarios() -> None:
    step = floor_step(MLP(28 * 28, 100), (1, 28, 28))
    milliseconds(step, 50)
    floors, seconds = [], {"ensgendel_plus": {}, "ensgendel": {}}
    for scenario in SCENARIOS:
        for learner, times in seconds.items():
            floors.append(milliseconds(step, 150))
            times[scenario] = run(f"learner={learner}", f"scenario={scenario}", "trainer=cpu")[0]
    floor = statistics.median(floors)
    steps = {
        learner: {scenario: round(1000 * value / floor) for scenario, value in times.items()}
        for learner, times in seconds.items()
    }
    means = {learner: round(statistics.mean(values.values())) for learner, values in steps.items()}
    figures = {
        "floor_ms": round(floor, 3),
        "seconds": seconds,
        "floor_steps": steps,
        "mean_floor_steps": means,
    }
    save("ensemble_speed", figures)


def time_ranks() -> None:
    (one, alone), (two, sharded) = (run(*TEN_CLASSES, f"trainer={name}") for name in ("cpu", "ddp_cpu"))
    assert_same_state(sharded, alone)
    save("ensemble_ranks", {"seconds": {"one rank": one, "two ranks": two}, "speed_up": round(one / two, 2)})


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = {"scenarios": time_scenarios, "ranks": time_ranks}
    if len(sys.argv) != 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]]()
