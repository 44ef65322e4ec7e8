"""DER++, A-GEM, GDumb, online EWC, SI and LwF, against their papers' equations written out."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from cl_lightning import UserError
from cl_lightning.learners import AGEM, EWC, SI, DERpp, Finetune, GDumb, LwF, TaskSampling
from cl_lightning.learners.agem import project
from cl_lightning.learners.derpp import logit_distance
from cl_lightning.learners.ewc import fisher_diagonal
from cl_lightning.scenarios import Scenario
from cl_lightning.testing import assert_same_state
from support import blobs, fit, inputs_of

LR = 0.1
TASKS = [blobs([0, 1], 10), blobs([2, 3], 10), blobs([4, 5], 10)]


def stream(tasks=TASKS, **options):
    return Scenario.from_tasks(tasks, shuffle=False, batch_size=5, **options)


def batches(task):
    for start in range(0, len(task), 5):
        yield inputs_of(task[start : start + 5]), torch.tensor([y for _, y in task[start : start + 5]])


def trained(kind, **options):
    """The trained learner's weight matrix, the learner, and a copy of the matrix from before training."""
    torch.manual_seed(0)
    network = nn.Linear(6, 6, bias=False)
    start = network.weight.detach().clone()
    learner = fit(kind(network=network, lr=LR, **options), stream())
    return network.weight.detach(), learner, start


def gradient(loss_of, weights):
    return torch.func.grad(loss_of)(weights)


def task_loss(x, y):
    return lambda weights: F.cross_entropy(x @ weights.T, y)


def test_si_is_equations_3_to_5():
    actual, _, weights = trained(SI, strength=3.0, xi=0.1)
    importance = torch.zeros(6, 6)
    for task in TASKS:
        old, omega = weights, 0
        for x, y in batches(task):
            plain = gradient(task_loss(x, y), weights)
            step = -LR * (plain + 2 * 3.0 * importance * (weights - old))
            weights, omega = weights + step, omega - plain * step
        importance = (importance + omega / ((weights - old) ** 2 + 0.1)).clamp(min=0)
    torch.testing.assert_close(actual, weights)


def test_ewc_pulls_towards_the_last_task_with_a_decaying_fisher(monkeypatch):
    def stand_in(x):  # the true one draws random signs
        return x.square().mean(0).repeat(6)

    monkeypatch.setattr("cl_lightning.learners.ewc.fisher_diagonal", lambda network, x: stand_in(x))
    actual, _, weights = trained(EWC, strength=0.7, gamma=0.5)
    fisher = torch.zeros(6, 6)
    for task in TASKS:
        old = weights
        for x, y in batches(task):
            weights = weights - LR * (gradient(task_loss(x, y), weights) + 0.7 * fisher * (weights - old))
        fisher = 0.5 * fisher + stand_in(inputs_of(task)).view(6, 6)
    torch.testing.assert_close(actual, weights)


def test_the_fisher_of_a_softmax_regression_is_its_closed_form():
    torch.manual_seed(0)
    network, x = nn.Linear(2, 3, bias=False), torch.tensor([[1.0, -2.0], [0.5, 1.0]])
    p = network(x).softmax(1).detach()
    expected = (p * (1 - p)).T @ x.square() / 2
    torch.testing.assert_close(
        fisher_diagonal(network, x.repeat(600, 1)).view(3, 2), expected, rtol=0.1, atol=0
    )


@pytest.mark.parametrize("distillation", [None, 0.3])
def test_lwf_distils_the_old_classes_of_the_last_tasks_network(distillation):
    actual, _, weights = trained(LwF, temperature=3.0, distillation=distillation)
    for number, task in enumerate(TASKS, 1):
        teacher, old = weights, 2 * (number - 1)
        new_share, old_share = (1 / number, 1 - 1 / number) if distillation is None else (1, distillation)
        for x, y in batches(task):
            # The derivative of T^2 times the cross-entropy of the softened outputs is T (q - p).
            q, p = ((x @ each[:old].T / 3).softmax(1) for each in (weights, teacher))
            kept = F.pad(3 * (q - p).T @ x / len(x), (0, 0, 0, 6 - old))
            weights = weights - LR * (new_share * gradient(task_loss(x, y), weights) + old_share * kept)
    torch.testing.assert_close(actual, weights)


def test_derpp_is_algorithm_2_when_it_replays_everything():
    actual, _, weights = trained(DERpp, alpha=0.3, beta=0.7, memory_size=60, replay_batch_size=60)
    memory = []
    for x, y in (batch for task in TASKS for batch in batches(task)):
        step = gradient(task_loss(x, y), weights)
        if memory:
            old_x, old_y, old_z = map(torch.cat, zip(*memory, strict=True))
            step += 0.3 * 2 * (old_x @ weights.T - old_z).T @ old_x / old_z.numel()
            step += 0.7 * gradient(task_loss(old_x, old_y), weights)
        memory.append((x, y, x @ weights.T))
        weights = weights - LR * step
    torch.testing.assert_close(actual, weights)


def test_agem_is_equation_11_when_it_keeps_everything():
    actual, _, weights = trained(AGEM, memory_size=60, reference_batch_size=60)
    projections = 0
    for number, task in enumerate(TASKS):
        earlier = [sample for done in TASKS[:number] for sample in done]
        for x, y in batches(task):
            g = gradient(task_loss(x, y), weights)
            if earlier:
                g_ref = gradient(
                    task_loss(inputs_of(earlier), torch.tensor([y for _, y in earlier])), weights
                )
                if (g * g_ref).sum() < 0:
                    g, projections = g - (g * g_ref).sum() / (g_ref * g_ref).sum() * g_ref, projections + 1
            weights = weights - LR * g
    assert 0 < projections < 8
    torch.testing.assert_close(actual, weights)


def test_a_reference_gradient_of_zero_constrains_nothing():
    assert torch.equal(project(torch.ones(3), torch.zeros(3)), torch.ones(3))


def test_gdumb_depends_on_its_memory_alone_and_needs_no_boundaries():
    options = {"hidden_sizes": [8], "memory_size": 12, "memory_passes": 20, "lr": 0.3}
    often = fit(GDumb(**options), stream())
    once = fit(GDumb(after_each_task=False, **options), stream(paradigm="data"))
    assert_same_state(often.network, once.network)
    assert sorted(once.memory.classes_in(once.memory.slots())) == sorted([*range(6)] * 2)
    assert once.predict(inputs_of(blobs(range(6), 1))) == list(range(6))


@pytest.mark.parametrize("options", [{"iterations": 2}, {"ema_decay": 0.9}, {"scheduler": "cosine"}])
def test_gdumb_refuses_what_it_would_ignore(options):
    with pytest.raises(UserError, match="schedule of its own"):
        GDumb(**options)


def grown(learner):
    """A copy of the learner after one task, and the learner once it has met two more labels."""
    before = copy.deepcopy(fit(learner, stream(TASKS[:1])).state_dict())
    learner.meet(stream(TASKS[1:2]))
    return before, learner


def test_numbers_for_each_weight_stay_with_their_weights_when_outputs_are_added():
    before, learner = grown(EWC(hidden_sizes=[3]))
    is_old = torch.ones(21 + 12 + 4, dtype=torch.bool)  # the hidden layer, the head's weights, its biases
    is_old[21 + 6 : 21 + 12] = is_old[-2:] = False
    assert torch.equal(learner.fisher[is_old], before["fisher"])
    assert torch.equal(learner.old_weights[is_old], learner.weights()[is_old])
    assert not learner.fisher[~is_old].any()


def test_derpp_has_no_target_for_outputs_that_came_later():
    before, learner = grown(DERpp(hidden_sizes=[3], memory_size=10**9))
    slots = learner.memory.slots()
    assert torch.equal(learner.logits[slots, :2], before["logits"][slots])
    logits = F.pad(before["logits"][slots] + 3, (0, 2), value=100)
    assert logit_distance(logits, learner.logits[slots], learner.widths[slots]) == pytest.approx(9)


def test_gdumb_starts_from_the_same_weights_after_outputs_are_added():
    before, learner = grown(GDumb(hidden_sizes=[3], memory_passes=2))
    for name, values in learner.untrained.state_dict().items():
        assert torch.equal(values[: len(earlier := before[f"untrained.{name}"])], earlier)


def test_a_task_sample_holds_each_sample_of_its_own_task_once():
    class Looking(TaskSampling, Finetune):
        def __init__(self):
            super().__init__(hidden_sizes=[3])
            self.keep_task_sample(50)
            self.taken = []

        def on_task_end(self, task):
            self.taken.append(sorted(self.take_task_sample()[0].tolist()))

    assert fit(Looking(), stream(epochs=2)).taken == [sorted(inputs_of(task).tolist()) for task in TASKS]
