import json
from operator import eq

import pytest
import torch
from torch.nn import functional as F

from cl_lightning.learners import CoPE, CoPEUncover
from cl_lightning.scenarios import Scenario
from support import fit, inputs_of, real_source


def results_of(cli, *overrides):
    assert cli(*overrides, "output_dir=run", "trainer=cpu").code == 0
    with open("run/results.json") as file:
        return json.load(file)


@pytest.mark.slow
def test_cope_learns_the_whole_of_split_mnist(cli):
    real_source("mnist")
    results = results_of(cli, "learner=cope", "scenario=split_mnist")
    assert results["steps"] == 6002
    assert results["mean_task_accuracy"] >= 0.925


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "low", "high"), [("reservoir", 0.6, 1), ("cope_ce", 0.6, 1), ("finetune", 0.15, 0.35)]
)
def test_replay_remembers_the_digits_and_finetuning_forgets_them(cli, learner, low, high):
    assert low < results_of(cli, f"learner={learner}")["accuracy"] <= high


def embeddings(count, seed):
    """Unit vectors of four topics, with cosines of about 0.4 within a topic and 0.25 between two."""
    shared, *topics = torch.randn(5, 384, generator=torch.Generator().manual_seed(0))
    noise = torch.randn(4, count, 384, generator=torch.Generator().manual_seed(seed))
    return [
        (F.normalize(shared + 0.8 * topic + 1.6 * own, dim=0), label)
        for label, topic in enumerate(topics)
        for own in noise[label]
    ]


@pytest.mark.parametrize("kind", [CoPE, CoPEUncover])
def test_the_python_defaults_learn_150_embeddings_and_log_the_recentring(kind):
    samples, test = embeddings(38, seed=1), embeddings(25, seed=2)
    learner = fit(kind(), Scenario.from_tasks([samples[:-38], samples[-38:]]))
    # Seeds give 91% to 100%, and chance is 25%.
    assert sum(map(eq, learner.predict(inputs_of(test)), [label for _, label in test])) >= 0.88 * len(test)
    assert [event["event"] for event in learner.events] == ["recentre"]


def test_prototypes_that_have_settled_and_those_of_images_are_left_alone():
    samples = embeddings(38, seed=1)
    assert not fit(CoPE(momentum=0.5), Scenario.from_tasks([samples], epochs=3)).events
    as_images = [(x.view(1, 16, 24), label) for x, label in samples]
    assert not fit(CoPE(), Scenario.from_tasks([as_images])).events
