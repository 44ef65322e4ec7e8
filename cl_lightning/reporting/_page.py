"""A report as one HTML page that needs no other file and runs no script."""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape

from matplotlib.figure import Figure

from cl_lightning.reporting._cell_plots import final_state, over_the_stream, sweeps
from cl_lightning.reporting._comparison import Cell, grouped
from cl_lightning.reporting._formats import html_table
from cl_lightning.reporting.plots import house_style
from cl_lightning.reporting.tables import Table, variant_names

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2rem auto; padding: 0 1.5rem; max-width: 90rem;
  color: #1c2430; background: white }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #c9d1dc }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .6rem; text-align: left; vertical-align: top }
table:has(th:nth-child(7)) td:last-child { min-width: 19rem }
th { border-bottom: 1px solid #1c2430 }
tbody tr:nth-child(even) { background: #f2f5f9 }
img { max-width: 100%; max-height: 23rem; margin: .5rem 1rem .5rem 0; vertical-align: top }
summary { cursor: pointer; font-weight: 600; margin: .4rem 0 }
nav a { margin-right: 1rem }
"""
_MAX_UNFOLDED = 3


def report_page(
    cells: Sequence[Cell], tables: Mapping[str, Table], notes: Sequence[str], metric: str | None
) -> str:
    """`tables` by their titles, then each scenario's plots. Sweeps show `metric`, if one is given."""
    scenarios = grouped(cells, lambda cell: cell.scenario)
    links = (f'<a href="#s{place}">{escape(group[0].scenario)}</a>' for place, group in enumerate(scenarios))
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>cl_lightning report</title>\n<style>{_STYLE}</style>\n<h1>cl_lightning report</h1>",
        f"<nav>{' '.join(links)}</nav>",
        *(f"<p>{escape(note)}</p>" for note in notes),
        *(
            f'<h2>{escape(title)}</h2>\n<div class="scroll">{html_table(rows)}</div>'
            for title, rows in tables.items()
        ),
    ]
    with house_style():
        for place, group in enumerate(scenarios):
            parts += [f'<h2 id="s{place}">{escape(group[0].scenario)}</h2>', *_scenario(group, metric)]
    return "\n".join([*parts, "</html>\n"])


def _scenario(cells: Sequence[Cell], metric: str | None) -> Iterator[str]:
    names = {cell: f"{cell.learner} {variant}".strip() for cell, variant in variant_names(cells).items()}
    # Values are picked off such a plot, and should not be picked by the test data.
    validated = all(cell.mean("validation_accuracy") is not None for cell in cells)
    yield _images(sweeps(cells, metric or ("validation_accuracy" if validated else "accuracy")))
    yield _images(over_the_stream(cells, names))
    for cell in cells:
        if images := _images(final_state(cell)):
            unfolded = " open" if len(cells) <= _MAX_UNFOLDED else ""
            title = f"{escape(names[cell])}: in detail"
            yield f"<details{unfolded}><summary>{title}</summary>\n{images}\n</details>"


def _images(figures: Iterable[Figure]) -> str:
    tags = []
    for figure in figures:
        png = io.BytesIO()
        figure.savefig(png, format="png", bbox_inches="tight")
        data = base64.b64encode(png.getvalue()).decode()
        tags.append(f'<img alt="{escape(figure.axes[0].get_title())}" src="data:image/png;base64,{data}">')
    return "\n".join(tags)
