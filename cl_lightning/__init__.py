"""Classifiers that keep learning, on PyTorch Lightning."""

from typing import TYPE_CHECKING

from cl_lightning._lazy import lazy_exports
from cl_lightning.errors import UserError

if TYPE_CHECKING:
    from pytorch_lightning import Trainer

    from cl_lightning.estimator import Classifier
    from cl_lightning.runs import Run, report

__version__ = "0.2.0"
__all__ = ["Classifier", "Run", "Trainer", "UserError", "report"]

# Lightning takes seconds to import, and `--help` should not wait for it.
__getattr__ = lazy_exports(
    __name__,
    {"Classifier": ".estimator", "Run": ".runs", "Trainer": "pytorch_lightning", "report": ".runs"},
)
