"""Time how long `predict` takes to answer for one row, beside the imports that it cannot do without.

python benchmarks/startup.py

Times are medians of whole processes, which take turns. Each ratio is to `import torch`.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from sklearn.datasets import load_iris
from timing import save

TURNS = 3
OURS = ["-m", "cl_lightning"]
COMMANDS = {
    "import torch": ["-c", "import torch"],
    "import torchmetrics": ["-c", "import torchmetrics"],
    "import pytorch_lightning": ["-c", "import pytorch_lightning"],
    "predict, run folder": [*OURS, "predict", "run", "one.csv"],
    "predict, ledger folder": [*OURS, "predict", "ledger", "one.csv"],
}


def seconds(arguments, folder):
    """Wall seconds, and the CPU seconds, which a busy machine changes less."""
    start, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        table = load_iris(as_frame=True).frame.rename(columns={"target": "label"})
        table.to_csv(f"{folder}/iris.csv", index=False)
        table[:1].to_csv(f"{folder}/one.csv", index=False)
        seconds([*OURS, "scenario=table", "scenario.path=iris.csv", "output_dir=run"], folder)
        seconds([*OURS, "learn", "iris.csv", "ledger", "--label", "label"], folder)
        turns = [{name: seconds(each, folder) for name, each in COMMANDS.items()} for _ in range(TURNS)]
    figures = {}
    for place, clock in enumerate(("seconds", "cpu_seconds")):
        times = {name: statistics.median(turn[name][place] for turn in turns) for name in COMMANDS}
        figures[clock] = {name: round(value, 2) for name, value in times.items()}
        figures[f"ratio_of_{clock}"] = {
            name: round(value / times["import torch"], 2) for name, value in times.items()
        }
    save("startup", figures)
