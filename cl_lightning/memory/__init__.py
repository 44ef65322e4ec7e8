"""Replay memories."""

from cl_lightning.memory.replay import ClassBalancedMemory, ReplayMemory, ReservoirMemory

__all__ = ["ClassBalancedMemory", "ReplayMemory", "ReservoirMemory"]
