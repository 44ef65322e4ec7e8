"""Training into a run folder, and all that can be done with one."""

from typing import TYPE_CHECKING

from cl_lightning._lazy import lazy_exports

if TYPE_CHECKING:
    from cl_lightning.runs._gate import check_gate
    from cl_lightning.runs._job import Job, quiet_lightning, run_in
    from cl_lightning.runs._own_code import fingerprint
    from cl_lightning.runs._report import report
    from cl_lightning.runs.run import Run

__all__ = ["Job", "Run", "check_gate", "fingerprint", "quiet_lightning", "report", "run_in"]

# A classifier's commands need neither Hydra nor Lightning.
__getattr__ = lazy_exports(
    __name__,
    {
        "Job": "._job",
        "Run": ".run",
        "check_gate": "._gate",
        "fingerprint": "._own_code",
        "quiet_lightning": "._job",
        "report": "._report",
        "run_in": "._job",
    },
)
