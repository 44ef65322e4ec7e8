"""What the machine is and can do."""

import os
import platform
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from cl_lightning import __version__


def has_native_bf16(device: torch.device) -> bool:
    """Whether bfloat16 is faster than float32 here. Where it is emulated, it is many times slower."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool({"avx512_bf16", "amx_bf16"} & set(_cpu_info("flags").split()))


def describe_hardware(device: torch.device) -> dict[str, Any]:
    return {
        "cpu": _cpu_info("model name") or platform.processor() or platform.machine(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "gpu": _gpu_name(device),
        "native_bf16": has_native_bf16(device),
    }


def describe_versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("torch", "pytorch-lightning", "numpy")}
    return {"cl_lightning": __version__, "python": platform.python_version(), **packages}


def _gpu_name(device: torch.device) -> str | None:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return "Apple MPS" if device.type == "mps" else None


def _cpu_info(key: str) -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith(key):
                return line.partition(":")[2].strip()
    return ""
