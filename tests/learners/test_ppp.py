import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torchvision.models.resnet import BasicBlock

from cl_lightning.learners import CoPE, ppp_loss
from cl_lightning.learners.cope import _move_on_host, move_prototypes
from cl_lightning.learners.ppp import _evaluate
from cl_lightning.scenarios import Scenario
from support import fit

SWITCHES = [terms for terms in itertools.product([True, False], repeat=3) if terms[1] or terms[2]]


def literal_ppp(outputs, y, prototypes, tau, pseudo_prototypes=True, attractor=True, repellor=True):
    f, y, total = F.normalize(outputs), y.tolist(), 0 * outputs.sum()

    def probability(c, embedding, proxy):
        own = torch.exp(embedding @ proxy / tau)
        return own / (own + sum(torch.exp(embedding @ p / tau) for k, p in enumerate(prototypes) if k != c))

    for i, c in enumerate(y):
        peers = [f[j].detach() for j in range(len(y)) if j != i and y[j] == c and pseudo_prototypes]
        if attractor:
            total += torch.stack([probability(c, f[i], q) for q in [prototypes[c], *peers]]).mean().log()
        for j in range(len(y)):
            if repellor and y[j] != c:
                proxies = [prototypes[c], f[i]] if pseudo_prototypes else [prototypes[c]]
                total += (1 - torch.stack([probability(c, f[j], q) for q in proxies]).mean()).log()
    return -total / len(y)


def random_batch(seed, samples=7, classes=4, dtype=torch.float64):
    generator = torch.Generator().manual_seed(seed)
    outputs = torch.randn(samples, 5, generator=generator, dtype=dtype).requires_grad_()
    prototypes = 0.8 * F.normalize(torch.randn(classes, 5, generator=generator, dtype=dtype))
    return outputs, torch.randint(classes, (samples,), generator=generator), prototypes


@given(st.integers(0, 999), st.integers(1, 7), st.integers(2, 4), st.sampled_from(SWITCHES))
def test_value_and_gradient_match_the_equations(seed, samples, classes, terms):
    outputs, y, prototypes = random_batch(seed, samples, classes)
    switches = dict(zip(["pseudo_prototypes", "attractor", "repellor"], terms, strict=True))
    fast, slow = (loss(outputs, y, prototypes, 0.1, **switches) for loss in (ppp_loss, literal_ppp))
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(*(torch.autograd.grad(3 * loss, outputs) for loss in (fast, slow)))


@pytest.mark.parametrize("terms", SWITCHES)
def test_the_torch_route_that_gpus_take_agrees(terms):
    outputs, y, prototypes = random_batch(0)
    loss, gradient = _evaluate(torch, outputs.detach(), y, prototypes, 0.1, *terms)
    slow = literal_ppp(outputs, y, prototypes, 0.1, *terms)
    torch.testing.assert_close((loss, gradient), (slow, torch.autograd.grad(slow, outputs)[0]))


@pytest.mark.parametrize("temperature", [0.05, 0.03, 0.005])
def test_stays_finite_when_every_sample_sits_on_the_wrong_prototype(temperature):
    prototypes = torch.tensor([[1.0, 0.0], [-1.0, 0.0]])
    outputs = prototypes.flip(0).repeat(3, 1).requires_grad_()
    loss = ppp_loss(outputs, torch.tensor([0, 1] * 3), prototypes, temperature)
    assert loss.dtype == torch.float32
    exact = literal_ppp(outputs.double(), torch.tensor([0, 1] * 3), prototypes.double(), temperature)
    assert loss.item() == pytest.approx(exact.item())
    assert torch.autograd.grad(loss, outputs)[0].isfinite().all()


@given(st.integers(0, 999), st.floats(0, 1))
def test_prototypes_move_as_the_equation_says(seed, momentum):
    outputs, y, prototypes = random_batch(seed, samples=5)
    f, expected = outputs.detach(), prototypes.clone()
    for c in set(y.tolist()):
        expected[c] = momentum * prototypes[c] + (1 - momentum) * f[y == c].mean(0)
    torch.testing.assert_close(move_prototypes(prototypes, f, y, momentum), expected)


def stock_resnet(outputs):
    layers, width = [nn.Conv2d(3, 20, 3, padding=1, bias=False), nn.BatchNorm2d(20), nn.ReLU()], 20
    for wider in (20, 40, 80, 160):
        shortcut = nn.Sequential(nn.Conv2d(width, wider, 1, 2, bias=False), nn.BatchNorm2d(wider))
        first = BasicBlock(width, width) if wider == width else BasicBlock(width, wider, 2, shortcut)
        layers, width = [*layers, first, BasicBlock(wider, wider)], wider
    return nn.Sequential(*layers, nn.AvgPool2d(4), nn.Flatten(), nn.Linear(160, outputs)).double()


@pytest.mark.parametrize("unit", [False, True])
def test_a_run_with_the_cifar100_values_equals_the_algorithm_written_out_on_a_stock_network(unit):
    network, starts, steps = stock_resnet(256), [], []

    class Watched(CoPE):
        """Shares its random draws: the first weights, the first prototypes and the replayed samples."""

        def on_train_start(self):
            super().on_train_start()
            weights = self.network.state_dict().values()
            network.load_state_dict(dict(zip(network.state_dict(), weights, strict=True)))

        def add_class(self, index):
            super().add_class(index)
            starts.append(self.prototypes[index].clone())

        def with_replay(self, x, y):
            steps.append(super().with_replay(x, y))
            return steps[-1]

    images = torch.randint(
        256, (12, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator().manual_seed(0)
    )
    tasks = [list(zip(images[:8], "abababab", strict=True)), list(zip(images[8:], "cdcd", strict=True))]
    learner = Watched(lr=0.005, iterations=5, temperature=0.05, momentum=0.9, unit_prototypes=unit)
    fit(learner, Scenario.from_tasks(tasks, batch_size=4, shuffle=False), precision="64-true")
    assert [len(y) for _, y in steps] == [4] * 5 + [8] * 10

    prototypes, optimiser = [], torch.optim.SGD(network.parameters(), lr=0.005)
    for batch in range(3):
        prototypes += starts[len(prototypes) : int(steps[5 * batch][1].max()) + 1]
        seen = []
        for iteration, (x, y) in enumerate(steps[5 * batch : 5 * batch + 5]):
            outputs = network(x.double() / 255)
            optimiser.zero_grad()
            literal_ppp(outputs, y, prototypes, 0.05).backward()
            optimiser.step()
            seen += list(zip(F.normalize(outputs.detach()), y, strict=True))[0 if iteration == 4 else 4 :]
        for c, prototype in enumerate(prototypes):
            if own := [embedding for embedding, label in seen if label == c]:
                moved = 0.9 * prototype + 0.1 * torch.stack(own).mean(0)
                prototypes[c] = moved / moved.norm() if unit else moved
    expected = F.normalize(network.eval()(images.double() / 255)) @ torch.stack(prototypes).T
    torch.testing.assert_close(learner.scores(images), expected.detach())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_prototypes_move_by_the_same_bits_on_the_host(dtype):
    generator = torch.Generator().manual_seed(0)
    prototypes, outputs = (torch.randn(rows, 100, generator=generator, dtype=dtype) for rows in (7, 20))
    y, outputs[0] = torch.randint(5, (20,), generator=generator), 0
    expected = move_prototypes(prototypes, F.normalize(outputs), y, 0.99)
    _move_on_host(prototypes, outputs, y, 0.99)
    assert torch.equal(prototypes, expected)
