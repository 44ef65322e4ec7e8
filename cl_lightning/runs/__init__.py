"""Training into a run folder, and all that can be done with one."""

from cl_lightning.runs.run import Run

__all__ = ["Run"]
