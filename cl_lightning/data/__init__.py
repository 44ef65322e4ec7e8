"""Sources of samples."""

from cl_lightning.data.catalogue import load_source
from cl_lightning.data.source import LazyInputs, Samples, Source

__all__ = ["LazyInputs", "Samples", "Source", "load_source"]
