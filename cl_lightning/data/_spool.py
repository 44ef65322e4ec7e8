"""A table's encoded rows, kept in a temporary file from which batches are read."""

import tempfile
import weakref
import zlib
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from cl_lightning.data.source import LazyInputs
from cl_lightning.errors import UserError

_BLOCK_VALUES, _LEAST_BLOCK_ROWS = 2**20, 500


class SpooledRows(LazyInputs):
    """Rows of float32. Unlike a memory map, reading them adds nothing to the process."""

    def __init__(self, width: int) -> None:
        self.limits: tuple[np.ndarray, np.ndarray] | None = None
        """The least and the greatest row, to which `read` cuts the others."""
        self._width, self._count, self._checksum = width, 0, 0
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, x: np.ndarray, identity: np.ndarray) -> None:
        """`identity` stands for the rows in the checksum."""
        remaining = x.tobytes()
        self._count += len(x)
        self._checksum = zlib.crc32(identity.tobytes(), self._checksum)
        try:
            while remaining:
                remaining = remaining[self._file.write(remaining) :]
        except OSError as error:
            raise UserError(
                f"Cannot write to {tempfile.gettempdir()}: {error.strerror}. Free some space, or set TMPDIR."
            ) from None

    def blocks(self) -> Iterator[np.ndarray]:
        """All rows, uncut, in blocks of about equal size."""
        count = -(-self._count // max(_LEAST_BLOCK_ROWS, _BLOCK_VALUES // self._width))
        for block in range(count):
            start, stop = self._count * block // count, self._count * (block + 1) // count
            x = np.empty((stop - start, self._width), np.float32)
            self._read_into(x, start)
            yield x

    def read(self, rows: np.ndarray) -> Tensor:
        x = np.empty((len(rows), self._width), np.float32)
        for target, row in zip(x, rows.tolist(), strict=True):
            self._read_into(target, row)
        return torch.from_numpy(x if self.limits is None else x.clip(*self.limits))

    def checksum(self) -> int:
        return self._checksum

    def _read_into(self, target: np.ndarray, row: int) -> None:
        self._file.seek(4 * self._width * row)
        self._file.readinto(target.data)
