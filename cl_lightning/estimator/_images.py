"""Images as vectors, from a backbone of which a save keeps only the name and the fingerprint."""

import json
import os
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import torch

from cl_lightning._pretrained import check_fingerprint, fingerprint_of
from cl_lightning.data.images import UnreadableImage, in_workers, inspect_image, read_image, white_level
from cl_lightning.errors import UserError
from cl_lightning.networks.features import FeatureMap, HuggingFace, build_features, choose_pretrained
from cl_lightning.runtime.console import Bar
from cl_lightning.runtime.seeding import seeded

_FALLBACK, _UNTRAINED_SIDE = "random_filters", 32
_MEASURED, _BATCH = 16, 32
_lock = threading.Lock()


def choose_backbone(features: Any, images: Sequence[Any]) -> dict[str, Any]:
    """Plain data that say how images are encoded."""
    spec = dict(features) if isinstance(features, Mapping) else {"name": os.fspath(features)}
    name = str(spec.get("name"))
    if os.path.isdir(folder := os.path.expanduser(name.removeprefix("hf:"))):
        name = spec["name"] = f"hf:{os.path.abspath(folder)}"
    if "weights" in spec:
        spec["weights"] = os.path.abspath(spec["weights"])
    side = _UNTRAINED_SIDE
    if name == "auto" or ":" in name or "/" in name:
        longest = max(map(_longest_side, images[:_MEASURED]))
        spec = choose_pretrained(spec, longest, lambda spec: _load(spec, spec["side"])[0]) or {
            "name": _FALLBACK
        }
        side = spec.get("side", side)
    white = white_level([os.fspath(image) for image in images if not hasattr(image, "getbands")])
    return {
        "features": spec,
        "side": side,
        "white": white,
        "fingerprint": _load(spec, side)[1],
        "own_processor": True,
    }


def backbone_of(backbone: Mapping[str, Any]) -> FeatureMap:
    """The network, for floats `[N, 3, side, side]` from 0 to 1. One that has changed is refused."""
    network, fingerprint = _load(backbone["features"], backbone["side"], backbone["own_processor"])
    check_fingerprint(backbone["features"]["name"], fingerprint, backbone["fingerprint"])
    return network


def encode_images(backbone: Mapping[str, Any], images: Sequence[Any], progress: bool) -> np.ndarray:
    network, side = backbone_of(backbone), backbone["side"]

    def read(image: Any) -> np.ndarray:
        path = image if hasattr(image, "getbands") else os.fspath(image)
        pixels = read_image(path, (3, side, side), backbone["white"])
        if isinstance(pixels, UnreadableImage):
            raise UserError(f"{path} {pixels}. Replace or remove it.")
        return pixels

    # A PIL image that is not loaded yet must not be read by two threads.
    decoded = in_workers(read, images, 0 if any(hasattr(image, "getbands") for image in images) else None)
    if progress:
        decoded = iter(Bar(decoded, desc="Encoding", total=len(images), unit=" images", leave=False, delay=1))
    vectors = np.empty((len(images), network.size), np.float32)
    with torch.no_grad():
        for start in range(0, len(images), _BATCH):
            batch = torch.from_numpy(np.stack(list(islice(decoded, _BATCH))))
            vectors[start : start + _BATCH] = network(batch.float() / 255).float().numpy()
    next(decoded, None)  # which closes the bar
    return vectors


def _longest_side(image: Any) -> int:
    if hasattr(image, "getbands"):
        return max(image.size)
    facts = inspect_image(os.fspath(image))
    return 0 if isinstance(facts, UnreadableImage) else max(facts.height, facts.width)


def _load(spec: Mapping[str, Any], side: int, own_processor: bool = True) -> tuple[FeatureMap, list[float]]:
    with _lock:
        return _build(json.dumps(spec, sort_keys=True), side, own_processor)


@lru_cache(2)
def _build(spec: str, side: int, own_processor: bool) -> tuple[FeatureMap, list[float]]:
    with seeded("backbone"), torch.no_grad():
        network = build_features(json.loads(spec), (3, side, side)).eval()
        if isinstance(network, HuggingFace) and not own_processor:
            network.keep_first_releases_vectors()
        if network.warmup:
            raise UserError(
                "These features are fitted to the first images, which could then not be forgotten. Choose a "
                "pretrained backbone, random_filters or edges."
            )
        # In float64, as some maps use bfloat16 in place of float32 where the processor has it.
        probe = torch.arange(3 * side * side, dtype=torch.float64).div(37).sin().square()
        vectors = network.double()(probe.view(1, 3, side, side))
    return network.float(), fingerprint_of(vectors.numpy())
