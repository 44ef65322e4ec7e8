"""Plots that compare cells. Each function yields figures, to be saved before the next is drawn."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cl_lightning.reporting._comparison import Cell, grouped, varying_keys
from cl_lightning.reporting.plots import draw_confusion, draw_shares, draw_task_matrix
from cl_lightning.reporting.tables import METRICS, spell

HISTORY = "history"
"""The key under which a run's results may carry the rows of its metrics.csv."""


def over_the_stream(cells: Sequence[Cell], names: Mapping[Cell, str]) -> Iterator[Figure]:
    """Accuracy, and that of the tracked subclass, as the mean over seeds with a band from worst to best."""
    tracked = next(iter(cells[0].runs.values()))["tracked_subclass"]
    of_all = all(cell.settings.get("evaluator.concepts") == "all" for cell in cells)
    overall = "all subclasses" if of_all else "the subclasses seen so far"
    for key, title in (("accuracy", overall), ("tracked_accuracy", f"tracked subclass {tracked}")):
        figure, axes = _figure()
        for cell, style in zip(cells, _styles(), strict=False):
            histories = [run[HISTORY] for run in cell.runs.values() if len(run.get(HISTORY, ())) > 1]
            if any(row[key] is not None for history in histories for row in history):
                _draw_band(axes, *_on_one_axis(histories, key), label=names[cell], **style)
        if axes.lines:
            axes.set(
                title=f"{title}\n(band: worst to best seed)", xlabel="samples seen", ylabel="accuracy (%)"
            )
            yield _with_legend(figure, axes)


def final_state(cell: Cell) -> Iterator[Figure]:
    """The task matrix and the confusion, over the seeds that have the same tasks and labels as the first."""
    runs = list(cell.runs.values())
    if len(first := runs[0]["task_matrix"]) > 1:
        matrices = [run["task_matrix"] for run in runs if np.shape(run["task_matrix"]) == np.shape(first)]
        figure, axes = _figure((4.2, 3.8))
        draw_task_matrix(axes, np.array(matrices, float).mean(0)).set_title(
            f"accuracy (%), {_seeds(matrices)}"
        )
        yield figure
    if runs[0]["accuracy"] is not None and (
        confusions := [run["confusion"] for run in runs if "confusion" in run]
    ):
        rows = [(each["subclasses"], each["labels"]) for each in confusions]
        alike = [each for each, row in zip(confusions, rows, strict=True) if row == rows[0]]
        figure, axes = _figure((4.6, 3.8))
        draw_confusion(axes, pooled_confusion(alike)).set_title(f"answers (%), {_seeds(alike)}")
        yield figure


def pooled_confusion(confusions: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The sum of counts over the same rows. Columns are matched by label, whose order depends on the seed."""
    answers = [*dict.fromkeys(answer for each in confusions for answer in each["answers"][:-1]), None]
    counts = np.zeros((len(confusions[0]["subclasses"]), len(answers)))
    for each in confusions:
        counts[:, [answers.index(answer) for answer in each["answers"]]] += each["counts"]
    return {**confusions[0], "answers": answers, "counts": counts}


def sweeps(cells: Sequence[Cell], metric: str) -> Iterator[Figure]:
    """For the cells of one scenario: a curve where a learner varies one number, a heat map where two."""
    curves: dict[str, list[tuple[str, list[Cell]]]] = {}
    for alike in grouped(
        [cell for cell in cells if cell.mean(metric) is not None], lambda cell: cell.learner
    ):
        keys = varying_keys(alike)
        swept = [key for key in keys if all(type(cell.settings.get(key)) in (int, float) for cell in alike)][
            :2
        ]
        others = [key for key in keys if key not in swept]
        for sweep in grouped(alike, lambda cell: spell(cell.settings, others)):  # noqa: B023
            name, varied = (
                f"{sweep[0].learner} {spell(sweep[0].settings, others)}".strip(),
                varying_keys(sweep),
            )
            if len(varied) == 1:
                curves.setdefault(varied[0], []).append((name, sweep))
            elif varied:
                yield _heat_map(name, sweep, varied, metric)
    for key, lines in curves.items():
        yield _curves(key, lines, metric)


def _curves(key: str, lines: Sequence[tuple[str, Sequence[Cell]]], metric: str) -> Figure:
    figure, axes = _figure()
    # Evenly spaced: the values of a sweep are seldom on one scale (0.1, 0.9, 0.95, 0.99).
    ticks = sorted({cell.settings[key] for _, sweep in lines for cell in sweep})
    for (name, sweep), style in zip(lines, _styles(), strict=False):
        points = sorted(
            (ticks.index(cell.settings[key]), 100 * np.array(cell.values(metric))) for cell in sweep
        )
        spreads = [statistics.stdev(values) if len(values) > 1 else 0 for _, values in points]
        places, means = [place for place, _ in points], [values.mean() for _, values in points]
        axes.errorbar(places, means, spreads, marker="o", capsize=3, label=name, **style)
    axes.set_xticks(range(len(ticks)), [f"{tick:g}" for tick in ticks])
    axes.set(
        xlabel=key, ylabel=_axis_name(lines[0][1], metric), title="mean and standard deviation over seeds"
    )
    return _with_legend(figure, axes)


def _heat_map(name: str, sweep: Sequence[Cell], keys: Sequence[str], metric: str) -> Figure:
    means = {tuple(cell.settings[key] for key in keys): cell.mean(metric) for cell in sweep}
    rows, columns = (sorted(set(values)) for values in zip(*means, strict=True))
    shares = np.array([[means.get((row, column)) for column in columns] for row in rows], float)
    figure, axes = _figure((4.6, 3.8))
    draw_shares(axes, shares, rows, columns, limits=(np.nanmin(shares), np.nanmax(shares)), decimals=1)
    axes.set(title=f"{name}: {_axis_name(sweep, metric)}", ylabel=keys[0], xlabel=keys[1])
    return figure


def _axis_name(sweep: Sequence[Cell], metric: str) -> str:
    if metric == "validation_accuracy":
        return "validation accuracy (%)"
    return f"{sweep[0].settings.get('evaluator.split', 'test')} {METRICS[metric]} (%)"


def _on_one_axis(histories: Sequence[list[dict[str, Any]]], key: str) -> tuple[np.ndarray, np.ndarray]:
    """Seeds whose tasks differ in size are evaluated at other places; they are read off at the first's."""
    lines = [np.array([(row["samples"], row[key]) for row in history], float).T for history in histories]
    return lines[0][0], 100 * np.array([np.interp(lines[0][0], *line) for line in lines])


def _draw_band(axes: Axes, samples: np.ndarray, values: np.ndarray, **style: Any) -> None:
    axes.plot(samples, values.mean(0), marker="." if len(samples) < 40 else None, **style)
    axes.fill_between(samples, values.min(0), values.max(0), color=style["color"], alpha=0.15, linewidth=0)


def _styles() -> Iterator[dict[str, Any]]:
    colours = [matplotlib.colormaps["tab10"](index) for index in range(10)]
    return cycle({"linestyle": line, "color": colour} for line, colour in product(("-", "--", ":"), colours))


def _figure(size: tuple[float, float] = (5.6, 3.6)) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size, dpi=120)
    return figure, figure.subplots()


def _with_legend(figure: Figure, axes: Axes) -> Figure:
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def _seeds(runs: Sequence[Any]) -> str:
    return "1 seed" if len(runs) == 1 else f"{len(runs)} seeds"
