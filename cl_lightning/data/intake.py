"""What the readers of users' folders and tables have in common."""

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cl_lightning.data.source import LazyInputs
from cl_lightning.errors import DataWarning, UserError

MAX_LABELS = 2_000
_NAMED = 5
_PLAUSIBLE_LABELS = 20  # so many are never taken for ids or measurements


@dataclass(frozen=True, eq=False)
class Intake:
    """A user's samples in the order of the stream, with an entry in each array for each of them."""

    inputs: LazyInputs
    hashes: np.ndarray
    """Of the content alone, as uint64: not of the label, the name or the place."""
    labels: np.ndarray
    """Indices into `label_names`."""
    label_names: list[str]
    tasks: np.ndarray
    """Indices into `task_names`, which are in the order of learning."""
    task_names: list[str]
    schema: dict[str, Any] = field(default_factory=dict)
    times: np.ndarray | None = None
    """If given, the samples are learned in this order."""


class BadSamples:
    """Stops at the first bad sample, or else counts them. `option` is how the user asks for the latter."""

    def __init__(self, skip: bool, option: str | None = "scenario.skip_bad=true") -> None:
        self.count = 0
        self.examples: list[str] = []
        self._skip, self._option = skip, option

    def add(self, problem: str, fix: str = "Mend it") -> None:
        if not self._skip:
            otherwise = f", or skip and count such samples with {self._option}" if self._option else ""
            raise UserError(f"{problem}. {fix}{otherwise}.")
        self.count += 1
        if len(self.examples) < _NAMED:
            self.examples.append(problem)

    def report(self) -> None:
        if self.count:
            more = "; ..." if self.count > len(self.examples) else ""
            warn(f"Skipped {counted(self.count, 'bad sample')}: {'; '.join(self.examples)}{more}.")


def warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)


def option(keys: str, name: str) -> str:
    """An option as the user types it after `keys`: scenario.date_order, or --date-order."""
    return keys + (name.replace("_", "-") if keys == "--" else name)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[Any], most: int = _NAMED) -> str:
    quoted = [repr(name if len(str(name)) <= 60 else f"{name[:57]}...") for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def composed(text: str) -> str:
    """One spelling for text that looks the same: macOS writes é as two characters."""
    return unicodedata.normalize("NFC", text)


def loosely(text: str) -> str:
    """A key under which names that differ only in case or spaces are equal."""
    return "".join(composed(text).casefold().split())


def natural_key(name: str) -> tuple[list[Any], str]:
    """Sorts day2 before day10."""
    parts = re.split(r"(\d{1,99})", composed(name).casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def check_label_count(count: int, limit: int | None, where: str, keys: str = "scenario.") -> None:
    if count > (limit or MAX_LABELS):
        raise UserError(
            f"{where} has more than {limit or MAX_LABELS:,} distinct labels, as ids or measurements would. "
            f"Give each sample a class, or raise {option(keys, 'max_labels')} if they are classes."
        )


def check_labels_are_classes(labels: Sequence[str], rows: int, where: str, keys: str = "scenario.") -> None:
    """Refuse the distinct `labels` of so many `rows` if they look like ids or measurements."""
    fractions = sum(bool(re.fullmatch(r"[-+]?\d*[.,]\d*[1-9]\d*(e.*)?", label)) for label in labels)
    if len(labels) > _PLAUSIBLE_LABELS and (2 * len(labels) > rows or 2 * fractions > len(labels)):
        raise UserError(
            f"{where} has {len(labels):,} distinct values in {rows:,} rows, such as {listed(labels[:3])}, as "
            f"ids or measurements would. Name a column of classes, or set {option(keys, 'max_labels')} if "
            "these are classes."
        )


def warn_of_lookalikes(labels: Sequence[str], known: Sequence[str]) -> None:
    """Warn of new `labels` that differ only in case, spaces or ".0" from each other or from `known` ones."""
    groups = defaultdict(list)
    for label in dict.fromkeys([*known, *labels]):
        groups[re.sub(r"^(-?\d+)[.,]0+$", r"\1", loosely(label))].append(label)
    for group in groups.values():
        if len(group) > 1 and not set(group) <= set(known):
            how = "case or spaces" if len(set(map(loosely, group))) == 1 else "a fraction of zero"
            warn(
                f"The labels {listed(group)} differ only in {how}, and are learned as different "
                "labels. If they are one, spell them alike."
            )
