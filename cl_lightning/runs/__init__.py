"""Training into a run folder, and all that can be done with one."""

from typing import TYPE_CHECKING

from cl_lightning._lazy import lazy_exports

if TYPE_CHECKING:
    from cl_lightning.runs.run import Run

__all__ = ["Run"]
__getattr__ = lazy_exports(__name__, {"Run": ".run"})  # a classifier's commands do not need its Hydra
