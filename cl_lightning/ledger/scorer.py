"""A ledger's scores in torch and float32, for accelerators and for export. It holds no stored sample."""

import numpy as np
import torch
from torch import Tensor, nn

from cl_lightning.ledger._inputs import KNEE
from cl_lightning.ledger._settings import LONGEST_LINEAR, MOST_LINEAR, Settings
from cl_lightning.ledger._snapshot import Snapshot


class Scorer(nn.Module):
    """Gives the scores of `Snapshot.scores`, to float32's precision."""

    centre: Tensor
    centre_rest: Tensor
    inverse_spread: Tensor
    weight: Tensor
    missing_weight: Tensor
    slot_columns: Tensor
    slot_codes: Tensor
    slot_weight: Tensor
    directions: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, source: Snapshot | tuple[Settings, np.ndarray]) -> None:
        """From a snapshot, or from settings and weights."""
        super().__init__()
        settings, weights = (source.settings, source.weights) if isinstance(source, Snapshot) else source
        inputs, count = settings.inputs, settings.frequencies
        sizes = [len(values) for values in inputs.vocabularies]
        buffers = {
            "centre": inputs.centre,
            "centre_rest": inputs.centre - inputs.centre.astype(np.float32),
            "inverse_spread": (1 / np.where(inputs.spread > 0, KNEE * inputs.spread, np.inf)).clip(max=1e38),
            "weight": KNEE * inputs.weight,
            "missing_weight": inputs.missing_weight,
            "slot_codes": np.array([code for size in sizes for code in range(size)]),
            "slot_weight": np.repeat(inputs.category_weight, sizes),
            "directions": settings.directions * np.sqrt(2 * settings.scale),
            "weights": np.concatenate([weights[: 2 * count] * count**-0.5, weights[2 * count : -1]]),
            "bias": weights[-1],
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.from_numpy(np.ascontiguousarray(values, np.float32)))
        self.register_buffer("slot_columns", torch.from_numpy(np.repeat(np.arange(len(sizes)), sizes)))

    def forward(
        self, vectors: Tensor | None = None, numbers: Tensor | None = None, codes: Tensor | None = None
    ) -> Tensor:
        """The scores `[n, classes]`. Pass None for a part that the rows lack.

        Args:
            vectors: The blocks, side by side.
            numbers: With NaN for a missing one.
            codes: Each category's index in `settings.inputs.vocabularies`, or NaN if it is not there.
        """
        parts = []
        if given := [part for part in (vectors, numbers) if part is not None]:
            values = torch.cat(given, dim=1)
            scaled = (values - self.centre - self.centre_rest) * self.inverse_spread
            parts.append(torch.where(values.isnan(), 0, scaled).clamp(-1e6, 1e6).asinh() * self.weight)
        if numbers is not None:
            parts.append(numbers.isnan() * self.missing_weight)
        if codes is not None:
            parts.append((codes.index_select(1, self.slot_columns) == self.slot_codes) * self.slot_weight)
        points = torch.cat(parts, dim=1)
        angles, linear = points @ self.directions, points[:, -MOST_LINEAR:]
        linear = linear / (linear.square().sum(1, keepdim=True).sqrt() / LONGEST_LINEAR).clamp(min=1)
        return torch.cat([angles.cos(), angles.sin(), linear], dim=1) @ self.weights + self.bias
