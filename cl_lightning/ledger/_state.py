"""All that a ledger knows, as one value that an update replaces whole."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cl_lightning.ledger._calibration import Calibration
from cl_lightning.ledger._journal import Journal
from cl_lightning.ledger._rows import Rows
from cl_lightning.ledger._settings import Settings, choose_settings, has_moved_on
from cl_lightning.ledger._store import Store

_MOST_EARLIER = 8


class Earlier(NamedTuple):
    """What an update replaced, so that undoing it gives back the very same probabilities."""

    update: int
    settings: Settings | None
    calibration: Calibration | None


def _no_rows() -> Store:
    return Store.of(Rows(numbers=np.empty((0, 1))), np.empty(0, object), np.empty(0, np.int32), 0, 0)


@dataclass(frozen=True, eq=False)
class State:
    store: Store = field(default_factory=_no_rows)
    journal: Journal = field(default_factory=Journal)
    names: tuple[Any, ...] = ()
    """The labels, by code; None for one that was forgotten with its last sample."""
    next_serial: int = 0
    has_own_ids: bool = False
    settings: Settings | None = None
    """None while no rows are stored."""
    calibration: Calibration | None = None
    """None until a snapshot needs it."""
    earlier: tuple[Earlier, ...] = ()

    def with_labels(self, labels: list[Any]) -> tuple["State", np.ndarray]:
        """With a code for each of these labels, and those codes."""
        codes = {name: code for code, name in enumerate(self.names)}
        new = [label for label in dict.fromkeys(labels) if label not in codes]
        codes.update({label: len(self.names) + place for place, label in enumerate(new)})
        state = replace(self, names=(*self.names, *new))
        return state, np.fromiter(map(codes.__getitem__, labels), np.int32, len(labels))

    def with_fitting_settings(self, seed: int, *, novel: bool = False, removal: bool = False) -> "State":
        """With new settings if the rows have doubled since they were chosen, or half of those have gone.

        Args:
            seed: Of the random features.
            novel: Whether rows have come that hold something which the inputs overlook.
            removal: Whether the user has removed rows. A quarter is then enough.
        """
        store, settings = self.store, self.settings
        if not len(store.slots):
            settings = None
        elif settings is None or has_moved_on(store, settings.chosen_at, 1.0, lost=0.25 if removal else 0.5):
            settings = choose_settings(store, seed, None if novel or removal else settings)
        elif novel or removal:
            inputs = settings.inputs.following(store.rows, store.live)
            settings = settings if inputs is settings.inputs else replace(settings, inputs=inputs)
        return self if settings is self.settings else replace(self, settings=settings, calibration=None)

    def remembering(self, before: "State") -> "State":
        """With a note of the settings and the calibration that the latest update has replaced."""
        if self.settings is before.settings and self.calibration is before.calibration:
            return self
        replaced = Earlier(len(self.journal.updates), before.settings, before.calibration)
        return replace(self, earlier=(*self.earlier, replaced)[-_MOST_EARLIER:])
