"""Any labelled table or folder, read as a trained learner would read it to predict."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from torch import Tensor

from cl_lightning.contract import InputSpec, Label
from cl_lightning.data.folder import Layout, read_folder
from cl_lightning.data.intake import BadSamples
from cl_lightning.data.table import read_labelled_rows
from cl_lightning.data.tables import holds_texts
from cl_lightning.scenarios.folder import image_shape_of, white_of
from cl_lightning.scenarios.table import table_schema_of

_IMAGES_PER_BATCH = 64


def read_labelled(
    path: Path,
    inputs: InputSpec,
    known_labels: Iterable[Label],
    *,
    label: str | None = None,
    decimal: str = "auto",
    encoding: str | None = None,
    header: bool | None = None,
    bad: BadSamples,
) -> Iterator[tuple[Tensor, list[str]]]:
    """Batches of inputs with their labels. Of a folder that has test data, those are read."""
    if not path.is_dir() or holds_texts(path):
        yield from read_labelled_rows(path, table_schema_of(inputs), label, decimal, encoding, bad, header)
        return
    shape, schema, known = image_shape_of(inputs), inputs.schema, set(map(str, known_labels))
    layout = Layout(bad, "auto", label or schema.get("label"), known, schema.get("had_subfolders", False))
    data = read_folder(
        layout.find_test(path), shape=shape, size=None, white=white_of(inputs), workers=None, bad=bad
    )
    batches = np.split(
        np.arange(len(data.labels)), range(_IMAGES_PER_BATCH, len(data.labels), _IMAGES_PER_BATCH)
    )
    for rows, x in zip(batches, data.inputs.read_ahead(batches), strict=True):
        yield x, [data.label_names[code] for code in data.labels[rows]]
