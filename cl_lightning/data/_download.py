"""torchvision's download, with a message that says what to do by hand when it fails."""

import socket
from pathlib import Path

from cl_lightning.errors import UserError

_TIMEOUT_SECONDS = 30


def download(dataset: str, data_dir: Path, allowed: bool, by_hand: str) -> None:
    if not allowed:
        raise UserError(f"{dataset} is not in {data_dir}, and downloading is turned off. {by_hand}")
    from torchvision import datasets

    previous = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_TIMEOUT_SECONDS)  # torchvision would wait for ever on a silent firewall
    try:
        getattr(datasets, dataset)(str(data_dir), download=True)
    except Exception as error:  # torchvision lets network, archive and checksum errors of many types out
        reason = " ".join(str(error).split())[:200]
        raise UserError(
            f"{dataset} is not in {data_dir} and could not be downloaded ({reason}). {by_hand}"
        ) from None
    finally:
        socket.setdefaulttimeout(previous)


def damaged(path: Path, reason: object) -> UserError:
    return UserError(f"{path} is truncated or damaged ({reason}). Delete it, and fetch or copy it again.")
