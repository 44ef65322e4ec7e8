"""Peak resident memory of a whole run, at two lengths of a folder and of a table.

    python benchmarks/own_data_memory.py

Each run is a process of its own with the default learner. The images are 28x28 PNG files and the rows have
20 numbers and a category, all made up. To keep the runs short, they take batches of 100.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from timing import save

LABELS = 10
BLOCK = 10_000


def write_images(path: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for label in range(LABELS):
        (path / str(label)).mkdir(parents=True)
        pattern = random.integers(0, 200, (28, 28), np.uint8)
        for number in range(count // LABELS):
            pixels = pattern + random.integers(0, 56, (28, 28), np.uint8)
            Image.fromarray(pixels).save(path / str(label) / f"{number}.png", compress_level=0)


def write_rows(path: Path, count: int) -> None:
    random = np.random.default_rng(0)
    centres = random.normal(0, 2, (LABELS, 20))
    with path.open("w") as file:
        print(*(f"x{column}" for column in range(20)), "site", "label", sep=",", file=file)
        for _ in range(count // BLOCK):
            labels = random.integers(0, LABELS, BLOCK)
            rows = np.column_stack([random.normal(centres[labels]), random.integers(0, 5, BLOCK), labels])
            np.savetxt(file, rows, "%.3f," * 20 + "site%d,%d")


def peak_megabytes(scenario: str, write: Callable[[Path, int], None], count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "data"), count)
        settings = [f"scenario={scenario}", f"scenario.path={folder}/data", "scenario.batch_size=100"]
        command = [sys.executable, "-m", "cl_lightning", *settings, "trainer=cpu", f"output_dir={folder}/run"]
        _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    assert status == 0
    return round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, 1)


if __name__ == "__main__":
    rows = {count: peak_megabytes("table", write_rows, count) for count in (100_000, 1_000_000)}
    images = {count: peak_megabytes("folder", write_images, count) for count in (10_000, 100_000)}
    save("own_data_memory", {"peak_megabytes": {"rows": rows, "images": images}})
