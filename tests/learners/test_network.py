"""What a subclass of NetworkLearner may rely on."""

import pytest
import torch
from torch import nn

from cl_lightning.learners import Finetune
from cl_lightning.networks.averaging import MovingAverage
from cl_lightning.scenarios import Scenario
from cl_lightning.testing import assert_same_state
from support import blobs, fit


def stream():
    return Scenario.from_tasks([blobs("ab")])


def test_every_optimiser_takes_its_step():
    class InTwo(Finetune):
        def configure_optimizers(self):
            weights = list(self.network.parameters())
            return [torch.optim.SGD(part, lr=self.lr) for part in (weights[:2], weights[2:])]

    two, one = (fit(cls(hidden_sizes=[8]), stream()).network for cls in (InTwo, Finetune))
    assert_same_state(two, one, tolerance=1e-5)


@pytest.mark.parametrize("decay", [0.5, 0.9999])
def test_the_average_weighs_the_steps_by_its_decay_and_the_start_not_at_all(decay):
    network, values = nn.Linear(1, 1), torch.tensor([3.0, -1.0, 7.0, 2.0])
    average = MovingAverage(network, decay)
    for step, value in enumerate(values, 1):
        nn.init.constant_(network.weight, value)
        average.follow(network, step)
    weights = decay ** torch.tensor([3.0, 2.0, 1.0, 0.0])
    assert average.network.weight.item() == pytest.approx((weights @ values / weights.sum()).item(), 1e-5)


def test_an_average_that_began_with_a_warm_up_keeps_it():
    for warmup in (True, False):
        loaded = Finetune(ema_decay=0.9)
        loaded.load_state_dict(fit(Finetune(ema_decay=0.9, ema_warmup=warmup), stream()).state_dict())
        assert loaded.average.warmup is warmup


@pytest.mark.parametrize("ema_decay", [0, 0.9])
def test_infer_within_learn_changes_nothing(ema_decay):
    class Asking(Finetune):
        def learn(self, x, y):
            self.infer(x)
            super().learn(x, y)

    def trained(cls):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))
        return fit(cls(network=network, ema_decay=ema_decay), stream())

    assert_same_state(trained(Asking), trained(Finetune))
