"""`report DIR...`: tables, figures and a page from any run folders."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from cl_lightning.cli import COMMANDS
from cl_lightning.errors import UserError
from cl_lightning.reporting.tables import COSTS, METRICS
from cl_lightning.reporting.text import printable


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("cl-lightning report", description=COMMANDS["report"])
    parser.add_argument(
        "folders", metavar="DIR", nargs="+", type=Path, help="a run, or any folder above runs"
    )
    parser.add_argument("--output", type=Path, default=Path("report"), help="where the files go (report)")
    parser.add_argument(
        "--format",
        choices=("text", "markdown", "latex", "csv", "paper"),
        default="text",
        help="what is printed; paper is the LaTeX table of learners by scenarios",
    )
    parser.add_argument(
        "--metric",
        action="append",
        help="a column to show; may be repeated, and the first that is no cost is compared. Any number in "
        "results.json, as KEY or, where lower is better, KEY:min. Ours are "
        f"{', '.join([*METRICS, *COSTS])}",
    )
    parser.add_argument("--baseline", metavar="LEARNER", help="what differences are taken from (cope)")
    parser.add_argument(
        "--name",
        action="append",
        metavar="KEY=TEXT",
        help="what the paper's table and the figures call a learner or scenario, such as mine=Ours; "
        "may be repeated",
    )
    options = parser.parse_args(arguments)
    names = dict(map(_key_and_text, options.name or ()))

    from cl_lightning.runs import report

    found = report(options.folders, metrics=options.metric, baseline=options.baseline, names=names)
    page = found.save(options.output)
    print(found.render(options.format), end="")
    print(*map(printable, ["", *found.notes, f"Report: {page}"]), sep="\n", file=sys.stderr)


def _key_and_text(argument: str) -> tuple[str, str]:
    key, _, text = argument.partition("=")
    if not text:
        raise UserError(
            f"--name takes a learner or scenario and its name, such as mine=Ours; got {argument!r}."
        )
    return key, text
