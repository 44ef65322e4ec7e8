"""Run folders, and the summaries, tables and plots made from them."""

from typing import TYPE_CHECKING

from cl_lightning._lazy import lazy_exports
from cl_lightning.reporting.run_folder import RunFolder

if TYPE_CHECKING:
    from cl_lightning.reporting._report import Report, sweep_table

__all__ = ["Report", "RunFolder", "sweep_table"]

# A run should not wait for pandas.
__getattr__ = lazy_exports(__name__, {"Report": "._report", "sweep_table": "._report"})
