"""A classifier's folder: one file that holds the whole model, a page about it, and a lock.

The model's file is a NumPy archive of numeric arrays, of which one is JSON. The archive has a checksum for
each array, and one rename replaces it, so the folder always opens as it was before or after a save.
"""

import json
import os
import shutil
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from cl_lightning import __version__
from cl_lightning._arguments import plain_arguments
from cl_lightning.errors import UserError
from cl_lightning.estimator._encoding import restore_encoding
from cl_lightning.estimator._fitted import Fitted
from cl_lightning.estimator._names import MODEL_FILE, PAGE_FILE, holds_classifier
from cl_lightning.estimator._page import PAGE_START, page_of
from cl_lightning.ledger import LeaveOneOut, Ledger
from cl_lightning.runtime.files import atomic_file, locked

FORMAT = 1
_ABOUT = "cl_lightning_classifier"
_POLL_SECONDS = 0.1
_MOST_CHECKED = 20_000
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OSError)


@contextmanager
def updating(folder: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Be the only writer of a folder, after waiting for any other. Readers need no lock."""
    check_files_are_ours(folder)
    is_new = not folder.exists()
    try:
        for attempt in count():
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise UserError(
                    f"Cannot make the folder {folder}: {error.strerror}. Choose another."
                ) from None
            with locked(folder) as free:
                if free:
                    yield
                    return
            if attempt == 0:
                on_wait()
            time.sleep(_POLL_SECONDS)
    finally:
        if is_new:
            with suppress(OSError):  # which leaves a folder that holds anything
                folder.rmdir()


def check_files_are_ours(folder: Path) -> None:
    """Refuse a folder in which a save would replace a file that no save wrote."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder for the model.")
    for name, is_ours in ((MODEL_FILE, _is_our_model), (PAGE_FILE, _is_our_page)):
        if os.path.lexists(folder / name) and not is_ours(folder / name):
            raise UserError(
                f"{folder / name} is damaged, or was not written by cl_lightning, and would be replaced. "
                "Move it away, or choose another folder."
            )


def write_model(
    folder: Path, parameters: Mapping[str, Any], fitted: Fitted, page: bool = False
) -> LeaveOneOut | None:
    """Save, while `updating` the folder. The page is written if `page` is set or the folder has one.

    Returns:
        The leave-one-out answers that the page shows, if one was written.
    """
    ledger, arrays = fitted.ledger.state()
    about = {
        "format": FORMAT,
        "version": __version__,
        "parameters": plain_arguments(parameters),
        "encoding": fitted.encoding.describe(),
        "times": fitted.times,
        "reading": fitted.reading,
        "ledger": ledger,
    }
    members: dict[str, Any] = {_ABOUT: np.frombuffer(json.dumps(about).encode(), np.uint8), **arrays}
    answers = leave_one_out(fitted) if page or (folder / PAGE_FILE).exists() else None
    html = None if answers is None else page_of(folder.resolve().name, fitted, answers)
    with _keeping_mode(folder, MODEL_FILE) as file:
        np.savez(file, **members)
        # The old page goes first: after a crash, it could otherwise show a sample that is forgotten.
        (folder / PAGE_FILE).unlink(missing_ok=True)
        for abandoned in folder.glob(f".{PAGE_FILE}.*.partial"):
            abandoned.unlink()
    if html is not None:
        with _keeping_mode(folder, PAGE_FILE) as file:
            file.write(html.encode())
    return answers


@contextmanager
def _keeping_mode(folder: Path, name: str) -> Iterator[BinaryIO]:
    """Both files show users' texts, so both get the permissions that the model's file has been given."""
    with atomic_file(folder / name) as file:
        if holds_classifier(folder):
            shutil.copymode(folder / MODEL_FILE, file.name)
        yield file


def leave_one_out(fitted: Fitted) -> LeaveOneOut:
    """For all stored samples, or for an even part of very many."""
    return fitted.ledger.leave_one_out(most=_MOST_CHECKED)


def read_model(folder: Path) -> tuple[dict[str, Any], Fitted]:
    """The arguments of the `Classifier`, and what it has learned."""
    if not holds_classifier(folder):
        raise UserError(
            f"{folder} holds no saved classifier ({MODEL_FILE}). Check the path, or make one with "
            "`cl-lightning learn` or Classifier.save."
        )
    path = folder / MODEL_FILE
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            if archive.zip.testzip() is not None:
                raise ValueError("a checksum is wrong")
            arrays = dict(archive)
        about = json.loads(arrays.pop(_ABOUT).tobytes())
        if about["format"] > FORMAT:
            raise UserError(
                f"{path} has format {about['format']}, and this version reads formats up to {FORMAT}. "
                "Upgrade cl_lightning."
            )
        ledger = Ledger.from_state(about["ledger"], arrays)
        times = {int(number): time for number, time in about["times"].items()}
        encoding = restore_encoding(about["encoding"])
        return about["parameters"], Fitted(encoding, ledger, ledger.snapshot(), times, about["reading"])
    except UserError:
        raise
    except PermissionError:
        raise UserError(f"You may not read {path}. Change its permissions.") from None
    except (*_DAMAGE, TypeError):
        raise UserError(f"{path} is damaged, or is not a saved classifier. Restore it from a copy.") from None


def _is_our_model(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return f"{_ABOUT}.npy" in archive.namelist()
    except _DAMAGE:
        return False


def _is_our_page(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(PAGE_START)) == PAGE_START.encode()
    except FileNotFoundError:  # another writer is replacing it
        return not path.is_symlink()
    except OSError:
        return False
