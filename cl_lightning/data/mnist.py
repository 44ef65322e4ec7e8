"""MNIST and Fashion-MNIST, from their idx files."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np
import torch

from cl_lightning.data._download import damaged, download
from cl_lightning.data.source import Samples, Source

_FILES = [f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
_SUBCLASSES = {
    "MNIST": [str(digit) for digit in range(10)],
    "FashionMNIST": [
        *("t-shirt", "trouser", "pullover", "dress", "coat"),
        *("sandal", "shirt", "sneaker", "bag", "ankle_boot"),
    ],
}


def load_mnist(dataset: str, data_dir: Path, may_download: bool) -> Source:
    folder = data_dir / dataset / "raw"
    if not all(_locate(folder / name).is_file() for name in _FILES):
        download(
            dataset, data_dir, may_download, f"Put {', '.join(_FILES)} (or their .gz files) in {folder}."
        )
    paths = [_locate(folder / name) for name in _FILES]
    return Source(_read_samples(*paths[:2]), _read_samples(*paths[2:]), _SUBCLASSES[dataset])


def read_idx(path: Path, dimensions: int) -> np.ndarray:
    """An idx file of bytes, gzipped or not, whose length must be just what its header says."""
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise damaged(path, error) from None
    header = 4 + 4 * dimensions
    if len(content) < header or content[:4] != bytes([0, 0, 8, dimensions]):
        raise damaged(path, "no idx header")
    shape = np.frombuffer(content, ">u4", dimensions, 4).tolist()
    if len(content) != (expected := header + math.prod(shape)):
        raise damaged(path, f"{len(content)} bytes where its header promises {expected}")
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape).copy()


def _read_samples(images_path: Path, labels_path: Path) -> Samples:
    images, labels = read_idx(images_path, 3), read_idx(labels_path, 1)
    if len(images) != len(labels) or labels.max(initial=0) > 9:
        raise damaged(labels_path, f"it does not hold one label from 0 to 9 for each of {len(images)} images")
    return Samples(torch.from_numpy(images)[:, None], labels.astype(np.int64))


def _locate(path: Path) -> Path:
    return path if path.is_file() else path.with_name(f"{path.name}.gz")
