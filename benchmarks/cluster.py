"""Train on two "nodes" with real processes: under our own launcher, torchrun, srun, sbatch and submitit.

sudo python benchmarks/cluster.py [CASE ...]

Needs Linux, and Debian's slurm-wlm, munge and iproute2. Everything runs on CPUs, in a network namespace that
has only a loopback device. Each case asserts its outcome, and a run of all cases is recorded.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

if __name__ == "__main__" and "CL_LIGHTNING_IN_NAMESPACE" not in os.environ:
    # With 127.0.0.1 alone, the C library tells Slurm that there is no IPv4.
    script = 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && exec "$@"'
    os.environ.update(CL_LIGHTNING_IN_NAMESPACE="1", OMP_NUM_THREADS="1")
    os.execvp("unshare", ["unshare", "--net", "sh", "-c", script, "sh", sys.executable, *sys.argv])

from local_slurm import local_slurm, output_of, wait_until
from timing import save

from cl_lightning import Run
from cl_lightning.runtime.checkpoints import read_checkpoint
from cl_lightning.testing import assert_same_state

OURS = [sys.executable, "-m", "cl_lightning"]
SMALL = ["learner.hidden_sizes=[16]", "trainer.precision=64"]
TWO_NODES = [*SMALL, "trainer=ddp_cpu", "trainer.devices=1", "trainer.num_nodes=2"]
SLOWLY = "+trainer.callbacks=[{_target_:slowly.FirstAttempt}]"
SLOWLY_SOURCE = '''
import os, time
from pytorch_lightning import Callback

class FirstAttempt(Callback):
    """Leaves time for a signal after the first task, and notes where a later attempt begins."""

    def on_train_start(self, trainer, learner):
        with open(f"{trainer.default_root_dir}/starts", "a") as file:
            print(learner.steps_seen, file=file)

    def on_train_batch_start(self, trainer, learner, *_):
        if learner.tasks_seen and not int(os.environ.get("SLURM_RESTART_COUNT", 0)):
            time.sleep(2)
'''


def start(*command, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, env={**os.environ, **variables}, **pipes)


def finish(process, succeeds=True):
    try:
        output = process.communicate(timeout=900)[0]
    finally:
        process.terminate()
    assert (process.returncode == 0) == succeeds, output
    assert not succeeds or "Traceback" not in output, output
    return output


def compare(folders, ranks):
    """Check that each run ended with the state of one unbroken process: exactly, if it had one rank."""
    assert folders
    tolerance = 0 if ranks == 1 else 1e-9
    for folder in folders:
        results = Run(folder).results
        assert results["finished"] and results["hardware"]["ranks"] == ranks
        if not (alone := Path(f"alone_{results['seed']}")).exists():
            Run.train(*SMALL, "trainer=cpu", f"seed={results['seed']}", f"output_dir={alone}")
        states = [read_checkpoint(each / "last.ckpt")["state_dict"] for each in (folder, alone)]
        assert_same_state(*states, tolerance=tolerance)
    return {"runs": len(folders), "ranks": ranks, "tolerance_to_one_process": tolerance}


def runs_in(folder):
    return sorted(file.parent for file in Path(folder).rglob("last.ckpt"))


def resumed_at(folder):
    first, *later = sorted(set(map(int, (folder / "starts").read_text().split())))
    assert first == 0 and len(later) == 1
    return later[0]


def own_launcher():
    """A sweep on two nodes, of which the second starts first."""
    command = [*OURS, "-m", "seed=0,1", *TWO_NODES, "output_dir=own"]
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29400"}
    second = start(*command, NODE_RANK="1", **meeting)
    wait_until(lambda: output_of("pgrep", "--parent", str(second.pid)))  # it has started its rank
    time.sleep(10)
    assert finish(start(*command, NODE_RANK="0", **meeting)).count("Sweep folder") == 1
    assert "Sweep folder" not in finish(second)
    return compare(runs_in("own"), ranks=2)


def torchrun():
    """A sweep on two nodes, whose first job diverges on both."""
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]
    sweep = ["-m", "cl_lightning", "--multirun", "learner.lr=1e308,0.01", *TWO_NODES, "output_dir=torchrun"]
    second, first = (start(*launcher, f"--node-rank={node}", *sweep) for node in (1, 0))
    assert "1 of the sweep's jobs failed" in finish(first, succeeds=False)
    assert "KeyError" not in second.communicate(timeout=400)[0]
    return compare([file.parent for file in Path("torchrun").rglob("results.json")], ranks=2)


def srun():
    """A sweep with one task on each of two nodes."""
    output = finish(start("srun", "--nodes=2", *OURS, "-m", "seed=0,1", *TWO_NODES, "output_dir=srun"))
    assert output.count("Sweep folder") == 1
    return compare(runs_in("srun"), ranks=2)


def mismatch():
    """Two tasks for three devices are refused with one sentence."""
    command = ["srun", "--nodes=1", "--ntasks=2", *OURS, "trainer=ddp_cpu", "trainer.devices=3"]
    output = finish(start(*command), succeeds=False)
    assert "Traceback" not in output
    return {"message": next(line for line in output.splitlines() if line.startswith("error: "))}


def sbatch():
    """One task with two devices and no output_dir. At SIGUSR1 it saves, requeues itself and resumes."""
    command = shlex.join(["srun", *OURS, *SMALL, "trainer=ddp_cpu", SLOWLY])
    job = output_of("sbatch", "--parsable", "--ntasks=1", "--open-mode=append", "--wrap", command)
    wait_until(lambda: runs_in("runs"))
    time.sleep(5)
    subprocess.run(["scancel", "--signal=USR1", job], check=True)
    wait_until(lambda: not output_of("squeue", "--noheader"))
    log = Path(f"slurm-{job}.out").read_text()
    assert "JobState=COMPLETED" in output_of("scontrol", "show", "job", job) and "Traceback" not in log, log
    (folder,) = runs_in("runs")
    return {**compare([folder], ranks=2), "resumed_at_step": resumed_at(folder)}


def submitit():
    """A sweep of two jobs, which an urgent job preempts."""
    launcher = ["hydra/launcher=submitit_slurm", "hydra.launcher.max_num_timeout=1"]
    sweep = start(*OURS, "-m", "seed=0,1", *SMALL, "trainer=cpu", SLOWLY, *launcher, "output_dir=submitit")
    wait_until(lambda: len(runs_in("submitit")) == 2)
    time.sleep(5)
    finish(start("srun", "--partition=urgent", "--nodes=2", "--exclusive", "true"))
    output = sweep.communicate(timeout=900)[0]
    assert sweep.returncode == 0 and "Sweep folder" in output, output
    folders = runs_in("submitit")
    return {**compare(folders, ranks=1), "resumed_at_steps": [resumed_at(folder) for folder in folders]}


if __name__ == "__main__":
    cases = {case.__name__: case for case in (own_launcher, torchrun, srun, mismatch, sbatch, submitit)}
    folder, outcomes = Path(tempfile.mkdtemp(prefix="cluster")), {}
    print(f"The runs and logs are in {folder}.", flush=True)
    os.chdir(folder)
    Path("slowly.py").write_text(SLOWLY_SOURCE)
    with local_slurm(folder / "slurm"):
        for name in sys.argv[1:] or cases:
            outcomes[name] = {"case": cases[name].__doc__, **cases[name]()}
            print(name, outcomes[name], flush=True)
        version = output_of("sinfo", "--version")
    if len(outcomes) == len(cases):
        save("cluster", {"slurm": version, "cases": outcomes})
