"""Checkpoint writing, signals, seeds, and agreement between ranks."""

from typing import TYPE_CHECKING

from cl_lightning._lazy import lazy_exports

if TYPE_CHECKING:
    from cl_lightning.runtime.checkpointer import Checkpointer
    from cl_lightning.runtime.signals import Interrupted

__all__ = ["Checkpointer", "Interrupted"]
__getattr__ = lazy_exports(__name__, {"Checkpointer": ".checkpointer", "Interrupted": ".signals"})
