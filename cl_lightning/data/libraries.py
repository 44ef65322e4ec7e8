"""The data sets of torchvision and Hugging Face, as sequences of (x, label)."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from cl_lightning.data.intake import listed
from cl_lightning.errors import UserError, check_choice

_EIGHT_BIT = ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")
_IMAGES_LOOKED_AT = 32


def open_dataset(name: str, split: str, folder: Path, download: bool) -> Any:
    """One split of "torchvision:CLASS" or "hf:NAME". Only torchvision's are kept in `folder`."""
    library, _, rest = name.partition(":")
    if library not in ("torchvision", "hf") or not rest:
        raise UserError(
            f"A data set's name is torchvision:CLASS or hf:NAME, such as torchvision:SVHN; got {name!r}."
        )
    try:
        return (
            _from_hub(rest, split, download)
            if library == "hf"
            else _from_torchvision(rest, split, folder, download)
        )
    except UserError:
        raise
    except Exception as error:  # both libraries raise many kinds
        reason = " ".join(str(error).split()).rstrip(".")
        raise UserError(
            f"Cannot open the split {split!r} of {name}: {reason}. Check train_split and test_split, or "
            "build the data set yourself and give it as an object or with a _target_."
        ) from None


def _from_torchvision(name: str, split: str, folder: Path, download: bool) -> Any:
    from torchvision import datasets

    classes = [key for key in datasets.__all__ if inspect.isclass(getattr(datasets, key))]
    kind = getattr(datasets, check_choice("The torchvision data set", name, classes))
    accepted = inspect.signature(kind).parameters
    # Some pass their further arguments on to their base class.
    inherited = inspect.signature(kind.__base__).parameters if "kwargs" in accepted else {}
    options: dict[str, Any] = {"download": download} if "download" in {*accepted, *inherited} else {}
    if "train" in accepted:
        return kind(folder, train=check_choice("The split", split, ("train", "test")) == "train", **options)
    return kind(folder, split=split, **options)


def _from_hub(name: str, split: str, download: bool) -> Any:
    try:
        import datasets
    except ImportError:
        raise UserError(
            "Hugging Face data sets need an extra: pip install 'cl_lightning[datasets]'."
        ) from None
    was_offline = datasets.config.HF_HUB_OFFLINE
    datasets.config.HF_HUB_OFFLINE = was_offline or not download  # no argument keeps it from asking the hub
    try:
        return datasets.load_dataset(name, split=split)
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline


class Pairs(Sequence[Any]):
    """A data set's samples as (x, label), with its images in one mode and, if asked, of one size.

    Args:
        dataset: A sized sequence of (x, label), or a Hugging Face `Dataset`.
        inputs, label: The columns of the latter.
        image_size: The side of the square that images are scaled and cropped to.
        like: Another split, whose form the images take.
    """

    def __init__(
        self,
        dataset: Any,
        inputs: str | Sequence[str] | None,
        label: str | None,
        image_size: int | None,
        like: "Pairs | None" = None,
    ) -> None:
        if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
            raise UserError(
                f"A data set must have a length and take an index, and {type(dataset).__name__} does not. "
                "Use Scenario.from_iterable for a stream."
            )
        self._dataset, self._side = dataset, image_size
        self._columns = _columns(dataset, inputs, label) if hasattr(dataset, "column_names") else None
        labels = dataset.features[self._columns[1]] if self._columns else dataset
        self.class_names: Sequence[Any] = getattr(labels, "names", None) or getattr(labels, "classes", ())
        """The name of each whole-number label, if the data set knows them."""
        self._form: tuple[str, tuple[int, int]] | None = like._form if like else self._usual_form()

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, row: Any) -> Any:
        sample = self._sample(row)
        if not (self._form and _is_picture(sample)):
            return sample
        (mode, size), image = self._form, sample[0]
        if self._side is None and image.size != size:
            raise UserError(
                f"The images differ in size: sample {row} is {image.width} x {image.height} pixels, and the "
                f"first is {size[0]} x {size[1]}. Set image_size to scale all of them."
            )
        image = image.convert(mode)
        return image if self._side is None else ImageOps.fit(image, (self._side, self._side)), sample[1]

    def _sample(self, row: int) -> Any:
        if self._columns is None:
            return self._dataset[row]
        (inputs, label), cells = self._columns, self._dataset[row]
        if self.class_names and cells[label] == -1:  # how Hugging Face marks a withheld label
            raise UserError(f"Sample {row} has no label. Choose a split with labels, such as validation.")
        return cells[inputs] if isinstance(inputs, str) else [cells[name] for name in inputs], cells[label]

    def _usual_form(self) -> tuple[str, tuple[int, int]] | None:
        rows = np.linspace(0, len(self) - 1, min(len(self), _IMAGES_LOOKED_AT)).astype(int).tolist()
        images = [sample[0] for sample in map(self._sample, rows) if _is_picture(sample)]
        if not images:
            if self._side is not None:
                raise UserError("image_size scales PIL images, and this data set gives none. Leave it out.")
            return None
        return "L" if all(image.mode in ("1", "L", "LA") for image in images) else "RGB", images[0].size


def _is_picture(sample: Any) -> bool:
    is_pair = isinstance(sample, tuple | list) and len(sample) == 2
    return is_pair and isinstance(sample[0], Image.Image) and sample[0].mode in _EIGHT_BIT


def _columns(
    dataset: Any, inputs: str | Sequence[str] | None, label: str | None
) -> tuple[str | Sequence[str], str]:
    """The columns of a Hugging Face `Dataset` that hold the inputs and the label."""
    kinds = {name: type(feature).__name__ for name, feature in dataset.features.items()}

    def only(role: str, *candidates: list[str]) -> str:
        for names in candidates:
            if len(names) == 1:
                return names[0]
        raise UserError(f"The data set has the columns {listed(kinds, 20)}. Set {role} to say which to use.")

    def of_kind(kind: str) -> list[str]:
        return [name for name in kinds if kinds[name] == kind]

    label = label or only("label", [name for name in kinds if name == "label"], of_kind("ClassLabel"))
    others = [name for name in kinds if name != check_choice("label", label, kinds)]
    inputs = inputs or only("inputs", others, of_kind("Image"))
    for name in [inputs] if isinstance(inputs, str) else inputs:
        check_choice("inputs", name, others)
    return inputs, label
