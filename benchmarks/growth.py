"""How the cost of a whole run on a table grows with its rows and its tasks.

    python benchmarks/growth.py

Each run is a process of its own with the defaults of `scenario=table`. Its CPU time includes starting,
reading, evaluation, checkpoints and plots. The rows are made up: 20 numbers, a category and ten labels.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import save

LABELS = 10
SIZES = [(25_000, 1), (25_000, 1_000), (100_000, 1), (1_000_000, 1)]


def write_table(path: Path, rows: int, tasks: int) -> None:
    random = np.random.default_rng(0)
    labels = random.integers(LABELS, size=rows)
    x = random.normal(random.normal(0, 2, (LABELS, 20))[labels]).round(3)
    sites, days = random.choice(list("abcde"), rows), np.arange(rows) * tasks // rows
    pd.DataFrame(x).add_prefix("x").assign(site=sites, day=days, label=labels).to_csv(path, index=False)


def cost(rows: int, tasks: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        write_table(Path(folder, "table.csv"), rows, tasks)
        settings = ["scenario=table", f"scenario.path={folder}/table.csv", "scenario.task=day", "threads=1"]
        command = [sys.executable, "-m", "cl_lightning", *settings, "trainer=cpu", f"output_dir={folder}/run"]
        _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    assert status == 0
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    seconds = usage.ru_utime + usage.ru_stime
    return {"rows": rows, "tasks": tasks, "cpu_seconds": round(seconds, 1), "peak_megabytes": round(peak)}


if __name__ == "__main__":
    save("growth", {"runs": [cost(*size) for size in SIZES]})
