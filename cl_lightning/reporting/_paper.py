"""The table for a paper: learners by scenarios, with the best in bold."""

from collections.abc import Iterator, Sequence
from math import isnan

import pandas as pd

from cl_lightning.reporting._formats import latex_text
from cl_lightning.reporting._frames import over_seeds
from cl_lightning.reporting._names import Names
from cl_lightning.reporting._printing import plus_minus
from cl_lightning.reporting.comparison import Cell, grouped, varying_keys
from cl_lightning.reporting.tables import (
    COSTS,
    METRICS,
    decimals,
    scored_on,
    spell,
    unit_factor,
    with_direction,
)

_COST_HEADINGS = {
    "train_seconds": ("Time", "(s)"),
    "memory_bytes": ("Memory", "(MB)"),
    "train_flops": ("Compute", "(GFLOP)"),
}
_COST_MEANINGS = {
    "train_seconds": "Time is that of training, without evaluation.",
    "memory_bytes": "Memory is what the learner holds at the end: weights and stored samples.",
    "train_flops": "Compute is that of the matrix products and convolutions in training.",
}
_PLACES = 1


class PaperTable:
    """A block of columns for each stream, so that only learners that saw the same data are ranked."""

    def __init__(self, cells: Sequence[Cell], metrics: Sequence[str], names: Names) -> None:
        self._lower_is_better = dict(map(with_direction, metrics))
        self._cells, self._metrics = cells, list(self._lower_is_better)
        rows, blocks = _row_names(cells, names), _block_names(cells, names)
        self._references = {rows[cell] for cell in cells if cell.is_reference}
        figures: dict[str, dict[tuple[str, str], float]] = {}
        for cell in sorted(cells, key=lambda cell: (cell.is_reference, cell.learner)):
            own = {**over_seeds(cell, self._metrics), "seeds": len(cell.runs)}
            figures.setdefault(rows[cell], {}).update({(blocks[cell], key): own[key] for key in own})
        self.frame = pd.DataFrame(
            list(figures.values()),
            pd.Index(figures, name="learner"),
            pd.MultiIndex.from_product([list(dict.fromkeys(blocks.values())), own], names=["scenario", None]),
        )

    def rivals(self, metric: str) -> pd.DataFrame:
        """The means as `[learner, stream]`, without the iid references."""
        return self.frame.xs(metric, axis=1, level=1).drop(index=list(self._references))

    def latex(self) -> str:
        """A whole `table` environment, shrunk to the line if it is wider."""
        blocks, width = list(self.frame.columns.unique("scenario")), len(self._metrics)
        columns = [self._column(block, metric) for block in blocks for metric in self._metrics]
        titles, units = zip(*map(self._heading, self._metrics), strict=True)
        spans = [rf"\multicolumn{{{width}}}{{c}}{{{latex_text(block)}}}" for block in blocks]
        rules = (
            rf"\cmidrule(lr){{{2 + place * width}-{1 + (place + 1) * width}}}" for place in range(len(blocks))
        )
        body = [_line(*row) for row in zip(map(latex_text, self.frame.index), *columns, strict=True)]
        if 0 < len(self._references) < len(body):
            body.insert(-len(self._references), r"\midrule")
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}.",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{' '.join(self._caption())}}}",
            r"\label{tab:comparison}",
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * len(columns)}}}",
            r"\toprule",
            _line("", *spans),
            " ".join(rules),
            _line("Method", *titles * len(blocks)),
            _line("", *units * len(blocks)),
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _column(self, block: str, metric: str) -> list[str]:
        figures = self.frame[block]
        means, spreads = (unit_factor(metric) * figures[key] for key in (metric, f"{metric}_std"))
        if metric in COSTS:
            return [_cost(mean) for mean in means]
        places = decimals(metric, means, _PLACES)
        shown = means.map(lambda mean: round(mean, places))  # what looks tied is tied
        rivals = shown[~shown.index.isin(self._references)].dropna()
        best = rivals[rivals == (rivals.min() if self._lower_is_better[metric] else rivals.max())]
        texts = []
        for row, mean in means.items():
            text = plus_minus(mean, spreads[row], places).replace("-", "$-$").replace(" ± ", r"\,$\pm$\,")
            text = rf"\textbf{{{text}}}" if row in best and len(rivals) > 1 else text
            count = f" ({figures['seeds'][row]:.0f})" if len(self._seed_counts()) > 1 else ""
            texts.append("--" if isnan(mean) else text + count)
        return texts

    def _heading(self, metric: str) -> tuple[str, str]:
        if metric in COSTS:
            return _COST_HEADINGS[metric]
        if metric not in METRICS:
            return latex_text(metric), ""
        return METRICS[metric][0].upper() + METRICS[metric][1:], r"(\%)"

    def _seed_counts(self) -> set[int]:
        return {len(cell.runs) for cell in self._cells}

    def _caption(self) -> Iterator[str]:
        runs = [run for cell in self._cells for run in cell.runs.values()]
        data = " and ".join(sorted({latex_text(scored_on(run)) for run in runs}))
        count, *others = self._seed_counts()
        if others:
            seeds = r"mean $\pm$ standard deviation over the number of seeds in brackets"
        else:
            seeds = "one seed" if count == 1 else rf"mean $\pm$ standard deviation over {count} seeds"
        yield f"Results on {data}: {seeds}."
        if not set(self._metrics) <= COSTS.keys():
            aside = ", leaving aside the iid references" if self._references else ""
            yield f"The best mean of a column is in bold{aside}."
        yield from (_COST_MEANINGS[metric] for metric in self._metrics if metric in COSTS)
        if not all(run["finished"] for run in runs):
            yield "Some runs were stopped before the end of their stream."


def _row_names(cells: Sequence[Cell], names: Names) -> dict[Cell, str]:
    """A learner has several rows where it has several settings on one stream."""
    rows = {}
    for alike in grouped(cells, names.learner):
        streams = grouped(alike, lambda cell: (cell.scenario, cell.stream))
        keys = dict.fromkeys(key for stream in streams for key in varying_keys(stream))
        rows.update({cell: f"{names.learner(cell)} {spell(cell.settings, keys)}".strip() for cell in alike})
    return rows


def _block_names(cells: Sequence[Cell], names: Names) -> dict[Cell, str]:
    blocks = {}
    for alike in grouped(cells, names.scenario):
        keys = varying_keys([Cell(cell.stream_settings) for cell in alike])
        for cell in alike:
            own = cell.stream_settings
            settings = {key.removeprefix("scenario."): own[key] for key in keys if key in own}
            blocks[cell] = f"{names.scenario(cell)} {spell(settings, settings)}".strip()
    return blocks


def _cost(mean: float) -> str:
    return "--" if isnan(mean) else f"{mean:,.{0 if mean >= 100 else 1 if mean >= 10 else 2}f}"


def _line(*entries: str) -> str:
    return " & ".join(entries) + r" \\"
