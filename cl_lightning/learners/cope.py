"""CoPE: Continual Prototype Evolution (De Lange and Tuytelaars, 2021)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cl_lightning.contract import InputSpec
from cl_lightning.errors import UserError, check_count, check_flag, check_number
from cl_lightning.learners.base import Step
from cl_lightning.learners.ppp import MIN_TEMPERATURE, loss_and_gradient, ppp_loss
from cl_lightning.learners.replay import ReplayLearner
from cl_lightning.memory import ClassBalancedMemory
from cl_lightning.networks.backbones import reads_images

_EMBEDDING_BATCH = 128
_MIN_RECENTRING_GAIN = 0.1  # in accuracy on the exemplars; prototypes that have settled stay far below it


def move_prototypes(prototypes: Tensor, embeddings: Tensor, y: Tensor, momentum: float) -> Tensor:
    """p <- momentum * p + (1 - momentum) * the class's mean embedding, for each class in `y`.

    The result is not scaled back to unit length.
    """
    members = (torch.arange(len(prototypes), device=y.device)[:, None] == y).to(embeddings.dtype)
    counts = members.sum(1, keepdim=True)
    means = members @ embeddings / counts.clamp(min=1)
    return prototypes.lerp(means, counts.clamp(max=1) * (1 - momentum))


def _move_on_host(prototypes: Tensor, outputs: Tensor, y: Tensor, momentum: float) -> None:
    """`move_prototypes` towards `F.normalize(outputs)`, in place and with the same bits.

    NumPy dispatches faster, so it does what is exact in any library. Sums and the lerp stay in torch.
    """
    with np.errstate(all="ignore"):  # a learner that diverges is reported by its loss
        embeddings = outputs.numpy() / np.maximum(
            torch.linalg.vector_norm(outputs, 2, 1, True).numpy(), 1e-12
        )
        members = (np.arange(prototypes.shape[0])[:, None] == y.numpy()).astype(embeddings.dtype)
        counts = members.sum(1)[:, None]
        means = torch.from_numpy(members).mm(torch.from_numpy(embeddings)).numpy() / np.maximum(counts, 1)
    prototypes.lerp_(torch.from_numpy(means), torch.from_numpy(np.minimum(counts, 1) * (1 - momentum)))


class CoPE(ReplayLearner):
    """Nearest-prototype classification, learned online with balanced replay and the PPP loss.

    It needs neither task boundaries nor the number of classes.

    A prototype starts at random, and needs about a hundred batches to settle. So when a stream of vectors,
    such as embeddings, ends and the class means of the exemplars classify them 10 points better, those means
    become the prototypes. This is logged as a "recentre" event. On images the method is always as published.

    Args:
        momentum: How much of a prototype survives each batch (the paper's alpha).
        temperature: The softmax temperature of the loss (tau).
        embedding_size: By default 100 for the MLP and 256 for others. A network of your own has its own.
        pseudo_prototypes: Whether the batch's other embeddings stand in for their class in the loss.
        attractor: Whether the loss pulls samples towards their own class.
        repellor: Whether the loss pushes samples away from the batch's other classes.
        unit_prototypes: Scale a prototype back to unit length after each move, as the authors' first code
            did. The published results were obtained without it.
    """

    memory_type = ClassBalancedMemory
    prototypes: Tensor

    def __init__(
        self,
        *,
        lr: float = 0.01,
        momentum: float = 0.99,
        temperature: float = 0.1,
        embedding_size: int | None = None,
        pseudo_prototypes: bool = True,
        attractor: bool = True,
        repellor: bool = True,
        unit_prototypes: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(lr=lr, **kwargs)
        self.momentum = check_number("momentum", momentum, at_least=0, at_most=1)
        self.temperature = check_number("temperature", temperature, at_least=MIN_TEMPERATURE)
        if embedding_size is not None:
            check_count("embedding_size", embedding_size, at_least=2)
        self.embedding_size = embedding_size
        self.pseudo_prototypes = check_flag("pseudo_prototypes", pseudo_prototypes)
        self.attractor = check_flag("attractor", attractor)
        self.repellor = check_flag("repellor", repellor)
        self.unit_prototypes = check_flag("unit_prototypes", unit_prototypes)
        if not (attractor or repellor):
            raise UserError("attractor and repellor are both off, which leaves no loss. Turn one on.")

    def fixed_output_size(self, backbone: str | None) -> int:
        return self.embedding_size or (256 if reads_images(backbone) else 100)

    def build(self, inputs: InputSpec) -> None:
        super().build(inputs)
        self.register_buffer("prototypes", torch.empty(0, self.output_size))

    def add_class(self, index: int) -> None:
        super().add_class(index)
        start = F.normalize(torch.rand(1, self.output_size))
        self.prototypes = torch.cat([self.prototypes, start.to(self.prototypes)])

    def remove_class(self, index: int) -> None:
        super().remove_class(index)
        self.prototypes[index] = 0

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        return ppp_loss(
            outputs,
            y,
            self.prototypes,
            self.temperature,
            pseudo_prototypes=self.pseudo_prototypes,
            attractor=self.attractor,
            repellor=self.repellor,
        )

    def learn(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the outputs and classes that the prototypes are to move towards."""
        outputs, classes = [], []
        for remaining in reversed(range(self.iterations)):
            joint_x, joint_y = self.with_replay(x, y)
            has_rivals = self.num_classes > 1
            joint_outputs = self.descend(joint_x, joint_y) if has_rivals else self.embed(joint_x).detach()
            # Every replayed sample counts, but the incoming ones only once.
            first = len(x) if remaining else 0
            outputs.append(joint_outputs[first:])
            classes.append(joint_y[first:])
        return (torch.cat(outputs), torch.cat(classes)) if len(outputs) > 1 else (joint_outputs, joint_y)

    def after_batch(self, step: Step) -> None:
        outputs, classes = step.result
        prototypes = self.prototypes
        if outputs.is_cpu and not outputs.requires_grad:
            _move_on_host(prototypes, outputs, classes, self.momentum)
        else:
            prototypes.copy_(move_prototypes(prototypes, F.normalize(outputs), classes, self.momentum))
        if self.unit_prototypes:
            prototypes.copy_(F.normalize(prototypes))
        super().after_batch(step)

    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(self.infer(x)) @ self.prototypes.T

    def _finish_batch(self, step: Step) -> None:
        super()._finish_batch(step)
        if (
            self.last_batch
            and self.momentum < 1
            and len(self.memory)
            and self.inputs
            and len(self.inputs.shape) == 1
        ):
            self._recentre_if_unsettled()

    def _recentre_if_unsettled(self) -> None:
        embeddings, y = self._embed_exemplars()
        means = move_prototypes(self.prototypes, embeddings, y, momentum=0)
        before, after = (
            int(((embeddings @ prototypes.T).argmax(1) == y).sum()) / len(y)
            for prototypes in (self.prototypes, means)
        )
        if after - before >= _MIN_RECENTRING_GAIN:
            self.prototypes.copy_(means)
            self.record("recentre", exemplar_accuracy_before=before, exemplar_accuracy_after=after)

    def _embed_exemplars(self) -> tuple[Tensor, Tensor]:
        x, y = self.memory.get(self.memory.slots())
        with self._predicting():
            return torch.cat([F.normalize(self.infer(part)) for part in x.split(_EMBEDDING_BATCH)]), y

    def _loss_and_gradient(self, outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        terms = self.pseudo_prototypes, self.attractor, self.repellor
        return loss_and_gradient(outputs, y, self.prototypes, self.temperature, *terms)
