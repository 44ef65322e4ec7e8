"""Writing that leaves either the old file or the new one, whenever the process dies; and locks."""

import errno
import glob
import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from cl_lightning.errors import UserError

LOCK_FILE = ".lock"

_WINDOWS = sys.platform == "win32"
_BRIEF_READ_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 600.0
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
_skipped: ContextVar[list[Path] | None] = ContextVar("skipped", default=None)


@contextmanager
def atomic_file(path: str | os.PathLike[str], mode: int | None = None) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only once it is complete and on disk.

    With a `mode`, it has those permissions, and others can never read more than they allow.
    """
    target = Path(path)
    if target.is_dir():
        raise UserError(f"{target} is a folder. Name a file, such as one inside it.")
    # A sibling, as a rename is atomic only within one file system.
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        for abandoned in target.parent.glob(f".{glob.escape(target.name)}.*.partial"):
            with suppress(OSError):
                abandoned.unlink()
        first_mode = 0o666 if mode is None else 0o600
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, first_mode)) as file:
            if mode is not None:
                with suppress(PermissionError):  # a file system without permissions
                    partial.chmod(mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, target)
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
def skipping_open_files() -> Iterator[list[Path]]:
    """For writes that will be repeated: a file that another program holds open stays as it is.

    Yields the list of the files that were skipped. Outside this block, a write waits for the other program.
    """
    skipped: list[Path] = []
    token = _skipped.set(skipped)
    try:
        yield skipped
    finally:
        _skipped.reset(token)


def _replace(partial: Path, target: Path) -> None:
    """`os.replace`, which Windows refuses for as long as any program has the target open."""
    started, told = time.monotonic(), False
    while True:
        try:
            return os.replace(partial, target)
        except PermissionError:
            if not (_WINDOWS and os.access(target, os.W_OK)):
                raise
        waited = time.monotonic() - started
        if waited > _BRIEF_READ_SECONDS and not told:
            if (skipped := _skipped.get()) is not None:
                return skipped.append(target)
            print(f"Another program has {target} open. Waiting for you to close it.", file=sys.stderr)
            told = True
        if waited > _LONGEST_WAIT_SECONDS:
            raise UserError(
                f"Cannot write {target}, because another program has it open. What was saved before is "
                "intact. Close the file there, and try again."
            )
        time.sleep(0.05)


@contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Try to lock an existing folder, or a name in one, until the block or the process ends.

    Yields False if the lock is taken. It is held on a hidden file, which stays: were that removed, two
    processes could each lock a file of their own.
    """
    from filelock import FileLock, Timeout

    file = path / LOCK_FILE if path.is_dir() else path.with_name(f".{path.name}{LOCK_FILE}")
    # A soft lock would take the file that stays for a holder, for ever.
    lock, free = FileLock(file, timeout=0, fallback_to_soft=False), True
    try:
        lock.acquire()
    except Timeout:
        free = False
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
            raise UserError(
                f"Cannot write in {file.parent}: {error.strerror}. Make the folder writable, or use another."
            ) from None
        warnings.warn(
            f"The file system of {file.parent} has no locks, so nothing keeps two jobs from using the same "
            "folder or the same GPU.",
            stacklevel=3,
        )
    try:
        yield free
    finally:
        if lock.is_locked:
            lock.release()
            with suppress(OSError):  # a folder in which nothing was written can then be removed
                if os.listdir(file.parent) == [LOCK_FILE]:
                    file.unlink()
