"""GDM (Parisi et al., 2018): growing dual-memory networks."""

from cl_lightning.learners.gdm._dual_memory import GDM

__all__ = ["GDM"]
