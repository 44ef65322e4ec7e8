"""Ensembles that keep one wrap for each label, and unlearn labels that were revised."""

from cl_lightning.learners.ensemble.controller import Ensemble, TaskSamples
from cl_lightning.learners.ensemble.ensgendel import Ensgendel
from cl_lightning.learners.ensemble.plus import EnsgendelPlus

__all__ = ["Ensemble", "Ensgendel", "EnsgendelPlus", "TaskSamples"]
