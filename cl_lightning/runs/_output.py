"""Writing a file where the user asked for it."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from cl_lightning.errors import UserError
from cl_lightning.estimator._names import MODEL_FILE, PAGE_FILE, holds_classifier
from cl_lightning.reporting import RunFolder
from cl_lightning.runtime.files import atomic_file


def output_path(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str] | None] = ()) -> Path:
    """The file that `path` leads to through any links. Refuses one of `inputs`, and any run's own files."""
    given = Path(path).expanduser()
    if given.is_dir():
        raise UserError(f"{given} is a folder. Name a file, such as one inside it.")
    if given.exists() and not given.is_file():
        return given  # a pipe or a device, such as /dev/stdout
    target = Path(os.path.realpath(given))
    for source in filter(None, inputs):
        if target.exists() and os.path.exists(source) and target.samefile(source):
            raise UserError(f"The output would replace the input, {source}. Choose another file.")
    if RunFolder(target.parent).owns(target):
        raise UserError(f"The output would replace {given}, which belongs to a run. Choose another file.")
    if target.name in (MODEL_FILE, PAGE_FILE) and holds_classifier(target.parent):
        raise UserError(
            f"The output would replace {given}, which belongs to a classifier. Choose another file."
        )
    return target


def onnx_path(path: str | os.PathLike[str]) -> Path:
    """`output_path` for an export."""
    if Path(path).suffix.lower() != ".onnx":
        raise UserError(f"The model's file must end in .onnx; got {path}.")
    return output_path(path)


@contextmanager
def output_file(target: Path) -> Iterator[BinaryIO]:
    """Write to what `output_path` gave. A file is replaced only once all is written, and keeps its mode."""
    if target.exists() and not target.is_file():
        with target.open("wb") as stream:
            yield stream
        return
    with atomic_file(target) as file:
        if target.exists():
            shutil.copymode(target, file.name)
        yield file
