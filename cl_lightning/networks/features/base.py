"""What every fixed feature map offers."""

from torch import Tensor, nn


class FeatureMap(nn.Module):
    """A map, never trained by gradients, from float inputs `[N, *input_shape]` to features `[N, size]`.

    Random draws come from torch's global generator, and all state lives in buffers.
    """

    size: int
    """The number of features."""

    warmup: int = 0
    """How many samples from the start of the stream `fit` wants; 0 if the map needs none."""

    def fit(self, x: Tensor) -> None:
        """Take from the first samples whatever the map needs. There may be fewer than `warmup`."""
