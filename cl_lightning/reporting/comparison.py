"""Runs gathered into cells: those that differ in nothing but the seed."""

import json
import math
import statistics
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cl_lightning._arguments import flatten
from cl_lightning.migrations import NEWER_SETTINGS

Results = dict[str, Any]
"""The contents of a run's `results.json`."""

HISTORY = "history"
"""The key under which a run's results may carry the rows of its metrics.csv."""

_STREAM_PREFIXES = ("scenario", "evaluator", "fingerprint", "stopped_at_step", "init_from")
_IID_REFERENCES = ("iid_online", "iid_offline")
_IN_ORDER = {"scenario.iid": False, "scenario.epochs": 1}

_Marks = dict[Hashable, str]
"""Fingerprints: under a seed that of its stream, and under their names those that hold for all seeds."""


@dataclass(eq=False)
class Cell:
    """One setting, with one run for each seed."""

    settings: dict[str, Any]
    """Under dotted keys, with the names of the choices under "learner" and "scenario"."""
    runs: dict[int, Results] = field(default_factory=dict)
    repeats: int = 0
    """How many runs were left out because the cell already had their seed."""
    marks: _Marks = field(default_factory=dict)

    @property
    def learner(self) -> str:
        return self.settings["learner"]

    @property
    def scenario(self) -> str:
        return self.settings["scenario"]

    @property
    def stream(self) -> str:
        """Equal for cells whose runs, seed for seed, saw the same stream and were scored alike."""
        return json.dumps(self.stream_settings, sort_keys=True)

    @property
    def stream_settings(self) -> dict[str, Any]:
        """The iid references reorder the stream by their nature, and stay comparable with those on it."""
        # A key that is null equals one that a run of an earlier release does not have.
        given = {key: value for key, value in self.settings.items() if value is not None}
        shared = {key: value for key, value in given.items() if key.startswith(_STREAM_PREFIXES)}
        return shared | (_IN_ORDER if self.is_reference else {})

    @property
    def is_reference(self) -> bool:
        """Whether the learner sees all tasks shuffled together, as an upper bound and not as a rival."""
        return self.learner in _IID_REFERENCES

    def values(self, metric: str) -> list[float | None]:
        return [figure_of(run, metric) for run in self.runs.values()]

    def mean(self, metric: str) -> float | None:
        """None unless every seed has the figure."""
        values: list[Any] = self.values(metric)
        return None if None in values else statistics.fmean(values)

    def spread(self, metric: str) -> float | None:
        """The sample standard deviation over seeds; None unless there are several and all have the figure."""
        values: list[Any] = self.values(metric)
        return None if None in values or len(values) < 2 else statistics.stdev(values)


class Difference(NamedTuple):
    pairs: int
    mean: float
    half_width: float | None
    """Of the 95% interval; None for a single pair."""


def figure_of(run: Results, metric: str) -> float | None:
    """The number under a key of the results, or under a dotted one such as `event_counts.uncover`."""
    group, _, name = metric.partition(".")
    value = run.get(metric, run[group].get(name) if isinstance(run.get(group), dict) else None)
    return value if isinstance(value, int | float) else None


def gather(runs: Iterable[Results]) -> list[Cell]:
    """The cells, ordered by scenario, learner and then settings. A seed counts once.

    Where runs of equal settings saw other data or were scored by other code, a setting "fingerprint" is added
    that keeps them apart.
    """
    alike: dict[str, list[Cell]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run["seed"]):
        settings, marks = _settings(run), _marks(run)
        siblings = alike[json.dumps(settings, sort_keys=True)]
        if (cell := next((each for each in siblings if _agree(each.marks, marks)), None)) is None:
            siblings.append(cell := Cell(settings))
        cell.marks.update(marks)
        cell.repeats += run["seed"] in cell.runs
        cell.runs.setdefault(run["seed"], run)
    cells = [cell for siblings in alike.values() for cell in siblings]
    for group in grouped(cells, lambda cell: cell.stream):
        _tell_editions_apart(group)
    return sorted(cells, key=_order)


def _marks(run: Results) -> _Marks:
    return {
        run["seed"] if key == "stream" else key: mark for key, mark in run.get("fingerprints", {}).items()
    }


def _agree(some: _Marks, others: _Marks) -> bool:
    return all(others.get(key, mark) == mark for key, mark in some.items())


def _tell_editions_apart(cells: Sequence[Cell]) -> None:
    """For cells whose settings promise one stream."""
    editions: list[tuple[_Marks, list[Cell]]] = []
    for cell in cells:
        if (edition := next((each for each in editions if _agree(each[0], cell.marks)), None)) is None:
            editions.append(edition := ({}, []))
        edition[0].update(cell.marks)
        edition[1].append(cell)
    for marks, members in editions if len(editions) > 1 else ():
        name = f"{zlib.crc32(' '.join(sorted(marks.values())).encode()):08x}"
        for cell in members:
            cell.settings["fingerprint"] = name


def grouped(cells: Iterable[Cell], key: Callable[[Cell], Hashable]) -> list[list[Cell]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[key(cell)].append(cell)
    return list(groups.values())


def varying_keys(cells: Sequence[Cell]) -> list[str]:
    keys = dict.fromkeys(key for cell in cells for key in cell.settings)
    first = cells[0].settings
    return [key for key in keys if any(cell.settings.get(key, ...) != first.get(key, ...) for cell in cells)]


def telling_keys(cells: Sequence[Cell]) -> dict[Cell, list[str]]:
    """The keys that tell each cell from its learner's other cells and its scenario's other streams."""
    keys: dict[Cell, list[str]] = {}
    for group in grouped(cells, lambda cell: cell.scenario):
        of_stream = varying_keys([Cell(cell.stream_settings) for cell in group])
        for alike in grouped(group, lambda cell: cell.learner):
            telling = list(dict.fromkeys([*of_stream, *varying_keys(alike)]))
            keys.update((cell, telling) for cell in alike)
    return keys


def paired_difference(cell: Cell, baseline: Cell, metric: str) -> Difference | None:
    """`cell` less `baseline` over the seeds that both have, with Student's t interval."""
    from scipy.stats import t

    shared = [seed for seed in cell.runs if seed in baseline.runs]
    pairs = [(figure_of(cell.runs[seed], metric), figure_of(baseline.runs[seed], metric)) for seed in shared]
    gaps = [ours - theirs for ours, theirs in pairs if ours is not None and theirs is not None]
    if len(gaps) < 2:
        return Difference(1, gaps[0], None) if gaps else None
    error = statistics.stdev(gaps) / math.sqrt(len(gaps))
    return Difference(len(gaps), statistics.fmean(gaps), float(t.ppf(0.975, len(gaps) - 1)) * error)


def baselines(cells: Sequence[Cell], learner: str | None, metric: str = "accuracy") -> dict[Cell, Cell]:
    """What each cell is compared with: the most similar cell of `learner` on the same stream.

    Among equally similar ones it is the highest in `metric`, so that a tie flatters nobody. By default
    `learner` is cope, or the stream's first learner. Its own cells are compared with the first of them.
    """
    chosen = {}
    for group in grouped(cells, lambda cell: cell.stream):
        present = [cell.learner for cell in group]
        name = learner or ("cope" if "cope" in present else present[0])
        candidates = [cell for cell in group if cell.learner == name]
        for cell in group if candidates else ():
            distances = [
                (len(varying_keys([cell, other])), -(other.mean(metric) or 0)) for other in candidates
            ]
            nearest = candidates[0 if cell.learner == name else distances.index(min(distances))]
            if nearest is not cell:
                chosen[cell] = nearest
    return chosen


def _settings(run: Results) -> dict[str, Any]:
    settings = {key: value for key, value in flatten(run["settings"]).items() if not key.endswith("._name_")}
    settings.pop("trainer.max_steps", None)  # what counts is where the run stopped
    return {
        **NEWER_SETTINGS,
        **settings,
        "trainer.precision": run.get("precision"),  # as Lightning spells it: 32 is 32-true
        "learner": run["learner"],
        "scenario": run["scenario"],
        "stopped_at_step": None if run["finished"] else run["steps"],
        "version": run["versions"]["cl_lightning"],
        **{key: value for key, value in run["versions"].items() if key == "own_code"},
    }


def _order(cell: Cell) -> list[Any]:
    def sortable(value: Any) -> tuple[float, str]:
        return (value, "") if isinstance(value, int | float) else (-math.inf, str(value))

    return [
        cell.scenario,
        cell.learner,
        [(key, sortable(cell.settings[key])) for key in sorted(cell.settings)],
    ]
