import torch
from torch.distributions import Normal, kl_divergence

from cl_lightning.learners import CURL
from cl_lightning.learners.curl import gaussian_divergence
from cl_lightning.scenarios import Scenario
from support import blobs, fit, inputs_of

QUICK = {"steps_per_task": 100, "batch_size": 20, "lr": 0.01, "hidden_sizes": [32], "latent_size": 2}


def test_the_divergence_is_that_of_two_gaussians():
    mean, variance, prior_mean, prior_variance = torch.rand(4, 5, 3, dtype=torch.float64) + 0.1
    expected = kl_divergence(Normal(mean, variance.sqrt()), Normal(prior_mean, prior_variance.sqrt())).sum(1)
    torch.testing.assert_close(gaussian_divergence(mean, variance, prior_mean, prior_variance), expected)


def test_generated_batches_are_what_keeps_the_old_classes():
    def answers(replay):
        learner = fit(CURL(**QUICK), Scenario.from_tasks([blobs("ab")]))
        learner.mass *= replay
        fit(learner, Scenario.from_tasks([blobs("cd")]))
        return learner.predict(inputs_of(blobs("abcd", 1, seed=1)))

    assert answers(replay=True) == list("abcd")
    assert set(answers(replay=False)) == {"c", "d"}


def test_it_learns_in_bfloat16_too():
    stream = [blobs("ab"), blobs("cd")]
    plain, mixed = (fit(CURL(**QUICK), Scenario.from_tasks(stream), precision=p) for p in (32, "bf16-mixed"))
    assert not torch.equal(mixed.encoder[0].weight, plain.encoder[0].weight)
    assert mixed.predict(inputs_of(blobs("abcd", 1, seed=1))) == list("abcd")


def test_classes_are_replayed_as_often_as_real_batches_showed_them():
    learner = fit(
        CURL(**QUICK), Scenario.from_tasks([blobs("a", 30) + blobs("b", 10), blobs("c")], shuffle=False)
    )
    torch.testing.assert_close(learner.mass, torch.tensor([75.0, 25.0, 50.0]), atol=8, rtol=0)
