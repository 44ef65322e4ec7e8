"""Images whose labels stand in a table beside them, as Kaggle and labelling tools export them."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cl_lightning.data._tree import (
    ImageTree,
    LabelledFiles,
    as_text,
    entries_of,
    is_hidden,
    is_image_name,
    split_named,
)
from cl_lightning.data.intake import BadSamples, composed, counted, listed
from cl_lightning.data.tables._file import Hints, TableFile, column_key
from cl_lightning.data.tables._formats import open_file
from cl_lightning.errors import UserError

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".csv.gz", "annotations.txt")
_LABEL_NAMES = ("label", "labels", "class", "classname", "category", "choice", "target")
_SPLIT_NAMES = ("split", "set", "subset", "dataset")


def tables_in(folder: Path) -> list[Path]:
    """The tables that may list labels. Kaggle's sample submission has made-up ones."""
    paths = [folder / name for name in entries_of(folder) if name.lower().endswith(_SUFFIXES)]
    paths = [path for path in paths if not is_hidden(path) and "submission" not in path.name.lower()]
    by_split = [path for path in paths if _split_of_table(path)]
    named = [path for path in paths if is_named_for_labels(path) and path not in by_split]
    return [*named, *by_split] or paths


def is_named_for_labels(table: Path) -> bool:
    return "label" in table.name.lower()


class Listing(NamedTuple):
    splits: dict[str, LabelledFiles]
    """Under "train", "validation" and "test". It is empty if no table names any of the images."""
    unlisted: list[str]


def read_label_lists(
    root: Path, tables: Sequence[Path], label: str | None, known: Collection[str], bad: BadSamples
) -> Listing:
    """The images below `root` that the `tables` list."""
    index = _Index(root)
    splits: dict[str, LabelledFiles] = defaultdict(lambda: LabelledFiles.below(root))
    seen: set[tuple[str, str]] = set()
    for path in tables:
        try:
            table, image = _open_list(path, index)
        except UserError:
            if is_named_for_labels(path):
                raise
            continue
        for file, name, split in () if image is None else _entries(table, image, label, known, index, bad):
            if (file, name) not in seen:  # a list of boxes has a row for each
                seen.add((file, name))
                splits[split or _split_of_image(file) or "train"].add(file, name)
    used = {file for file, _ in seen}
    return Listing(dict(splits), [file for file in index.files if file not in used])


def _entries(
    table: TableFile, image: int, label: str | None, known: Collection[str], index: "_Index", bad: BadSamples
) -> Iterator[tuple[str, str, str | None]]:
    """The file, the label and any split of each sound row."""
    usual = _split_of_table(table.path)
    places = _label_columns(table, image, label, known, required=usual != "test")
    split_places = [place for place, name in enumerate(table.header) if column_key(name) in _SPLIT_NAMES]
    for chunk in table.chunks() if places else ():
        problems, rows = table.problems_of(chunk, [image, *places]), []
        for row, padded in enumerate(zip(*chunk.columns, strict=True)):
            cells = [composed(cell.strip()) for cell in padded]
            split = (split_named(cells[split_places[0]]) if split_places else None) or usual
            files = index.find(cells[image], split or "train")
            marked = [table.header[place] for place in places if cells[place] == "1"]
            names = [cells[places[0]]] if len(places) == 1 else marked
            if len(files) != 1:
                problem = f"{counted(len(files), 'image')} below {index.root} match {cells[image]!r}"
                problems.setdefault(row, (problem, "Give the image's path from that folder"))
            elif len(names) != 1:
                problems.setdefault(row, (f"it marks {counted(len(names), 'label')}", "Mark one"))
            rows.append((files, names, split))
        for row in table.sound_rows(chunk, problems, bad):
            (file,), (name,), split = rows[row]
            yield file, name, split


class _Index:
    """Finds an image by its path, by the end of another machine's path, or by its name without a suffix."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = [os.path.join(*parts) for parts in ImageTree(root)]
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for file in self.files:
            parts = as_text(file).casefold().split(os.sep)
            for end in ("/".join(parts[start:]) for start in range(len(parts))):
                self._by_name[end].append(file)
                self._by_name[end.rpartition(".")[0]].append(file)

    def find(self, cell: str, split: str) -> list[str]:
        text = composed(cell.strip()).replace("\\", "/").removeprefix("./")
        parts = text.casefold().split("/")
        ends = ("/".join(parts[start:]) for start in range(len(parts)))
        files = next((self._by_name[end] for end in ends if end in self._by_name), [])
        if len(files) > 1:
            exact = [file for file in files if as_text(file).replace(os.sep, "/") == text]
            return exact or [file for file in files if _split_of_image(file) == split] or files
        return files


def _open_list(path: Path, index: _Index) -> tuple[TableFile, int | None]:
    """The table, and the place of its column of images if it has one."""
    table = open_file(path, Hints(header=False))
    for chunk in islice(table.chunks(), 1):
        found = [sum(bool(index.find(cell, "train")) for cell in set(cells)) for cells in chunk.columns]
        place = found.index(max(found))
        first, *others = (cell.strip() for cell in chunk.columns[place])
        if found[place] and (any(map(is_image_name, others)) or 2 * found[place] >= len(others)):
            if not (index.find(first, "train") or is_image_name(first)):
                table = open_file(path, Hints(expected=[first] if first else [], header=True))
            return table, place
    return table, None


def _label_columns(
    table: TableFile, image: int, label: str | None, known: Collection[str], required: bool
) -> list[int]:
    """The place of the label, or of several columns of 0 and 1 whose names are the labels."""
    keys = {column_key(name): place for place, name in enumerate(table.header) if name and place != image}
    if label is not None and (required or column_key(label) in keys):
        return table.find_option("label", [label])
    if named := [keys[key] for key in _LABEL_NAMES if key in keys]:
        return named[:1]
    others = [place for key, place in keys.items() if key not in _SPLIT_NAMES]
    chunk = next(table.chunks())
    marks = {cell.strip() for place in others for cell in chunk.columns[place]}
    if label is None and (len(others) == 1 or (table.has_header and marks == {"0", "1"})):
        return others
    familiar = [place for place in others if all(cell.strip() in known for cell in chunk.columns[place])]
    if len(familiar) == 1:
        return familiar
    if required:
        raise UserError(
            f"{table.path} lists images, but it is not clear which of its columns {listed(table.header, 20)} "
            f"holds their labels.{table.advice(' Name it with {label}.')}"
        )
    return []


def _split_of_table(path: Path) -> str | None:
    return split_named(path.name.partition(".")[0], prefixed=True)


def _split_of_image(file: str) -> str | None:
    return next(filter(None, map(split_named, file.split(os.sep)[:-1])), None)
