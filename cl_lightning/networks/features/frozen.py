"""Trained networks as feature maps."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cl_lightning._pretrained import cached_file, cached_revision, is_offline
from cl_lightning.errors import UserError, check_count
from cl_lightning.networks.features._images import image_shape, in_chunks, resize
from cl_lightning.networks.features.base import FeatureMap

_PIXELS_PER_CHUNK = 2**18
_TIMM_FILES = ("model.safetensors", "pytorch_model.bin")


class Frozen(FeatureMap):
    """Any module, without gradients and always in eval mode. Its outputs are flattened.

    Args:
        input_shape: The shape of one sample.
        network: The module, which is frozen in place.
    """

    def __init__(self, input_shape: Sequence[int], network: nn.Module) -> None:
        super().__init__()
        self.network = network.eval().requires_grad_(False)
        like = next(network.parameters(), torch.zeros(()))
        try:
            self.size = network(like.new_zeros(2, *input_shape))[0].numel()
        except (RuntimeError, ValueError) as error:
            raise UserError(
                f"The features cannot take inputs of shape {list(input_shape)}: {error}"
            ) from None

    def train(self, mode: bool = True) -> "Frozen":
        self.training = mode
        self.network.eval()  # again, as converting its batch norms for DDP makes new ones
        return self

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x).reshape(-1, self.size)


class ImageBackbone(Frozen):
    """A network for colour images of one `size`, with what brings other images in [0, 1] into its form."""

    mixing: Tensor
    shift: Tensor
    revision: str | None = None
    """The commit of a model from the hub, once its weights have been fetched."""

    def __init__(self, shape: tuple[int, int, int], network: nn.Module, size: tuple[int, int]) -> None:
        super().__init__((3, *size), network)
        self._shape, self._resized = shape, size

    def _set_colours(self, mixing: Tensor, shift: Tensor) -> None:
        """The network takes `mixing @ rgb + shift` for each pixel."""
        self.register_buffer("mixing", mixing @ _to_three_channels(self._shape[0]), persistent=False)
        self.register_buffer("shift", shift[:, None], persistent=False)

    def _standardise(self, mean: Any, std: Any) -> None:
        mean, std = (torch.tensor(values).expand(3) for values in (mean, std))
        self._set_colours(torch.eye(3) / std, -mean / std)

    def forward(self, x: Tensor) -> Tensor:
        height, width = self._resized
        return in_chunks(self._features, x.reshape(-1, *self._shape), _PIXELS_PER_CHUNK // (height * width))

    def _features(self, images: Tensor) -> Tensor:
        images = (self.mixing @ images.flatten(2) + self.shift).unflatten(2, self._shape[1:])
        return super().forward(resize(images, self._resized))


class Pretrained(ImageBackbone):
    """The pooled features of a timm model, for images in [0, 1] of any size.

    The weights are fetched when they are first needed, so loading a checkpoint, which holds them, needs
    no network.

    Args:
        input_shape: `(channels, height, width)` or `(height, width)`. A fourth of four channels is taken
            for alpha and left out; other numbers of channels are averaged or repeated into three.
        model: A timm name, such as "resnet18.a1_in1k".
        side: The size that images are resized to; by default the one that the model was trained on.
        weights: A file to take the weights from, in place of the model hub.
        revision: The commit on the hub; by default the one in the cache, or else the latest.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        model: str,
        side: int | None = None,
        weights: str | None = None,
        revision: str | None = None,
    ) -> None:
        shape = image_shape(f"timm:{model}", input_shape)
        if side is not None:
            check_count("side", side, at_least=1)
        network = _create(model, side)
        config = network.pretrained_cfg
        size = (side, side) if side else tuple(config["input_size"][1:])
        network = network.to(memory_format=torch.channels_last)
        super().__init__(shape, network, size)
        self._standardise(config["mean"], config["std"])
        self.revision = revision
        self._source: tuple[str, int | None, str | None] | None = (model, side, weights)

    def forward(self, x: Tensor) -> Tensor:
        self._fetch()
        return super().forward(x)

    def _fetch(self) -> None:
        if self._source is not None:
            with torch.random.fork_rng(devices=[]):
                trained = _create(*self._source, revision=self.revision, pretrained=True)
            self.network.load_state_dict(trained.state_dict())
            if not self._source[2] and (repository := trained.pretrained_cfg.get("hf_hub_id")):
                self.revision = self.revision or cached_revision(repository, _TIMM_FILES)
            self._source = None

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._fetch()
        super()._save_to_state_dict(*args, **kwargs)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any) -> None:
        if any(key.startswith(f"{prefix}network.") for key in state_dict):
            self._source = None
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def _to_three_channels(channels: int) -> Tensor:
    if channels == 4:
        return torch.eye(3, 4)
    return nn.functional.adaptive_avg_pool1d(torch.eye(channels), 3).T.contiguous()


def _create(
    model: str,
    side: int | None,
    weights: str | None = None,
    revision: str | None = None,
    pretrained: bool = False,
) -> Any:
    try:
        import timm
    except ImportError:
        raise UserError("Pretrained features need timm: pip install 'cl_lightning[timm]'.") from None
    options: dict[str, Any] = {"pretrained_cfg_overlay": {"file": weights}} if weights else {}
    try:
        config = timm.get_pretrained_cfg(model)
        if pretrained and not weights:
            options["pretrained_cfg_overlay"] = _source_of_weights(config, revision)
        if side and getattr(config, "fixed_input_size", False):
            options["img_size"] = side
        return timm.create_model(model, pretrained=pretrained, num_classes=0, **options)
    except Exception as error:  # the hub's client raises many kinds
        if pretrained:
            raise UserError(
                f"Could not get the weights of {model} from {weights or 'the model hub'}: {error} "
                f"Without a network, give a file: features={{name: 'timm:{model}', weights: PATH}}."
            ) from None
        raise UserError(
            f"timm cannot make the model {model!r}: {error}. See timm.list_pretrained() for the names."
        ) from None


def _source_of_weights(config: Any, revision: str | None) -> dict[str, Any]:
    """timm would ask the hub even for a file that is in the cache."""
    if repository := getattr(config, "hf_hub_id", None):
        for name in [config.hf_hub_filename] if config.hf_hub_filename else _TIMM_FILES:
            if file := cached_file(repository, name, revision) or (
                is_offline() and cached_file(repository, name)
            ):
                return {"file": str(file), "custom_load": False}
    if is_offline():
        raise OSError("they are not in the cache, and CL_LIGHTNING_OFFLINE is set.")
    return {"hf_hub_id": f"{repository}@{revision}"} if repository and revision else {}
