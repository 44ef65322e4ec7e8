"""Time the command line: its quick answers, and two jobs side by side against one after the other.

python benchmarks/command_line.py [--long]

Needs two free cores. Times are of whole processes, imports included. --long doubles each job.
"""

import statistics
import subprocess
import sys
import tempfile
import time

from timing import save

LONG = "--long" in sys.argv
SWEEP = ["-m", "scenario=split_mnist", f"scenario.epochs={4 if LONG else 2}", "seed=0,1", "trainer=cpu"]
SIDE_BY_SIDE = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "cl_lightning", *arguments], check=True, capture_output=True)
    return round(time.perf_counter() - start, 2)


if __name__ == "__main__":
    quick = {
        flags: statistics.median(seconds(*flags.split()) for _ in range(3))
        for flags in ("--help", "--cfg job")
    }
    with tempfile.TemporaryDirectory() as folder:
        in_turn = seconds(*SWEEP, "threads=1", f"output_dir={folder}/in_turn")
        together = seconds(*SWEEP, *SIDE_BY_SIDE, f"output_dir={folder}/together")
    sweep = {"one_after_the_other": in_turn, "side_by_side": together}
    save(
        "command_line_long" if LONG else "command_line",
        {"seconds": {**quick, **sweep}, "speed_up": round(in_turn / together, 2)},
    )
