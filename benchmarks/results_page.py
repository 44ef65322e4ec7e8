"""Write docs/methods/results.md from the recorded results: `python benchmarks/results_page.py`.

The text is in results_page.md. A table has only the rows that were run.
"""

import statistics
from collections.abc import Sequence
from itertools import combinations
from string import Template
from typing import Any

from omegaconf import OmegaConf
from recorded import BFLOAT16, FLOAT32, HERE, Recorded

from cl_lightning.reporting import _published as paper
from cl_lightning.reporting._formats import markdown_table
from cl_lightning.reporting.comparison import Cell, paired_difference
from cl_lightning.reporting.tables import spell

PAGE = HERE.parent / "docs" / "methods" / "results.md"
SLIDES_METRIC = "mean_task_accuracy"
SOURCES = dict(zip(paper.SOURCES, ("MNIST", "CIFAR-10", "CIFAR-100"), strict=True))
MIRS_OWN_RULE = {"leaving out the running task": {"learner__earlier_tasks_only": True}}
HIGH_CONSTANT = 0.6
# The published means over several settings, beside which no single run can stand.
IMBALANCED: dict[str, tuple[paper.Figure, ...]] = {  # over the five streams
    "cope": ((84.3, 1.0), (37.8, 1.6), (18.6, 0.4)),
    "cope_ce": ((80.4, 0.9), (35.2, 1.8), (11.9, 0.8)),
    "gss": ((78.9, 2.0), (30.6, 2.8), (10.8, 0.4)),
    "mir": ((70.9, 4.9), (29.6, 2.3), (17.8, 0.3)),
    "reservoir": ((69.7, 4.5), (31.4, 2.7), (11.8, 0.5)),
}
OVER_BUFFER_SIZES: dict[str, tuple[paper.Figure, ...]] = {
    "cope": ((89.8, 4.8), (45.4, 8.7), (16.8, 4.3)),
    "cope_ce": ((85.2, 7.9), (36.2, 10.3), (14.0, 4.1)),
    "gem": ((87.5, 5.7), (22.8, 2.9), (9.4, 1.6)),
    "icarl": ((83.3, 0.8), (37.5, 1.8), (10.6, 0.4)),
    "gss": ((71.2, 22.1), (33.8, 10.7), (11.1, 2.3)),
    "mir": ((86.0, 8.0), (36.0, 9.6), (14.9, 4.4)),
    "reservoir": ((85.6, 7.6), (37.3, 9.8), (14.1, 4.6)),
}


def describe(theirs: paper.Figure | None) -> str:
    if theirs is None:
        return ""
    mean, spread = theirs
    places = 0 if isinstance(mean, int) else 2
    return f"{mean:.{places}f}" + (f" ± {spread:.{places}f}" if spread else "")


def read_preset(name: str) -> Any:
    return OmegaConf.load(HERE.parent / "conf" / "experiment" / f"{name}.yaml")


def figure(values: Sequence[float]) -> str:
    spread = f" ± {100 * statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{100 * statistics.fmean(values):.1f}{spread}"


def seeds(*cells: Cell) -> str:
    counts = sorted({len(cell.runs) for cell in cells})
    return str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"


def beside_published(first: str, rows: list[tuple[str, str, Cell | None, Any]]) -> str:
    body = [
        [data, name, figure(cell.values(SLIDES_METRIC)), seeds(cell), describe(theirs)]
        for data, name, cell, theirs in rows
        if cell
    ]
    return markdown_table([["data", first, "ours", "seeds", "published"], *body])


def variants_of(
    recorded: Recorded,
    learner: str,
    scenario: str,
    variants: dict[str, dict],
    columns: Sequence[dict] = ({},),
) -> dict[str, list[Cell]]:
    """By name, the learner's usual row and each variant that differs, if all their columns are recorded."""
    rows: dict[str, list[Cell]] = {}
    for name, keys in {"": {}, **variants}.items():
        cells = [recorded.find(learner, scenario, **keys, **column) for column in columns]
        if all(cells) and cells not in rows.values():
            rows[f"{learner}, {name}" if name else learner] = cells
    return rows


def balanced(recorded: Recorded) -> str:
    variants = {"mir": MIRS_OWN_RULE, "cope": {"in float32": {"trainer__precision": FLOAT32}}}
    rows = []
    for column, (source, title) in enumerate(SOURCES.items()):
        for learner, figures in paper.BALANCED.items():
            found = variants_of(recorded, learner, f"split_{source}", variants.get(learner, {}))
            rows += [(title, name, cell, figures[column]) for name, [cell] in found.items()]
    return beside_published("learner", rows)


def data_of(cell: Cell) -> dict[str, Any]:
    """The stream's settings. When a run was evaluated on the way does not change its final accuracy."""
    return {key: value for key, value in cell.stream_settings.items() if not key.startswith("evaluator.")}


def against_cope(recorded: Recorded) -> str:
    rows = [["learner", "difference from CoPE, points", "95% interval", "pairs"]]
    cope = recorded.find("cope", "split_mnist")
    for learner in paper.BALANCED:
        cell = recorded.find(learner, "split_mnist")
        if cope and cell and cell is not cope and data_of(cell) == data_of(cope):
            gap = paired_difference(cell, cope, SLIDES_METRIC)
            if gap and gap.half_width is not None:
                rows.append(
                    [learner, f"{100 * gap.mean:+.1f}", f"± {100 * gap.half_width:.1f}", str(gap.pairs)]
                )
    return markdown_table(rows)


def icarl_with_constant_last_task(recorded: Recorded, scenario: str) -> str:
    """A constant answer gets none or half of a task of two classes, depending on which class it names."""
    runs = [run["task_accuracy"] for run in recorded.find("icarl", scenario).runs.values()]
    means = (statistics.fmean(statistics.fmean([*tasks[:-1], last]) for tasks in runs) for last in (0, 0.5))
    return " or ".join(f"{100 * mean:.0f}" for mean in means)


def momentum(recorded: Recorded) -> str:
    rows = []
    for column, (source, title) in enumerate(SOURCES.items()):
        cells = {
            value: recorded.find("cope", f"split_{source}", learner__momentum=value)
            for value in paper.MOMENTUM
        }
        # One value alone already stands among the balanced streams.
        if sum(cell is not None for cell in cells.values()) > 1:
            rows += [
                (title, str(value), cell, paper.MOMENTUM[value][column]) for value, cell in cells.items()
            ]
    return beside_published("momentum", rows)


def ppp(recorded: Recorded) -> str:
    variants = {
        "whole": ((), paper.WITH_PSEUDO_PROTOTYPES[True]),
        "without pseudo-prototypes and repellor": (
            ("pseudo_prototypes", "repellor"),
            paper.WITH_PSEUDO_PROTOTYPES[False],
        ),
        "without pseudo-prototypes": (("pseudo_prototypes",), None),
        "without repellor": (("repellor",), None),
        "without attractor": (("attractor",), None),
    }
    rows = [
        (
            "MNIST",
            name,
            recorded.find("cope", "split_mnist", **{f"learner__{key}": False for key in off}),
            theirs,
        )
        for name, (off, theirs) in variants.items()
    ]
    return beside_published("loss", rows)


def curves(recorded: Recorded, preset: str, family: str, key: str, figures: dict[str, Any]) -> str:
    """For each source, a column for each value of `key` in the preset, and the mean over them."""
    grid, tables = read_preset(preset).grid, []
    variants = {"five iterations": {"learner__iterations": 5}, **MIRS_OWN_RULE}
    for column, (source, title) in enumerate(SOURCES.items()):
        values, rows = list(grid[source].values()), []
        for learner, theirs in figures.items():
            found = variants_of(
                recorded, learner, f"{family}_{source}", variants, [{key: at} for at in values]
            )
            for name, cells in found.items():
                shown = [figure(cell.values(SLIDES_METRIC)) for cell in cells]
                overall = figure([cell.mean(SLIDES_METRIC) for cell in cells])
                rows.append([name, *shown, seeds(*cells), overall, describe(theirs[column])])
        if rows:
            tables.append(markdown_table([[title, *map(str, values), "seeds", "mean", "published"], *rows]))
    return "\n\n".join(tables)


def drift_figure(cell: Cell) -> str:
    text = figure(cell.values("accuracy"))
    if cell.mean("constant_accuracy") > HIGH_CONSTANT:
        text += f" ({100 * cell.mean('balanced_accuracy'):.0f})"
    if cell.mean("tracked_accuracy") is not None:
        text += f" / {100 * cell.mean('tracked_accuracy'):.0f}"
    return text


def as_authors() -> dict[str, Any]:
    preset = read_preset("ensemble_table4_batch_norm")
    return {
        f"{group}__{key}": value for group in ("learner", "scenario") for key, value in preset[group].items()
    }


def add_in_authors_order(recorded: Recorded) -> str:
    tasks = [{"automobile": 0}, {"horse": 1}]
    cell = recorded.find("ensgendel", "add_cifar197", scenario__tasks=tasks, **as_authors())
    return f"{drift_figure(cell)} ({seeds(cell)} seeds)"


def drift(recorded: Recorded, kinds: Sequence[str], figures: dict[tuple[str, str], Any]) -> str:
    """Our rows, each above the published one if there is any, and then the constant answer."""
    with_logit = {
        "learner__logit_weight": 100.0,
        "learner__prediction_weight": 1.0,
        "learner__max_epochs": 10,
        "learner__lr": 0.001,
    }
    variants = {"": {}, ", batch norm": as_authors(), ", with the logit": with_logit}
    rows = [["data", "learner", *(kind.upper() for kind in kinds), "seeds"]]
    for data in dict.fromkeys(data for data, _ in figures):
        constants = []
        for learner in (learner for each, learner in figures if each == data):
            rows_before = len(rows)
            for variant, keys in variants.items():
                cells = [recorded.find(learner, f"{kind}_{data}", **keys) for kind in kinds]
                if all(cells):
                    rows.append([data, learner + variant, *map(drift_figure, cells), seeds(*cells)])
                    constants = [figure([cell.mean("constant_accuracy")]) for cell in cells]
            if len(rows) > rows_before and (theirs := figures[data, learner]):
                shown = (describe(each if isinstance(each, tuple) else (each, None)) for each in theirs)
                rows.append(["", "published", *shown, ""])
        if constants:
            rows.append([data, "a constant answer", *constants, ""])
    return markdown_table(rows)


def widest_gap_for_one_seed(cells: Sequence[Cell]) -> float:
    return max(
        abs(one.runs[seed][SLIDES_METRIC] - other.runs[seed][SLIDES_METRIC])
        for one, other in combinations(cells, 2)
        for seed in one.runs.keys() & other.runs.keys()
    )


def verdicts(recorded: Recorded) -> dict[str, str]:
    """The figures that the text quotes."""

    def ours(learner: str, scenario: str, metric: str = SLIDES_METRIC, **keys: Any) -> float:
        return 100 * recorded.find(learner, scenario, **keys).mean(metric)

    def published(entry: Any) -> float:
        return entry[0] if isinstance(entry, tuple) else entry

    def mir_gain(scenario: str) -> float:
        return ours("mir", scenario, learner__earlier_tasks_only=True) - ours("mir", scenario)

    def buffer_gap(learner: str) -> float:
        sizes = read_preset("buffer_curves").grid.mnist.values()
        mean = statistics.fmean(ours(learner, "split_mnist", learner__memory_size=size) for size in sizes)
        return abs(mean - published(OVER_BUFFER_SIZES[learner][0]))

    repeats = recorded.fitting("cope", "split_cifar10", trainer__precision=BFLOAT16)
    ablated = {"learner__pseudo_prototypes": False, "learner__repellor": False}
    whole, without = (published(paper.WITH_PSEUDO_PROTOTYPES[key]) for key in (True, False))
    cifar = [
        (ours("ensgendel", f"{kind}_{data}", "accuracy"), published(theirs))
        for data in ("cifar021", "cifar197")
        for kind, theirs in zip(paper.KINDS, paper.TABLE_4[data, "ensgendel"], strict=True)
    ]
    figures = {
        "cifar100_gap": published(paper.BALANCED["cope"][2]) - ours("cope", "split_cifar100"),
        "cn_dpm_gap": published(paper.BALANCED["cn_dpm"][1]) - ours("cn_dpm", "split_cifar10"),
        "mir_one": ours("mir", "imbalanced_cifar10", scenario__long_task=2),
        "mir_five": ours("mir", "imbalanced_cifar10", scenario__long_task=2, learner__iterations=5),
        "mir_mnist": mir_gain("split_mnist"),
        "mir_cifar10": mir_gain("split_cifar10"),
        "buffer_gap": max(buffer_gap(learner) for learner in OVER_BUFFER_SIZES if learner != "icarl"),
        "repeat_gap": 100 * widest_gap_for_one_seed(repeats),
        "ppp_gap": ours("cope", "split_mnist") - ours("cope", "split_mnist", **ablated),
        "published_ppp_gap": whole - without,
        "cifar_mean": statistics.fmean(mine for mine, _ in cifar),
        "published_cifar_mean": statistics.fmean(theirs for _, theirs in cifar),
        "widest_gap": max(abs(mine - theirs) for mine, theirs in cifar),
    }
    return {name: f"{value:.1f}" for name, value in figures.items()}


def provenance(recorded: Recorded) -> dict[str, str]:
    runs = [run for cell in recorded.used for run in cell.runs.values()]
    machines = {f"{run['hardware']['cpu']} ({run['hardware']['instructions']})" for run in runs}
    cheaper = {
        f"`{cell.learner}` has `{spell(cell.settings, cuts)}`"
        for cell in recorded.used
        if (cuts := recorded.cuts(cell))
    }
    files = sorted({run["file"] for run in runs})
    return {
        "machines": ", ".join(sorted(machines)),
        "threads": " or ".join(sorted({str(run["hardware"]["threads"]) for run in runs})),
        "torch": " or ".join(sorted({run["versions"]["torch"] for run in runs})),
        "files": ", ".join(f"[{name}](../../benchmarks/results/{name}.json)" for name in files),
        "cheaper": ", and ".join(sorted(cheaper)),
    }


def page() -> str:
    recorded = Recorded()
    long_runs = {
        (data, learner): None
        for data in ("mnist", "cifar")
        for learner in ("ens", "ensgen", "ensgendel", "gdm", "clogan")
    }
    parts = {
        "balanced": balanced(recorded),
        "against_cope": against_cope(recorded),
        "icarl_mnist": icarl_with_constant_last_task(recorded, "split_mnist"),
        "icarl_cifar10": icarl_with_constant_last_task(recorded, "split_cifar10"),
        "imbalanced": curves(recorded, "imbalanced_table", "imbalanced", "scenario__long_task", IMBALANCED),
        "buffers": curves(recorded, "buffer_curves", "split", "learner__memory_size", OVER_BUFFER_SIZES),
        "momentum": momentum(recorded),
        "ppp": ppp(recorded),
        "table_3": drift(recorded, paper.KINDS[:4], paper.TABLE_3),
        "table_4": drift(recorded, paper.KINDS, paper.TABLE_4),
        "authors_order": add_in_authors_order(recorded),
        "long": drift(recorded, ("add5", "exp5", "sep5", "inc4"), long_runs),
    }
    template = Template((HERE / "results_page.md").read_text(encoding="utf-8"))
    return template.substitute(parts | verdicts(recorded), **provenance(recorded))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
