"""From each kind of `X` to the rows that the ledger stores.

An encoding is fixed by the first data, and holds no value of any sample, so `forget` need not reach it.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from cl_lightning.data.images import IMAGE_SUFFIXES
from cl_lightning.data.intake import listed, loosely, warn
from cl_lightning.data.tables import date_features, describe_columns, infer_columns, parse_columns
from cl_lightning.errors import UserError, check_choice
from cl_lightning.estimator._dates import tells_the_label, warn_if_later
from cl_lightning.estimator._images import choose_backbone, encode_images
from cl_lightning.estimator._labels import as_labels
from cl_lightning.ledger import Rows, Snapshot
from cl_lightning.text import text_encoder

_MAX_WIDTH = 20_000
_COLUMNS_IN_A_NOTE = 12
_STORED_DATES_COMPARED = 500
_KIND_OPTIONS = {
    "text": "text",
    "category": "categorical",
    "number": "numeric",
    "date": "dates",
    "ignore": "ignore",
}


@dataclass(frozen=True)
class Encoding:
    """How one kind of input becomes rows. Its fields are plain data, which a save keeps."""

    kind: ClassVar[str]

    def encode(self, X: Any, progress: bool = False) -> Rows:
        raise NotImplementedError

    def summary(self) -> dict[str, str]:
        """How the inputs are read, as a few headings with a line each."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, **asdict(self)}


@dataclass(frozen=True)
class Arrays(Encoding):
    kind = "array"
    width: int

    def encode(self, X: Any, progress: bool = False) -> Rows:
        X = _as_matrix(X)
        if X.shape[1] != self.width:
            raise UserError(
                f"X has {X.shape[1]} features, but Classifier is expecting {self.width} features as input."
            )
        return Rows.of_array(X)

    def summary(self) -> dict[str, str]:
        return {"inputs": f"arrays of {self.width:,} numbers"}


@dataclass(frozen=True)
class Texts(Encoding):
    kind = "text"
    text_model: dict[str, Any]

    def encode(self, X: Any, progress: bool = False) -> Rows:
        items = _as_items(X, "texts")
        texts = [item if isinstance(item, str) or pd.isna(item) is not True else "" for item in items]
        return Rows(vectors=[text_encoder(self.text_model).encode(texts, progress)], notes=texts)

    def summary(self) -> dict[str, str]:
        return {"text model": self.text_model["name"]}


@dataclass(frozen=True)
class Images(Encoding):
    kind = "images"
    backbone: dict[str, Any]

    def encode(self, X: Any, progress: bool = False) -> Rows:
        images = _as_images(X)
        notes = [None if hasattr(image, "getbands") else os.path.abspath(image) for image in images]
        return Rows(vectors=[encode_images(self.backbone, images, progress)], notes=notes)

    def summary(self) -> dict[str, str]:
        return {"image model": f"{self.backbone['features']['name']}, at {self.backbone['side']} pixels"}


@dataclass(frozen=True)
class Tables(Encoding):
    kind = "table"
    columns: list[dict[str, Any]]
    text_model: dict[str, Any] | None

    @classmethod
    def infer(
        cls,
        frame: pd.DataFrame,
        features: Any,
        labels: Sequence[Any],
        dates: Sequence[str] = (),
        **options: Any,
    ) -> "Tables":
        """`dates` are used whatever they say of the labels. `options` are those of `infer_columns`."""
        columns = infer_columns(frame, **options)
        _choose_dates(frame, columns, labels, dates, options.get("date_order", "auto"))
        first, *others = [column for column in columns if column["kind"] not in ("id", "empty")] or [{}]
        if not others and first.get("kind") == "category" and not first.get("declared"):
            cells = parse_columns(frame, [first])[first["name"]]
            if len(set(cells)) == len(cells):  # categories that never repeat would teach nothing
                first["kind"] = "text"
        has_text = any(column["kind"] == "text" for column in columns)
        if features != "auto" and not has_text:
            raise UserError(
                f"The model {features!r} would encode free text, and no column was read as such. Name the "
                "text columns (--text, or columns={NAME: 'text'} in Python), or leave the features on auto."
            )
        tables = cls(columns, text_encoder(features).describe() if has_text else None)
        if not tables.used:
            raise UserError("The table has no column to learn from. Give it features beside the label.")
        return tables

    @property
    def used(self) -> list[dict[str, Any]]:
        """The columns that are learned from, sorted by name, so that a table's order changes nothing."""
        used = [column for column in self.columns if column["kind"] not in ("id", "empty")]
        return sorted(used, key=lambda column: column["name"].casefold())

    def encode(self, X: Any, progress: bool = False, **options: Any) -> Rows:
        """`options` are those of `parse_columns`."""
        frame = self._as_frame(X)
        values = parse_columns(frame, self.used, **options)
        vectors, numbers, categories = [], [], []
        for column in self.used:
            kind, cells = column["kind"], values[column["name"]]
            if kind == "text":
                assert self.text_model is not None
                vectors.append(text_encoder(self.text_model).encode(cells, progress))
            elif kind == "vector":
                vectors.append(cells)
            elif kind == "category":
                categories.append(cells)
            else:
                numbers.append(date_features(cells) if kind == "date" else cells)
        return Rows(
            vectors=vectors,
            numbers=np.column_stack(numbers) if numbers else None,
            categories=np.column_stack(categories) if categories else None,
            notes=self._notes(values),
        )

    def check_kinds(self, names: Mapping[str, Sequence[str]]) -> None:
        """Refuse to read a column otherwise than before. `names` has the columns of each option."""
        kinds = {loosely(column["name"]): column["kind"] for column in self.used}
        for kind, option in _KIND_OPTIONS.items():
            for name in names[option]:
                if kinds.get(loosely(name), "ignore") != kind:
                    raise UserError(
                        f"How the column {name!r} is read cannot change after the first update. "
                        f"Leave it out of --{option}, or learn into a new folder."
                    )

    def warn_of_unused(self, frame: pd.DataFrame, ignored: Sequence[str] = ()) -> None:
        """Warn of the columns that hold values now, and were absent or empty in the first table."""
        known = {loosely(column["name"]) for column in self.columns if column["kind"] != "empty"}
        known |= set(map(loosely, ignored))
        new = [name for name in frame if loosely(str(name)) not in known]
        if unused := [name for name in new if (frame[name].notna() & (frame[name].astype(str) != "")).any()]:
            warn(f"The first data had no values in {listed(unused)}, so the model ignores such columns.")

    def warn_of_late_labels(self, rows: Rows, labels: Sequence[Any], stored: Snapshot) -> None:
        """Warn if a date could stand in for a label that this update brings."""
        known, place = set(stored.classes), 0
        new = np.array([label not in known for label in labels])
        for column in self.used if len(stored) and new.any() else ():
            if column["kind"] == "date" and not column.get("declared"):
                some = np.linspace(0, len(stored) - 1, _STORED_DATES_COMPARED).astype(int)
                warn_if_later(column["name"], rows.numbers[new, place], stored.rows(some).numbers[:, place])
            place += {"number": 1, "date": date_features(np.zeros(1)).size}.get(column["kind"], 0)

    def summary(self) -> dict[str, str]:
        text_model = {"text model": self.text_model["name"]} if self.text_model else {}
        kinds = {phrase: listed(names, 8) for phrase, names in describe_columns(self.columns).items()}
        return {**kinds, **text_model}

    def _as_frame(self, X: Any) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            return X
        if not _is_nested(X) and len(self.used) == 1:
            return pd.DataFrame({self.used[0]["name"]: _as_items(X, "values")})
        names = [column["name"] for column in self.columns]
        cells = np.asarray(X, dtype=object)
        if cells.ndim != 2 or cells.shape[1] != len(names):
            raise UserError(f"The model learned a table. Pass a DataFrame with the columns {listed(names)}.")
        return pd.DataFrame(cells, columns=names).infer_objects()

    def _notes(self, values: Mapping[str, np.ndarray]) -> list[str] | None:
        """What people are shown of each row: its texts, and then its first few other cells."""
        shown = [column for column in self.used if column["kind"] != "vector"]
        shown = sorted(shown, key=lambda column: column["kind"] != "text")[:_COLUMNS_IN_A_NOTE]
        parts = []
        for column in shown:
            name, kind = column["name"], column["kind"]
            cells: Any = values[name]
            if kind == "date":
                cells = pd.to_datetime(cells, unit="D", errors="coerce").strftime("%Y-%m-%d").fillna("")
            elif kind == "number":
                cells = ["" if np.isnan(number) else f"{number:.10g}" for number in cells.tolist()]
            parts.append(cells if kind == "text" else [cell and f"{name}: {cell}" for cell in cells])
        return [" | ".join(filter(None, cells)) for cells in zip(*parts, strict=True)] if parts else None


def _choose_dates(
    frame: pd.DataFrame,
    columns: list[dict[str, Any]],
    labels: Sequence[Any],
    wanted: Sequence[str],
    order: str,
) -> None:
    """Beside free text, leave out the dates that say nothing of the labels, unless they are `wanted`."""
    dates = {loosely(column["name"]): column for column in columns if column["kind"] == "date"}
    for name in wanted:
        if loosely(name) not in dates:
            raise UserError(f"The table has no column of dates named {name!r}. Check its name and its cells.")
        dates.pop(loosely(name))["declared"] = True
    for column in dates.values() if any(column["kind"] == "text" for column in columns) else ():
        name = column["name"]
        if not tells_the_label(parse_columns(frame, [column], date_order=order)[name], labels):
            column["kind"] = "id"
            warn(
                f"The dates in {name!r} are left out. They say nothing about the labels, and would tie later "
                "labels to their day of arrival. To use them, add --dates "
                f"(in Python, columns={{{name!r}: 'date'}})."
            )


def choose_encoding(X: Any, y: Any, features: Any, columns: Mapping[str, str] | None) -> Encoding:
    """The encoding that suits the first data."""
    if not isinstance(features, str | os.PathLike | Mapping):
        raise UserError(
            f"features must be auto, or the name or folder of a model; got a {type(features).__name__}. Put "
            "an encoder of your own in front of the Classifier, in a Pipeline."
        )
    if isinstance(X, pd.DataFrame) or _holds_text_cells(X):
        options: dict[str, list[str]] = {}
        for name, kind in (columns or {}).items():
            option = _KIND_OPTIONS[check_choice(f"The kind of the column {name!r}", kind, _KIND_OPTIONS)]
            options.setdefault(option, []).append(str(name))
        return Tables.infer(pd.DataFrame(X).infer_objects(), features, as_labels(y, len(X)), **options)
    if columns:
        raise UserError("columns describes a table, and X is none. Pass a DataFrame, or leave columns out.")
    if not _is_nested(X):
        items = _as_items(X, "samples")
        if items and all(map(_is_image, items)):
            return Images(choose_backbone(features, items))
        if any(isinstance(item, str) for item in items):
            return Texts(text_encoder(features).describe())
    elif features != "auto":
        return Images(choose_backbone(features, _as_images(X)))
    return Arrays(_as_matrix(X).shape[1])


def restore_encoding(description: Mapping[str, Any]) -> Encoding:
    fields = dict(description)
    return {kind.kind: kind for kind in (Arrays, Texts, Images, Tables)}[fields.pop("kind")](**fields)


def _is_image(item: Any) -> bool:
    named_so = isinstance(item, str) and item.lower().endswith(IMAGE_SUFFIXES)
    return named_so or isinstance(item, os.PathLike) or hasattr(item, "getbands")


def _is_nested(X: Any) -> bool:
    """Whether a sample is itself a row or an array, and not one text, path or image."""
    if isinstance(X, pd.Series | list | tuple):
        first = next(iter(X), None)
        return isinstance(first, list | tuple) or getattr(first, "ndim", 0) > 0
    return not isinstance(X, str) and getattr(X, "ndim", 2) > 1


def _holds_text_cells(X: Any) -> bool:
    if not (isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype.kind in "OU")):
        return False
    return _is_nested(X) and any(isinstance(cell, str) for row in X for cell in row)


def _as_items(X: Any, what: str) -> list[Any]:
    if isinstance(X, str | os.PathLike) or hasattr(X, "getbands"):
        raise UserError(f"X must be a list of {what}. For a single one, pass [x].")
    if isinstance(X, pd.DataFrame) and X.shape[1] == 1:
        X = X.iloc[:, 0]
    if _is_nested(X):
        raise UserError(f"The model learned {what}, so X must be a list of them; got a {type(X).__name__}.")
    return list(X)


def _as_images(X: Any) -> Sequence[Any]:
    """Paths and PIL images as they are, and arrays of pixels as PIL images."""
    from PIL import Image

    if isinstance(X, pd.DataFrame) or not _is_nested(X):
        items = _as_items(X, "images")
        if others := [item for item in items if not (isinstance(item, str) or _is_image(item))]:
            raise UserError(f"An image must be a path or a PIL image; got {others[0]!r:.60}.")
        return items
    images = []
    for pixels in map(np.asarray, X):
        if pixels.ndim == 3 and pixels.shape[0] in (1, 3) and pixels.shape[2] not in (1, 3):
            pixels = pixels.transpose(1, 2, 0)
        shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4))
        if shaped and pixels.dtype.kind == "f" and 0 <= pixels.min() <= pixels.max() <= 1:
            pixels = np.rint(255 * pixels).astype(np.uint8)
        if not shaped or pixels.dtype != np.uint8:
            raise UserError(
                "An image model takes paths, PIL images, or arrays of bytes or of floats from 0 to 1; got "
                f"samples of {pixels.dtype} and shape {list(pixels.shape)}. For vectors, leave the "
                "features on auto."
            )
        images.append(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))
    return images


def _as_matrix(X: Any) -> np.ndarray:
    from sklearn.utils import check_array  # here, as `predict` on a file would wait a second for it

    if isinstance(X, pd.Series):
        X = X.tolist()
    if sparse.issparse(X) and X.ndim == 2:
        if X.shape[1] > _MAX_WIDTH:
            raise UserError(
                f"X has {X.shape[1]:,} features, and the limit is {_MAX_WIDTH:,}. Reduce them, as with "
                "TruncatedSVD, or pass the texts themselves."
            )
        X = X.toarray()
    try:
        X = check_array(X, dtype=[np.float64, np.float32], allow_nd=True, ensure_all_finite="allow-nan")
    except ValueError as error:
        raise UserError(str(error)) from None
    return X.reshape(len(X), -1)
