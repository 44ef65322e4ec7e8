"""Adam as a module, for learners whose networks come and grow in mid-stream."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam(nn.Module):
    """The moments are buffers, so they are saved, moved and counted with the weights.

    The weights are passed to each call, always in the same order, so they may be replaced in between.
    """

    def __init__(self, weights: Sequence[Tensor], betas: tuple[float, float] = (0.9, 0.999)) -> None:
        super().__init__()
        self.betas, self.steps = betas, 0
        self._names = [(f"mean_{place}", f"square_{place}") for place in range(len(weights))]
        for names, weight in zip(self._names, weights, strict=True):
            for name in names:
                self.register_buffer(name, torch.zeros_like(weight))

    @torch.no_grad()
    def step(self, weights: Sequence[Tensor], gradients: Sequence[Tensor], lr: float) -> None:
        means, squares = ([getattr(self, name) for name in names] for names in zip(*self._names, strict=True))
        # The fused kernel walks raw memory, so each gradient must be laid out as its weight is.
        aligned = [
            part if part.stride() == weight.stride() else torch.empty_like(weight).copy_(part)
            for weight, part in zip(weights, gradients, strict=True)
        ]
        steps = torch.full((len(means),), self.steps, dtype=torch.float32, device=means[0].device)
        self.steps += 1
        adam(
            list(weights),
            aligned,
            means,
            squares,
            [],
            list(steps.unbind()),
            fused=True,
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=lr,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def descend(self, weights: Sequence[Tensor], loss: Tensor, lr: float) -> None:
        """One step down `loss`. It avoids `backward`, so DDP does not notice and each rank does it all."""
        self.step(weights, torch.autograd.grad(loss, weights), lr)

    def reshape(self, place: int, change: Callable[[Tensor], Tensor]) -> None:
        """Change the moments of one weight as the weight itself was changed."""
        for name in self._names[place]:
            setattr(self, name, change(getattr(self, name)))

    def get_extra_state(self) -> int:
        return self.steps

    def set_extra_state(self, state: int) -> None:
        self.steps = state
