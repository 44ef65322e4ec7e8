import errno
import os
import signal
import subprocess
from types import SimpleNamespace

import pytest
import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import nn

from cl_lightning import UserError
from cl_lightning.evaluation import Evaluator
from cl_lightning.learners import CoPE, Finetune, Learner, Reservoir
from cl_lightning.runtime import Checkpointer, Interrupted
from cl_lightning.runtime.checkpoints import HEADER, read_checkpoint
from cl_lightning.runtime.signals import STOP_SIGNALS
from cl_lightning.scenarios import Scenario
from cl_lightning.testing import assert_same_state
from support import blobs, fit, inputs_of

TASKS = [blobs("ab", 9), blobs("cd", 12), blobs("e", 10)]
STEPS = 12


def scenario(**options):
    return Scenario.from_tasks(TASKS, blobs("abcde", 3, seed=1), **{"epochs": 2, **options})


def learner(**options):
    return CoPE(**{"hidden_sizes": [8], "memory_size": 10, "iterations": 2, "ema_decay": 0.5, **options})


def evaluator():
    return Evaluator(every=3, prequential=True)


class At(Callback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_train_batch_start(self, trainer, pl_module, *_):
        if trainer.datamodule.position.steps == self.step:
            self.action()


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The reference run, with a checkpoint from Lightning's own callback after every batch."""
    folder, watcher = tmp_path_factory.mktemp("steps"), evaluator()
    every_step = ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)
    return fit(learner(), scenario(), watcher, every_step, enable_checkpointing=True), watcher, folder


def assert_resumes(path, unbroken):
    watcher = evaluator()
    assert_same_state(fit(learner(), scenario(), watcher, ckpt_path=path), unbroken[0])
    assert watcher.history == unbroken[1].history
    assert watcher.results() == unbroken[1].results()


@pytest.mark.filterwarnings("ignore:Be aware that when using `ckpt_path`")
@pytest.mark.parametrize("step", range(1, STEPS + 1))
def test_resumes_from_any_batch(unbroken, step):
    assert_resumes(unbroken[2] / f"step={step}.ckpt", unbroken)


@pytest.mark.parametrize("step", [1, 3, 4, 5, STEPS])
def test_resumes_after_stopping_early(unbroken, tmp_path, step):
    fit(learner(), scenario(), evaluator(), Checkpointer(tmp_path), max_steps=step)
    assert_resumes(tmp_path / "last.ckpt", unbroken)


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_signal_finishes_the_batch_saves_and_raises(unbroken, tmp_path, number):
    handler = signal.getsignal(number)
    with pytest.raises(Interrupted) as stop:
        fit(
            learner(),
            scenario(),
            evaluator(),
            Checkpointer(tmp_path),
            At(7, lambda: os.kill(os.getpid(), number)),
        )
    assert stop.value.code == 128 + number
    assert signal.getsignal(number) == handler
    assert Learner.load_from_checkpoint(tmp_path / "last.ckpt").steps_seen == 7
    assert_resumes(tmp_path / "last.ckpt", unbroken)


@pytest.mark.skipif(not hasattr(signal, "SIGUSR2"), reason="needs POSIX signals")
def test_a_programs_own_handlers_get_each_signal_after_a_save(tmp_path):
    """Slurm sends both at once, and submitit ignores the one and requeues the job at the other."""
    numbers, handled = (signal.SIGTERM, signal.SIGUSR2), {}

    def handle(number, frame):
        handled[number] = Learner.load_from_checkpoint(tmp_path / "last.ckpt").steps_seen
        if number == signal.SIGUSR2:  # Slurm has requeued the job already
            raise subprocess.CalledProcessError(1, "scontrol requeue")

    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        both = At(7, lambda: [os.kill(os.getpid(), number) for number in numbers])
        with pytest.raises(Interrupted):
            fit(learner(), scenario(), Checkpointer(tmp_path), both)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    assert handled == {signal.SIGTERM: 7, signal.SIGUSR2: 8}


def test_a_learner_in_the_middle_of_a_whole_task_stops_at_once(tmp_path):
    class ByTask(Finetune):
        horizon = "task"

        def learn(self, x, y):
            if self.steps_seen == 2:
                os.kill(os.getpid(), signal.SIGTERM)
                raise AssertionError("the signal should have stopped the task")

    with pytest.raises(Interrupted):
        fit(ByTask(), scenario(), Checkpointer(tmp_path))
    assert ByTask.load_from_checkpoint(tmp_path / "last.ckpt").tasks_seen == 1


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({}, [4, 10, 12]),
        ({"at_task_end": False, "every_steps": 5}, [5, 10, 12]),
        ({"every_seconds": 0}, [*range(1, 13)]),
    ],
)
def test_when_the_checkpoint_is_written(tmp_path, options, steps):
    saved = []

    class Listing(Checkpointer):
        def save(self, trainer):
            super().save(trainer)
            saved.append(torch.load(self.path, weights_only=True)["global_step"])

    fit(learner(), scenario(), Listing(tmp_path, **options))
    assert saved == steps


@pytest.mark.parametrize(("call", "code"), [("fsync", errno.ENOSPC), ("replace", errno.EROFS)])
def test_a_failed_write_is_reported_and_leaves_the_previous_checkpoint(
    unbroken, tmp_path, monkeypatch, call, code
):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    breaks = At(5, lambda: monkeypatch.setattr(os, call, fail))
    with pytest.raises(UserError, match=f"Cannot write .*last.ckpt: {os.strerror(code)}"):
        fit(learner(), scenario(), evaluator(), Checkpointer(tmp_path), breaks)
    monkeypatch.undo()
    assert [file.name for file in tmp_path.iterdir()] == ["last.ckpt"]
    assert_resumes(tmp_path / "last.ckpt", unbroken)


def test_a_disk_that_fills_in_mid_write_leaves_the_previous_checkpoint(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    fills = At(5, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1])))
    try:
        with pytest.raises(UserError, match=r"Cannot write .*last\.ckpt"):
            fit(CoPE(), scenario(), Checkpointer(tmp_path), fills)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert CoPE.load_from_checkpoint(tmp_path / "last.ckpt").steps_seen == 4


def test_a_diverged_learner_does_not_overwrite_its_last_good_checkpoint(tmp_path):
    diverging = learner()
    spoil = At(10, lambda: diverging.network[1].weight.data.fill_(torch.nan))
    with pytest.raises(UserError, match="at step 10"):
        fit(diverging, scenario(), Checkpointer(tmp_path), spoil)
    assert CoPE.load_from_checkpoint(tmp_path / "last.ckpt").steps_seen == 4


@pytest.mark.parametrize(
    ("other_learner", "other_scenario", "message"),
    [
        (learner(momentum=0.5), scenario(), "momentum was 0.99 and is now 0.5"),
        (learner(seed=3), scenario(), "seed was 0 and is now 3"),
        (Reservoir(), scenario(), "was 'CoPE' and is now 'Reservoir'"),
        (learner(), scenario(batch_size=5), "batch_size was 10 and is now 5"),
        (learner(), Scenario.from_tasks(TASKS[::-1], epochs=2), "the data or their order differ"),
        (learner(), Scenario.from_iterable(iter(TASKS[0])), "one-shot iterable.*init_from"),
    ],
)
def test_other_settings_or_data_are_refused(unbroken, other_learner, other_scenario, message):
    with pytest.raises(UserError, match=message):
        fit(other_learner, other_scenario, ckpt_path=unbroken[2] / "step=5.ckpt")


def test_an_iterable_that_can_be_read_again_resumes(tmp_path):
    samples = [sample for task in TASKS for sample in task]
    fit(learner(), Scenario.from_iterable(samples), Checkpointer(tmp_path), max_steps=3)
    resumed = fit(learner(), Scenario.from_iterable(samples), ckpt_path=tmp_path / "last.ckpt")
    assert_same_state(resumed, fit(learner(), Scenario.from_iterable(samples)))
    with pytest.raises(UserError, match="gives other samples"):
        fit(
            learner(), Scenario.from_iterable([samples[0], *samples[:0:-1]]), ckpt_path=tmp_path / "last.ckpt"
        )


def test_a_dataset_with_random_transforms_resumes(tmp_path):
    class Noisy(list):
        def __getitem__(self, row):
            x, label = super().__getitem__(row)
            return x + torch.randn(6), label

    def noisy():
        return Scenario.from_tasks([Noisy(task) for task in TASKS])

    fit(learner(), noisy(), Checkpointer(tmp_path), max_steps=3)
    assert_same_state(fit(learner(), noisy(), ckpt_path=tmp_path / "last.ckpt"), fit(learner(), noisy()))


def test_a_damaged_foreign_or_newer_file_is_refused(unbroken, tmp_path):
    good, path = unbroken[2] / "step=5.ckpt", tmp_path / "bad.ckpt"
    content, checkpoint = good.read_bytes(), read_checkpoint(good)
    weight = content.index(checkpoint["state_dict"]["prototypes"].numpy().tobytes())
    for damaged in (
        b"",
        content[:-100],
        content[:weight] + bytes([content[weight] ^ 1]) + content[weight + 1 :],
    ):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match="is damaged"):
            fit(learner(), scenario(), ckpt_path=path)
    checkpoint[HEADER]["format"] += 1
    for saved, message in [
        (checkpoint, "Upgrade"),
        ({}, "not a cl_lightning"),
        (nn.ReLU(), "more than tensors"),
    ]:
        torch.save(saved, path)
        with pytest.raises(UserError, match=message):
            CoPE.load_from_checkpoint(path)


class Fixed(CoPE):
    def __init__(self, width, **options):
        super().__init__(hidden_sizes=[width], momentum=0.5, **options)


def test_subclasses_and_own_networks_load_back(tmp_path):
    x = inputs_of(TASKS[0])
    trained = fit(Fixed(7, lr=0.02), scenario(), Checkpointer(tmp_path))
    loaded = CoPE.load_from_checkpoint(tmp_path / "last.ckpt")
    assert (type(loaded), loaded.lr) == (Fixed, 0.02)
    assert torch.equal(loaded.scores(x), trained.scores(x))

    trained = fit(Reservoir(network=nn.Linear(6, 2)), scenario(), Checkpointer(tmp_path))
    with pytest.raises(UserError, match="your own network"):
        Reservoir.load_from_checkpoint(tmp_path / "last.ckpt")
    loaded = Reservoir.load_from_checkpoint(tmp_path / "last.ckpt", network=nn.Linear(6, 2))
    assert torch.equal(loaded.scores(x), trained.scores(x))


def test_the_ends_of_many_small_tasks_are_saved_only_as_time_allows(tmp_path, monkeypatch):
    clock, saved = [0], []

    class Slow(Checkpointer):
        """A task takes one second, and a write takes two."""

        def on_train_batch_start(self, *_):
            clock[0] += 1

        def save(self, trainer):
            clock[0] += 2
            saved.append(trainer.global_step)

    monkeypatch.setattr("cl_lightning.runtime.checkpointer.time", SimpleNamespace(monotonic=lambda: clock[0]))
    fit(CoPE(hidden_sizes=[4]), Scenario.from_tasks([blobs("ab", 1)] * 70), Slow(tmp_path))
    assert saved == [*range(1, 21), 40, 60, 70]
