"""A Slurm cluster of two nodes, both on this machine. Needs root and Debian's slurm-wlm and munge."""

import os
import subprocess
import time
from contextlib import ExitStack, contextmanager

NODES = {"127.0.0.1": 17001, "127.0.0.2": 17002}  # ranks meet at the first node's name
CONFIG = """\
ClusterName=local
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2
SlurmctldParameters=preempt_send_user_signal
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MessageTimeout=60
{nodes}
PartitionName=ordinary Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


def wait_until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s in vain.")
        time.sleep(0.5)


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@contextmanager
def _daemon(folder, name, *command):
    with (folder / f"{name}.log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


@contextmanager
def local_slurm(folder):
    """Run the daemons until the block ends, with their state and logs in `folder`."""
    folder.mkdir()
    nodes = "\n".join(
        f"NodeName={name} NodeAddr=127.0.0.1 Port={port} CPUs=2 RealMemory=8000"
        for name, port in NODES.items()
    )
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, nodes=nodes))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    subprocess.run(["mungekey", f"--keyfile={folder}/munge.key"], check=True)
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    with ExitStack() as daemons:
        munged = ["munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files]
        daemons.enter_context(_daemon(folder, "munged", *munged))
        wait_until((folder / "munge.socket").exists, 30)
        daemons.enter_context(_daemon(folder, "slurmctld", "slurmctld", "-D"))
        for name in NODES:
            daemons.enter_context(_daemon(folder, name, "slurmd", "-D", "-N", name))
        wait_until(lambda: output_of("sinfo", "--noheader", "--format=%T") == "idle", 40)
        try:
            yield
        finally:
            subprocess.run(["scancel", "--user=root"])
            wait_until(lambda: not output_of("squeue", "--noheader"), 90)
