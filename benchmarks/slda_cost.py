"""The time and peak memory of slda's benchmark runs, beside those of CoPE on Split-CIFAR10.

    python benchmarks/slda_cost.py [STEPS]

Each run is the ordinary command line, in a process of its own, stopped after STEPS batches (default 500).
Its training time is scaled to the whole stream, which counts slda's choice of filters several times over.
It ends with an evaluation on a few samples, so the peak includes solving for the discriminant. Needs Linux.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import save

STREAM_STEPS = {"split_mnist": 6000, "split_cifar10": 5000, "split_cifar100": 5000}
RUNS = [("cope", "split_cifar10"), *(("slda", scenario) for scenario in STREAM_STEPS)]
COMMON = ["trainer=cpu", "threads=1", "scenario.validation=0.01", "evaluator.split=validation"]


def measure(learner: str, scenario: str, steps: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        overrides = [f"learner={learner}", f"scenario={scenario}", f"trainer.max_steps={steps}"]
        overrides += [*COMMON, "evaluator.at_task_end=false", f"output_dir={folder}"]
        process = subprocess.Popen([sys.executable, "-m", "cl_lightning", *overrides], stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{learner} on {scenario} failed.")
        results = json.loads(Path(folder, "results.json").read_text())
    return {
        "steps": results["steps"],
        "precision": results["precision"],
        "train_seconds": round(results["train_seconds"], 2),
        "whole_stream_seconds": round(results["train_seconds"] * STREAM_STEPS[scenario] / results["steps"]),
        "peak_bytes": usage.ru_maxrss * 1024,
    }


if __name__ == "__main__":
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    save("slda_cost", {" ".join(run): measure(*run, steps) for run in RUNS})
