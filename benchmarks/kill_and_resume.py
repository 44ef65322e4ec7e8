"""Kill real training processes at random moments, resume them, and compare with an unbroken run.

    python benchmarks/kill_and_resume.py [--kills 60] [--seed 0]

Each process is forked from this one, which has the imports done, and runs the ordinary command line. It
saves after every batch, so that many a kill lands in the middle of a write. Needs a POSIX system.
"""

import argparse
import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import sklearn.datasets  # noqa: F401  (once here, in place of once in every process)
import torch._dynamo  # noqa: F401

import cl_lightning.runs._job  # noqa: F401
from cl_lightning.cli import main as command_line
from cl_lightning.runtime.checkpoints import read_checkpoint
from cl_lightning.testing import assert_same_state

COMMON = ["trainer=cpu", "threads=1", "checkpoint.every_steps=1", "evaluator.every=7"]
SMALL = ["learner.hidden_sizes=[64]", "learner.memory_size=50"]
RUNS = [
    ["learner=cope", *SMALL, "learner.augment=[crop]", "learner.ema_decay=0.9", "scenario.epochs=2"],
    ["learner=reservoir", *SMALL, "scenario.blur=0.2", "evaluator.prequential=true"],
    ["learner=ensgendel", "scenario=inc4_mnist", "scenario.source=digits"],
    ["learner=cope_uncover", *SMALL, "scenario=sep5_mnist", "scenario.source=digits"],
]
SIGNALS = [signal.SIGKILL] * 4 + [signal.SIGTERM, signal.SIGINT]


def start(arguments: list[str], log: Path) -> multiprocessing.process.BaseProcess:
    def run() -> None:
        sys.stdout = sys.stderr = log.open("w")
        command_line(arguments)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    return process


def stamp(folder: Path) -> int | None:
    return (folder / "last.ckpt").stat().st_mtime_ns if (folder / "last.ckpt").exists() else None


def outcome(folder: Path) -> dict:
    results = json.loads((folder / "results.json").read_text())
    return {
        "state": read_checkpoint(folder / "last.ckpt")["state_dict"],
        "history": (folder / "metrics.csv").read_text(),
        "results": {key: value for key, value in results.items() if "seconds" not in key},
    }


def run_to_the_end(
    settings: list[str], folder: Path, kills: int, longest: float, draw: random.Random
) -> Counter:
    """Start and resume a run until it ends, killing it up to `kills` times. Counts the kills by signal."""
    landed: Counter = Counter()
    log, arguments = folder.with_suffix(".log"), [*settings, *COMMON, f"output_dir={folder}"]
    while True:
        before, process = stamp(folder), start(arguments, log)
        number = draw.choice(SIGNALS) if landed.total() < kills else None
        while number and process.is_alive() and stamp(folder) == before:
            time.sleep(0.005)
        process.join(draw.uniform(0, longest) if number else None)
        if number and process.is_alive():
            os.kill(process.pid, number)
            process.join()
        if process.exitcode == 0:
            return landed
        assert number and process.exitcode in (-number, 128 + number), log.read_text()
        landed[number.name] += 1
        read_checkpoint(folder / "last.ckpt")
        arguments = [f"resume={folder}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=len(RUNS), help="use only the first so many kinds of run")
    parser.add_argument("--save", action="store_true", help="keep the tally in benchmarks/results")
    options = parser.parse_args()
    draw, tally = random.Random(options.seed), {}
    with tempfile.TemporaryDirectory() as temporary:
        for number, settings in enumerate(RUNS[: options.runs]):
            reference, wanted = Path(temporary, f"unbroken{number}"), -(-options.kills // options.runs)
            run_to_the_end(settings, reference, 0, 0, draw)
            longest = json.loads((reference / "results.json").read_text())["train_seconds"] / 4
            landed, compared = Counter(), 0
            while landed.total() < wanted:
                folder = Path(temporary, f"broken{number}_{compared}")
                landed += run_to_the_end(settings, folder, wanted - landed.total(), longest, draw)
                assert_same_state(outcome(folder), outcome(reference))
                compared += 1
            tally[settings[0]] = {"kills": dict(landed), "runs_identical_to_unbroken": compared}
    if options.save:
        from timing import save

        save("kill_and_resume", tally)
    else:
        print(json.dumps(tally))


if __name__ == "__main__":
    main()
