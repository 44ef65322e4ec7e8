"""Running an exported model, because the exporter can succeed and still write a wrong one."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_lightning.errors import UserError

CHECKED_SAMPLES = 9
_BATCHES = (slice(1), slice(1, CHECKED_SAMPLES))
_TOLERANCE = 1e-2
# Some scores jump where two neighbours tie, and rounding may then decide otherwise.
_LEAST_SHARE_EQUAL = 0.75


def check_export(model: Any, example: Tensor, scores_of: Callable[[Tensor], Tensor]) -> None:
    """Raise unless the ONNX model's output `scores` equals `scores_of(x)` at other batch sizes.

    Args:
        model: A traced model, whose one input is `x`.
        example: The batch that it was traced with.
        scores_of: What the model should compute.
    """
    x = torch.rand(CHECKED_SAMPLES, *example.shape[1:], generator=torch.Generator().manual_seed(0))
    x = (x if example.is_floating_point() else 256 * x).to(example.dtype)
    check_scores(model, {"x": x.numpy()}, scores_of(x.to(example.device)).float().cpu().numpy())


def check_scores(model: Any, inputs: Mapping[str, np.ndarray], expected: np.ndarray) -> None:
    """Raise unless the model gives these scores for `CHECKED_SAMPLES` inputs, in batches of other sizes."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    feeds = [{name: values[part] for name, values in inputs.items()} for part in _BATCHES]
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        found = np.concatenate([session.run(["scores"], feed)[0] for feed in feeds])
    except Exception as error:  # onnxruntime's errors share no other base class
        raise _refusal(f"does not run at other batch sizes ({' '.join(str(error).split())})") from error
    if found.shape != expected.shape:
        raise _refusal(f"gives scores of shape {list(found.shape)} in place of {list(expected.shape)}")
    if not any(node.op_type.startswith("Random") for node in model.graph.node):
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        equal = np.isclose(found, expected, rtol=0, atol=_TOLERANCE * scale, equal_nan=True).all(1)
        if equal.mean() < _LEAST_SHARE_EQUAL:
            raise _refusal("gives other scores than the learner")


def _refusal(problem: str) -> UserError:
    return UserError(
        f"The exported model {problem}, so it was not written. Upgrade torch, onnxscript and onnxruntime, "
        "or use predict instead."
    )
