import math

import pytest
import torch

from cl_lightning.learners import GDM
from cl_lightning.learners.gdm._graph import GrowingGraph, Rules
from cl_lightning.scenarios import Scenario
from support import blobs, fit, inputs_of


def literal(x, y, rules, epochs, max_nodes):
    """The weights, habituations and votes, with every distance measured and every edge aged."""
    nodes, ages = [[x[row].clone(), 1.0, torch.eye(3).double()[y[row]]] for row in (0, 1)], {}
    for _ in range(epochs):
        for sample, label in zip(x, y, strict=True):
            distances = torch.stack([(sample - weight).norm() for weight, _, _ in nodes])
            best, second = distances.argsort()[:2].tolist()
            weight, habituation, votes = nodes[best]
            if rules.only_mistakes and votes.argmax() == label:
                continue
            ages = {edge: age + 1 for edge, age in ages.items()}
            if math.exp(-distances[best]) < rules.threshold and habituation < 0.1 and len(nodes) < max_nodes:
                ages.pop(frozenset([best, second]), None)
                ages.update({frozenset([len(nodes), node]): 0 for node in (best, second)})
                nodes.append([(weight + sample) / 2, 1.0, torch.eye(3).double()[label]])
                continue
            if not rules.only_mistakes:
                nodes[best][2] = torch.where(torch.arange(3) == label, votes + 1, (votes - 0.1).clamp(min=0))
            ages[frozenset([best, second])] = 0
            for place in {node for edge in ages if best in edge for node in edge}:
                tau, lr = (0.3, rules.winner_lr) if place == best else (0.1, rules.neighbour_lr)
                node = nodes[place]
                node[1] += tau * (1.05 * (1 - node[1]) - 1)
                node[0] += (0.01 if rules.only_mistakes else 1) * lr * node[1] * (sample - node[0])
        ages = {edge: age for edge, age in ages.items() if age <= (rules.max_edge_age or math.inf)}
    return zip(*[nodes[place] for place in sorted(set().union(*ages))], strict=True)


@pytest.mark.parametrize("only_mistakes", [False, True])
@pytest.mark.parametrize("max_edge_age", [None, 15])
def test_a_graph_grows_and_adapts_by_the_rules(only_mistakes, max_edge_age):
    torch.manual_seed(0)
    x, y = torch.randn(60, 2).double(), torch.randint(3, (60,))
    rules = Rules(0.7, 0.2, 0.01, max_edge_age, only_mistakes)
    graph = GrowingGraph(2, rules).double()
    for _ in range(3):
        graph.add_class()
    graph.fit(x, y, epochs=range(5), max_nodes=20)
    weights, habituations, votes = literal(x, y, rules, epochs=5, max_nodes=20)
    assert len(weights) > 5
    torch.testing.assert_close(graph.weights, torch.stack(weights))
    torch.testing.assert_close(graph.votes, torch.stack(votes))
    assert graph.habituation.tolist() == pytest.approx(habituations)


def test_the_semantic_graph_is_the_small_one():
    learner = fit(GDM(epochs=10, max_nodes=100), Scenario.from_tasks([blobs("ab"), blobs("cd")]))
    assert learner.predict(inputs_of(blobs("abcd", 1, seed=1))) == list("abcd")
    assert len(learner.semantic.weights) < len(learner.episodic.weights) / 4


def test_replay_brings_back_the_nodes_that_a_long_task_erased():
    def answers(replay_epochs):
        learner = GDM(epochs=10, replay_epochs=replay_epochs, max_edge_age=100, max_nodes=200)
        fit(learner, Scenario.from_tasks([blobs("ab"), blobs("cd", 50)]))
        return learner.predict(inputs_of(blobs("ab", 1, seed=1)))

    assert answers(10) == ["a", "b"]
    assert set(answers(0)) <= {"c", "d"}
