"""A learner as one ONNX file, with its preprocessing and its labels, and without its exemplars."""

import json
import logging
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from cl_lightning import __version__
from cl_lightning.contract import InputSpec
from cl_lightning.data.onnx_inputs import take_table
from cl_lightning.data.tables._cells import has_contact
from cl_lightning.errors import UserError
from cl_lightning.learners import Learner
from cl_lightning.runtime.files import atomic_file
from cl_lightning.runtime.onnx_check import check_export

_OPSET = 18
_FEW_CATEGORIES = 20
_SENTENCE_WORDS = 6
_LARGEST_BATCH = 2**31 - 1  # torch 2.6 refuses a dimension without a bound


def export_onnx(learner: Learner, path: str | os.PathLike[str], *, keep_text: Sequence[str] = ()) -> None:
    """Write a model that takes batches of any size.

    Its input `x` is what `learner.predict` takes. For a table, `x` holds the numeric columns, with NaN for
    a missing value, and `categories` the others as strings. Its outputs are `label` (a string, empty for
    "unknown"), `score`, and `scores` with a column for each label. The metadata name the labels and columns.

    A table's categories go into the file, so a column that looks like free text, names or contact details is
    refused, unless `keep_text` lists it.
    """
    content = onnx_model(learner, keep_text)
    with atomic_file(path) as file:
        file.write(content)


def onnx_model(learner: Learner, keep_text: Sequence[str] = ()) -> bytes:
    """What `export_onnx` writes."""
    try:
        import onnx
        import onnxruntime  # noqa: F401
        import onnxscript  # noqa: F401
    except ImportError:
        raise UserError("Exporting needs the ONNX packages: pip install 'cl_lightning[onnx]'.") from None
    inputs = learner.inputs
    if inputs is None or not learner.classes:
        raise UserError("The learner has no labels yet. Train it before exporting.")
    for column in inputs.schema.get("columns", ()):
        if column["name"] not in keep_text and _is_free_text(column, learner.samples_seen):
            raise UserError(
                f"The column {column['name']!r} looks like free text, names or contact details, and the "
                "export would hold every value of it. Train a new run with the column in scenario.ignore. "
                "If its values may be shipped, name it in --keep-text."
            )
    model = _trace(learner, inputs)
    labels = [str(label) for label in learner.classes]
    _name_the_answer(model, labels)
    about: dict[str, Any] = {"labels": labels, "unknown_threshold": learner.unknown_threshold}
    if columns := inputs.schema.get("columns"):
        about |= take_table(model, columns)
    model.producer_name, model.producer_version = "cl_lightning", __version__
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    onnx.checker.check_model(model)
    return model.SerializeToString()


def _is_free_text(column: Mapping[str, Any], samples: int) -> bool:
    """Whether the categories are many sentences, hold a phone number or e-mail address, or hardly repeat."""
    values = column.get("categories", ())
    many = len(values) > _FEW_CATEGORIES
    if many and 2 * sum(len(text.split()) >= _SENTENCE_WORDS for text in values) > len(values):
        return True
    # The codes in a column of scenario.categorical may look like anything.
    looks_personal = any(map(has_contact, values)) or (many and 2 * len(values) > samples)
    return looks_personal and not column.get("declared")


class _Prediction(nn.Module):
    def __init__(self, learner: Learner) -> None:
        super().__init__()
        # In a tuple, the learner's state stays out of the graph, but for the tensors that `forward` reads.
        self._learner = (learner,)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (learner,) = self._learner
        scores = learner._score(x)
        return learner.choose(scores), scores.amax(1), scores


def _trace(learner: Learner, inputs: InputSpec) -> Any:
    dtype = torch.uint8 if inputs.dtype == "uint8" else torch.float32
    example = torch.zeros(3, *inputs.shape, dtype=dtype, device=learner.device)
    learner.scores(example)  # some learners solve for their weights at the first prediction
    try:
        with learner._predicting(), _quiet():
            program = torch.onnx.export(
                _Prediction(learner).eval(),
                (example,),
                input_names=["x"],
                output_names=["column", "score", "scores"],
                dynamic_shapes=({0: torch.export.Dim("batch", max=_LARGEST_BATCH)},),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(
            f"{type(learner).__name__} cannot be exported, as torch cannot trace its forward: {reason} "
            "Use its checkpoint and predict instead."
        ) from error
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter's notes hold stack traces, with the paths of this machine.
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]
    # torch 2.6 leaves the example's batch size in the shapes, which are only hints.
    del graph.value_info[:]
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    check_export(model, example, learner.scores)
    return model


@contextmanager
def _quiet() -> Iterator[None]:
    previous = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(previous)


def _name_the_answer(model: Any, labels: Sequence[str]) -> None:
    """Replace the output `column` with its label. Column -1 finds the empty string at the end."""
    from onnx import TensorProto, helper

    graph = model.graph
    names: Any = [label.encode() for label in (*labels, "")]
    graph.initializer.append(helper.make_tensor("label_names", TensorProto.STRING, [len(names)], names))
    graph.node.append(helper.make_node("Gather", ["label_names", "column"], ["label"]))
    graph.output[0].CopyFrom(helper.make_tensor_value_info("label", TensorProto.STRING, ["batch"]))
