"""The Evaluator, and the metrics that it reports."""

from cl_lightning.evaluation import metrics
from cl_lightning.evaluation.confusion import SubclassConfusion
from cl_lightning.evaluation.evaluator import Evaluator

__all__ = ["Evaluator", "SubclassConfusion", "metrics"]
