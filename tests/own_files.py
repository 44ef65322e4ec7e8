"""Folders and tables as users have them, for the tests in own/."""

import csv
import io
import math
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from cl_lightning.contract import Demand
from cl_lightning.data import load_source
from cl_lightning.reporting import RunFolder
from cl_lightning.scenarios import TableScenario

QUICK = ["trainer=cpu", "trainer.enable_progress_bar=false"]
CENTRES = {"a": (4, 0, 0, 0), "b": (0, 4, 0, 0), "c": (0, 0, 4, 0), "d": (0, 0, 0, 4)}


@cache
def _digits():
    return load_source("digits").train


def write_digits(folder, digit, start=0, count=40):
    """Real 8x8 images; there are about 140 of each digit."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    samples = _digits()
    for row in np.flatnonzero(samples.subclasses == digit)[start : start + count]:
        Image.fromarray(samples.inputs[row, 0].numpy()).save(Path(folder, f"{digit}_{row}.png"))


def write_clusters(file, labels, count=50, seed=0):
    """`count` rows of each cluster of CENTRES, under the label that `labels` gives it."""
    rows = []
    for cluster, label in labels.items():
        points = np.random.default_rng([seed, ord(cluster)]).normal(CENTRES[cluster], 0.5, (count, 4))
        rows += [[*(f"{value:.4f}" for value in point), label] for point in points]
    with open(file, "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([["w", "x", "y", "z", "label"], *rows])


def train(cli, output, *settings):
    """Run the command line, which must succeed, and return the results."""
    done = cli(*settings, *QUICK, f"output_dir={output}")
    assert done.code == 0, done.err
    return RunFolder(output).read_results()


def predicted(cli, *arguments):
    done = cli("predict", *arguments)
    assert done.code == 0, done.err
    return list(csv.DictReader(io.StringIO(done.out)))


def share(rows, label):
    return sum(row["label"] == label for row in rows) / len(rows)


def scenario_of(folder, content, after=None, name="data.csv", **options):
    """The table as a learner meets it, perhaps `after` another. `content` may be a DataFrame."""
    file = folder / name
    content = content.to_csv(index=False) if hasattr(content, "to_csv") else content
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    scenario = TableScenario(file, **{"holdout": 0, "shuffle": False, "text_model": "hashed", **options})
    scenario.inputs = scenario.open(Demand("test", inputs=after and after.inputs))[0]
    return scenario


def rows_of(scenario):
    return [
        ([None if math.isnan(value) else value for value in x.tolist()], label)
        for task in scenario.tasks
        for x, label in task
    ]
