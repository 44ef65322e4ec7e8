"""Scenarios: lists of tasks, each turned into one stream of batches."""

from cl_lightning.scenarios.base import Scenario
from cl_lightning.scenarios.builtin import CustomScenario, ImbalancedScenario, SplitScenario
from cl_lightning.scenarios.folder import FolderScenario
from cl_lightning.scenarios.table import TableScenario
from cl_lightning.scenarios.task import Task, TaskPlan

__all__ = [
    "CustomScenario",
    "FolderScenario",
    "ImbalancedScenario",
    "Scenario",
    "SplitScenario",
    "TableScenario",
    "Task",
    "TaskPlan",
]
