"""Synchronising batch norm over GPUs, without changing what a network computes."""

from collections.abc import Callable

from pytorch_lightning.plugins import LayerSync
from torch import nn

_PLAIN = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


class TrainedBatchNormSync(LayerSync):
    """Synchronises the plain batch norms that are in training mode, and afterwards puts the same ones back.

    Lightning's own plugin rebuilds every batch norm. A frozen one comes back in training mode, and a
    subclass, such as timm's with an activation inside, loses what it added.
    """

    def __init__(self) -> None:
        self._originals: dict[nn.Module, nn.Module] = {}

    def apply(self, model: nn.Module) -> nn.Module:
        synchronised = {
            layer: nn.SyncBatchNorm.convert_sync_batchnorm(layer)
            for layer in model.modules()
            if type(layer) in _PLAIN and layer.training
        }
        self._originals = {twin: layer for layer, twin in synchronised.items()}
        return _replace_layers(model, synchronised.get)

    def revert(self, model: nn.Module) -> nn.Module:
        originals, self._originals = self._originals, {}
        for twin, layer in originals.items():
            # Moving to a device has given the twin new tensors.
            for name, tensor in (*twin.named_parameters(), *twin.named_buffers()):
                setattr(layer, name, tensor)
            layer.train(twin.training)
        return _replace_layers(model, originals.get)


def _replace_layers(model: nn.Module, replacement: Callable[[nn.Module], nn.Module | None]) -> nn.Module:
    for name, layer in list(model.named_modules(remove_duplicate=False)):
        if (other := replacement(layer)) is not None:
            parent, _, own_name = name.rpartition(".")
            setattr(model.get_submodule(parent), own_name, other)
    return model
