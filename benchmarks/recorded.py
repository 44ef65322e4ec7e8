"""Finding the recorded runs that fill a cell of a published table.

A recorded setting fills a cell only if it is what the command line would run for that cell today. One with
cheaper training than that counts too, and gets a note.
"""

import json
import pkgutil
from functools import cache
from pathlib import Path
from typing import Any

from cl_lightning._arguments import keyword_defaults, plain_arguments
from cl_lightning.config.resolve import preset_of
from cl_lightning.reporting.comparison import Cell, gather

HERE = Path(__file__).parent
BFLOAT16, FLOAT32 = "bf16-mixed", "32-true"
CHEAPER = {
    "cn_dpm": ("sleep_latent_draws", "vae_steps", "classifier_steps"),
    "curl": ("steps_per_task",),
    "gdm": ("epochs",),
    "clogan": ("epochs", "width", "lr"),
}
"""The keys that may be changed to make a slow learner affordable."""


@cache
def defaults(learner: str, scenario: str) -> dict[str, Any]:
    return {
        **json.loads(json.dumps(preset_of(learner, scenario))),
        "evaluator.split": "test",
        "stopped_at_step": None,
    }


def in_todays_terms(run: dict[str, Any]) -> dict[str, Any]:
    """A key that is newer than the run had its class's default, so seeds of all releases form one cell."""
    settings = dict(run["settings"])
    for group in ("learner", "scenario"):
        if settings[group]["_target_"].startswith("cl_lightning."):
            usual = plain_arguments(keyword_defaults(pkgutil.resolve_name(settings[group]["_target_"])))
            newer = usual.keys() - {"seed", "compile", "download", "workers", "data_dir"}
            settings[group] = {key: usual[key] for key in newer} | settings[group]
    if settings["learner"].get("ema_decay") and "ema_warmup" not in run["settings"]["learner"]:
        settings["learner"]["ema_warmup"] = True  # the only kind of average before there was a choice
    return {**run, "settings": settings, "versions": {**run["versions"], "cl_lightning": None}}


class Recorded:
    """The recorded cells, and which of them a page has drawn on."""

    def __init__(self) -> None:
        files = {
            file.stem: json.loads(file.read_text()) for file in sorted((HERE / "results").glob("*.json"))
        }
        sweeps = {name: kept["runs"] for name, kept in files.items() if "commands" in kept and "runs" in kept}
        self.cells = gather(in_todays_terms(run) | {"file": name} for name in sweeps for run in sweeps[name])
        self.used: list[Cell] = []

    def find(self, learner: str, scenario: str, **keys: Any) -> Cell | None:
        """The recorded setting that best fits the cell. `__` in a key is a dot."""
        fitting = self.fitting(learner, scenario, **keys)
        if not fitting:
            return None
        best = min(fitting, key=self._preference)
        if list(best.runs) != list(range(len(best.runs))):
            raise ValueError(
                f"{learner} on {scenario} has the seeds {list(best.runs)}, but the page counts seeds from 0. "
                "Record the missing ones with the same settings."
            )
        self.used.append(best)
        return best

    def fitting(self, learner: str, scenario: str, **keys: Any) -> list[Cell]:
        """All recorded settings that could fill the cell."""
        changed = {key.replace("__", "."): value for key, value in keys.items()}
        return [
            cell
            for cell in self.cells
            if (cell.learner, cell.scenario) == (learner, scenario)
            and all(cell.settings.get(key) == value for key, value in changed.items())
            and all(key in changed or self._is_cut(cell, key) for key in self._departures(cell))
        ]

    def cuts(self, cell: Cell) -> list[str]:
        """The keys in which the cell's training is cheaper than the published one."""
        return [key for key in self._departures(cell) if self._is_cut(cell, key)]

    def _preference(self, cell: Cell) -> tuple[int, bool, int, bool]:
        """The fewest cuts; then bfloat16, as elsewhere on CIFAR; the most seeds; the default evaluation."""
        return (
            len(self._departures(cell)),
            cell.settings["trainer.precision"] != BFLOAT16,
            -len(cell.runs),
            not cell.settings["evaluator.at_task_end"],
        )

    @staticmethod
    def _is_cut(cell: Cell, key: str) -> bool:
        return key.removeprefix("learner.") in CHEAPER.get(cell.learner, ())

    @staticmethod
    def _departures(cell: Cell) -> list[str]:
        usual = defaults(cell.learner, cell.scenario)
        return [key for key, value in usual.items() if cell.settings.get(key, value) != value]
