"""What pretrained text and image models share: how they are fetched, and how they are recognised later."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import numpy as np

from cl_lightning.errors import UserError

_Model = TypeVar("_Model")
_FINGERPRINT_LENGTH = 8
_TOLERANCE = 2e-3  # far above the rounding of another machine, and far below the effect of fine-tuning


def fetch(name: str, load: Callable[..., _Model], main_file: str = "config.json") -> _Model:
    """Call a Hugging Face loader, which tries the cache before the hub if the model's `main_file` is there.

    Code that comes with a model is never run.
    """
    from huggingface_hub import try_to_load_from_cache
    from transformers.utils import logging

    locally = [True]
    if not os.path.isdir(name) and os.environ.get("CL_LIGHTNING_OFFLINE", "0") in ("", "0"):
        locally = [False]
        with suppress(ValueError):  # a malformed name, which the loader reports
            locally = [True, False] if try_to_load_from_cache(name, main_file) else [False]
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    try:
        for local in locally:
            (logging.disable_progress_bar if local or not bars else logging.enable_progress_bar)()
            try:
                return load(name, local_files_only=local, trust_remote_code=False)
            except Exception as error:  # the loaders and the hub's client raise many kinds
                reason = str(error).strip()
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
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
