"""Windows and unusual file systems are mocked here: their refusals are copied from their documentation."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import filelock
import pytest
from pytorch_lightning.callbacks import LambdaCallback

from cl_lightning import UserError
from cl_lightning.learners import CoPE
from cl_lightning.runtime import Checkpointer, files
from cl_lightning.runtime.files import locked, write_text
from cl_lightning.scenarios import Scenario
from support import ROOT, blobs, fit


@pytest.fixture
def held_open(monkeypatch):
    """Maps a file's name to how many more times Windows refuses to replace it."""
    refusals, replace = {}, os.replace

    def refusing(source, target):
        if refusals.get(name := Path(target).name, 0) > 0:
            refusals[name] -= 1
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)
    monkeypatch.setattr(files, "_WINDOWS", True)
    monkeypatch.setattr(files, "_BRIEF_READ_SECONDS", -1)
    return refusals


def test_a_write_waits_for_a_reader_and_at_last_names_the_cause(held_open, tmp_path, monkeypatch, capsys):
    write_text(file := tmp_path / "metrics.csv", "old")
    held_open["metrics.csv"] = 2
    write_text(file, "new")
    assert capsys.readouterr().err.count("Waiting for you to close it") == 1
    held_open["metrics.csv"] = 100
    monkeypatch.setattr(files, "_LONGEST_WAIT_SECONDS", 0)
    with pytest.raises(UserError, match="another program has it open"):
        write_text(file, "newer")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["new"]


def test_training_goes_on_while_the_checkpoint_is_open_and_ends_with_it_current(held_open, tmp_path):
    def open_it(trainer, learner, *_):
        if learner.steps_seen == 1:
            held_open["last.ckpt"] = 5  # through the three remaining saves, and a little longer

    scenario = Scenario.from_tasks([blobs("ab", 20)])
    callbacks = Checkpointer(tmp_path, every_steps=1), LambdaCallback(on_train_batch_start=open_it)
    with pytest.warns(UserWarning, match="last.ckpt open. Training goes on") as warned:
        fit(CoPE(hidden_sizes=[4]), scenario, *callbacks)
    assert sum("goes on" in str(each.message) for each in warned) == 1
    assert CoPE.load_from_checkpoint(tmp_path / "last.ckpt").steps_seen == 4


def test_a_run_survives_its_metrics_being_open(held_open, cli, no_plots):
    small = ["scenario.samples_per_task=10", "learner.hidden_sizes=[4]", "output_dir=run"]
    assert cli(*small, "trainer.max_steps=2").code == 0
    held_open["metrics.csv"] = 5
    with pytest.warns(UserWarning, match="metrics.csv open"):
        assert cli("resume=run").code == 0
    assert len(Path("run/metrics.csv").read_text().splitlines()) == 1 + 5


def test_a_lock_keeps_other_processes_out_until_its_holder_is_killed(tmp_path):
    script = (
        "import pathlib, sys; from cl_lightning.runtime.files import locked\n"
        "with locked(pathlib.Path(sys.argv[1])) as free: print(free, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], cwd=ROOT, **pipes) as holder:
        assert holder.stdout.readline() == "True\n"
        with locked(tmp_path) as free:
            assert not free
        holder.kill()
    with locked(tmp_path) as free:
        assert free
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs flock")
def test_a_lock_holds_on_nfs_which_locks_only_files_open_for_writing(tmp_path, monkeypatch):
    import fcntl

    def nfs_flock(descriptor, operation, flock=fcntl.flock):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", nfs_flock)
    with locked(tmp_path / "gpu0") as first, locked(tmp_path / "gpu0") as second:
        assert (first, second) == (True, False)


def test_a_lock_file_that_was_copied_to_a_file_system_without_flock_blocks_nobody(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    (tmp_path / ".lock").touch()
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with pytest.warns(UserWarning, match="has no locks"), locked(tmp_path) as free:
        assert free


def test_a_file_system_without_locks_is_used_with_a_warning(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    with pytest.warns(UserWarning, match="has no locks"), locked(tmp_path) as free:
        assert free
