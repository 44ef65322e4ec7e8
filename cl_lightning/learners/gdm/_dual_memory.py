"""An episodic graph over the inputs' features, and a semantic one over the episodic graph's nodes."""

from typing import Any

import torch
from torch import Tensor

from cl_lightning.contract import InputSpec
from cl_lightning.errors import UserError, check_count, check_number
from cl_lightning.learners.base import Learner
from cl_lightning.learners.gdm._graph import GrowingGraph, Rules
from cl_lightning.networks.features import FeatureMap, FeatureSpec, build_features
from cl_lightning.runtime.seeding import seeded


class GDM(Learner):
    """Two growing graphs of prototypes on fixed features. After a task, the old episodic nodes are replayed.

    Args:
        features: See `build_features`. The paper uses a pretrained network, such as "timm:resnet18.a1_in1k".
        epochs: Passes over each task.
        replay_epochs: Passes over the episodic nodes from before the task.
        winner_lr: How far the nearest node moves towards a sample.
        neighbour_lr: The same for the nodes linked to it.
        episodic_threshold: A node may be added where exp(-distance to the nearest node) is below this.
        semantic_threshold: The same in the semantic graph, which also needs that node's label to be wrong.
        max_nodes: For each graph. By default the size of the set being learned, as in the authors' code.
        max_edge_age: An edge unused for more steps is dropped, and then any node without edges. The authors'
            code has 600, at which a task or a replay longer than that erases all that came before it.
        max_task_samples: A larger task is cut to a random sample of this size.
    """

    horizon = "task"
    features: FeatureMap

    def __init__(
        self,
        *,
        features: FeatureSpec = "identity",
        epochs: int = 80,
        replay_epochs: int = 1,
        winner_lr: float = 0.2,
        neighbour_lr: float = 0.001,
        episodic_threshold: float = 0.95,
        semantic_threshold: float = 0.9,
        max_nodes: int | None = None,
        max_edge_age: int | None = None,
        max_task_samples: int = 2000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._feature_spec = (features,)  # in a tuple, a module is not registered twice
        self.epochs = check_count("epochs", epochs, at_least=1)
        self.replay_epochs = check_count("replay_epochs", replay_epochs)
        self.winner_lr = check_number("winner_lr", winner_lr, above=0, at_most=1)
        self.neighbour_lr = check_number("neighbour_lr", neighbour_lr, at_least=0, at_most=1)
        self.episodic_threshold = check_number("episodic_threshold", episodic_threshold, above=0, at_most=1)
        self.semantic_threshold = check_number("semantic_threshold", semantic_threshold, above=0, at_most=1)
        self.max_nodes = None if max_nodes is None else check_count("max_nodes", max_nodes, at_least=2)
        self.max_edge_age = None if max_edge_age is None else check_count("max_edge_age", max_edge_age)
        self.max_task_samples = check_count("max_task_samples", max_task_samples, at_least=2)

    def build(self, inputs: InputSpec) -> None:
        self.features = build_features(self._feature_spec[0], inputs.shape)
        shared = self.winner_lr, self.neighbour_lr, self.max_edge_age
        self.episodic = GrowingGraph(self.features.size, Rules(self.episodic_threshold, *shared, False))
        self.semantic = GrowingGraph(self.features.size, Rules(self.semantic_threshold, *shared, True))

    def add_class(self, index: int) -> None:
        self.episodic.add_class()
        self.semantic.add_class()

    def remove_class(self, index: int) -> None:
        self.episodic.remove_class(index)
        self.semantic.remove_class(index)

    @torch.no_grad()
    def learn(self, x: Tensor, y: Tensor) -> None:
        x = self.preprocess(x)
        if self.features.warmup and self.steps_seen == 1:
            with seeded(self.seed, "features"):
                self.features.fit(x[: self.features.warmup])
        features = self.features(x)
        if not features.isfinite().all():
            raise UserError(
                f"Task {self.tasks_seen + 1} gives features that are NaN or infinite. "
                "Remove or fill such values in the inputs."
            )
        remembered = self.episodic.weights, self.episodic.votes.argmax(1)
        self._fit(features, y, self.epochs)
        if self.replay_epochs and len(remembered[0]):
            self._fit(*remembered, self.replay_epochs)
        self.record("grown", episodic=len(self.episodic.weights), semantic=len(self.semantic.weights))

    def forward(self, x: Tensor) -> Tensor:
        """The shares of the votes in the semantic node nearest to the nearest episodic one."""
        features = self.features(self.preprocess(x))
        if len(self.episodic.weights) == 0 or len(self.semantic.weights) == 0:
            return features.new_full((len(x), self.num_classes), -torch.inf)
        votes = self.semantic.votes[
            self.semantic.winners(self.episodic.weights[self.episodic.winners(features)])
        ]
        return votes / votes.sum(1, keepdim=True)

    def _fit(self, features: Tensor, y: Tensor, epochs: int) -> None:
        max_nodes = self.max_nodes or len(y)
        self.episodic.fit(
            features, y, self.show_progress("growing the episodic graph", range(epochs)), max_nodes
        )
        winners = self.episodic.winners(features)
        nodes = self.episodic.weights[winners], self.episodic.votes[winners].argmax(1)
        self.semantic.fit(*nodes, self.show_progress("growing the semantic graph", range(epochs)), max_nodes)
