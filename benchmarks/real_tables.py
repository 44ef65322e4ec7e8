"""The default learner on five public tables, as they were published, beside a logistic regression.

    python benchmarks/real_tables.py

The files are read from $CL_LIGHTNING_DATA/tables. Nothing is tuned, and no label changes in them, so every
revision that is reported is false. The logistic regression gets the learner's own inputs, all at once, and
is scored on the same held-out rows. Titanic's names and the penguins' comments need the text extra.
"""

import os
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from timing import save

from cl_lightning import Run
from cl_lightning.learners import Learner
from cl_lightning.scenarios import TableScenario

SEEDS = (0, 1, 2)
LEARNERS = ("cope_uncover", "reservoir")
TABLES: dict[str, dict[str, Any]] = {
    "adult-first-7000.csv": {"header": False},
    "winequality-red.csv": {"header": False},
    "segmentation.test": {},
    "penguins_raw.csv": {"label": "Species"},
    "titanic.csv": {"label": "survived"},
}


def online(path: Path, name: str) -> tuple[dict[str, Any], Learner]:
    """The figures of a learner over the seeds, and its last model."""
    keys = [f"scenario.{key}={value}" for key, value in {"path": path, **TABLES[path.name]}.items()]
    results = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            run = Run.train(
                "scenario=table", f"learner={name}", f"seed={seed}", f"output_dir={folder}", *keys
            )
            results.append(run.results)
            learner = run.learner
    figures: dict[str, Any] = {"revisions": sum(each["event_counts"].get("uncover", 0) for each in results)}
    for key in ("accuracy", "balanced_accuracy"):
        values = [each[key] for each in results]
        figures[key] = {
            "mean": statistics.mean(values),
            "deviation": statistics.stdev(values),
            "seeds": values,
        }
    return figures, learner


def offline(path: Path, learner: Learner) -> dict[str, Any]:
    scenario = TableScenario(path, **TABLES[path.name])
    learner.meet(scenario)
    source, labels = scenario.curriculum.source, scenario.curriculum.final_labels
    assert source.test is not None
    (x, y), (test_x, test_y) = (
        (
            learner.preprocess(part.read(np.arange(len(part.subclasses)))),
            [labels[key] for key in part.subclasses],
        )
        for part in (source.train, source.test)
    )
    figures: dict[str, Any] = {"rows": {"train": len(y), "test": len(test_y)}}
    figures["constant_accuracy"] = max(map(test_y.count, set(test_y))) / len(test_y)
    for name, weights in {"logistic_regression": None, "balanced_logistic_regression": "balanced"}.items():
        answers = LogisticRegression(max_iter=5000, class_weight=weights).fit(x, y).predict(test_x)
        figures[name] = {
            "accuracy": accuracy_score(test_y, answers),
            "balanced_accuracy": balanced_accuracy_score(test_y, answers),
        }
    return figures


def measure(path: Path) -> dict[str, Any]:
    figures = {}
    for name in LEARNERS:
        figures[name], learner = online(path, name)
    return {**figures, **offline(path, learner)}


if __name__ == "__main__":
    tables = Path(os.environ["CL_LIGHTNING_DATA"]) / "tables"
    save("real_tables", {"seeds": SEEDS, "tables": {name: measure(tables / name) for name in TABLES}})
