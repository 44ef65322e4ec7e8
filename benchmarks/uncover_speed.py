"""What UNCOVER adds to CoPE's step on Split-MNIST.

    python benchmarks/uncover_speed.py

UNCOVER's cost comes in bursts, so this compares whole streams and not median steps. The two learners take
turns of 100 steps, each in a thread, so that a machine whose speed drifts slows both alike.
"""

import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from pytorch_lightning import Callback
from timing import fit, save

from cl_lightning.data.catalogue import load_source
from cl_lightning.learners import CoPE, CoPEUncover
from cl_lightning.scenarios import SplitScenario

TURN, REPEATS = 100, 5


class Turns(Callback):
    """Adds up its thread's CPU time. It steps only while it holds `baton`, and waits for the other's turn."""

    def __init__(self, baton: threading.Lock, round_over: threading.Barrier) -> None:
        self.seconds, self._baton, self._round_over = 0.0, baton, round_over

    def on_train_start(self, *_: Any) -> None:
        self._round_over.wait()
        self._baton.acquire()
        self.seconds -= time.thread_time()

    def on_train_end(self, *_: Any) -> None:
        self.seconds += time.thread_time()
        self._baton.release()

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx % TURN == TURN - 1:
            self.on_train_end()
            self.on_train_start()


def main() -> None:
    source, baton, round_over = load_source("mnist"), threading.Lock(), threading.Barrier(2, timeout=600)

    def step_milliseconds(kind: type[CoPE]) -> float:
        torch.set_num_threads(1)
        learner, turns = kind(memory_size=2000, seed=0), Turns(baton, round_over)
        fit(learner, SplitScenario(source, seed=0), turns)
        return round(1000 * turns.seconds / learner.steps_seen, 3)

    torch.set_num_threads(1)
    with ThreadPoolExecutor(2) as pool:
        times = [list(pool.map(step_milliseconds, (CoPE, CoPEUncover))) for _ in range(REPEATS)]
    ratios = [round(ours / plain, 3) for plain, ours in times]
    steps = dict(zip(("cope", "cope_uncover"), zip(*times, strict=True), strict=True))
    save("uncover_speed", {"step_cpu_ms": steps, "ratios": ratios, "median_ratio": statistics.median(ratios)})


if __name__ == "__main__":
    main()
