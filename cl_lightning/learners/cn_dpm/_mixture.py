"""The mixture: who is responsible for a sample, and when a new expert is made."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cl_lightning.contract import InputSpec
from cl_lightning.errors import UserError, check_choice, check_count, check_number
from cl_lightning.learners._sizes import check_sizes
from cl_lightning.learners.base import Learner
from cl_lightning.learners.cn_dpm._columns import Column, run_column, run_columns
from cl_lightning.learners.cn_dpm._expert import Design, Expert, chilled_nll, clipped_step
from cl_lightning.memory.exemplars import Exemplars
from cl_lightning.networks.adam import Adam
from cl_lightning.networks.backbones import choose_backbone

_SLEEP_BATCH = 50
_SLEEP_WEIGHT_DECAY = 1e-5


class CNDPM(Learner):
    """Experts take the samples that they explain; the rest wait, and become a new expert's training set.

    It needs no task boundaries, and answers None until it has its first expert. The defaults are the
    authors' for MNIST.

    Args:
        log_alpha: The log of the concentration. The higher, the sooner a sample counts as unexplained.
        short_term_size: How many unexplained samples start a sleep, in which a new expert is trained.
        vae_steps: The steps of a sleep for the VAE.
        classifier_steps: The same for the classifier.
        vae_lr: Adam's learning rate for the VAEs.
        classifier_lr: The same for the classifiers.
        lr_decay: The factor on both rates once an expert is awake.
        min_responsibility: An expert learns from a batch only if its responsibilities add up to more.
        network: "mlp", "conv", or "auto" for "conv" on the images that other learners give a ResNet.
        vae_widths: The width of the first expert's VAE, and what each later one adds.
        classifier_widths: The same for the classifiers.
        latent_size: The size of the VAEs' codes.
        latent_draws: How many codes the ELBO averages over.
        sleep_latent_draws: The same during a sleep, where it decides the cost.
        variance: Of the VAEs' Gaussian likelihood, in each input value.
    """

    def __init__(
        self,
        *,
        log_alpha: float = -400.0,
        short_term_size: int = 500,
        vae_steps: int = 8000,
        classifier_steps: int = 2000,
        vae_lr: float = 4e-4,
        classifier_lr: float = 1e-4,
        lr_decay: float = 1.0,
        min_responsibility: float = 0.1,
        network: str = "auto",
        vae_widths: Sequence[int] = (64, 16),
        classifier_widths: Sequence[int] = (64, 16),
        latent_size: int = 16,
        latent_draws: int = 16,
        sleep_latent_draws: int = 16,
        variance: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.log_alpha = check_number("log_alpha", log_alpha)
        self.short_term_size = check_count("short_term_size", short_term_size, at_least=1)
        self.vae_steps = check_count("vae_steps", vae_steps, at_least=1)
        self.classifier_steps = check_count("classifier_steps", classifier_steps, at_least=1)
        self.vae_lr = check_number("vae_lr", vae_lr, above=0)
        self.classifier_lr = check_number("classifier_lr", classifier_lr, above=0)
        self.lr_decay = check_number("lr_decay", lr_decay, at_least=0)
        self.min_responsibility = check_number("min_responsibility", min_responsibility, at_least=0)
        self._network = check_choice("network", network, ("auto", "mlp", "conv"))
        self.vae_widths = check_sizes("vae_widths", vae_widths, length=2)
        self.classifier_widths = check_sizes("classifier_widths", classifier_widths, length=2)
        self.latent_size = check_count("latent_size", latent_size, at_least=1)
        self.latent_draws = check_count("latent_draws", latent_draws, at_least=1)
        self.sleep_latent_draws = check_count("sleep_latent_draws", sleep_latent_draws, at_least=1)
        self.variance = check_number("variance", variance, above=0)
        self.experts: Any = nn.ModuleList()
        self.short_term = Exemplars()
        self._taught: set[int] = set()  # the classes that some expert was made for

    def build(self, inputs: InputSpec) -> None:
        shape = inputs.shape
        suitable = inputs.is_image and all(side >= 12 and side % 4 == 0 for side in shape[1:])
        if self._network == "conv" and not suitable:
            raise UserError(
                "network=conv needs images [channels, height, width] whose sides are multiples of 4 and at "
                f"least 12, and the inputs are {list(shape)}. Resize them, or use network=mlp."
            )
        wanted = self._network == "conv" or choose_backbone(self._network, shape) == "resnet18"
        sizes = self.vae_widths, self.classifier_widths, self.latent_size
        self._design = Design(shape, wanted and suitable, inputs.dtype == "uint8", *sizes, self.variance)
        self.newcomer = Expert(self._design, earlier=0, classes=0).requires_grad_(False)
        """Never trained: it stands for an expert yet to be made."""

    def add_class(self, index: int) -> None:
        for expert in (self.newcomer, *self.experts):
            expert.add_class()

    def remove_class(self, index: int) -> None:
        self.short_term.remove_class(index)

    def learn(self, x: Tensor, y: Tensor) -> None:
        waiting = self.short_term
        unexplained = (
            self._wake(self.preprocess(x), y) if self.experts else torch.ones_like(y, dtype=torch.bool)
        )
        if unexplained.any():
            waiting.append(x[unexplained], y[unexplained])
        if len(waiting) >= self.short_term_size or (
            self.last_batch and set(waiting.y.tolist()) - self._taught
        ):
            self._sleep(self.preprocess(waiting.x), waiting.y)
            waiting.keep(slice(0))

    def forward(self, x: Tensor) -> Tensor:
        x = self.preprocess(x)
        if not self.experts:
            return x.new_full((len(x), self.num_classes), -torch.inf)
        # The same draws for every sample, so that a score does not depend on the rest of the batch.
        noise = torch.randn(1, self.latent_draws, self.latent_size).to(x)
        joint = [logs - cost[:, None] for cost, logs in self._terms(self.experts, x, noise)]
        counts = torch.stack([expert.count for expert in self.experts])
        return (torch.stack(joint, 2) + counts.log()).logsumexp(2).log_softmax(1)[:, :-1]

    def _terms(self, experts: Sequence[Expert], x: Tensor, noise: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each expert, -ELBO(x) and log p(y | x)."""
        encoded = run_columns([expert.encoder for expert in experts], x)
        classified = run_columns([expert.classifier for expert in experts], x)
        return [
            (expert.negative_elbo(code, x, noise), expert.log_probabilities(features))
            for expert, code, features in zip(experts, encoded, classified, strict=True)
        ]

    def _costs(self, experts: Sequence[Expert], x: Tensor, y: Tensor) -> list[Tensor]:
        noise = self._noise(x, self.latent_draws)
        return [cost + chilled_nll(logs, y) for cost, logs in self._terms(experts, x, noise)]

    def _noise(self, x: Tensor, draws: int) -> Tensor:
        return torch.randn(len(x), draws, self.latent_size, dtype=x.dtype, device=x.device)

    def _wake(self, x: Tensor, y: Tensor) -> Tensor:
        """Train the experts on the samples that they explain. Returns the mask of the others."""
        costs = self._costs(self.experts, x, y)
        with torch.no_grad():
            counts = torch.stack([expert.count for expert in self.experts])
            with_prior = torch.stack(costs) - counts.log()[:, None]
            self.watch_loss(with_prior.amin(0).mean())
            unexplained = self._costs([self.newcomer], x, y)[0] - self.log_alpha < with_prior.amin(0)
            responsibilities = (-with_prior).softmax(0) * ~unexplained
        totals = responsibilities.sum(1).tolist()
        for expert, cost, share, total in zip(self.experts, costs, responsibilities, totals, strict=True):
            expert.count += total
            if total > self.min_responsibility:
                vae, classifier = expert.vae_weights(), expert.classifier_weights()
                gradients = torch.autograd.grad(cost, vae + classifier, share)
                clipped_step(expert.vae_adam, vae, gradients[: len(vae)], self.lr_decay * self.vae_lr)
                clipped_step(
                    expert.classifier_adam,
                    classifier,
                    gradients[len(vae) :],
                    self.lr_decay * self.classifier_lr,
                )
        return unexplained

    def _sleep(self, x: Tensor, y: Tensor) -> None:
        expert = Expert(self._design, len(self.experts), self.num_classes).to(x.device, x.dtype)
        expert.count += len(x) + 1

        def vae_cost(features: Tensor, rows: Tensor) -> Tensor:
            return expert.negative_elbo(features, x[rows], self._noise(rows.to(x), self.sleep_latent_draws))

        def classifier_cost(features: Tensor, rows: Tensor) -> Tensor:
            return nn.functional.nll_loss(expert.log_probabilities(features), y[rows])

        self.experts.append(expert)
        encoders, classifiers = zip(*[(each.encoder, each.classifier) for each in self.experts], strict=True)
        name = f"expert {len(self.experts)}"
        steps = self.show_progress(f"training the VAE of {name}", range(self.vae_steps))
        self._fit(encoders, x, vae_cost, expert.vae_adam, expert.vae_weights(), steps, self.vae_lr)
        steps = self.show_progress(f"training the classifier of {name}", range(self.classifier_steps))
        weights = expert.classifier_weights()
        self._fit(classifiers, x, classifier_cost, expert.classifier_adam, weights, steps, self.classifier_lr)
        classes = y.unique().tolist()
        self._taught.update(classes)
        self.record("new_expert", expert=len(self.experts), labels=[self.label_of(each) for each in classes])

    def _fit(
        self,
        columns: Sequence[Column],
        x: Tensor,
        cost: Callable[[Tensor, Tensor], Tensor],
        adam: Adam,
        weights: list[Tensor],
        steps: Iterable[int],
        lr: float,
    ) -> None:
        """Train the last column. The others stand still, so their activations are computed only once."""
        lateral: list[Tensor] = []
        with torch.no_grad():
            for column in columns[:-1]:
                run_column(column, x, lateral)
        for _ in steps:
            rows = torch.randint(len(x), (_SLEEP_BATCH,), device=x.device)
            x_rows, *lateral_rows = (held.index_select(0, rows) for held in (x, *lateral))
            loss = cost(run_column(columns[-1], x_rows, lateral_rows), rows).mean()
            clipped_step(adam, weights, torch.autograd.grad(loss, weights), lr, _SLEEP_WEIGHT_DECAY)
        self.watch_loss(loss)

    def get_extra_state(self) -> dict[str, Any]:
        return {**super().get_extra_state(), "experts": len(self.experts), "taught": sorted(self._taught)}

    def _grow_to(self, state: Mapping[str, Any]) -> None:
        super()._grow_to(state)
        self._taught = set(state["taught"])
        del self.experts[state["experts"] :]
        with torch.random.fork_rng(devices=[]):
            for earlier in range(len(self.experts), state["experts"]):
                self.experts.append(Expert(self._design, earlier, self.num_classes))
        self._adopt_new_state()
