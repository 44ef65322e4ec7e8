"""Replay memories."""

from cl_lightning.memory.exemplars import Exemplars
from cl_lightning.memory.replay import ClassBalancedMemory, ReplayMemory, ReservoirMemory

__all__ = ["ClassBalancedMemory", "Exemplars", "ReplayMemory", "ReservoirMemory"]
