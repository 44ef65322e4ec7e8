"""Texts as vectors, from a sentence-transformers model or from hashed character n-grams."""

import os
import re
import threading
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from cl_lightning._pretrained import (
    cached_revision,
    check_fingerprint,
    fetch,
    fingerprint_of,
    same_fingerprint,
)
from cl_lightning.errors import DataWarning, UserError
from cl_lightning.runtime.console import Bar

__all__ = ["DEFAULT_TEXT_MODEL", "TextEncoder", "text_encoder"]

DEFAULT_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_HASHED = "hashed"
_HASHED_SIZE = 2048
_BATCH = 64
_E5 = re.compile(r"(^|-)e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)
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
    revision: str | None = None
    """The commit of a model from the hub."""
    prefix: str = ""
    """What the model expects before each text."""
    max_length: int | None = None
    """The number of tokens at which a text is cut."""

    def describe(self) -> dict[str, Any]:
        """Plain data from which `text_encoder` makes this encoder again."""
        return {key: value for key, value in self._asdict().items() if value}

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
        model = _model(self.name, self.revision)
        check_fingerprint(self.name, fingerprint_of(model.probes(self.prefix)), self.fingerprint)
        distinct = sorted(rows, key=len, reverse=True)  # texts of like length need little padding
        shown: dict[str, Any] = {"disable": not progress, "delay": 1, "leave": False}
        with Bar(desc="Encoding", total=len(distinct), unit=" texts", **shown) as bar:
            for start in range(0, len(distinct), _BATCH):
                batch = distinct[start : start + _BATCH]
                encoded = model.encode(batch, self.prefix, self.max_length)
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
        return TextEncoder(**{**model, "fingerprint": list(model["fingerprint"])})
    if not isinstance(model, str | os.PathLike) or not model:
        raise UserError(f"A text model must be a name, a folder, auto or hashed; got {model!r}.")
    if model == "auto":
        return _default_encoder()
    name = os.path.expanduser(model)
    if name != _HASHED and os.path.isdir(name):
        name = os.path.abspath(name)
    loaded = _model(name, _revision_of(name))
    probes = loaded.probes(loaded.prefix)
    revision = _revision_of(name)  # again, as it may only now have been downloaded
    return TextEncoder(
        name, probes.shape[1], fingerprint_of(probes), revision, loaded.prefix, loaded.max_length
    )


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


def _revision_of(name: str) -> str | None:
    if name == _HASHED or os.path.isdir(name) or find_spec("sentence_transformers") is None:
        return None
    repository = name if "/" in name else f"sentence-transformers/{name}"
    return cached_revision(
        repository, ("modules.json", "config.json"), os.getenv("SENTENCE_TRANSFORMERS_HOME")
    )


class _Model:
    prefix = ""
    max_length: int | None = None

    def __init__(self) -> None:
        self.probes = cache(partial(self.encode, _PROBES))

    def encode(self, texts: list[str], prefix: str = "", max_length: int | None = None) -> np.ndarray:
        raise NotImplementedError


class _HashedModel(_Model):
    def encode(self, texts: list[str], prefix: str = "", max_length: int | None = None) -> np.ndarray:
        from sklearn.feature_extraction.text import HashingVectorizer

        hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), n_features=_HASHED_SIZE)
        return hasher.transform(texts).toarray()


class _SentenceModel(_Model):
    def __init__(self, name: str, revision: str | None) -> None:
        super().__init__()
        if find_spec("sentence_transformers") is None:
            raise UserError(
                f"The model {name} needs sentence-transformers: pip install 'cl_lightning[text]'."
            )
        self._network, drew_weights = _open(name, revision, seed=0)
        length = self._network.max_seq_length
        self.max_length = length if isinstance(length, int) else None
        # The cards of the E5 models ask for it, and their files do not record it.
        if _E5.search(os.path.basename(name)) and not self._network.default_prompt_name:
            self.prefix = "query: "
        tokenizer: Any = getattr(self._network, "tokenizer", None)
        if hasattr(tokenizer, "all_special_tokens") and len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise UserError(f"The model {name} lacks its vocabulary. Add its tokenizer's files to it.")
        # Weights that are missing get random values in silence, which matters if the vectors depend on them.
        if drew_weights:
            networks = self._network, _open(name, revision, seed=1)[0]
            if not same_fingerprint(*(fingerprint_of(network.encode(_PROBES)) for network in networks)):
                raise UserError(f"The model {name} lacks some of its weights. Save or fetch it again.")

    def encode(self, texts: list[str], prefix: str = "", max_length: int | None = None) -> np.ndarray:
        import torch

        with _lock, torch.autocast("cpu", enabled=False):
            if (length := max_length or self.max_length) not in (None, self._network.max_seq_length):
                self._network.max_seq_length = length
            return self._network.encode(
                [prefix + text for text in texts],
                batch_size=_BATCH,
                normalize_embeddings=True,
                show_progress_bar=False,
            )


def _open(name: str, revision: str | None, seed: int) -> tuple[Any, bool]:
    """The network, and whether loading it drew random numbers."""
    import torch
    from sentence_transformers import SentenceTransformer

    with torch.random.fork_rng(devices=[]):
        before = torch.default_generator.manual_seed(seed).get_state()
        network = fetch(name, partial(SentenceTransformer, device="cpu"), revision).float()
        return network, not torch.equal(before, torch.get_rng_state())


def _model(name: str, revision: str | None) -> _Model:
    with _lock:
        return _load(name, revision)


@lru_cache(4)
def _load(name: str, revision: str | None) -> _Model:
    return _HashedModel() if name == _HASHED else _SentenceModel(name, revision)
