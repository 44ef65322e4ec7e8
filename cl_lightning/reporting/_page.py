"""A report as one HTML page that needs no other file and runs no script."""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape

from matplotlib.figure import Figure

from cl_lightning.reporting._cell_plots import final_state
from cl_lightning.reporting._comparison import Cell
from cl_lightning.reporting._formats import Rows, html_table
from cl_lightning.reporting.tables import cell_names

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


def report_page(tables: Mapping[str, Rows], notes: Sequence[str], plots: Mapping[str, str]) -> str:
    """`tables` by their titles, and then under each scenario's name what `scenario_plots` gave for it."""
    links = (f'<a href="#s{place}">{escape(scenario)}</a>' for place, scenario in enumerate(plots))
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
        *(
            f'<h2 id="s{place}">{escape(scenario)}</h2>\n{images}'
            for place, (scenario, images) in enumerate(plots.items())
        ),
    ]
    return "\n".join([*parts, "</html>\n"])


def scenario_plots(cells: Sequence[Cell], comparisons: Iterable[Figure]) -> str:
    """The figures that compare a scenario's cells, and then each cell in detail."""
    return "\n".join([_images(comparisons), *_details(cells)])


def _details(cells: Sequence[Cell]) -> Iterator[str]:
    names = cell_names(cells)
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
        title = figure.axes[0].get_title() or figure.axes[0].get_title("left")
        tags.append(f'<img alt="{escape(title)}" src="data:image/png;base64,{data}">')
    return "\n".join(tags)
