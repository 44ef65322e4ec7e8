"""How often a learner on folders finds a revision among photos, and how often it invents one.

    python benchmarks/photo_revisions.py [LEARNER]

Each trial is two runs through the command line, the second with 100 photos under one label. In a revision
they are of a kind that had another label. In a control they are of a new kind that resembles an old one.
The photos are CIFAR-10's test images; the settings were chosen on its training images. It needs timm.
The learner is cope_uncover unless another is named.
"""

import contextlib
import io
import statistics
import sys
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from PIL import Image
from timing import save

from cl_lightning.cli import main
from cl_lightning.data import load_source
from cl_lightning.learners import Learner
from cl_lightning.networks.features import Pretrained
from cl_lightning.reporting import RunFolder

LEARNER = sys.argv[1] if sys.argv[1:] else "cope_uncover"
REVISIONS = 20
FIRST, SECOND, TESTED = slice(0, 40), slice(40, 140), slice(140, 190)
LOOK_ALIKES = [
    ("cat", "dog"),
    ("automobile", "truck"),
    ("deer", "horse"),
    ("airplane", "ship"),
    ("bird", "deer"),
]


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


def trial(photos: dict[str, torch.Tensor], first: dict[str, str], second: str, seed: int) -> dict[str, Any]:
    """Learn the kinds in `first` under their labels, and then the kind `second` as "new"."""
    numbers = count()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        parts = [(f"one/{label}", photos[kind][FIRST]) for kind, label in first.items()]
        for place, images in [*parts, ("two/new", photos[second][SECOND])]:
            (folder / place).mkdir(parents=True, exist_ok=True)
            for image in images:
                Image.fromarray(image.permute(1, 2, 0).numpy()).save(folder / place / f"{next(numbers)}.png")
        common = [
            "scenario=folder",
            "learner.features={name:'timm:resnet18.a1_in1k',side:128}",
            f"learner={LEARNER}",
            f"seed={seed}",
            "trainer.enable_progress_bar=false",
        ]
        with contextlib.redirect_stdout(io.StringIO()), mock.patch("cl_lightning.runs._job.write_plots"):
            main([*common, f"scenario.path={folder}/one", f"output_dir={folder}/1"])
            main([*common, f"scenario.path={folder}/two", f"init_from={folder}/1", f"output_dir={folder}/2"])
        run = RunFolder(folder / "2")
        learner, uncovered = (
            Learner.load_from_checkpoint(run.checkpoint),
            run.read_results()["changes"]["uncovered"],
        )
    accuracy = {
        kind: statistics.fmean(answer == label for answer in learner.predict(photos[kind][TESTED]))
        for kind, label in {**first, second: "new"}.items()
    }
    return {"first": first, "second": second, "uncovered": bool(uncovered), "accuracy": accuracy}


def summary(trials: list[dict[str, Any]]) -> dict[str, Any]:
    stayed = [value for one in trials for kind, value in one["accuracy"].items() if kind != one["second"]]
    return {
        "trials": len(trials),
        "uncovered": sum(one["uncovered"] for one in trials),
        "accuracy_on_second": statistics.fmean(one["accuracy"][one["second"]] for one in trials),
        "accuracy_on_the_rest": statistics.fmean(stayed),
        "each": [str(one) for one in trials],
    }


if __name__ == "__main__":
    source, random = load_source("cifar10"), np.random.default_rng(0)
    kinds = source.subclass_names
    photos = {
        kind: source.test.read(np.flatnonzero(source.test.subclasses == index)[: TESTED.stop])
        for index, kind in enumerate(kinds)
    }
    revisions, controls = [], []
    with each_photo_once():
        for seed in range(REVISIONS):
            stays, moves, other = random.choice(kinds, 3, replace=False).tolist()
            revisions.append(trial(photos, {stays: "a", moves: "a", other: "b"}, moves, seed))
        for seed, (old, new) in enumerate([*LOOK_ALIKES, *(pair[::-1] for pair in LOOK_ALIKES)]):
            beside, other = random.choice(
                [kind for kind in kinds if kind not in (old, new)], 2, False
            ).tolist()
            controls.append(trial(photos, {old: "a", beside: "a", other: "b"}, new, seed))
    save(
        "_".join(["photo_revisions", *sys.argv[1:]]),
        {"revisions": summary(revisions), "controls": summary(controls)},
    )
