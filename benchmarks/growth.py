"""How the cost of a whole run on a table grows with its tasks and its labels.

    python benchmarks/growth.py

Each figure is a ratio of CPU times, reading, evaluation, checkpoints and plots included. One compares 1,000
tasks of 25 rows with the same rows as one task. The other compares 2,000 labels with 500, at 10 rows a label.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from timing import save

from cl_lightning import Run


def table(labels: int, rows: int) -> pd.DataFrame:
    random, kinds = np.random.default_rng(0), np.arange(rows) % labels
    x = 4 * random.normal(size=(labels, 8))[kinds] + random.normal(size=(rows, 8))
    return pd.DataFrame(x.round(3)).add_prefix("x").assign(label=[f"c{kind}" for kind in kinds])


def cost(frame: pd.DataFrame, *keys: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        path, run = Path(folder, "table.csv"), Path(folder, "run")
        frame.to_csv(path, index=False)
        start = time.process_time()
        Run.train("scenario=table", f"scenario.path={path}", f"output_dir={run}", "threads=1", *keys)
        return {
            "cpu_seconds": time.process_time() - start,
            "results_bytes": (run / "results.json").stat().st_size,
        }


def compare(small: dict[str, float], large: dict[str, float]) -> dict[str, Any]:
    return {"small": small, "large": large, "ratios": {key: large[key] / small[key] for key in small}}


def measure(learner: str) -> dict[str, Any]:
    keys = f"learner={learner}", "scenario.max_labels=2000"
    cost(table(2, 50), *keys)  # pays for the imports
    rows = table(5, 25_000)
    by_day = rows.assign(day=np.arange(len(rows)) // 25)
    return {
        "tasks": compare(cost(rows, *keys), cost(by_day, *keys, "scenario.task=day")),
        "labels": compare(cost(table(500, 5_000), *keys), cost(table(2_000, 20_000), *keys)),
    }


if __name__ == "__main__":
    save("growth", {"learners": {learner: measure(learner) for learner in ("cope_uncover", "slda")}})
