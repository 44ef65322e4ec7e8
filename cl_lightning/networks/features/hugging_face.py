"""Image backbones from the Hugging Face hub, as feature maps."""

import inspect
import os
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from cl_lightning._pretrained import fetch
from cl_lightning.errors import UserError, check_count
from cl_lightning.networks.features._images import image_shape
from cl_lightning.networks.features.frozen import ImageBackbone

_USUAL_SIDE = 224


class HuggingFace(ImageBackbone):
    """The pooled features of a transformers model, for images in [0, 1] of any size.

    The model comes from its folder, the cache or the hub, also when a checkpoint is loaded. Code that comes
    with a model is never run.

    Args:
        input_shape: `(channels, height, width)` or `(height, width)`.
        model: A name on the hub, such as "facebook/dinov2-small", or a folder.
        side: The size that images are resized to; by default the one that the model was trained on.
    """

    def __init__(self, input_shape: Sequence[int], model: str, side: int | None = None) -> None:
        shape = image_shape(f"hf:{model}", input_shape)
        if side is not None:
            check_count("side", side, at_least=1)
        if find_spec("transformers") is None:
            raise UserError(f"The model {model} needs transformers: pip install 'cl_lightning[hf]'.")
        from transformers import AutoImageProcessor, AutoModel

        model = os.path.expanduser(model)
        with torch.random.fork_rng(devices=[]):
            network, report = fetch(model, partial(AutoModel.from_pretrained, output_loading_info=True))
        network = getattr(network, "vision_model", network).float()
        if network.main_input_name != "pixel_values":
            raise UserError(
                f"The model {model} does not take images. Choose one such as facebook/dinov2-small."
            )
        processor = fetch(model, AutoImageProcessor.from_pretrained)
        side = side or _trained_side(processor)
        pooled = _Pooled(network, trained_pooler=not any("pooler" in key for key in report["missing_keys"]))
        mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0.0, 1.0)
        super().__init__(shape, pooled, (side, side), mean, std)


class _Pooled(nn.Module):
    """One vector for each image. A pooling layer without saved weights would be random, and is skipped."""

    def __init__(self, model: nn.Module, trained_pooler: bool) -> None:
        super().__init__()
        self.model, self._trained_pooler = model, trained_pooler
        resizable = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if resizable else {}

    def forward(self, images: Tensor) -> Tensor:
        output = self.model(pixel_values=images, **self._options)
        if self._trained_pooler and output.get("pooler_output") is not None:
            return output.pooler_output
        hidden = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))


def _trained_side(processor: Any) -> int:
    size = processor.crop_size if getattr(processor, "do_center_crop", False) else processor.size
    return size.get("height") or size.get("shortest_edge") or _USUAL_SIDE
