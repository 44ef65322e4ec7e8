"""The built-in sources, by name."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from cl_lightning._pretrained import is_offline
from cl_lightning.data.bundled import load_digits, make_gauss
from cl_lightning.data.cifar import CIFAR10, CIFAR100, load_cifar
from cl_lightning.data.mnist import load_mnist
from cl_lightning.data.source import Source
from cl_lightning.errors import check_choice

_BUNDLED: dict[str, Callable[[], Source]] = {"digits": load_digits, "gauss": make_gauss}
_ON_DISK: dict[str, Callable[[Path, bool], Source]] = {
    "mnist": partial(load_mnist, "MNIST"),
    "fashion_mnist": partial(load_mnist, "FashionMNIST"),
    "cifar10": partial(load_cifar, CIFAR10),
    "cifar100": partial(load_cifar, CIFAR100),
}
SOURCE_NAMES = [*_BUNDLED, *_ON_DISK]


def load_source(name: str, data_dir: str | os.PathLike[str] | None = None, download: bool = True) -> Source:
    """Read a built-in source into memory; images stay uint8.

    Args:
        name: digits, gauss, mnist, fashion_mnist, cifar10 or cifar100.
        data_dir: By default `$CL_LIGHTNING_DATA`, or else `~/.cache/cl_lightning`.
        download: Whether to fetch missing files. Setting `$CL_LIGHTNING_OFFLINE` to 1 also prevents that.
    """
    if check_choice("source", name, SOURCE_NAMES) in _BUNDLED:
        return _BUNDLED[name]()
    return _ON_DISK[name](data_folder(data_dir), may_download(download))


def data_folder(data_dir: str | os.PathLike[str] | None) -> Path:
    return Path(data_dir or os.environ.get("CL_LIGHTNING_DATA") or "~/.cache/cl_lightning").expanduser()


def may_download(wanted: bool) -> bool:
    return wanted and not is_offline()
