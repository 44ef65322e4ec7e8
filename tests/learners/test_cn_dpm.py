import pytest
import torch
from torch.distributions import Normal, kl_divergence

from cl_lightning.learners import CNDPM
from cl_lightning.learners.cn_dpm._columns import run_columns
from cl_lightning.learners.cn_dpm._expert import Design, Expert, chilled_nll
from cl_lightning.networks.adam import Adam
from cl_lightning.scenarios import Scenario
from support import blobs, fit, inputs_of

QUICK = {
    "log_alpha": -50.0,
    "short_term_size": 30,
    "vae_steps": 40,
    "classifier_steps": 30,
    "vae_lr": 0.01,
    "classifier_lr": 0.01,
    "lr_decay": 0.1,
    "latent_draws": 2,
    "sleep_latent_draws": 1,
}


def experts(shape, convolutional):
    torch.manual_seed(0)
    design = Design(shape, convolutional, True, [4, 2], [4, 2], latent_size=3, variance=0.5)
    return [Expert(design, earlier, classes=2).double() for earlier in range(3)]


def test_new_concepts_get_an_expert_and_old_ones_go_back_to_theirs():
    one_task = blobs("ab", 15) + blobs("ab", 20, 1) + blobs("cd", 15) + blobs("ab", 10, 2)
    learner = fit(CNDPM(**QUICK), Scenario.from_tasks([one_task], shuffle=False, paradigm="data"))
    assert [event["labels"] for event in learner.events] == [["a", "b"], ["c", "d"]]
    assert [expert.count.item() for expert in learner.experts] == pytest.approx([31 + 60, 31])
    assert learner.predict(inputs_of(blobs("abcd", 1, seed=3))) == list("abcd")


def test_labels_that_still_wait_when_the_stream_ends_are_learned():
    learner = fit(CNDPM(**QUICK), Scenario.from_tasks([blobs("ab"), blobs("cd", 5)]))
    assert learner.predict(inputs_of(blobs("abcd", 1, seed=3))) == list("abcd")


def test_there_is_no_answer_before_the_first_expert():
    learner = fit(CNDPM(**QUICK), Scenario.from_tasks([blobs("ab")]), max_steps=2)
    assert learner.predict(inputs_of(blobs("a", 1))) == [None]


def test_the_elbo_is_that_of_a_gaussian_vae():
    expert, x = experts([5], convolutional=False)[0], torch.rand(4, 5).double()
    noise, (features,) = torch.randn(4, 6, 3).double(), run_columns([expert.encoder], x)
    mean, log_variance = expert.encoder.head(features).chunk(2, 1)
    spread = (log_variance / 2).exp()
    decoded = expert.decoder(mean[:, None] + spread[:, None] * noise).sigmoid()
    likelihood = Normal(decoded, 0.5**0.5).log_prob(x[:, None]) - 0.001 / (2 * 0.5)
    expected = kl_divergence(Normal(mean, spread), Normal(0, 1)).sum(1) - likelihood.sum(2).mean(1)
    torch.testing.assert_close(expert.negative_elbo(features, x, noise), expected)


def test_the_spare_output_trains_like_eight_unused_outputs():
    expert, features = experts([5], convolutional=False)[0], torch.rand(6, 4).double().requires_grad_()
    head, outputs = expert.classifier.head, [0, 1, *[2] * 8]
    literal = (features @ head.weight[outputs].T + head.bias[outputs]).log_softmax(1)[:, :3]
    ours = expert.log_probabilities(features)
    torch.testing.assert_close(ours, literal)
    torch.testing.assert_close(*(torch.autograd.grad(logs[:, 0].sum(), features) for logs in (ours, literal)))


def test_the_label_cost_has_the_cold_value_and_the_warm_gradient():
    logits = torch.tensor([[1.0, 0.0]], requires_grad=True)
    cost = chilled_nll(logits.log_softmax(1), torch.tensor([1]))
    assert cost.item() == pytest.approx(100)
    torch.testing.assert_close(torch.autograd.grad(cost, logits)[0], logits.softmax(1) - torch.tensor([0, 1]))


@pytest.mark.parametrize("convolutional", [False, True])
@pytest.mark.parametrize("part", ["encoder", "classifier"])
def test_a_column_reads_the_earlier_ones_and_cannot_change_them(part, convolutional):
    columns = [getattr(expert, part) for expert in experts([3, 12, 16], convolutional)]
    features = run_columns(columns, torch.rand(4, 3, 12, 16).double())
    assert torch.equal(features[2][:, : features[1].shape[1]], features[1])
    columns[2].head(features[2]).sum().backward()
    assert [{weight.grad is None for weight in column.parameters()} for column in columns] == [
        {True},
        {True},
        {False},
    ]


def test_adam_as_a_module_is_adam():
    ours, theirs = torch.ones(3, 2), torch.ones(3, 2)
    adam, optimizer = Adam([ours]), torch.optim.Adam([theirs], lr=0.1)
    for _ in range(5):
        theirs.grad = torch.randn(2, 3).T
        adam.step([ours], [theirs.grad], lr=0.1)
        optimizer.step()
    torch.testing.assert_close(ours, theirs)
