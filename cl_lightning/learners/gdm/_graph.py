"""A grow-when-required network: a graph of prototypes, trained one sample at a time."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

_HABITUATED = 0.1
_WINNER_TAU, _NEIGHBOUR_TAU = 0.3, 0.1
_LABEL_DECAY = 0.1
_SEMANTIC_SLOWDOWN = 0.01


class Rules(NamedTuple):
    threshold: float
    """A node may be added where the winner's activity, exp(-distance), is below this."""
    winner_lr: float
    neighbour_lr: float
    max_edge_age: int | None
    only_mistakes: bool
    """Whether it acts only where the winner's label is wrong, as the semantic memory does."""


def habituate(habituation: float, tau: float) -> float:
    return habituation + tau * (1.05 * (1 - habituation) - 1)


class GrowingGraph(nn.Module):
    """Nodes have a weight, a habituation that falls from 1 with use, and votes for each class."""

    weights: Tensor
    habituation: Tensor
    votes: Tensor
    edges: Tensor

    def __init__(self, size: int, rules: Rules) -> None:
        super().__init__()
        self.rules = rules
        self.register_buffer("weights", torch.empty(0, size))
        self.register_buffer("habituation", torch.empty(0))
        self.register_buffer("votes", torch.empty(0, 0))
        self.register_buffer("edges", torch.empty(0, 3, dtype=torch.long))  # node, node, age

    def add_class(self) -> None:
        self.votes = F.pad(self.votes, (0, 1))

    def remove_class(self, index: int) -> None:
        kept = self.votes.argmax(1) != index
        self.votes[:, index] = 0
        self._keep(kept)

    def winners(self, x: Tensor) -> Tensor:
        """The nearest node to each row."""
        return (self.weights.square().sum(1) - 2 * x @ self.weights.T).argmin(1)

    def fit(self, x: Tensor, y: Tensor, epochs: Iterable[int], max_nodes: int) -> None:
        """Pass over the samples in their order in each epoch, and then drop the nodes that have no edge."""
        samples, classes = x.cpu().numpy(), y.tolist()
        work = _Workspace(self, max_nodes)
        for row in range(2 - len(self.weights)):
            work.add(samples[row % len(x)], classes[row % len(x)])
        for _ in epochs:
            for sample, index in zip(samples, classes, strict=True):
                work.learn(sample, index)
            work.drop_old_edges()
        work.write_to(self)
        linked = torch.zeros(len(self.weights), dtype=torch.bool, device=x.device)
        linked[self.edges[:, :2].flatten()] = True
        if linked.any():
            self._keep(linked)

    def _keep(self, kept: Tensor) -> None:
        edges = self.edges[kept[self.edges[:, :2]].all(1)]
        edges[:, :2] = (kept.cumsum(0) - 1)[edges[:, :2]]
        self.weights, self.habituation, self.votes = (
            self.weights[kept],
            self.habituation[kept],
            self.votes[kept],
        )
        self.edges = edges


class _Workspace:
    """The graph while it trains. Each step is tiny and depends on the last, so it runs in NumPy."""

    def __init__(self, graph: GrowingGraph, max_nodes: int) -> None:
        self.rules, self.max_nodes, self.size = graph.rules, max_nodes, len(graph.weights)
        room = ((0, max(max_nodes, 2, self.size) - self.size), (0, 0))
        self.weights, self.votes = (np.pad(held.cpu().numpy(), room) for held in (graph.weights, graph.votes))
        self.half_squares = np.square(self.weights).sum(1) / 2
        self.habituation = graph.habituation.tolist()
        # Each edge holds the time of its last use, which spares ageing them all at every step.
        self.now = 0
        self.links: list[dict[int, int]] = [{} for _ in range(self.size)]
        for one, other, age in graph.edges.tolist():
            self.links[one][other] = self.links[other][one] = -age

    def learn(self, x: np.ndarray, index: int) -> None:
        rules, size = self.rules, self.size
        nearness = self.weights[:size] @ x - self.half_squares[:size]
        winner = int(nearness.argmax())
        if rules.only_mistakes and self.votes[winner].argmax() == index:
            return
        distance = math.sqrt(max(0.0, x @ x - 2 * nearness[winner]))
        nearness[winner] = -np.inf
        second = int(nearness.argmax())
        self.now += 1
        if (
            size < self.max_nodes
            and self.habituation[winner] < _HABITUATED
            and math.exp(-distance) < rules.threshold
        ):
            self.add((self.weights[winner] + x) / 2, index)
            self.links[winner].pop(second, None)
            self.links[second].pop(winner, None)
            self._link(size, winner)
            self._link(size, second)
            return
        if not rules.only_mistakes:
            votes = self.votes[winner]
            raised = votes[index] + 1
            np.maximum(votes - _LABEL_DECAY, 0, out=votes)
            votes[index] = raised
        self._link(winner, second)
        self._adapt(winner, x, _SEMANTIC_SLOWDOWN if rules.only_mistakes else 1.0)

    def add(self, weight: np.ndarray, index: int) -> None:
        self.weights[self.size], self.half_squares[self.size] = weight, weight @ weight / 2
        self.votes[self.size, index] = 1
        self.habituation.append(1.0)
        self.links.append({})
        self.size += 1

    def drop_old_edges(self) -> None:
        if self.rules.max_edge_age is None:
            return
        oldest = self.now - self.rules.max_edge_age
        self.links = [{node: used for node, used in links.items() if used >= oldest} for links in self.links]

    def write_to(self, graph: GrowingGraph) -> None:
        like = graph.weights
        graph.weights, graph.votes = (
            like.new_tensor(held[: self.size]) for held in (self.weights, self.votes)
        )
        graph.habituation = like.new_tensor(self.habituation)
        edges = [
            (one, other, self.now - used)
            for one, links in enumerate(self.links)
            for other, used in links.items()
            if one < other
        ]
        graph.edges = graph.edges.new_tensor(sorted(edges)).view(-1, 3)

    def _link(self, one: int, other: int) -> None:
        self.links[one][other] = self.links[other][one] = self.now

    def _adapt(self, winner: int, x: np.ndarray, pace: float) -> None:
        moves = [(winner, _WINNER_TAU, self.rules.winner_lr)]
        moves += [(node, _NEIGHBOUR_TAU, self.rules.neighbour_lr) for node in self.links[winner]]
        for node, tau, lr in moves:
            self.habituation[node] = habituation = habituate(self.habituation[node], tau)
            weight = self.weights[node]
            weight += (x - weight) * (pace * lr * habituation)
            self.half_squares[node] = weight.dot(weight) / 2
