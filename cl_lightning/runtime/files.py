"""Writing that leaves either the old file or the new one, whenever the process dies."""

import glob
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cl_lightning.errors import UserError


@contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only once it is complete and on disk."""
    target = Path(path)
    if target.is_dir():
        raise UserError(f"{target} is a folder. Name a file, such as one inside it.")
    # A sibling, as a rename is atomic only within one file system.
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        for abandoned in target.parent.glob(f".{glob.escape(target.name)}.*.partial"):
            abandoned.unlink(missing_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        raise UserError(
            f"Cannot write {target}: {error.strerror or error}. What was saved before is intact; "
            "free some space or make the folder writable."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with atomic_file(path) as file:
        file.write(text.encode())


@contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Try to lock an existing file or folder, until the block or the process ends. False if it is taken.

    Where the system or the file system has no such locks, it counts as free.
    """
    if sys.platform == "win32":
        yield True
        return
    import fcntl

    descriptor, free = os.open(path, os.O_RDONLY), True
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        free = not isinstance(error, BlockingIOError)
    try:
        yield free
    finally:
        os.close(descriptor)
