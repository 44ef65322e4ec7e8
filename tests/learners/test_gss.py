import pytest
import torch
from torch import nn
from torch.nn import functional as F

from cl_lightning.learners import GSS
from cl_lightning.learners._gradient_angles import cosines_with
from cl_lightning.learners.gss import choose_replacements
from cl_lightning.networks import MLP, SlimResNet18
from cl_lightning.scenarios import Scenario
from support import blobs, fit

NETWORKS = {
    "factored": lambda: MLP(16, 3, [7, 5]),
    "dense": lambda: nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 3)),
    "dense, without vmap": lambda: SlimResNet18(1, 3, width=2),
}


@pytest.mark.parametrize("kind", NETWORKS)
def test_cosines_equal_those_of_one_backward_pass_for_each_batch(kind):
    torch.manual_seed(0)
    network = NETWORKS[kind]().double().eval()
    stored, incoming = (
        (torch.randn(*shape, 1, 4, 4).double(), torch.randint(3, shape)) for shape in [(3, 4), (5, 1)]
    )

    def directions(inputs, classes):
        losses = [F.cross_entropy(network(x), y) for x, y in zip(inputs, classes, strict=True)]
        gradients = [torch.autograd.grad(loss, list(network.parameters())) for loss in losses]
        return F.normalize(torch.stack([torch.cat([*map(torch.flatten, parts)]) for parts in gradients]))

    found = cosines_with(network, F.cross_entropy, *stored)(*incoming)
    torch.testing.assert_close(found, directions(*incoming) @ directions(*stored).T)


def test_redundant_exemplars_are_replaced_with_the_stated_probability():
    torch.manual_seed(0)
    draws = [choose_replacements(torch.tensor([-0.5, 0.5, -0.5]), torch.tensor([-0.5])) for _ in range(1000)]
    slots = torch.cat([slots for _, slots in draws])
    assert slots.unique().tolist() == [1]
    assert len(slots) / 1000 == pytest.approx(0.75 / (0.75 + 0.25), abs=0.05)


def test_a_rare_class_keeps_more_than_its_share_of_the_memory():
    scenario = Scenario.from_tasks([blobs("ab", 300), blobs("c", 30), blobs("ab", 300, seed=1)])
    learner = fit(GSS(memory_size=40, hidden_sizes=[32]), scenario)
    assert len(learner.exemplars) == 40
    assert (learner.exemplars.y == 2).sum() >= 4  # a reservoir would hold one
