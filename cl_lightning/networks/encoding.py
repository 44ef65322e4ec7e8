"""A frozen feature map in front of a learner."""

import torch
from torch import Tensor, nn

from cl_lightning.contract import InputSpec
from cl_lightning.networks.features import FeatureSpec, build_features
from cl_lightning.networks.preprocessing import build_preprocessing


class FrozenEncoder(nn.Module):
    """From inputs as the data gave them to features that never change, and so can be stored as exemplars."""

    def __init__(self, spec: FeatureSpec, inputs: InputSpec) -> None:
        super().__init__()
        self.preprocess = build_preprocessing(inputs)
        self.features = build_features(spec, self.preprocess.output_spec(inputs).shape)

    @torch.no_grad()
    def observe(self, x: Tensor, first: bool) -> None:
        """See a training batch. A map that is fitted to the data has only the first one to go by."""
        self.preprocess.observe(x)
        if first and self.features.warmup:
            self.features.fit(self.preprocess(x))

    @torch.no_grad()
    def forward(self, x: Tensor) -> Tensor:
        return self.features(self.preprocess(x))
