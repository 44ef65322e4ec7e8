"""The untuned defaults on small data, given one class at a time, beside an offline logistic regression.

    python benchmarks/small_data.py [wine] [breast_cancer] [photos]

Each of 10 splits is written to files and learned through the command line. The logistic regression gets
the same training samples at once, as standardised features. The photos are 30 of each CIFAR-10 class, with
50 of each for testing; they need timm and the backbone's weights.
"""

import contextlib
import io
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from PIL import Image
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import RESULTS, save

from cl_lightning.cli import main
from cl_lightning.data import load_source
from cl_lightning.learners import Learner
from cl_lightning.networks.features import Pretrained
from cl_lightning.reporting import RunFolder

SPLITS = 10
BACKBONE = "learner.features={name:'timm:resnet18.a1_in1k',side:128}"
PHOTO_POOL, PHOTOS_TO_LEARN, PHOTOS_TO_TEST = 150, 30, 50


def train(folder: Path, split: int, *settings: str) -> float:
    quiet = [
        "trainer.enable_progress_bar=false",
        "evaluator.at_task_end=false",
        "checkpoint.at_task_end=false",
    ]
    with contextlib.redirect_stdout(io.StringIO()), mock.patch("cl_lightning.runs._job.write_plots"):
        main([*settings, *quiet, f"seed={split}", f"output_dir={folder / 'run'}"])
    return RunFolder(folder / "run").read_results()["accuracy"]


def offline(x: Any, y: Any, test_x: Any, test_y: Any) -> float:
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=5000)).fit(x, y).score(test_x, test_y)


def table_split(name: str, split: int, folder: Path) -> tuple[float, float]:
    table = getattr(datasets, f"load_{name}")(as_frame=True).frame
    learned, tested = train_test_split(table, test_size=0.3, stratify=table.target, random_state=split)
    order = np.random.default_rng(split).permutation(table.target.nunique())
    learned.assign(day=order[learned.target]).to_csv(folder / "train.csv", index=False)
    tested.to_csv(folder / "test.csv", index=False)
    files = f"scenario.path={folder / 'train.csv'}", f"scenario.test={folder / 'test.csv'}"
    ours = train(folder, split, "scenario=table", *files, "scenario.label=target", "scenario.task=day")
    return ours, offline(
        learned.drop(columns="target"), learned.target, tested.drop(columns="target"), tested.target
    )


def photo_split(photos: dict[str, torch.Tensor], split: int, folder: Path) -> tuple[float, float]:
    random = np.random.default_rng(split)
    parts: dict[str, list[tuple[torch.Tensor, str]]] = {"train": [], "test": []}
    for day, label in enumerate(random.permutation(list(photos))):
        for number, row in enumerate(random.permutation(PHOTO_POOL)[: PHOTOS_TO_LEARN + PHOTOS_TO_TEST]):
            part, place = ("train", f"day{day}/{label}") if number < PHOTOS_TO_LEARN else ("test", label)
            (folder / part / place).mkdir(parents=True, exist_ok=True)
            Image.fromarray(photos[label][row].permute(1, 2, 0).numpy()).save(
                folder / part / place / f"{row}.png"
            )
            parts[part].append((photos[label][row], label))
    files = f"scenario.path={folder / 'train'}", f"scenario.test={folder / 'test'}"
    ours = train(folder, split, "scenario=folder", BACKBONE, *files)
    encoder: Any = Learner.load_from_checkpoint(folder / "run/last.ckpt").frozen_encoder
    assert isinstance(encoder.features, Pretrained), "the backbone could not be loaded"
    learned, tested = (
        (encoder(torch.stack([x for x, _ in part])), [y for _, y in part]) for part in parts.values()
    )
    return ours, offline(*learned, *tested)


@contextlib.contextmanager
def each_photo_once() -> Iterator[None]:
    """The splits share their photos, and the backbone is frozen: remembering its outputs only saves time."""
    forward, known = Pretrained.forward, {}

    def remembered(self: Pretrained, x: torch.Tensor) -> torch.Tensor:
        keys = [image.numpy().tobytes() for image in x]
        if new := [row for row, key in enumerate(keys) if key not in known]:
            known.update(zip([keys[row] for row in new], forward(self, x[new]), strict=True))
        return torch.stack([known[key] for key in keys])

    with mock.patch.object(Pretrained, "forward", remembered):
        yield


def measure(name: str) -> dict[str, Any]:
    if name == "photos":
        source = load_source("cifar10")
        photos = {
            label: source.train.read(np.flatnonzero(source.train.subclasses == index)[:PHOTO_POOL])
            for index, label in enumerate(source.subclass_names)
        }
    pairs = []
    with each_photo_once():
        for split in range(SPLITS):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder)
                pairs.append(
                    photo_split(photos, split, path) if name == "photos" else table_split(name, split, path)
                )
    return {
        who: {"mean": statistics.mean(values), "deviation": statistics.stdev(values), "splits": values}
        for who, values in zip(("defaults", "logistic_regression"), zip(*pairs, strict=True), strict=True)
    }


if __name__ == "__main__":
    file = RESULTS / "small_data.json"
    figures = json.loads(file.read_text())["data"] if file.exists() else {}
    for data in sys.argv[1:] or ("wine", "breast_cancer", "photos"):
        figures[data] = measure(data)
        save("small_data", {"data": figures})
