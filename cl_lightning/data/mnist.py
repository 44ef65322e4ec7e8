"""MNIST and Fashion-MNIST, as torchvision reads them."""

import tempfile
from pathlib import Path
from typing import Any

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
    if all((folder / name).is_file() for name in _FILES):
        return _read(dataset, data_dir, folder)
    if not all((folder / f"{name}.gz").is_file() for name in _FILES):
        download(
            dataset, data_dir, may_download, f"Put {', '.join(_FILES)} (or their .gz files) in {folder}."
        )
        return _read(dataset, data_dir, folder)
    with tempfile.TemporaryDirectory() as unpacked:  # the data folder may be read-only
        return _read(dataset, Path(unpacked), folder, unpack=True)


def _read(dataset: str, root: Path, folder: Path, unpack: bool = False) -> Source:
    from torchvision import datasets

    try:
        for name in _FILES if unpack else ():
            (root / dataset / "raw").mkdir(parents=True, exist_ok=True)
            datasets.utils.extract_archive(folder / f"{name}.gz", root / dataset / "raw")
        train, test = (_samples(getattr(datasets, dataset)(root, train=train)) for train in (True, False))
    except Exception as error:  # torchvision lets errors of many types out
        raise damaged(folder, error) from None
    return Source(train, test, _SUBCLASSES[dataset])


def _samples(split: Any) -> Samples:
    if len(split.data) != len(split.targets) or split.targets.max() > 9:
        raise ValueError("it does not hold one label from 0 to 9 for each image")
    return Samples(split.data[:, None], split.targets.numpy())
