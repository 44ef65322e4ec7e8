"""Run folders, and the summaries, tables and plots made from them."""

from cl_lightning.reporting.run_folder import RunFolder

__all__ = ["RunFolder"]
