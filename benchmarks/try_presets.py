"""Try every cell of the experiment presets on a few batches. It shows that they run, and nothing more.

    python benchmarks/try_presets.py [PRESET...]

Each cell keeps its networks, memory and values. Only the stream and the number of training steps are cut.
"""

import contextlib
import io
import json
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from unittest import mock

from omegaconf import OmegaConf
from timing import RESULTS, save

from cl_lightning.cli import main
from cl_lightning.config.files import CONF_DIR, options_of

QUICK = (
    "trainer.max_steps=3 trainer.enable_progress_bar=false checkpoint.at_task_end=false "
    "evaluator.at_task_end=false evaluator.split=validation scenario.validation=0.002"
)
ENSEMBLE = "learner.rounds=1 learner.max_epochs=1 learner.wrap_samples=4"
FEWER_STEPS = {
    "cn_dpm": "learner.short_term_size=10 learner.vae_steps=1 learner.classifier_steps=1",
    "curl": "learner.steps_per_task=2",
    "gdm": "learner.epochs=1",
    "clogan": "learner.epochs=1",
    "ensgendel": ENSEMBLE,
    "ensgen": ENSEMBLE,
    "ens": "learner.rounds=1 learner.max_epochs=1",
}


def cells(preset: str) -> Iterator[dict[str, str]]:
    params = OmegaConf.load(CONF_DIR / "experiment" / f"{preset}.yaml").hydra.sweeper.params
    grid = {key: str(values).split(",") for key, values in params.items() if key != "seed"}
    return (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def runs(preset: str, cell: dict[str, str]) -> bool:
    imbalanced = cell["scenario"].startswith("imbalanced")
    stream = "scenario.long_size=20 scenario.short_size=10" if imbalanced else "scenario.samples_per_task=10"
    cuts = f"{QUICK} {stream} {FEWER_STEPS.get(cell.get('learner', ''), '')}".split()
    settings = [f"experiment={preset}", *(f"{key}={value}" for key, value in cell.items()), "seed=0", *cuts]
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(io.StringIO()),
        mock.patch("cl_lightning.runs._job.write_plots"),
    ):
        try:
            main(["-m", *settings, f"output_dir={folder}"])
        except SystemExit as stop:
            return not stop.code
    return True


if __name__ == "__main__":
    file = RESULTS / "try_presets.json"
    tried = json.loads(file.read_text())["presets"] if file.exists() else {}
    for name in sys.argv[1:] or options_of("experiment"):
        every = list(cells(name))
        tried[name] = {"cells": len(every), "failed": [cell for cell in every if not runs(name, cell)]}
        save("try_presets", {"presets": tried})
    sys.exit(any(preset["failed"] for preset in tried.values()))
