"""Test-then-train figures, kept up sample by sample in constant memory."""

from collections import Counter, deque
from collections.abc import Iterable
from typing import Any

from cl_lightning.contract import Label
from cl_lightning.evaluation import metrics

UNDEFINED: dict[str, float | None] = dict.fromkeys(
    [
        "prequential_accuracy",
        "repeat_last_label_accuracy",
        "windowed_accuracy",
        "windowed_repeat_accuracy",
        "fading_accuracy",
        "kappa",
        "kappa_temporal",
    ]
)
_COUNTS = ("arrived", "tried", "right", "repeats", "faded_right", "faded_tried", "only_accuracy")


class Prequential:
    """Scores answers that were given before their labels were known.

    The no-change baseline repeats the latest label that has arrived, whatever the learner's batches are.
    """

    def __init__(self, window: int, fading: float, delay: int, warm_up: int) -> None:
        self._fading, self._warm_up = fading, warm_up
        self.arrived = self.tried = self.right = self.repeats = 0
        self.faded_right = self.faded_tried = 0.0
        self.only_accuracy = False
        """Whether the counts began in a checkpoint that kept no others."""
        self._labels: Counter[Label] = Counter()
        self._answers: Counter[Label | None] = Counter()
        self._recent_right: deque[bool] = deque(maxlen=window)
        self._recent_repeats: deque[bool] = deque(maxlen=window)
        self._on_the_way: deque[Label | None] = deque([None] * (delay + 1), maxlen=delay + 1)

    def add(self, answers: Iterable[Label | None], labels: Iterable[Label], is_new: Iterable[bool]) -> None:
        """Samples that are not new have been trained on, and only pass their label to the baseline."""
        for answer, label, new in zip(answers, labels, is_new, strict=True):
            self.arrived += 1
            if new and self.arrived > self._warm_up:
                self._score(answer, label)
            self._on_the_way.append(label)

    def _score(self, answer: Label | None, label: Label) -> None:
        right, repeats = answer == label, self._on_the_way[0] == label
        self.tried += 1
        self.right += right
        self.repeats += repeats
        self.faded_right = self._fading * self.faded_right + right
        self.faded_tried = self._fading * self.faded_tried + 1
        self._labels[label] += 1
        self._answers[answer] += 1
        self._recent_right.append(right)
        self._recent_repeats.append(repeats)

    def figures(self) -> dict[str, float | None]:
        if not self.tried:
            return UNDEFINED
        accuracy, no_change = self.right / self.tried, self.repeats / self.tried
        if self.only_accuracy:
            return {**UNDEFINED, "prequential_accuracy": accuracy}
        return {
            "prequential_accuracy": accuracy,
            "repeat_last_label_accuracy": no_change,
            "windowed_accuracy": sum(self._recent_right) / len(self._recent_right),
            "windowed_repeat_accuracy": sum(self._recent_repeats) / len(self._recent_repeats),
            "fading_accuracy": self.faded_right / self.faded_tried,
            "kappa": metrics.kappa(accuracy, metrics.chance_agreement(self._labels, self._answers)),
            "kappa_temporal": metrics.kappa(accuracy, no_change),
        }

    def state(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in _COUNTS},
            "tallies": [dict(self._labels), dict(self._answers)],
            "queues": [list(self._recent_right), list(self._recent_repeats), list(self._on_the_way)],
        }

    def load_state(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _COUNTS})
        self._labels, self._answers = map(Counter, state["tallies"])
        queues: tuple[deque[Any], ...] = self._recent_right, self._recent_repeats, self._on_the_way
        for queue, saved in zip(queues, state["queues"], strict=True):
            queue.extend(saved)
