"""What UNCOVER adds to CoPE's step on Split-MNIST.

    python benchmarks/uncover_speed.py

UNCOVER's cost comes in bursts, so this compares whole streams and not median steps. The two learners take
turns, and the faster run of each counts.
"""

import torch
from timing import fit, save

from cl_lightning.learners import CoPE, CoPEUncover
from cl_lightning.scenarios import SplitScenario

ROUNDS = 2


def step_milliseconds(learner: CoPE) -> float:
    fit(learner, SplitScenario(source="mnist", seed=0))
    return 1000 * learner.stopwatch.read()[0] / learner.steps_seen


def main() -> None:
    torch.set_num_threads(1)
    learners = {"cope": CoPE, "cope_uncover": CoPEUncover}
    times: dict[str, list[float]] = {name: [] for name in learners}
    for _ in range(ROUNDS):
        for name, learner in learners.items():
            times[name].append(round(step_milliseconds(learner(memory_size=2000, seed=0)), 3))
    ratio = min(times["cope_uncover"]) / min(times["cope"])
    save("uncover_speed", {"step_ms": times, "ratio": round(ratio, 3)})


if __name__ == "__main__":
    main()
