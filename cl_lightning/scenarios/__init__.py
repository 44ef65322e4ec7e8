"""Scenarios: lists of tasks, each turned into one stream of batches."""

from cl_lightning.scenarios.base import Scenario
from cl_lightning.scenarios.builtin import CustomScenario, ImbalancedScenario, SplitScenario
from cl_lightning.scenarios.task import Task, TaskPlan

__all__ = ["CustomScenario", "ImbalancedScenario", "Scenario", "SplitScenario", "Task", "TaskPlan"]
