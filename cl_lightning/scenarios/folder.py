"""The user's own images."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cl_lightning.contract import InputSpec
from cl_lightning.data.folder import ImageTree, find_train_and_test, label_depth, read_folder
from cl_lightning.data.intake import BadSamples, Intake
from cl_lightning.errors import UserError, check_choice, check_count
from cl_lightning.scenarios._own_data import OwnDataScenario

_MAX_SIDE = 2048


class FolderScenario(OwnDataScenario):
    """Images in `path/LABEL/` or `path/TASK/LABEL/`. Folders named train and test are recognised.

    Args:
        layout: Whether the top folders are "labels" or "tasks". "auto" goes by how deep the images lie.
        image_size: A side, or [height, width]. By default the size that the learner knows; for a new one,
            that of the images if they are small and alike, and otherwise a square of up to 224.
        workers: Threads that decode images; by default one for each core, up to 8. It changes no result.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        layout: str = "auto",
        image_size: int | Sequence[int] | None = None,
        workers: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(path, **options)
        self.layout = check_choice("layout", layout, ("auto", "labels", "tasks"))
        self.workers = None if workers is None else check_count("workers", workers)
        self.image_size: tuple[int, int] | None = None
        if image_size is not None:
            is_pair = isinstance(image_size, list | tuple) and len(image_size) == 2
            sides: Any = image_size if is_pair else (image_size, image_size)
            height, width = (check_count("image_size", side, at_least=1) for side in sides)
            if max(height, width) > _MAX_SIDE:
                raise UserError(f"image_size may be at most {_MAX_SIDE}; got {image_size!r}.")
            self.image_size = height, width

    def read(self, bad: BadSamples) -> tuple[Intake, Intake | None]:
        shape = image_shape_of(self.demand.inputs) if self.demand.inputs else None
        if shape and self.image_size not in (None, shape[1:]):
            raise UserError(
                f"The learner knows images of shape {list(shape)}, and scenario.image_size is "
                f"{list(self.image_size or ())}. Leave it out, or start a new learner."
            )
        train, inner_test = find_train_and_test(self.path)
        test = self.test or inner_test
        if self.test and inner_test and self.test.resolve() != inner_test.resolve():
            raise UserError(
                f"There is a test folder at {inner_test} already. Move it, or leave scenario.test out."
            )
        read = partial(read_folder, size=self.image_size, workers=self.workers, bad=bad)
        tree, known = ImageTree(train, without=test), set(map(str, self.demand.labels))
        had_subfolders = self.earlier_schema.get("had_subfolders", False)
        depth = label_depth(tree, self.layout, self.max_labels, known, had_subfolders)
        schema = {"had_subfolders": self.layout == "labels" or (had_subfolders and depth == 1)}
        data = replace(read(tree, depth=depth, shape=shape), schema=schema)
        if test is None:
            return data, None
        tree, shape = ImageTree(test), tuple(data.inputs.read(np.zeros(1, int)).shape[1:])
        layout = "labels" if self.layout == "labels" else "auto"
        depth = label_depth(tree, layout, self.max_labels, {*known, *data.label_names}, **schema)
        return data, replace(read(tree, depth=depth, shape=shape), schema=schema)


def image_shape_of(inputs: InputSpec) -> tuple[int, ...]:
    """The shape in which a learner takes image files, or a refusal."""
    if not (inputs.is_image and inputs.dtype == "uint8" and inputs.shape[0] in (1, 3)):
        known = "a table" if "columns" in inputs.schema else f"{inputs.dtype} inputs"
        raise UserError(
            f"The learner was trained on {known} of shape {list(inputs.shape)}, and cannot take image files. "
            "Give it data of the same kind, or start a new learner."
        )
    return inputs.shape
