import json

import pytest

from support import real_source


def results_of(cli, *overrides):
    assert cli(*overrides, "output_dir=run", "trainer=cpu").code == 0
    with open("run/results.json") as file:
        return json.load(file)


def test_cope_learns_the_whole_of_split_mnist(cli):
    real_source("mnist")
    results = results_of(cli, "learner=cope", "scenario=split_mnist")
    assert results["steps"] == 6002
    assert results["mean_task_accuracy"] >= 0.925


@pytest.mark.parametrize(
    ("learner", "low", "high"), [("reservoir", 0.6, 1), ("cope_ce", 0.6, 1), ("finetune", 0.15, 0.35)]
)
def test_replay_remembers_the_digits_and_finetuning_forgets_them(cli, learner, low, high):
    assert low < results_of(cli, f"learner={learner}")["accuracy"] <= high
