"""The ledger as a learner."""

from cl_lightning.learners.ledger._learner import LedgerLearner

__all__ = ["LedgerLearner"]
