"""What a `Classifier` has learned."""

from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cl_lightning.estimator._encoding import Encoding
from cl_lightning.estimator._labels import sorted_classes
from cl_lightning.ledger import Ledger, Rows, Snapshot, Update


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model between updates. Each update makes a new one, so a thread that holds one sees no change."""

    encoding: Encoding
    ledger: Ledger
    snapshot: Snapshot
    times: dict[int, str]
    """When each update was made, by its number."""
    reading: dict[str, Any]
    """How the commands read earlier files: the columns of labels and ids, and the like."""

    @classmethod
    def after_update(
        cls,
        update: Update,
        encoding: Encoding,
        ledger: Ledger,
        times: dict[int, str] | None = None,
        reading: dict[str, Any] | None = None,
    ) -> "Fitted":
        snapshot, times = ledger.snapshot(), {} if times is None else times
        times[update.number] = datetime.now(timezone.utc).isoformat(timespec="seconds")
        return cls(encoding, ledger, snapshot, times, reading or {})

    @property
    def classes(self) -> np.ndarray:
        return self._sorted[0]

    @property
    def order(self) -> list[int]:
        """For each entry of `classes`, its column in the snapshot's scores."""
        return self._sorted[1]

    def probabilities(self, rows: Rows) -> np.ndarray:
        """A column for each entry of `classes`."""
        return self.snapshot.probabilities(rows)[:, self.order]

    def answers(self, rows: Rows) -> np.ndarray:
        return self.classes[self.probabilities(rows).argmax(1)]

    def time_of(self, update: int) -> str:
        """To the minute, in UTC."""
        return self.times.get(update, "")[:16].replace("T", " ")

    def samples(self, positions: Any = slice(None)) -> pd.DataFrame:
        stored = self.snapshot
        columns = (stored.ids, stored.labels, stored.given_labels, stored.updates, stored.notes)
        names = ("id", "label", "given_label", "update", "input")
        frame = pd.DataFrame({name: column[positions] for name, column in zip(names, columns, strict=True)})
        return frame.infer_objects()

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, list[int]]:
        return sorted_classes(self.snapshot.classes)
