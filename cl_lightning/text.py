"""Texts as vectors, from a sentence-transformers model or from hashed character n-grams."""

import os
import threading
import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from cl_lightning._pretrained import check_fingerprint, fetch, fingerprint_of, same_fingerprint
from cl_lightning.errors import DataWarning, UserError
from cl_lightning.runtime.console import Bar

__all__ = ["DEFAULT_TEXT_MODEL", "TextEncoder", "text_encoder"]

DEFAULT_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_HASHED = "hashed"
_HASHED_SIZE = 2048
_BATCH = 64
# Saved fingerprints depend on these, so they must never change.
_PROBES = ["Where is my new card?", "The quick brown fox paid 42 euros for a crème brûlée in Kyoto (京都)."]
_lock = threading.Lock()  # a tokenizer fails when two threads use it at once


class TextEncoder(NamedTuple):
    """A frozen map from texts to vectors. Get one from `text_encoder`. Its model is loaded at first use."""

    name: str
    """The model's name or folder, or "hashed"."""
    size: int
    """The length of a vector."""
    fingerprint: list[float]
    """Numbers by which the model is recognised. A model that gives others is refused."""

    def describe(self) -> dict[str, Any]:
        """Plain data from which `text_encoder` makes this encoder again."""
        return self._asdict()

    def encode(self, texts: Sequence[str] | np.ndarray, progress: bool = False) -> np.ndarray:
        """A float32 row of unit length for each text, and zeros for an empty one. It runs on the CPU.

        Args:
            texts: A model reads only the start of a long text: about 200 words for the default model.
            progress: Whether to show a progress bar, once a second has passed.
        """
        rows: dict[str, list[int]] = {}
        for row, text in enumerate(texts):
            if not isinstance(text, str):
                raise UserError(f"Text {row} is {text!r:.60}, which is not a string. Remove it, or pass ''.")
            if text := unicodedata.normalize("NFC", text.encode(errors="replace").decode().strip()):
                rows.setdefault(text, []).append(row)
        vectors = np.zeros((len(texts), self.size), np.float32)
        if not rows:
            return vectors
        model = _model(self.name)
        check_fingerprint(self.name, model.fingerprint, self.fingerprint)
        distinct = sorted(rows, key=len, reverse=True)  # texts of like length need little padding
        shown: dict[str, Any] = {"disable": not progress, "delay": 1, "leave": False}
        with Bar(desc="Encoding", total=len(distinct), unit=" texts", **shown) as bar:
            for start in range(0, len(distinct), _BATCH):
                batch = distinct[start : start + _BATCH]
                with _lock:
                    encoded = model.encode(batch)
                for text, vector in zip(batch, encoded, strict=True):
                    vectors[rows[text]] = vector
                bar.update(len(batch))
        return vectors


def text_encoder(model: str | os.PathLike[str] | Mapping[str, Any] = "auto") -> TextEncoder:
    """The encoder for a model.

    >>> text_encoder("hashed").encode(["Where is my card?"]).shape
    (1, 2048)

    Args:
        model: The name or folder of a sentence-transformers model; "hashed" for character n-grams, which
            need no download; or what `TextEncoder.describe` returned. "auto" is all-MiniLM-L6-v2, or without
            the `text` extra "hashed", with a warning. Code that comes with a model is never run.
    """
    if isinstance(model, Mapping):
        return TextEncoder(model["name"], model["size"], list(model["fingerprint"]))
    if not isinstance(model, str | os.PathLike) or not model:
        raise UserError(f"A text model must be a name, a folder, auto or hashed; got {model!r}.")
    if model == "auto":
        return _default_encoder()
    name = os.path.expanduser(model)
    if name != _HASHED and os.path.isdir(name):
        name = os.path.abspath(name)
    loaded = _model(name)
    return TextEncoder(name, loaded.size, loaded.fingerprint)


def are_texts(value: Any) -> bool:
    """Whether `value` is a list, an array or a pandas Series of strings."""
    flat = isinstance(value, list | tuple) or getattr(value, "ndim", None) == 1
    return flat and isinstance(next(iter(value), None), str)


def encode_if_texts(x: Any, schema: Mapping[str, Any]) -> Any:
    """The vectors of texts, from the text model in a learner's `schema`. Other inputs pass through."""
    if isinstance(x, str):
        raise UserError("Expected a batch of samples, and got one string. For a single text, pass [x].")
    if not are_texts(x):
        return x
    if "text" not in schema or "columns" in schema:
        raise UserError("The learner was not trained on plain texts. Pass inputs like those that it learned.")
    return text_encoder(schema["text"]).encode(list(x))


def check_same_text_model(learned: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    """Refuse a schema whose texts were encoded otherwise than those that a learner knows."""
    before, now = learned.get("text"), new.get("text")
    if before and now and not same_fingerprint(before["fingerprint"], now["fingerprint"]):
        raise UserError(
            f"The learner knows the vectors of {before['name']}, and these texts were encoded by another "
            f"model, {now['name']}. Leave text_model open, or start a new learner."
        )


def _default_encoder() -> TextEncoder:
    if find_spec("sentence_transformers") is None:
        warnings.warn(
            "Texts are encoded as hashed character n-grams, which match spelling and not meaning, and later "
            "updates keep to them. For a pretrained model, pip install 'cl_lightning[text]'.",
            DataWarning,
            stacklevel=3,
        )
        return text_encoder(_HASHED)
    try:
        return text_encoder(DEFAULT_TEXT_MODEL)
    except UserError as error:
        raise UserError(
            f"{error} To do without it, at a cost in accuracy, use --features hashed (features='hashed' for "
            "a Classifier, text_model=hashed for a scenario)."
        ) from None


class _Model:
    def __init__(self, encode: Callable[[list[str]], np.ndarray]) -> None:
        probes = encode(_PROBES)
        self.encode, self.size, self.fingerprint = encode, probes.shape[1], fingerprint_of(probes)


def _model(name: str) -> _Model:
    with _lock:
        return _load(name)


@lru_cache(4)
def _load(name: str) -> _Model:
    if name == _HASHED:
        from sklearn.feature_extraction.text import HashingVectorizer

        hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), n_features=_HASHED_SIZE)
        return _Model(lambda texts: hasher.transform(texts).toarray())
    if find_spec("sentence_transformers") is None:
        raise UserError(f"The model {name} needs sentence-transformers: pip install 'cl_lightning[text]'.")
    import torch
    from sentence_transformers import SentenceTransformer

    with torch.random.fork_rng(devices=[]):
        network = fetch(name, partial(SentenceTransformer, device="cpu"), "modules.json")
    network.float()

    def encode(texts: list[str]) -> np.ndarray:
        with torch.autocast("cpu", enabled=False):
            return network.encode(
                texts, batch_size=_BATCH, normalize_embeddings=True, show_progress_bar=False
            )

    return _Model(encode)
