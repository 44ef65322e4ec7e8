"""What a newcomer's learner does by mistake or by design, and must not end in a wrong result."""

import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from cl_lightning import UserError, learners
from cl_lightning.learners import Learner, ReplayLearner
from cl_lightning.reporting import RunFolder
from cl_lightning.runtime import Checkpointer
from cl_lightning.scenarios import Scenario
from cl_lightning.testing import check_learner
from support import blobs, fit, inputs_of

TASKS = [blobs("ab", 50), blobs("cd", 50)]


def trained(learner, *callbacks):
    return fit(learner, Scenario.from_tasks(TASKS), *callbacks)


class Reservoir(ReplayLearner):
    def learn(self, x, y):
        self.descend(*self.with_replay(x, y))


class OwnHead(ReplayLearner):
    """A layer made in `build`, and a row of weights made for each class."""

    def fixed_output_size(self, backbone):
        return 16

    def build(self, inputs):
        super().build(inputs)
        self.neck, self.rows = nn.Linear(16, 16), nn.ParameterList()

    def add_class(self, index):
        super().add_class(index)
        self.rows.append(nn.Parameter(torch.zeros(16)))

    def learn(self, x, y):
        x, y = self.with_replay(x, y)
        self.optimize(F.cross_entropy(self.head(self.embed(x)), y))

    def forward(self, x):
        return self.head(self.infer(x))

    def head(self, embeddings):
        return self.neck(embeddings) @ torch.stack(list(self.rows)).T


def test_modules_made_in_build_and_add_class_are_trained_and_resume():
    check_learner(lambda: OwnHead(hidden_sizes=[32], lr=0.1))
    untrained = OwnHead()
    untrained.meet(Scenario.from_tasks(TASKS))
    assert not torch.equal(trained(OwnHead()).neck.weight, untrained.neck.weight)


def test_a_module_that_the_learners_own_optimiser_lacks_is_named():
    class OwnOptimiser(OwnHead):
        def configure_optimizers(self):
            return torch.optim.Adam(self.network.parameters())

    with pytest.raises(UserError, match=r"depends on neck\.weight, which the optimiser does not hold"):
        trained(OwnOptimiser())


def test_build_sees_the_same_output_size_on_loading():
    class Sized(Reservoir):
        def build(self, inputs):
            super().build(inputs)
            self.square = nn.Linear(self.output_size, self.output_size)

    check_learner(lambda: Sized(hidden_sizes=[32]))


def test_the_memory_is_offered_each_sample_once():
    class WithoutSuper(Reservoir):
        def after_batch(self, step):
            pass

    class Twice(Reservoir):
        def after_batch(self, step):
            self.memory.add(step.x, step.y)

    assert trained(WithoutSuper()).memory.offered == 200
    with pytest.raises(AssertionError, match="offered 800 of 400"):
        check_learner(lambda: Twice(hidden_sizes=[32]))


def test_a_task_hook_that_would_never_run_is_refused():
    class Hooked(Reservoir):
        def on_task_end(self, task):
            pass

    with pytest.raises(UserError, match=r"on_task_end would never run\. Set needs_task_boundaries"):
        trained(Hooked())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda scores: scores.index_fill(1, torch.tensor(2), torch.nan), "gives NaN for the label '[cd]'"),
        (lambda scores: scores.T, r"gives shape \[4, 5\].*here \[5, 4\]"),
    ],
)
def test_scores_that_make_no_sense_are_refused(spoil, message):
    class Spoilt(Reservoir):
        def forward(self, x):
            return spoil(super().forward(x))

    with pytest.raises(UserError, match=message):
        trained(Spoilt()).predict(inputs_of(blobs("a", 5)))


def test_tensors_in_extra_state_count_as_memory():
    class Hoarder(Learner):
        def build(self, inputs):
            self.batches = []

        def learn(self, x, y):
            self.batches.append(x)

        def get_extra_state(self):
            return {**super().get_extra_state(), "batches": self.batches}

    assert trained(Hoarder()).memory_bytes() == 200 * 6 * 4


def test_a_checkpoint_loads_as_its_own_class_and_not_as_a_namesake(tmp_path):
    file = tmp_path / "last.ckpt"
    for kind in (learners.Reservoir, Reservoir):
        trained(kind(hidden_sizes=[]), Checkpointer(tmp_path))
        assert type(Learner.load_from_checkpoint(file)) is kind
    with pytest.raises(UserError, match=r"Reservoir of the module .*test_subclassing"):
        learners.Reservoir.load_from_checkpoint(file)


@pytest.mark.slow
def test_a_run_records_its_defaults_and_tells_an_edit_from_a_comment(cli, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("conf/learner").mkdir(parents=True)
    Path("conf/learner/bare.yaml").write_text("_target_: edited.Mine\nhidden_sizes: []\n")

    def sweep(body, seeds):
        Path("edited.py").write_text(
            f"from cl_lightning.learners import *\nclass Mine(Reservoir):\n    {body}\n"
        )
        sys.modules.pop("edited", None)
        stream = "scenario.samples_per_task=10", "trainer=cpu", "output_dir=runs"
        done = cli("-m", "learner=bare", f"seed={seeds}", *stream, "--config-dir", "conf")
        assert done.code == 0, done.err
        return done.out

    sweep("sign = 1", "0")
    assert "(done before)" in sweep("sign = 1  # as it should be", "0")
    assert "by code that has changed since" in sweep("sign = -1", "0,1")
    assert RunFolder.below("runs")[0].read_results()["settings"]["learner"]["memory_size"] == 1000
    assert cli("report", "runs", "--format=csv").out.count("own_code=") == 2
