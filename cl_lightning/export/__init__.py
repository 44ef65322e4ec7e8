"""ONNX files. Nothing here imports Lightning, so a classifier's export does not wait for it."""

from cl_lightning.export.learner import export_onnx, onnx_model

__all__ = ["export_onnx", "onnx_model"]
