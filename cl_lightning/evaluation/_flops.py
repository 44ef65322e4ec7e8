"""Counting the floating-point operations of training."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode


class FlopCount(TorchDispatchMode):
    """Adds up torch's formulas for matrix products, convolutions and attention, wherever it is entered.

    `FlopCounterMode` itself hooks every module and decomposes operations, which would change what is learned.
    """

    def __init__(self) -> None:
        super().__init__()
        self.total = 0
        aten, formulas = torch.ops.aten, FlopCounterMode(display=False).flop_registry
        self._formulas = {
            **formulas,
            aten.addmm_: formulas[aten.addmm],
            aten.baddbmm_: formulas[aten.baddbmm],
        }

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if formula := self._formulas.get(func.overloadpacket):
            self.total += formula(*args, **(kwargs or {}), out_val=result)
        return result
