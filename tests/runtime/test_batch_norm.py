"""DDP refuses synchronised batch norm on CPUs, so only the conversion and its reversal run here."""

import torch
from pytorch_lightning.plugins import TorchSyncBatchNorm
from torch import nn

from cl_lightning.learners import SLDA
from cl_lightning.runtime.batch_norm import TrainedBatchNormSync
from cl_lightning.runtime.ranks import can_shard
from cl_lightning.scenarios import Scenario
from support import blobs, fit, inputs_of


class NormWithActivation(nn.BatchNorm1d):
    def forward(self, x):
        return super().forward(x).relu()


def test_only_plain_batch_norms_in_training_are_synchronised_and_then_restored():
    layers = [nn.BatchNorm1d(3), nn.BatchNorm1d(3).eval(), NormWithActivation(3)]
    network, plugin = nn.Sequential(*layers), TrainedBatchNormSync()
    plugin.apply(network).double()
    assert isinstance(network[0], nn.SyncBatchNorm) and list(network[1:]) == layers[1:]
    assert can_shard(network[:1], True) and not can_shard(network, True)
    network(torch.randn(5, 3).double())
    trained = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    assert list(plugin.revert(network)) == layers
    assert [layer.training for layer in layers] == [True, False, True]
    torch.testing.assert_close(dict(network.state_dict()), trained, rtol=0, atol=0)


def test_a_frozen_backbone_answers_the_same_after_lightning_has_rebuilt_its_batch_norms():
    samples, backbone = blobs("abc", 10), nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6))
    learner, x = fit(SLDA(features=backbone), Scenario.from_tasks([samples])), inputs_of(samples[:10])
    before, plugin = learner.scores(x), TorchSyncBatchNorm()
    assert torch.equal(plugin.revert(plugin.apply(learner)).scores(x), before)
