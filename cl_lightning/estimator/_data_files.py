"""The files that the commands take, read for a classifier: tables, folders of images, and lists of ids."""

import csv
import os
import zlib
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cl_lightning.data.folder import find_images
from cl_lightning.data.images import UnreadableImage, in_workers, inspect_image
from cl_lightning.data.intake import BadSamples, check_labels, composed, warn
from cl_lightning.data.tables import Table, detect_encoding, load_table
from cl_lightning.errors import UserError
from cl_lightning.estimator._encoding import Encoding, Images, Tables, Texts
from cl_lightning.estimator._fitted import Fitted
from cl_lightning.estimator._images import choose_backbone
from cl_lightning.estimator._labels import as_labels
from cl_lightning.ledger import Rows


@dataclass(frozen=True)
class FileOptions:
    """How to read a file. What is left open is taken from the files that the model learned before."""

    label: str | None = None
    id: str | None = None
    header: bool | None = None
    encoding: str | None = None
    decimal: str = "auto"
    date_order: str = "auto"
    ignore: Sequence[str] = ()
    text: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    dates: Sequence[str] = ()
    max_labels: int | None = None
    skip_bad: bool = False


@dataclass(frozen=True, eq=False)
class Samples:
    encoding: Encoding
    rows: Rows
    labels: list[Any]
    ids: list[str] | None
    reading: dict[str, Any]
    """What later files should be read by."""


def read_labelled(
    path: Path, fitted: Fitted | None, options: FileOptions, features: Any = "auto", learning: bool = True
) -> Samples:
    """Read and encode a table or a folder of images, for a model or, without `fitted`, for a new one.

    Data that are only scored, and not for `learning`, need no ids.
    """
    if not path.exists():
        raise UserError(f"There is no {path}. Give a table, or a folder of images.")
    if fitted is not None:
        check_takes(fitted.encoding, path, images=path.is_dir())
    bad = BadSamples(options.skip_bad, "--skip-bad")
    if path.is_dir():
        samples = _read_images(path, fitted, options, features, learning, bad)
    else:
        samples = _read_table(path, fitted, options, features, learning, bad)
    bad.report()
    return samples


def check_takes(encoding: Encoding, path: Path, images: bool) -> None:
    if not isinstance(encoding, Images if images else (Tables, Texts)):
        learned = {"array": "arrays without column names", "text": "texts", "table": "a table"}
        raise UserError(
            f"The model learned {learned.get(encoding.kind, 'images')}, and cannot take "
            f"{'the images' if images else 'the table'} {path}. Give it data of the kind that it learned."
        )


def open_table(
    path: Path, fitted: Fitted | None, options: FileOptions, bad: BadSamples, **columns: Any
) -> Table:
    """`columns` name the label and the id, where they are wanted."""
    earlier = fitted.reading if fitted else {}
    known = fitted.encoding.used if fitted and isinstance(fitted.encoding, Tables) else []
    return load_table(
        path,
        expected=[column["name"] for column in known],
        header=earlier.get("header") if options.header is None else options.header,
        names=earlier.get("names", ()),
        encoding=options.encoding or earlier.get("encoding"),
        bad=bad,
        **columns,
    )


def encode_table(encoding: Encoding, table: Table, options: FileOptions, path: Path) -> Rows:
    if isinstance(encoding, Tables):
        return encoding.encode(table.cells, True, decimal=options.decimal, date_order=options.date_order)
    names = [name for name in table.cells if name.casefold() == "text"] or list(table.cells)
    if len(names) != 1:
        raise UserError(f"The model learned plain texts. Name the column of {path} that holds them 'text'.")
    return encoding.encode(table.cells[names[0]], True)


def sound_images(source: Path, paths: Sequence[str], bad: BadSamples) -> list[int]:
    """The places of the files that can be read. They are checked first, as encoding them takes far longer."""
    sound = []
    for place, facts in enumerate(in_workers(inspect_image, paths, None)):
        if isinstance(facts, UnreadableImage):
            bad.add(f"{paths[place]} {facts}", "Replace or remove it")
        else:
            sound.append(place)
    if not sound:
        raise UserError(f"{source} has no image that can be read. Check the path.")
    return sound


def read_ids(path: Path, id_column: str | None, stored: Container[str]) -> list[str]:
    """The ids in a file with one on each line, or in a table that has the model's column of ids."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Give a text file with one id on each line.")
    try:
        content = path.read_bytes()
        text = content.decode(detect_encoding(content)).removeprefix("\ufeff")
    except (OSError, UnicodeError) as error:
        raise UserError(f"Cannot read {path}: {error}. Give a text file with one id on each line.") from None
    lines = [composed(line.strip()) for line in text.splitlines()]
    ids = [line if line in stored else _without_csv_marks(line) for line in lines if line]
    ids = [id for id in ids if id]
    headings = {"id", "ids", (id_column or "id").casefold()}
    if ids and ids[0] not in stored:
        if ids[0].casefold() in headings:
            ids = ids[1:]
        elif (name := (id_column or "id")).casefold() in "\n".join(lines[:10]).casefold() and not any(
            id in stored for id in ids
        ):
            ids = load_table(path, id=name).ids or []
    if not ids:
        raise UserError(f"{path} lists no ids. Write one on each line.")
    return list(dict.fromkeys(ids))


def _without_csv_marks(line: str) -> str:
    """A spreadsheet saves a single column with quotes, or with empty cells after it."""
    cells = [cell.strip() for cell in next(csv.reader([line.rstrip(",;\t ")[:10_000]]), [])]
    return cells[0] if len(cells) == 1 else line.strip(",;\t ")


def _read_table(
    path: Path, fitted: Fitted | None, options: FileOptions, features: Any, learning: bool, bad: BadSamples
) -> Samples:
    earlier = fitted.reading if fitted else {}
    label = options.label or earlier.get("label", "label")
    id_column = (options.id or earlier.get("id")) if learning else None
    table = open_table(path, fitted, options, bad, label=label, id=id_column)
    assert table.labels is not None
    labels = _checked_labels(table.labels, fitted, options, f"The column {label!r} of {path}")
    kinds = {name: getattr(options, name) for name in ("ignore", "text", "categorical", "numeric", "dates")}
    encoding: Encoding
    if fitted is None:
        forms = {"decimal": options.decimal, "date_order": options.date_order}
        encoding = Tables.infer(table.cells, features, labels, **kinds, **forms)
    else:
        encoding = fitted.encoding
        if isinstance(encoding, Tables) and learning:
            encoding.check_kinds(kinds)
            encoding.warn_of_unused(table.cells, options.ignore)
    header = earlier.get("header") if options.header is None else options.header
    reading = {
        "label": table.label,
        "id": id_column,
        "header": header,
        "names": table.names if header is False else None,
        "encoding": options.encoding or earlier.get("encoding"),
    }
    reading = {key: value for key, value in reading.items() if value is not None}
    rows = encode_table(encoding, table, options, path)
    if fitted is not None and isinstance(encoding, Tables) and learning:
        encoding.warn_of_late_labels(rows, labels, fitted.snapshot)
    return Samples(encoding, rows, labels, table.ids, reading)


def _read_images(
    path: Path, fitted: Fitted | None, options: FileOptions, features: Any, learning: bool, bad: BadSamples
) -> Samples:
    if options.id:
        raise UserError(
            f"--id names a table's column, and {path} is a folder. An image's id is its path. Leave --id out."
        )
    known = [str(label) for label in fitted.snapshot.classes] if fitted else []
    found, test = find_images(path, label=options.label, known=known, max_labels=options.max_labels, bad=bad)
    if test is not None and learning:
        warn(f"The images under {test.root} are taken for test data, and are not learned.")
    elif test is not None:
        found = test
    sound = sound_images(path, found.paths, bad)
    paths = [found.paths[place] for place in sound]
    labels = _checked_labels([found.labels[place] for place in sound], fitted, options, str(path))
    encoding = fitted.encoding if fitted else Images(choose_backbone(features, paths))
    rows = encoding.encode(paths, True)
    return Samples(encoding, rows, labels, _image_ids(path, paths, rows, fitted), {})


def _image_ids(folder: Path, paths: Sequence[str], rows: Rows, fitted: Fitted | None) -> list[str]:
    """Paths from the folder's name on. Another picture under a path that is stored gets a checksum after it.

    So a folder can be learned again without doubling, and filled again without replacing what it held before.
    """
    above = os.path.dirname(os.path.abspath(folder))
    ids = [composed(Path(os.path.relpath(path, above)).as_posix()) for path in paths]
    if fitted is not None:
        stored = {id: position for position, id in enumerate(fitted.snapshot.ids)}
        for row, id in enumerate(ids):
            if id in stored:
                now, before = rows.vectors[0][row], fitted.snapshot.rows([stored[id]]).vectors[0][0]
                if np.linalg.norm(now - before) > 0.01 * np.linalg.norm(before):
                    ids[row] = f"{id}#{zlib.crc32(Path(paths[row]).read_bytes()):08x}"
    return ids


def _checked_labels(names: list[str], fitted: Fitted | None, options: FileOptions, where: str) -> list[Any]:
    known = fitted.snapshot.classes if fitted else []
    names = check_labels(names, list(map(str, known)), where, options.max_labels)
    return as_labels(names, len(names), known)
