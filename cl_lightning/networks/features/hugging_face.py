"""Image backbones from the Hugging Face hub, as feature maps."""

import inspect
import os
import re
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, cast

import torch
from PIL import Image
from torch import Tensor, nn

from cl_lightning._pretrained import cached_revision, fetch
from cl_lightning.errors import DataWarning, UserError, check_count
from cl_lightning.networks.features._images import image_shape
from cl_lightning.networks.features.frozen import ImageBackbone

_CLASS_TOKEN = re.compile("cls_token|class_embedding|class_token")
_PROBE_SIDE = 256
_COLOURS = ((0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (204, 51, 102))


class HuggingFace(ImageBackbone):
    """The pooled features of a transformers model, for images in [0, 1] of any size.

    The model comes from its folder, the cache or the hub, also when a checkpoint is loaded. Code that comes
    with a model is never run. Images are resized whole, and their colours scaled as its processor does it.

    Args:
        input_shape: `(channels, height, width)` or `(height, width)`.
        model: A name on the hub, such as "facebook/dinov2-small", or a folder.
        side: The size that images are resized to; by default the one that the model was trained on.
        revision: The commit on the hub; by default the one in the cache, or else the latest.
    """

    follows_processor: Tensor

    def __init__(
        self, input_shape: Sequence[int], model: str, side: int | None = None, revision: str | None = None
    ) -> None:
        shape = image_shape(f"hf:{model}", input_shape)
        if side is not None:
            check_count("side", side, at_least=1)
        if find_spec("transformers") is None:
            raise UserError(f"The model {model} needs transformers: pip install 'cl_lightning[hf]'.")
        from transformers import AutoImageProcessor, AutoModel

        model = os.path.expanduser(model)
        load = partial(AutoModel.from_pretrained, output_loading_info=True)
        with torch.random.fork_rng(devices=[]):
            network, report = fetch(model, load, revision or cached_revision(model))
        revision = revision or cached_revision(model)
        _check_weights(model, network, report["missing_keys"])
        network = getattr(network, "vision_model", network).float()
        if network.main_input_name != "pixel_values":
            raise UserError(
                f"The model {model} does not take images. Choose one such as facebook/dinov2-small."
            )
        processor = fetch(model, AutoImageProcessor.from_pretrained, revision)
        mixing, shift, trained_side = _measure(model, processor)
        pooled = _Pooled(network, trained_pooler=not any("pooler" in key for key in report["missing_keys"]))
        super().__init__(shape, pooled, (side or trained_side,) * 2)
        self._set_colours(mixing, shift)
        self.revision, self._processor = revision, processor
        self.register_buffer("follows_processor", torch.tensor(True))

    def keep_first_releases_vectors(self) -> None:
        """Release 0.1.0 took only the mean and deviation from the processor, and always the first token."""
        processor, like = self._processor, self.mixing
        self._standardise(
            *((processor.image_mean, processor.image_std) if processor.do_normalize else (0.0, 1.0))
        )
        self.mixing, self.shift = self.mixing.to(like), self.shift.to(like)
        cast(_Pooled, self.network).has_class_token = True
        self.follows_processor.fill_(False)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any) -> None:
        has_weights = any(key.startswith(prefix) for key in state_dict)
        if has_weights and not state_dict.setdefault(f"{prefix}follows_processor", torch.tensor(False)):
            self.keep_first_releases_vectors()
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class _Pooled(nn.Module):
    """One vector for each image: the model's own, or else its class token, or else the mean of its patches.

    A pooling layer without saved weights would be random, and is skipped.
    """

    def __init__(self, model: Any, trained_pooler: bool) -> None:
        super().__init__()
        self.model, self._trained_pooler = model, trained_pooler
        self.has_class_token = any(_CLASS_TOKEN.search(name) for name, _ in model.named_parameters())
        if getattr(model.config, "mask_ratio", 0):  # masked autoencoders hide patches in eval mode too
            model.config.mask_ratio = 0.0
        resizable = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if resizable else {}

    def forward(self, images: Tensor) -> Tensor:
        output = self.model(pixel_values=images, **self._options)
        if self._trained_pooler and output.get("pooler_output") is not None:
            return output.pooler_output
        hidden = output.last_hidden_state
        if hidden.ndim == 3:
            return hidden[:, 0] if self.has_class_token else hidden.mean(1)
        return hidden.mean((2, 3))


def _measure(name: str, processor: Any) -> tuple[Tensor, Tensor, int]:
    """What the processor does to colours, as a matrix and a shift, which can be exported; and its side."""
    images = [Image.new("RGB", (_PROBE_SIDE, _PROBE_SIDE), colour) for colour in _COLOURS]
    pixels = processor(images=images, return_tensors="pt")["pixel_values"].float()
    if pixels.ndim == 4 and pixels.shape[1] == 3:
        black, *primaries, mixed = pixels[:, :, pixels.shape[2] // 2, pixels.shape[3] // 2]
        mixing = torch.stack(primaries, 1) - black[:, None]
        if torch.allclose(mixing @ torch.tensor(_COLOURS[-1]).div(255) + black, mixed, atol=1e-3, rtol=1e-4):
            return mixing, black.clone(), pixels.shape[2]
    raise UserError(
        f"The model {name} prepares its images by more than resizing them and scaling their colours, which "
        "is not supported. Choose one such as facebook/dinov2-small."
    )


def _check_weights(name: str, network: nn.Module, missing: Iterable[str]) -> None:
    """transformers gives random values to the weights that a file lacks."""
    lacking = sorted(key for key in missing if "pooler" not in key and "mask_token" not in key)
    problem = f"The model {name} lacks {len(lacking):,} of its weights, such as {''.join(lacking[:1])}"
    if 2 * len(lacking) > len(network.state_dict()):
        raise UserError(f"{problem}. Save the backbone itself with save_pretrained, or choose another.")
    if lacking:
        warnings.warn(f"{problem}. They get random values, so its features may be poor.", DataWarning, 2)
