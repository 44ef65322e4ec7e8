"""Randomness that is a function of (seed, purpose, step), so that nothing needs saving or sharing."""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from cl_lightning.errors import check_count

LOCK = threading.RLock()
"""Held through each training step, prediction and `seeded` block. There is one for the whole process, because
torch's global generator is shared by all learners."""


def resolve_seed(seed: int | None) -> int:
    """`seed`, or else the one given to Lightning's `seed_everything`, or else 0."""
    return check_count("seed", int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed)


def derive_seed(*keys: int | str) -> int:
    """A 63-bit seed that depends on all the keys and is the same in every process."""
    digest = hashlib.blake2b("/".join(map(str, keys)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def numpy_generator(*keys: int | str) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*keys))


def reseed(*keys: int | str, device: torch.device | None = None) -> None:
    """Seed torch's CPU generator and that of `device`; `torch.manual_seed` would cost a tenth of a step."""
    seed = derive_seed(*keys)
    torch.default_generator.manual_seed(seed)
    if device is not None and device.type != "cpu":
        getattr(torch, device.type).manual_seed(seed)


@contextmanager
def seeded(*keys: int | str, device: torch.device | None = None) -> Iterator[None]:
    """Run a block on its own random numbers, and leave torch's generators as they were."""
    gpus = [device] if device is not None and device.type in ("cuda", "mps") else []
    with LOCK, torch.random.fork_rng(devices=gpus, device_type=gpus[0].type if gpus else "cuda"):
        reseed(*keys, device=device)
        yield


@contextmanager
def unlocked() -> Iterator[None]:
    """Inside `seeded`, let other threads go on while this one waits for data."""
    LOCK.release()
    try:
        yield
    finally:
        LOCK.acquire()
