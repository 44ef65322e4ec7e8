"""Write docs/results.md from the recorded results.

    python benchmarks/results_page.py

A recorded setting fills a cell only if it is what the command line would run for that cell today. One with
cheaper training than that is shown too, with a note.
"""

import json
import statistics
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

from omegaconf import OmegaConf

from cl_lightning.config._files import CONF_DIR
from cl_lightning.config._resolve import preset_of
from cl_lightning.reporting import _published as paper
from cl_lightning.reporting._comparison import Cell, gather, paired_difference
from cl_lightning.reporting._formats import markdown_table
from cl_lightning.reporting.tables import mean_and_spread, spell

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "methods" / "results.md"
NOT_RUN = "not run"
BFLOAT16, FLOAT32 = "bf16-mixed", "32-true"
SLIDES_METRIC = "mean_task_accuracy"
SOURCE_NAMES = ["MNIST", "CIFAR-10", "CIFAR-100"]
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


def grid(preset: str, source: str) -> list[int]:
    return list(OmegaConf.load(CONF_DIR / "experiment" / f"{preset}.yaml").grid[source].values())


class Recorded:
    """The recorded cells, and which files and notes the page has drawn on."""

    def __init__(self) -> None:
        files = {
            file.stem: json.loads(file.read_text()) for file in sorted((HERE / "results").glob("*.json"))
        }
        runs = [{**run, "file": name} for name, kept in files.items() for run in kept.get("runs", [])]
        self.cells = gather(runs)
        self.used: list[Cell] = []
        self.notes: list[str] = []

    def find(self, learner: str, scenario: str, **keys: Any) -> Cell | None:
        """The recorded setting that best fits the cell. `__` in a key is a dot."""
        changed = {key.replace("__", "."): value for key, value in keys.items()}
        fitting = [
            cell
            for cell in self.cells
            if (cell.learner, cell.scenario) == (learner, scenario)
            and all(cell.settings.get(key) == value for key, value in changed.items())
            and all(key in changed or self._is_cut(cell, key) for key in self._departures(cell))
        ]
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

    def show(self, cell: Cell | None, metric: str) -> str:
        if cell is None:
            return NOT_RUN
        text = f"{mean_and_spread(cell.values(metric))} ({len(cell.runs)})"
        if cuts := [key for key in self._departures(cell) if self._is_cut(cell, key)]:
            note = f"`{cell.learner}` with `{spell(cell.settings, cuts)}`"
            self.notes += [note] * (note not in self.notes)
            text += " " + "¹²³⁴⁵⁶⁷⁸⁹"[self.notes.index(note)]
        return text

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


def beside_published(
    recorded: Recorded, name: str, cells: Sequence[Cell | None], figures: Sequence
) -> list[str]:
    pairs = zip(cells, figures, strict=True)
    return [
        name,
        *(
            text
            for cell, figure in pairs
            for text in (recorded.show(cell, SLIDES_METRIC), paper.describe(figure))
        ),
    ]


def by_source(first: str, rows: list[list[str]]) -> str:
    return markdown_table([[first, *(text for name in SOURCE_NAMES for text in (name, "published"))], *rows])


def balanced(recorded: Recorded) -> str:
    rows = [
        beside_published(
            recorded,
            learner,
            [recorded.find(learner, f"split_{source}") for source in paper.SOURCES],
            figures,
        )
        for learner, figures in paper.BALANCED.items()
    ]
    return by_source("learner", rows)


def against_cope(recorded: Recorded) -> str:
    rows = [["learner", "less CoPE, points", "95% interval", "pairs"]]
    cope = recorded.find("cope", "split_mnist")
    for learner in paper.BALANCED:
        cell = recorded.find(learner, "split_mnist")
        if cope and cell and cell is not cope and cell.stream == cope.stream:
            gap = paired_difference(cell, cope, SLIDES_METRIC)
            if gap and gap.half_width is not None:
                rows.append(
                    [learner, f"{100 * gap.mean:+.2f}", f"± {100 * gap.half_width:.2f}", str(gap.pairs)]
                )
    return markdown_table(rows)


def by_precision(recorded: Recorded) -> str:
    rows = [["precision", "mean", "by seed"]]
    for name, precision in (("bfloat16", BFLOAT16), ("float32", FLOAT32)):
        cell = recorded.find("cope", "split_cifar100", trainer__precision=precision)
        seeds = [mean_and_spread([value]) for value in cell.values(SLIDES_METRIC)] if cell else []
        rows.append([name, recorded.show(cell, SLIDES_METRIC), ", ".join(seeds)])
    return markdown_table(rows)


def momentum(recorded: Recorded) -> str:
    rows = []
    for value, figures in paper.MOMENTUM.items():
        cells = [
            recorded.find("cope", f"split_{source}", learner__momentum=value) for source in paper.SOURCES
        ]
        rows.append(beside_published(recorded, str(value), cells, figures))
    return by_source("momentum", rows)


def ppp(recorded: Recorded) -> str:
    variants = {
        "whole": ({}, paper.WITH_PSEUDO_PROTOTYPES[True]),
        "no pseudo-prototypes": ({"learner__pseudo_prototypes": False}, paper.WITH_PSEUDO_PROTOTYPES[False]),
        "attractor only": ({"learner__repellor": False}, None),
        "repellor only": ({"learner__attractor": False}, None),
    }
    rows = [
        beside_published(recorded, name, [recorded.find("cope", "split_mnist", **keys)], [figure])
        for name, (keys, figure) in variants.items()
    ]
    return markdown_table([["loss", "MNIST", "published"], *rows])


def curves(recorded: Recorded, preset: str, family: str, key: str, figures: dict[str, Any]) -> str:
    """For each source, a column for each value of `key` in the preset, and the mean over them."""
    tables = []
    for column, (source, title) in enumerate(zip(paper.SOURCES, SOURCE_NAMES, strict=True)):
        values = grid(preset, source)
        rows = [[title, *map(str, values), "over these", "published"]]
        for learner in figures:
            cells = [recorded.find(learner, f"{family}_{source}", **{key: value}) for value in values]
            overall = (
                mean_and_spread([cell.mean(SLIDES_METRIC) for cell in cells if cell]) if all(cells) else ""
            )
            shown = [recorded.show(cell, SLIDES_METRIC) for cell in cells]
            rows.append([learner, *shown, overall, paper.describe(figures[learner][column])])
        tables.append(markdown_table(rows))
    return "\n\n".join(tables)


def revisions(recorded: Recorded, figures: dict[tuple[str, str], Any]) -> str:
    """A table of the ensemble's paper: each cell is ours, and after the slash the published figure."""
    kinds = paper.KINDS[: len(next(iter(figures.values())))]
    rows = [["data", "learner", *(kind.upper() for kind in kinds)]]
    for data in dict.fromkeys(data for data, _ in figures):
        constants = dict.fromkeys(kinds, "")
        for learner in (learner for each, learner in figures if each == data):
            rows.append([data, learner])
            for kind, figure in zip(kinds, figures[data, learner], strict=True):
                cell = recorded.find(learner, f"{kind}_{data}")
                theirs = paper.describe(figure if isinstance(figure, tuple) else (figure, None))
                rows[-1].append(f"{recorded.show(cell, 'accuracy')} / {theirs}")
                if cell:
                    constants[kind] = mean_and_spread([cell.mean("constant_accuracy")])
        if any(constants.values()):
            rows.append([data, "a constant answer", *constants.values()])
    return markdown_table(rows)


def long_scenarios(recorded: Recorded) -> str:
    learners = ("ensgendel", "ensgen", "ens", "gdm", "clogan")
    rows = [["scenario", *learners, "a constant answer"]]
    for scenario in (
        f"{kind}_{data}" for data in ("mnist", "cifar") for kind in ("add5", "exp5", "sep5", "inc4")
    ):
        cells = [recorded.find(learner, scenario) for learner in learners]
        shown = [
            recorded.show(cell, "accuracy")
            + (f" / {100 * statistics.fmean(cell.values('tracked_accuracy')):.1f}" if cell else "")
            for cell in cells
        ]
        constant = next((mean_and_spread([cell.mean("constant_accuracy")]) for cell in cells if cell), "")
        rows.append([scenario, *shown, constant])
    return markdown_table(rows)


def provenance(recorded: Recorded) -> dict[str, str]:
    runs = [run for cell in recorded.used for run in cell.runs.values()]
    machines = {
        f"{run['hardware']['cpu']} ({run['hardware']['instructions']}), {run['hardware']['threads']} thread, "
        f"torch {run['versions']['torch']}"
        for run in runs
    }
    files = sorted({run["file"] for run in runs})
    notes = [
        f"{'¹²³⁴⁵⁶⁷⁸⁹'[place]} Cheaper than the published settings: {note}."
        for place, note in enumerate(recorded.notes)
    ]
    return {
        "machines": "; ".join(sorted(machines)),
        "files": ", ".join(f"[{name}](../../benchmarks/results/{name}.json)" for name in files),
        "notes": "\n\n".join(notes),
    }


def page() -> str:
    recorded = Recorded()
    tables = {
        "balanced": balanced(recorded),
        "against_cope": against_cope(recorded),
        "by_precision": by_precision(recorded),
        "imbalanced": curves(
            recorded, "imbalanced_table", "imbalanced", "scenario__long_task", paper.IMBALANCED
        ),
        "buffers": curves(
            recorded, "buffer_curves", "split", "learner__memory_size", paper.OVER_BUFFER_SIZES
        ),
        "momentum": momentum(recorded),
        "ppp": ppp(recorded),
        "table_3": revisions(recorded, paper.TABLE_3),
        "table_4": revisions(recorded, paper.TABLE_4),
        "long": long_scenarios(recorded),
    }
    return Template((HERE / "results_page.md").read_text(encoding="utf-8")).substitute(
        tables, **provenance(recorded)
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
