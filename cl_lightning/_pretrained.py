"""What pretrained text and image models share: how they are fetched, and how they are recognised later."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

from cl_lightning.errors import UserError

_Model = TypeVar("_Model")
_FINGERPRINT_LENGTH = 8
_TOLERANCE = 2e-3  # far above the rounding of another machine, and far below the effect of fine-tuning


def is_offline() -> bool:
    return os.environ.get("CL_LIGHTNING_OFFLINE", "0") not in ("", "0")


def cached_file(name: str, file: str, revision: str | None = None, cache: str | None = None) -> Path | None:
    """A file of a model on the hub, if it has been downloaded."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # a folder, or a malformed name, which the loader reports
        if isinstance(found := try_to_load_from_cache(name, file, cache, revision), str):
            return Path(found)
    return None


def cached_revision(
    name: str, files: Sequence[str] = ("config.json",), cache: str | None = None
) -> str | None:
    """The commit that a name on the hub stands for here. The name alone moves on with every upload."""
    found = () if os.path.isdir(name) else (cached_file(name, file, cache=cache) for file in files)
    return next((path.parent.name for path in found if path), None)


def fetch(name: str, load: Callable[..., _Model], revision: str | None) -> _Model:
    """Call a Hugging Face loader. A `revision` is sought in the cache before the hub.

    If it cannot be had, any other in the cache is taken, for its fingerprint to judge. Code that comes with
    a model is never run.
    """
    from transformers.utils import logging

    online = [] if os.path.isdir(name) or is_offline() else [(revision, False)]
    attempts = [(revision, True), *online, (None, True)] if revision else online or [(None, True)]
    reasons: dict[bool, str] = {}
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    try:
        for commit, local in attempts:
            (logging.disable_progress_bar if local or not bars else logging.enable_progress_bar)()
            try:
                return load(name, revision=commit, local_files_only=local, trust_remote_code=False)
            except Exception as error:  # the loaders and the hub's client raise many kinds
                reasons.setdefault(local, str(error).strip())
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
    reason = reasons[min(reasons)]  # the hub's, if it was asked
    if "trust_remote_code" in reason:
        raise UserError(f"The model {name} needs code of its own, which is never run. Choose another model.")
    raise UserError(
        f"Cannot load the model {name}: {reason.partition(chr(10))[0].rstrip('.')}. Check its name, or "
        "give a folder that holds it."
    )


def fingerprint_of(vectors: np.ndarray) -> list[float]:
    """A few numbers that sum up a model's vectors for fixed inputs.

    Unlike a hash of the weights, they also change with the tokenizer and the pooling, and they survive a
    library's renaming of layers.
    """
    flat = vectors.astype(np.float64).ravel()
    waves = np.cos(np.outer(np.arange(1, _FINGERPRINT_LENGTH + 1), np.arange(len(flat)) ** 2))
    return (waves @ flat / (np.linalg.norm(flat) or 1)).round(5).tolist()


def same_fingerprint(one: Sequence[float], other: Sequence[float]) -> bool:
    return np.allclose(one, other, rtol=0, atol=_TOLERANCE)


def check_fingerprint(name: str, found: Sequence[float], expected: Sequence[float]) -> None:
    if not same_fingerprint(found, expected):
        raise UserError(
            f"The model {name} has changed: it gives other vectors than those that were learned. Put the "
            "earlier version back, or learn the data again from the start."
        )
