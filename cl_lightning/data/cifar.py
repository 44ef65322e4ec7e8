"""CIFAR-10 and CIFAR-100, from the binary release where it is present and else through torchvision."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from cl_lightning.data._download import damaged, download
from cl_lightning.data.source import Samples, Source
from cl_lightning.errors import UserError

_IMAGE_BYTES = 3 * 32 * 32


class Release(NamedTuple):
    dataset: str
    classes: int
    binary_folder: str
    train_files: dict[str, int]
    """Each file's name and how many records it holds."""
    test_files: dict[str, int]
    names_file: str
    label_bytes: int
    python_folder: str


CIFAR10 = Release(
    dataset="CIFAR10",
    classes=10,
    binary_folder="cifar-10-batches-bin",
    train_files={f"data_batch_{number}.bin": 10_000 for number in range(1, 6)},
    test_files={"test_batch.bin": 10_000},
    names_file="batches.meta.txt",
    label_bytes=1,
    python_folder="cifar-10-batches-py",
)
CIFAR100 = Release(
    dataset="CIFAR100",
    classes=100,
    binary_folder="cifar-100-binary",
    train_files={"train.bin": 50_000},
    test_files={"test.bin": 10_000},
    names_file="fine_label_names.txt",
    label_bytes=2,
    python_folder="cifar-100-python",
)


def load_cifar(release: Release, data_dir: Path, may_download: bool) -> Source:
    folder = data_dir / release.binary_folder
    files = [*release.train_files, *release.test_files, release.names_file]
    missing = [name for name in files if not (folder / name).is_file()]
    if not missing:
        names = (folder / release.names_file).read_text(errors="replace").split()
        if len(names) != release.classes:
            raise damaged(folder / release.names_file, f"{len(names)} names for {release.classes} classes")
        train, test = (
            _read_binary(release, folder, part) for part in (release.train_files, release.test_files)
        )
        return Source(train, test, names)
    if not (data_dir / release.python_folder).is_dir():
        by_hand = (
            f"Put the binary release's {', '.join(missing)} in {folder}, "
            f"or unpack the Python release as {data_dir / release.python_folder}."
        )
        download(release.dataset, data_dir, may_download, by_hand)
    return _read_pickled(release, data_dir)


def _read_binary(release: Release, folder: Path, files: dict[str, int]) -> Samples:
    width = release.label_bytes + _IMAGE_BYTES
    images, labels = [], []
    for name, count in files.items():
        content = np.fromfile(folder / name, np.uint8)
        if len(content) != count * width:
            raise damaged(folder / name, f"{len(content)} bytes in place of {count * width}")
        records = content.reshape(count, width)
        labels.append(records[:, release.label_bytes - 1])  # CIFAR-100's fine label follows the coarse one
        images.append(records[:, release.label_bytes :])
        if labels[-1].max() >= release.classes:
            raise damaged(folder / name, f"it holds the label {labels[-1].max()}")
    inputs = torch.from_numpy(np.concatenate(images)).reshape(-1, 3, 32, 32)
    return Samples(inputs, np.concatenate(labels).astype(np.int64))


def _read_pickled(release: Release, data_dir: Path) -> Source:
    from torchvision import datasets

    try:
        parts = [getattr(datasets, release.dataset)(str(data_dir), train=train) for train in (True, False)]
    except RuntimeError:
        raise UserError(
            f"A file in {data_dir / release.python_folder} is missing, truncated or damaged. "
            "Delete that folder, and fetch or unpack it again."
        ) from None
    train, test = (
        Samples(
            torch.from_numpy(part.data).permute(0, 3, 1, 2).contiguous(), np.array(part.targets, np.int64)
        )
        for part in parts
    )
    return Source(train, test, list(parts[0].classes))
