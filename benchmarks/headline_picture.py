"""Draw the README's picture, of a real `Classifier`: `python benchmarks/headline_picture.py [FILE]`."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from cl_lightning import Classifier

PICTURE = Path(__file__).parent.parent / "docs" / "images" / "headline.png"
COLOURS = {"billing": "#0072b2", "login": "#009e73", "refund": "#e69f00"}
CENTRES = {"invoices": (-2.4, 1.2), "refunds": (-1.2, -1.6), "passwords": (2.2, 0.2)}
GRID = np.stack(np.meshgrid(np.linspace(-4.5, 4.5, 150), np.linspace(-3.5, 3.2, 110)), axis=-1)


def show(axes, model: Classifier, points: np.ndarray, title: str) -> None:
    """The model's answers as the background, and its stored samples under their present labels."""
    answers = [list(COLOURS).index(label) for label in model.predict(GRID.reshape(-1, 2))]
    colours = ListedColormap(list(COLOURS.values()))
    regions = np.reshape(answers, GRID.shape[:2])
    axes.pcolormesh(*GRID.transpose(2, 0, 1), regions, cmap=colours, vmin=0, vmax=2, alpha=0.15)
    for label, stored in model.samples_.groupby("label"):
        axes.scatter(*points[stored["id"]].T, s=12, color=COLOURS[label], label=label)
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize=10)


def draw() -> Figure:
    generator = np.random.default_rng(0)
    monday = np.concatenate([generator.normal(centre, 0.55, (70, 2)) for centre in CENTRES.values()])
    tuesday = generator.normal(CENTRES["refunds"], 0.55, (25, 2))
    points = np.concatenate([monday, tuesday])
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    first, second, third = figure.subplots(1, 3)

    model = Classifier().fit(monday, ["billing"] * 140 + ["login"] * 70, ids=range(len(monday)))
    show(first, model, points, "Monday: refunds are filed under billing")
    show(second, model, points, f"Tuesday: {len(tuesday)} samples bring the label refund")
    second.scatter(*tuesday.T, s=45, marker="*", color=COLOURS["refund"], edgecolor="black", linewidth=0.4)
    model.partial_fit(tuesday, ["refund"] * len(tuesday), ids=range(len(monday), len(points)))
    show(third, model, points, f"The model relabels {model.revisions_['samples'].sum()} stored samples")
    third.legend(loc="lower right", frameon=False)
    return figure


if __name__ == "__main__":
    draw().savefig(sys.argv[1] if len(sys.argv) > 1 else PICTURE, dpi=110)
