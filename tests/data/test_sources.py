import functools
import gzip
import hashlib
import http.server
import pickle
import threading

import numpy as np
import pytest
import torch
from torchvision import datasets

from cl_lightning import UserError
from cl_lightning.data import load_source
from cl_lightning.data.cifar import CIFAR10, CIFAR100, load_cifar
from cl_lightning.data.libraries import open_dataset
from support import real_source

IMAGES = np.arange(3 * 28 * 28).reshape(3, 28, 28).astype(np.uint8)


def idx_bytes(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def write_mnist(folder):
    folder.mkdir(parents=True)
    for part in ("train", "t10k"):
        for kind, array in {"images-idx3": IMAGES, "labels-idx1": np.uint8([7, 0, 9])}.items():
            (folder / f"{part}-{kind}-ubyte.gz").write_bytes(gzip.compress(idx_bytes(array)))


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("kept", [0, 10, -1])
def test_an_idx_file_is_refused_when_it_is_cut(tmp_path, zipped, kept):
    write_mnist(folder := tmp_path / "MNIST" / "raw")
    for file in [] if zipped else list(folder.iterdir()):
        file.with_suffix("").write_bytes(gzip.decompress(file.read_bytes()))
    assert torch.equal(load_source("mnist", tmp_path).test.inputs[:, 0], torch.from_numpy(IMAGES))
    file = folder / f"train-images-idx3-ubyte{'.gz' * zipped}"
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(UserError, match="raw is truncated or damaged"):
        load_source("mnist", tmp_path)


def test_the_wish_to_download_reaches_the_libraries(tmp_path, monkeypatch):
    hub = pytest.importorskip("datasets")
    monkeypatch.setattr(hub.config, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(hub, "load_dataset", lambda *_, **__: hub.config.HF_HUB_OFFLINE)
    assert [open_dataset("hf:a/b", "train", tmp_path, wish) for wish in (False, True)] == [True, False]
    monkeypatch.setattr(datasets.QMNIST, "download", lambda self: (tmp_path / "asked").touch())
    with pytest.raises(UserError):
        open_dataset("torchvision:QMNIST", "train", tmp_path, download=True)
    assert (tmp_path / "asked").exists()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """MNIST's download, pointed at a server on loopback."""
    write_mnist(served := tmp_path / "served")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        resources = [(file.name, hashlib.md5(file.read_bytes()).hexdigest()) for file in served.iterdir()]
        monkeypatch.setattr(datasets.MNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
        monkeypatch.setattr(datasets.MNIST, "resources", resources)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("CL_LIGHTNING_OFFLINE")
        yield served
        server.shutdown()


def test_missing_data_are_downloaded(mirror, tmp_path):
    source = load_source("mnist", tmp_path / "data")
    assert torch.equal(source.train.inputs, torch.from_numpy(IMAGES)[:, None])
    assert source.test.subclasses.tolist() == [7, 0, 9]


def test_a_failed_download_says_which_files_go_where(mirror, tmp_path):
    next(mirror.iterdir()).unlink()
    with pytest.raises(UserError, match=r"could not be downloaded.*train-images-idx3-ubyte.*data/MNIST/raw"):
        load_source("mnist", tmp_path / "data")


def test_the_data_folder_comes_from_the_environment(tmp_path, monkeypatch):
    write_mnist(tmp_path / "FashionMNIST" / "raw")
    monkeypatch.setenv("CL_LIGHTNING_DATA", str(tmp_path))
    assert load_source("fashion_mnist").find_subclass("sneaker") == 7
    with pytest.raises(UserError, match=r"turned off.*data_batch_1.bin.*cifar-10-batches-bin"):
        load_source("cifar10")


@pytest.mark.parametrize("release", [CIFAR10, CIFAR100])
def test_cifars_binary_release_is_read_plane_by_plane_and_checked(tmp_path, release):
    release = release._replace(train_files={"a.bin": 2}, test_files={"b.bin": 2})
    (folder := tmp_path / release.binary_folder).mkdir()
    (folder / release.names_file).write_text("\r\n".join(f"n{i}" for i in range(release.classes)) + "\n\n")
    record = bytes([3, 5][-release.label_bytes :]) + bytes([10] * 1024 + [20] * 1024 + [30] * 1024)
    for name in ("a.bin", "b.bin"):
        (folder / name).write_bytes(2 * record)
    source = load_cifar(release, tmp_path, may_download=False)
    assert source.train.subclasses.tolist() == [5, 5]
    assert source.test.inputs[1, :, 31, 0].tolist() == [10, 20, 30]
    (folder / "a.bin").write_bytes(record)
    with pytest.raises(UserError, match=r"a\.bin is truncated"):
        load_cifar(release, tmp_path, may_download=False)


def test_cifars_python_release_is_read_through_torchvision(tmp_path, monkeypatch):
    (folder := tmp_path / CIFAR10.python_folder).mkdir()
    with pytest.raises(UserError, match="missing, truncated or damaged"):
        load_source("cifar10", tmp_path)
    pixels = np.repeat(np.uint8([10, 20, 30]), 1024)[None]
    content = pickle.dumps({"data": pixels, "labels": [1], "label_names": ["a", "b"]})
    (folder / "batch").write_bytes(content)
    md5 = hashlib.md5(content).hexdigest()
    for name in ("train_list", "test_list"):
        monkeypatch.setattr(datasets.CIFAR10, name, [["batch", md5]])
    monkeypatch.setattr(datasets.CIFAR10, "meta", {"filename": "batch", "key": "label_names", "md5": md5})
    source = load_source("cifar10", tmp_path)
    assert source.train.inputs[0, :, 0, 31].tolist() == [10, 20, 30]
    assert source.subclass_names == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "shape", "classes"),
    [
        ("mnist", (60000, 1, 28, 28), 10),
        ("cifar10", (50000, 3, 32, 32), 10),
        ("cifar100", (50000, 3, 32, 32), 100),
    ],
)
def test_real_data_stay_bytes(name, shape, classes):
    source = real_source(name)
    assert (source.train.inputs.shape, source.train.inputs.dtype) == (shape, torch.uint8)
    assert len(source.test.subclasses) == 10000
    assert len(set(source.test.subclasses)) == len(source.subclass_names) == classes
