"""The framework that every learner stands on."""

from cl_lightning.learners.base.learner import Learner, Step

__all__ = ["Learner", "Step"]
