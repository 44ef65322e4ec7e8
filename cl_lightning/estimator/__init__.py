"""The ledger as a scikit-learn classifier, and the folder that it is saved in. Lightning is not imported."""

from typing import TYPE_CHECKING

from cl_lightning._lazy import lazy_exports

if TYPE_CHECKING:
    from cl_lightning.estimator._classifier import Classifier

__all__ = ["Classifier"]
__getattr__ = lazy_exports(__name__, {"Classifier": "._classifier"})
