"""Draw the README's picture from the recorded results: `python benchmarks/headline_picture.py`."""

from matplotlib.figure import Figure
from recorded import HERE, Recorded

PICTURE = HERE.parent / "docs" / "images" / "headline.png"
COLOURS = {
    "reservoir": "#c4c4c4",
    "cope": "#7f7f7f",
    "slda": "#009e73",
    "cope_uncover": "#56b4e9",
    "ensgendel_plus": "#0072b2",
}
PANELS = [
    (
        "New classes arrive",
        "mean_task_accuracy",
        ["reservoir", "cope", "slda"],
        ["split_mnist", "split_cifar10", "split_cifar100"],
    ),
    (
        "Labels get revised",
        "mean_subclass_accuracy",
        ["cope", "cope_uncover", "ensgendel_plus"],
        ["sep5_mnist", "moving_mnist", "moving_cifar"],
    ),
]


def draw(recorded: Recorded) -> Figure:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for axes, (title, metric, learners, scenarios) in zip(figure.subplots(1, 2), PANELS, strict=True):
        for place, learner in enumerate(learners):
            heights = [100 * recorded.find(learner, scenario).mean(metric) for scenario in scenarios]
            positions = [group + 0.28 * (place - 1) for group in range(len(scenarios))]
            bars = axes.bar(positions, heights, 0.26, color=COLOURS[learner], label=learner)
            axes.bar_label(bars, fmt="%.0f", padding=2)
        axes.set(title=title, ylabel="Final test accuracy, %", ylim=(0, 108))
        axes.set_xticks(range(len(scenarios)), scenarios)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=3, frameon=False)
    return figure


if __name__ == "__main__":
    draw(Recorded()).savefig(PICTURE, dpi=110)
