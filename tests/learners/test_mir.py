import copy

import pytest
import torch
from pytorch_lightning import Callback
from torch import nn
from torch.nn import functional as F

from cl_lightning.learners import MIR
from cl_lightning.scenarios import Scenario
from cl_lightning.testing import assert_same_state, check_learner
from support import blobs, fit


def stepped(network, loss_of, lr):
    network = copy.deepcopy(network)
    loss_of(network).backward()
    torch.optim.SGD(network.parameters(), lr=lr).step()
    network.zero_grad()
    return network


class Literal(Callback):
    """Takes each step as the paper states it, with the whole memory as candidates, and compares."""

    compared = 0

    def on_train_batch_start(self, trainer, learner, batch, index):
        self.expected = None
        if len(learner.memory) <= 3:
            return
        x, y = batch[0].double(), batch[1]
        old_x, old_y = learner.memory.get(learner.memory.slots())
        virtual = stepped(learner.network, lambda net: F.cross_entropy(net(x), y), learner.lr)
        after, before = (
            F.cross_entropy(net(old_x), old_y, reduction="none") for net in (virtual, learner.network)
        )
        worst = (after - before).argsort(descending=True)[:3]
        self.expected = stepped(
            learner.network,
            lambda net: F.cross_entropy(net(x), y) + F.cross_entropy(net(old_x[worst]), old_y[worst]),
            learner.lr,
        )

    def on_train_batch_end(self, trainer, learner, *_):
        if self.expected is not None:
            assert_same_state(learner.network, self.expected, tolerance=1e-12)
            self.compared += 1


def test_each_step_replays_the_exemplars_that_a_virtual_step_harms_most():
    literal, scenario = Literal(), Scenario.from_tasks([blobs([0, 1]), blobs([2, 3])], shuffle=False)
    fit(MIR(hidden_sizes=[16], candidates=1000, replay_batch_size=3), scenario, literal, precision="64-true")
    assert literal.compared == 7


@pytest.mark.parametrize(("candidates", "passes"), [(50, 3), (10, 2)])
def test_only_passes_through_the_real_weights_reach_the_batch_norm(candidates, passes):
    network = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 2))
    fit(MIR(network=network, candidates=candidates), Scenario.from_tasks([blobs("ab", 15)]))
    # The first batch has no replay, and the second no choice.
    assert network[0].num_batches_tracked == 1 + 2 + passes


def test_the_authors_rule_replays_earlier_tasks_only():
    class Watched(MIR):
        def _interference(self, x, y, gradient):
            candidates.setdefault(self.tasks_seen, set()).update(y.tolist())
            return super()._interference(x, y, gradient)

    candidates = {}
    scenario = Scenario.from_tasks([blobs([0, 1]), blobs([2, 3]), blobs([4, 5])])
    fit(Watched(hidden_sizes=[16], earlier_tasks_only=True), scenario)
    assert candidates == {1: {0, 1}, 2: {0, 1, 2, 3}}


def test_the_authors_rule_resumes_exactly():
    check_learner(lambda: MIR(hidden_sizes=[16], earlier_tasks_only=True))
