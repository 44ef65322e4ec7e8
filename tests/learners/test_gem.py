import numpy as np
import pytest
import torch
from scipy.optimize import minimize

from cl_lightning.learners import GEM, Finetune
from cl_lightning.learners.gem import project
from cl_lightning.scenarios import Scenario, SplitScenario
from support import blobs, fit, inputs_of


@pytest.mark.parametrize("margin", [0.0, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_the_projection_solves_the_quadratic_programme(margin, seed):
    rows = np.random.default_rng(seed).normal(size=(5, 12))
    rows[4] = rows[3]  # two tasks alike make the matrix singular but for the ridge
    gradient, constraints = rows[0] - 2 * rows[1], rows[1:]
    matrix, linear = constraints @ constraints.T + 1e-3 * np.eye(4), constraints @ gradient
    solution = minimize(
        lambda v: (v @ matrix @ v / 2 + linear @ v, matrix @ v + linear),
        np.ones(4),
        jac=True,
        bounds=[(margin, None)] * 4,
        tol=1e-14,
    )
    projected = project(torch.tensor(gradient), torch.tensor(constraints), margin).numpy()
    np.testing.assert_allclose(projected, gradient + solution.x @ constraints, atol=1e-5)
    assert (constraints @ projected).min() > -0.01


def test_a_gradient_that_harms_no_task_is_left_alone():
    assert project(torch.tensor([1.0, 2.0]), torch.eye(2), 0.5).tolist() == [1, 2]


def test_each_task_keeps_its_last_samples():
    tasks = [blobs("ab"), blobs("cd"), blobs("ef")]
    for expected_tasks, share in [(1, 8), (6, 4)]:
        learner = GEM(memory_size=25, expected_tasks=expected_tasks, hidden_sizes=[8])
        fit(learner, Scenario.from_tasks(tasks, shuffle=False))
        for episode, task in zip(learner.episodes, tasks, strict=True):
            assert torch.equal(episode.x, inputs_of(task[-share:]))


def test_the_constraints_keep_a_task_that_finetuning_loses():
    def accuracy_on_first_task(learner):
        scenario = SplitScenario(class_order=[0, 1, 2, 3])
        fit(learner, scenario)
        return np.mean([learner.predict([x]) == [label] for x, label in scenario.tasks[0]])

    assert accuracy_on_first_task(GEM(memory_size=100, hidden_sizes=[64], iterations=3)) > 0.8
    assert accuracy_on_first_task(Finetune(hidden_sizes=[64], iterations=3)) < 0.2
