"""`python -m cl_lightning.cli._rank RUN`: one of the processes that a run on several devices starts."""

import sys

from cl_lightning.cli import exit_on_user_error
from cl_lightning.reporting import RunFolder
from cl_lightning.runs._job import Job, quiet_lightning

if __name__ == "__main__":
    run = RunFolder(sys.argv[1])
    with exit_on_user_error(), quiet_lightning():
        Job(run, run.read_config()).train()
