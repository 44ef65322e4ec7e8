"""`report DIR...`: tables and a page from any run folders."""

import argparse
import csv
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from cl_lightning.cli import COMMANDS
from cl_lightning.errors import UserError, check_choice
from cl_lightning.reporting import RunFolder
from cl_lightning.reporting._comparison import Cell, Results, baselines, gather, grouped, paired_difference
from cl_lightning.reporting._formats import latex_table, markdown_table
from cl_lightning.reporting.tables import (
    COSTS,
    METRICS,
    Table,
    differences_table,
    results_table,
    usual_metrics,
)
from cl_lightning.reporting.text import aligned, csv_text, printable
from cl_lightning.runtime.files import write_text

_SECTIONS: dict[str, Callable[[str, Table], str]] = {
    "text": lambda title, rows: f"{title}\n{aligned(rows)}\n",
    "markdown": lambda title, rows: f"## {title}\n\n{markdown_table(rows)}\n",
    "latex": lambda title, rows: f"% {title}\n{latex_table(rows)}\n",
}
_RESULTS, _DIFFERENCES = "Mean ± standard deviation over seeds", "Differences, paired by seed"
_COLUMNS = [*METRICS, *COSTS]
_REQUIRED = {"learner", "scenario", "seed", "settings", "finished", "versions"}


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("cl-lightning report", description=COMMANDS["report"])
    parser.add_argument(
        "folders", metavar="DIR", nargs="+", type=Path, help="a run, or any folder above runs"
    )
    parser.add_argument("--output", type=Path, default=Path("report"), help="where the files go (report)")
    parser.add_argument("--format", choices=(*_SECTIONS, "csv"), default="text", help="what is printed")
    parser.add_argument(
        "--metric",
        action="append",
        help=f"a column to show; may be repeated, and the first share is compared. Any of: "
        f"{', '.join(_COLUMNS)}",
    )
    parser.add_argument("--baseline", metavar="LEARNER", help="what differences are taken from (cope)")
    options = parser.parse_args(arguments)
    asked = [check_choice("--metric", metric, _COLUMNS) for metric in options.metric or ()]
    cells = gather(_read_runs(options.folders))
    if options.baseline:
        check_choice("--baseline", options.baseline, sorted({cell.learner for cell in cells}))
    share = next((metric for metric in asked if metric in METRICS), None)
    compared = share or "accuracy"

    from cl_lightning.config._resolve import preset_of

    tables = {_RESULTS: results_table(cells, asked or usual_metrics(cells), preset_of)}
    if differences := differences_table(cells, compared, options.baseline):
        tables[_DIFFERENCES] = differences
    notes = [*_notes(cells, options.folders), *_uncompared(cells, compared, options.baseline)]

    from cl_lightning.reporting._page import report_page

    files = {
        "report.html": report_page(cells, tables, notes, share),
        "report.md": _render("markdown", tables),
        "report.tex": _render("latex", tables),
        "report.csv": csv_text(_for_spreadsheets(tables[_RESULTS])),
        "differences.csv": csv_text(_with_interval_ends(differences)),
    }
    for name, text in files.items():
        write_text(options.output / name, text)
    if options.format == "csv":  # for programs, so verbatim
        csv.writer(sys.stdout, lineterminator="\n").writerows(_for_spreadsheets(tables[_RESULTS]))
    else:
        print(_render(options.format, tables), end="")
    print(
        *map(printable, ["", *notes, f"Report: {options.output / 'report.html'}"]), sep="\n", file=sys.stderr
    )


def _read_runs(folders: Sequence[Path]) -> Iterator[Results]:
    from cl_lightning.reporting._cell_plots import HISTORY

    runs = {}
    for folder in folders:
        if not (found := RunFolder.below(folder.expanduser())):
            cause = "holds no finished run" if folder.expanduser().is_dir() else "is not a folder"
            raise UserError(
                f"{folder} {cause}. Give a run folder with a results.json, or a folder above some."
            )
        runs.update({run.path.resolve(): run for run in found})
    for run in runs.values():
        results = run.read_results()
        if missing := sorted(_REQUIRED - results.keys()):
            raise UserError(
                f"{run.results_file} lacks {', '.join(missing)}. Restore a copy, or move it away."
            )
        yield {**results, HISTORY: run.read_history()}


def _notes(cells: Sequence[Cell], folders: Sequence[Path]) -> Iterator[str]:
    configs = {file.resolve() for folder in folders for file in folder.expanduser().rglob("config.yaml")}
    if unfinished := sorted(
        str(file.parent) for file in configs if not file.with_name("results.json").exists()
    ):
        more = f" and {len(unfinished) - 3} more" if len(unfinished) > 3 else ""
        yield f"Left out, as they have no results yet: {', '.join(unfinished[:3])}{more}."
    if repeats := sum(cell.repeats for cell in cells):
        yield f"Left out, as they repeat another run's settings and seed: {repeats}. The first counts."


def _uncompared(cells: Sequence[Cell], metric: str, baseline: str | None) -> Iterator[str]:
    pairs = [pair for pair in baselines(cells, baseline).items() if paired_difference(*pair, metric)]
    compared = {cell for pair in pairs for cell in pair}
    rivals = [
        group for group in grouped(cells, lambda cell: cell.scenario) if len({c.learner for c in group}) > 1
    ]
    alone = [
        f"{cell.learner} on {cell.scenario}" for group in rivals for cell in group if cell not in compared
    ]
    if alone:
        yield f"Not compared, as no baseline has the same stream and seed: {', '.join(dict.fromkeys(alone))}."


def _with_interval_ends(differences: Table) -> Table:
    """The interval's two ends as numbers, in columns of their own."""
    if not differences:
        return []
    (*names, interval), *rows = differences
    ends = (row[-1].removeprefix("n/a").partition(" to ")[::2] for row in rows)
    return [
        [*names, f"{interval} low", f"{interval} high"],
        *([*row[:-1], *pair] for row, pair in zip(rows, ends, strict=True)),
    ]


def _render(style: str, tables: Mapping[str, Table]) -> str:
    return "\n".join(_SECTIONS[style](title, rows) for title, rows in tables.items())


def _for_spreadsheets(table: Table) -> Table:
    """Each mean and each deviation in a column of its own."""

    def halves(text: str) -> tuple[str, str]:
        mean, _, spread = text.removeprefix("n/a").partition(" ± ")
        return mean, spread

    columns: list[Sequence[str]] = []
    for heading, *texts in zip(*table, strict=True):
        name, _, unit = heading.rpartition(" ")
        if unit == "%" or heading in (title for title, _ in COSTS.values()):
            columns += zip((heading, f"{name} std"), *map(halves, texts), strict=True)
        else:
            columns.append([heading, *texts])
    return [list(row) for row in zip(*columns, strict=True)]
