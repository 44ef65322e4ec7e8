"""A comparison of runs: DataFrames, and the files made from them."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cl_lightning._arguments import flatten
from cl_lightning.errors import UserError, check_choice, suggestion
from cl_lightning.reporting._formats import Rows, latex_table, markdown_table
from cl_lightning.reporting._frames import Presets, differences_frame, ranks_frame, results_frame, runs_frame
from cl_lightning.reporting._names import Names
from cl_lightning.reporting._paper import PaperTable
from cl_lightning.reporting._printing import differences_rows, ranks_rows, results_rows
from cl_lightning.reporting.comparison import Cell, Results, baselines, gather, grouped, paired_difference
from cl_lightning.reporting.pages import Picture, render_page
from cl_lightning.reporting.tables import (
    COSTS,
    METRICS,
    cell_names,
    main_metric,
    usual_metrics,
    with_direction,
)
from cl_lightning.reporting.text import aligned, csv_text
from cl_lightning.runtime.files import atomic_file, write_text

_SECTIONS: dict[str, Callable[[str, Rows], str]] = {
    "text": lambda title, rows: f"{title}\n{aligned(rows)}\n",
    "markdown": lambda title, rows: f"## {title}\n\n{markdown_table(rows)}\n",
    "latex": lambda title, rows: f"% {title}\n{latex_table(rows)}\n",
}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


class Report:
    """What `cl_lightning.report` returns.

    Figures have the names and units of `results.json`: shares from 0 to 1, seconds and bytes. A column
    whose name ends in `_std` is a standard deviation over seeds. What is undefined is NaN.

    Attributes:
        results: A row for each setting, with the mean over its seeds and any published figure.
        differences: Each setting less its baseline, paired by seed, with the `low` and `high` ends of the
            95% interval.
        table: The table for a paper: a row for each learner, and columns (scenario, metric).
        ranks: With several streams, the `mean_rank` of each learner that ran on all, and on how many it is
            `best`. Ties share their ranks.
        runs: A row for each run, with every metric and the run's path.
        notes: Sentences on the runs that were left out or could not be compared.
    """

    def __init__(
        self,
        runs: Iterable[Results],
        metrics: Sequence[str],
        baseline: str | None,
        names: Mapping[str, str],
        preset_of: Presets,
        notes: Sequence[str],
    ) -> None:
        self._cells = cells = gather(runs)
        asked = dict(map(with_direction, metrics))
        _check_metrics(asked, cells)
        if baseline is not None:
            check_choice("The baseline", baseline, sorted({cell.learner for cell in cells}))
        self._names = Names(cells, names)
        self._share = next((metric for metric in asked if metric not in COSTS), None)
        self._compared = compared = self._share or main_metric(cells)
        counted = any(cell.mean("train_flops") for cell in cells)
        costs = ["train_seconds", *["train_flops"] * counted, "memory_bytes"]
        self._metrics = list(asked) or [*usual_metrics(cells), *costs]
        self._paper = PaperTable(cells, metrics or [compared, *costs], self._names)
        self.results: pd.DataFrame = results_frame(cells, self._metrics, preset_of)
        self.differences: pd.DataFrame = differences_frame(cells, compared, baseline)
        self.table: pd.DataFrame = self._paper.frame
        means = PaperTable(cells, [compared], self._names).rivals(compared)
        self.ranks: pd.DataFrame = ranks_frame(means, asked.get(compared, False))
        self.runs: pd.DataFrame = runs_frame(cells, self._metrics)
        self.notes: list[str] = [*notes, *self._remarks(baseline)]

    def render(self, format: str = "text") -> str:
        """The tables as "text", "markdown" or "latex", the results as "csv", or the "paper" table."""
        if check_choice("format", format, [*_SECTIONS, "csv", "paper"]) == "paper":
            return self._paper.latex()
        if format == "csv":  # for programs, so verbatim
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(results_rows(self.results, self._metrics, True))
            return text.getvalue()
        return "\n".join(_SECTIONS[format](title, rows) for title, rows in self._tables().items())

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write all tables, the figures as PDF and SVG, and one HTML page, whose path is returned."""
        folder = Path(folder).expanduser()
        scenarios = list(self._draw(folder / "figures"))
        files = {
            "report.html": render_page(
                "report.html", tables=self._tables(), notes=self.notes, scenarios=scenarios
            ),
            "report.md": self.render("markdown"),
            "report.tex": self.render("latex"),
            "table.tex": self.render("paper"),
            "report.csv": csv_text(results_rows(self.results, self._metrics, apart=True)),
            "differences.csv": csv_text(differences_rows(self.differences, self._compared, apart=True)),
        }
        for name, text in files.items():
            write_text(folder / name, text)
        return folder / "report.html"

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return render_page("tables.html", tables=self._tables(), notes=self.notes)

    def _tables(self) -> dict[str, Rows]:
        tables = {
            "Mean ± standard deviation over seeds": results_rows(self.results, self._metrics),
            "Differences, paired by seed": differences_rows(self.differences, self._compared),
            "Mean ranks over the streams": ranks_rows(self.ranks),
        }
        return {title: rows for title, rows in tables.items() if rows}

    def _draw(self, folder: Path) -> Iterator[dict[str, Any]]:
        """Write each scenario's figures into `folder`, and yield its part of the page."""
        from cl_lightning.reporting._cell_plots import Palette, comparisons, final_state
        from cl_lightning.reporting.plots import house_style

        palette = Palette(self._cells, self._names)
        for cells in grouped(self._cells, lambda cell: cell.scenario):
            stem = re.sub(r"[^\w-]", "_", cells[0].scenario)
            with house_style():
                figures = dict(comparisons(cells, self._share, palette))
                for name, figure in figures.items():
                    for form, metadata in _UNDATED.items():
                        with atomic_file(folder / f"{stem}_{name}.{form}") as file:
                            figure.savefig(file, format=form, bbox_inches="tight", metadata=metadata)
                pictures = [Picture.of(figure) for figure in figures.values()]
                names = cell_names(cells)
                details = {names[cell]: list(map(Picture.of, final_state(cell))) for cell in cells}
            yield {"name": cells[0].scenario, "comparisons": pictures, "details": details}

    def _remarks(self, baseline: str | None) -> Iterator[str]:
        cells = self._cells
        if repeats := sum(cell.repeats for cell in cells):
            yield f"Left out, as they repeat another run's settings and seed: {repeats}. The first counts."
        if edited := dict.fromkeys(cell.scenario for cell in cells if "fingerprint" in cell.settings):
            yield (
                "Kept apart by their fingerprints, as the data, the scenario's code or the evaluator's "
                f"changed between the runs: {', '.join(edited)}."
            )
        if len({bool(cell.marks) for cell in cells}) > 1:
            yield "Some runs are too old to have fingerprints, and are matched by their settings alone."
        if lacking := [cell for cell in cells if cell.mean(self._compared) is None]:
            yield f"Not compared, as they have no {self._compared}: {_listed(lacking)}."
        pairs = baselines(cells, baseline, main_metric(cells)).items()
        compared = {cell for pair in pairs if paired_difference(*pair, self._compared) for cell in pair}
        alone = [
            cell
            for group in grouped(cells, lambda cell: cell.scenario)
            if len({cell.learner for cell in group}) > 1
            for cell in group
            if cell not in compared and cell not in lacking
        ]
        if alone:
            yield f"Not compared, as no baseline has the same stream, scoring and seed: {_listed(alone)}."


def _listed(cells: Iterable[Cell]) -> str:
    return ", ".join(dict.fromkeys(f"{cell.learner} on {cell.scenario}" for cell in cells))


def _check_metrics(metrics: Iterable[str], cells: Sequence[Cell]) -> None:
    found = (flatten(run) for cell in cells for run in cell.runs.values())
    numbers = {
        key for run in found for key in run if isinstance(run[key], int | float) and key.count(".") < 2
    }
    for metric in metrics:
        if metric not in (known := {*METRICS, *COSTS, *numbers}):
            raise UserError(
                f"No run has a number under {metric!r}.{suggestion(metric, known)} See results.json."
            )


def sweep_table(runs: Iterable[Results]) -> str:
    """The table that ends a sweep: a report's results, without the costs and the protocol."""
    cells = gather(runs)
    metrics = usual_metrics(cells)
    return aligned([row[:-1] for row in results_rows(results_frame(cells, metrics, None), metrics)])
