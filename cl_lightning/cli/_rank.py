"""One of the processes that a run on several devices starts. It reads its config from standard input."""

import pickle
import sys

from cl_lightning.cli import exit_on_user_error
from cl_lightning.reporting import RunFolder
from cl_lightning.runs import Job, quiet_lightning

if __name__ == "__main__":
    with exit_on_user_error(), quiet_lightning():
        Job(RunFolder(sys.argv[1]), pickle.load(sys.stdin.buffer)).train()
