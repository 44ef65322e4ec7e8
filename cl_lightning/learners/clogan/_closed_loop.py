"""The loop: the GAN in training replays the old labels to itself."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cl_lightning.contract import InputSpec
from cl_lightning.errors import UserError, check_choice, check_count, check_number
from cl_lightning.learners.base import Learner
from cl_lightning.learners.clogan._buffer import ClusteredBuffer
from cl_lightning.learners.clogan._networks import SIDE, Discriminator, Generator
from cl_lightning.networks.adam import Adam
from cl_lightning.networks.features import resize

_BETAS = (0.5, 0.999)
_MIN_CONVOLUTIONAL_SIDE = 16


class CloGAN(Learner):
    """One conditional GAN for all classes, whose discriminator is also the classifier.

    Args:
        memory_size: The number of real samples kept, over all classes.
        clusters: The samples kept of a label are spread over so many k-means clusters.
        epochs: Each task gets this many steps for each `batch_size` of its samples.
        batch_size: New and replayed samples in a step, which also has as many fakes.
        lr: Adam's learning rate, for both networks.
        network: "conv", which resizes images to 32 pixels a side; "mlp"; or "auto" for "conv" on images of
            at least 16 pixels a side.
        width: The channels of the discriminator's first layer. All other layers scale with it.
        max_task_samples: A larger task is cut to a random sample of this size.
    """

    horizon = "task"

    def __init__(
        self,
        *,
        memory_size: int = 90,
        clusters: int = 10,
        epochs: int = 100,
        batch_size: int = 50,
        lr: float = 2e-4,
        network: str = "auto",
        width: int = 16,
        max_task_samples: int = 20_000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.buffer = ClusteredBuffer(
            check_count("memory_size", memory_size), check_count("clusters", clusters, at_least=1)
        )
        self.epochs = check_count("epochs", epochs, at_least=1)
        self.batch_size = check_count("batch_size", batch_size, at_least=2)
        self.lr = check_number("lr", lr, above=0)
        self._network = check_choice("network", network, ("auto", "mlp", "conv"))
        self.width = check_count("width", width, at_least=1)
        self.max_task_samples = check_count("max_task_samples", max_task_samples, at_least=1)
        self._fresh: list[int] = []  # the classes that the running task brought

    def build(self, inputs: InputSpec) -> None:
        large = inputs.is_image and min(inputs.shape[1:]) >= _MIN_CONVOLUTIONAL_SIDE
        self._convolutional = self._network == "conv" or (self._network == "auto" and large)
        if self._convolutional and not inputs.is_image:
            raise UserError(
                "network=conv needs images [channels, height, width], and the inputs are "
                f"{list(inputs.shape)}. Use network=mlp."
            )
        self.generator = Generator(inputs.shape, self.width, self._convolutional)
        self.discriminator = Discriminator(inputs.shape, self.width, self._convolutional)

    def add_class(self, index: int) -> None:
        self.generator.add_class()
        self.discriminator.add_class()
        self._fresh.append(index)

    def remove_class(self, index: int) -> None:
        self.buffer.remove_class(index)

    def learn(self, x: Tensor, y: Tensor) -> None:
        real = self._real(x)
        if self._convolutional and not real.abs().max() <= 1 + 1e-6:
            raise UserError(
                "CloGAN's convolutional generator draws values in [-1, 1], and the images lie outside that. "
                "Pass uint8 images or scale them, or use network=mlp."
            )
        known = [index for index in range(self.num_classes) if self.label_of(index) is not None]
        old = [index for index in known if index not in self._fresh]
        replayed = (
            min(self.batch_size * self.tasks_seen // (self.tasks_seen + 1), self.batch_size - 1) if old else 0
        )
        known_y, old_y = y.new_tensor(known), y.new_tensor(old)
        adams = [Adam(list(network.parameters()), _BETAS) for network in (self.discriminator, self.generator)]
        self.train()
        for _ in self.show_progress("training the GAN", range(self.epochs * -(-len(x) // self.batch_size))):
            rows = torch.randperm(len(x), device=x.device)[: self.batch_size - replayed]
            parts = [(real[rows], y[rows]), *self._replay(old_y, replayed)]
            batch_x, batch_y = (torch.cat(part) for part in zip(*parts, strict=True))
            self._step(batch_x, batch_y, _pick(known_y, self.batch_size), *adams)
        self.buffer.store(x, y, real)
        self._fresh = []

    def forward(self, x: Tensor) -> Tensor:
        return self.discriminator(self._real(x))[1]

    def _real(self, x: Tensor) -> Tensor:
        x = self.preprocess(x)
        if self._convolutional and x.shape[2:] != (SIDE, SIDE):
            return resize(x, (SIDE, SIDE))
        return x

    def _run(self, network: nn.Module, inputs: Tensor) -> Any:
        with self._autocast():
            return network(inputs)

    @torch.no_grad()
    def _replay(self, old: Tensor, count: int) -> list[tuple[Tensor, Tensor]]:
        """Half from the buffer, half generated and kept only if classified as meant, unless none is."""
        if count == 0:
            return []
        stored = count // 2 if len(self.buffer) else 0
        y = _pick(old, count - stored)
        self.eval()
        x = self._run(self.generator, y).to(self._anchor.dtype)
        passed = self._run(self.discriminator, x)[1].argmax(1) == y
        self.train()
        parts = [(x[passed], y[passed]) if passed.any() else (x, y)]
        if stored:
            rows = torch.randint(len(self.buffer), (stored,), device=y.device)
            parts.append((self._real(self.buffer.x[rows]), self.buffer.y[rows]))
        return parts

    def _step(self, x: Tensor, y: Tensor, fake_y: Tensor, *adams: Adam) -> None:
        fake = self._run(self.generator, fake_y)
        cost = self._cost(x, y, real=True) + self._cost(fake.detach(), fake_y, real=False)
        self._descend(self.discriminator, adams[0], cost)
        self._descend(self.generator, adams[1], self._cost(fake, fake_y, real=True))

    def _cost(self, x: Tensor, y: Tensor, real: bool) -> Tensor:
        realness, logits = self._run(self.discriminator, x)
        return F.softplus(-realness if real else realness).mean() + F.cross_entropy(logits, y)

    def _descend(self, network: nn.Module, adam: Adam, loss: Tensor) -> None:
        self.watch_loss(loss)
        adam.descend(list(network.parameters()), loss, self.lr)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self._fresh = []


def _pick(classes: Tensor, count: int) -> Tensor:
    """`count` of the classes, as evenly as possible."""
    return classes[
        (torch.arange(count, device=classes.device) + int(torch.randint(len(classes), ()))) % len(classes)
    ]
