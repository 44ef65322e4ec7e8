"""Plain `nn.Module`s, which know nothing of learners or streams."""

from cl_lightning.networks.backbones import MLP, SlimResNet18

__all__ = ["MLP", "SlimResNet18"]
