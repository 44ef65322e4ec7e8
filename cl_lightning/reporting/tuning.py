"""Choosing among settings: by which figure, and never on the data that are reported."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cl_lightning.errors import UserError
from cl_lightning.reporting.comparison import Cell, Results, figure_of, gather, grouped, varying_keys
from cl_lightning.reporting.tables import COSTS, METRICS, PREQUENTIAL, spell, with_direction
from cl_lightning.reporting.text import percent


@dataclass(frozen=True)
class Objective:
    key: str
    lower_is_better: bool
    spares_test_data: bool
    """Whether it comes from a validation split or a prefix of the stream, so that it may be tuned on."""

    @classmethod
    def of(cls, metric: Any, settings: Mapping[str, Any]) -> "Objective":
        """`metric` is the key `objective`; `settings` has a run's sections "scenario" and "evaluator"."""
        scenario, on_validation = settings["scenario"], settings["evaluator"]["split"] == "validation"
        has_split, has_prefix = bool(scenario.get("validation")), bool(scenario.get("prefix"))
        usual = "validation_accuracy" if has_split else "prequential_accuracy"
        key, lower_is_better = with_direction(str(metric or usual))
        if key in PREQUENTIAL:
            spares = has_prefix
        elif key in METRICS:
            spares = has_split and (on_validation or key == "validation_accuracy")
        else:
            spares = key in COSTS or on_validation or has_prefix
        return cls(key, lower_is_better, spares)

    def check_spares_test_data(self) -> None:
        if not self.spares_test_data:
            raise UserError(
                "A search must not tune on the test data. For held-out figures, set scenario.validation=0.1 "
                "and evaluator.split=validation; for prequential ones, set scenario.prefix."
            )

    def value(self, results: Results) -> float | None:
        return figure_of(results, self.key)

    def describe(self, value: float) -> str:
        return f"{self.key.replace('_', ' ')} of {percent(value) if self.key in METRICS else f'{value:.4g}'}"

    def best(self, cells: Sequence[Cell]) -> Cell | None:
        """By the mean over seeds."""
        means = {cell: mean for cell in cells if (mean := cell.mean(self.key)) is not None}
        return (min if self.lower_is_better else max)(means, key=means.__getitem__, default=None)


def contests(runs: Iterable[Results], metric: str | None) -> list[tuple[Objective, list[Cell]]]:
    """The settings of each learner on each stream, and what decides: `metric`, or else the runs' own."""
    found = []
    for cells in grouped(gather(runs), lambda cell: (cell.learner, cell.scenario, cell.stream)):
        run = next(iter(cells[0].runs.values()))
        found.append((Objective.of(metric or run.get("objective"), run["settings"]), cells))
    return found


def winners(runs: Iterable[Results], metric: str | None) -> list[str]:
    """A line for each learner and stream on which several settings were tuned."""
    lines = []
    for objective, cells in contests(runs, metric):
        if len(cells) > 1 and objective.spares_test_data and (best := objective.best(cells)):
            score = objective.describe(best.mean(objective.key) or 0)
            setting = spell(best.settings, varying_keys(cells))
            lines.append(f"The best {best.learner} on {best.scenario} has a {score}: {setting}")
    return lines
