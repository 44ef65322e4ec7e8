"""Tables with a label column. A file is parsed once, into a temporary file from which batches are read."""

import re
import tempfile
import weakref
import zlib
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_lightning.data.encode import (
    Column,
    FeatureReader,
    Problems,
    find_features,
    head_of,
    infer_column,
    infer_decimal,
)
from cl_lightning.data.intake import (
    BadSamples,
    Intake,
    check_label_count,
    composed,
    listed,
    natural_key,
    warn,
)
from cl_lightning.data.source import LazyInputs
from cl_lightning.data.tables import _cells
from cl_lightning.data.tables._file import Chunk, Frame, TableFile, column_key, open_table
from cl_lightning.errors import UserError

DECIMAL_MARKS = {"auto": None, "point": ".", "comma": ","}
MAX_TASKS = 1_000
_PLAUSIBLE_LABELS = 20  # so many are never taken for ids or measurements


@dataclass(frozen=True)
class TableOptions:
    label: str
    task: str | None = None
    time: str | None = None
    time_format: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    decimal: str = "auto"
    encoding: str | None = None
    max_labels: int | None = None


class SpooledRows(LazyInputs):
    """Rows of float32 in a temporary file. Unlike a memory map, reading it adds nothing to the process."""

    def __init__(self, width: int) -> None:
        self._width, self._checksum = width, 0
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, x: np.ndarray) -> None:
        remaining = x.tobytes()
        self._checksum = zlib.crc32(remaining, self._checksum)
        try:
            while remaining:
                remaining = remaining[self._file.write(remaining) :]
        except OSError as error:
            raise UserError(
                f"Cannot write to {tempfile.gettempdir()}: {error.strerror}. Free some space, or set TMPDIR."
            ) from None

    def read(self, rows: np.ndarray) -> Tensor:
        x = np.empty((len(rows), self._width), np.float32)
        for target, row in zip(x, rows.tolist(), strict=True):
            self._file.seek(4 * self._width * row)
            self._file.readinto(target.data)
        return torch.from_numpy(x)

    def checksum(self) -> int:
        return self._checksum


def read_table(path: Path, options: TableOptions, earlier: Mapping[str, Any], bad: BadSamples) -> Intake:
    """Check, encode and hash every row. `earlier` is the schema to keep to, or empty for a first file."""
    known = earlier.get("columns", [])
    names = [options.label, *(column["name"] for column in known)]
    table = open_table(path, names, options.encoding, earlier.get("encoding"))
    options = _with_earlier_order(options, earlier, table)
    label, task, time = (
        None
        if name is None
        else table.find([name], f"scenario.{role}", f"Set scenario.{role} to one of them")[0]
        for role, name in (("label", options.label), ("task", options.task), ("time", options.time))
    )
    assert label is not None
    head, label_column = head_of(table), f"The column {options.label!r} of {path}"
    check_label_count(
        len({cell.strip() for cell in head.columns[label]} - {""}), options.max_labels, label_column
    )
    columns, ignored = _choose_columns(table, head, options, earlier, {label, task, time})
    shown = _decimal(table, columns, options.decimal, "scenario.decimal=", earlier)
    decimal = shown or "."
    reader, inputs = FeatureReader(table, columns, decimal, learn_categories=True), SpooledRows(len(columns))
    labels, tasks = _Names(), _Names()
    hashes, times = array("Q"), array("q")
    for chunk in table.chunks():
        x, row_hashes, problems = reader.read(chunk)
        for place in (label, task, time):
            for row, cell in enumerate(() if place is None else chunk.columns[place]):
                if not cell.strip():
                    problems.setdefault(row, (f"{table.header[place or 0]!r} is empty", "Fill it in"))
        moments = None if time is None else _times(chunk.columns[time], options, decimal, problems)
        kept = _sound_rows(table, chunk, problems, bad)
        inputs.append(x[kept])
        hashes.frombytes(row_hashes[kept].tobytes())
        if moments is not None:
            times.frombytes(moments[kept].tobytes())
        labels.extend([chunk.columns[label][row] for row in kept])
        tasks.extend([""] * len(kept) if task is None else [chunk.columns[task][row] for row in kept])
        check_label_count(len(labels.index), options.max_labels, label_column)
        if len(tasks.index) > MAX_TASKS:
            raise UserError(
                f"The column {options.task!r} of {path} names more than {MAX_TASKS:,} tasks. "
                "If it holds times, give it as scenario.time."
            )
    if not hashes:
        reason = f" that can be used; {bad.examples[0]}" if bad.count else " below its header"
        raise UserError(f"{path} has no rows{reason}. Give a table with samples.")
    if options.max_labels is None and options.label != earlier.get("label"):
        _check_labels_are_classes(list(labels.index), len(hashes), label_column)
    if padded := labels.padded():
        warn(f"The labels {listed(padded)} differ from others only in spaces around them, which are dropped.")
    task_names = _in_order_of_learning(list(tasks.index), decimal)
    task_numbers = np.argsort([tasks.index[name] for name in task_names]).astype(np.int16)
    return Intake(
        inputs,
        np.asarray(hashes),
        np.asarray(labels.codes),
        list(labels.index),
        task_numbers[np.asarray(tasks.codes)],
        task_names,
        {**earlier, **_habits(options, table, shown), "columns": list(reader.columns()), "ignored": ignored},
        None if time is None else np.asarray(times),
    )


def read_rows(
    path: Path, schema: Mapping[str, Any], decimal: str, encoding: str | None, bad: BadSamples
) -> Iterator[tuple[list[int], Tensor]]:
    """Batches of inputs to predict, with their numbers among the rows that are not empty, from 1."""
    table = open_table(
        path, [column["name"] for column in schema["columns"]], encoding, schema.get("encoding")
    )
    mark = _decimal(table, schema["columns"], decimal, "--decimal ", schema) or "."
    return _inputs_of(table, schema["columns"], mark, bad)


def read_frame(frame: Any, schema: Mapping[str, Any]) -> Tensor:
    """The inputs in a pandas DataFrame, whose columns are found by name."""
    batches = [x for _, x in _inputs_of(Frame(frame), schema["columns"], ".", BadSamples(False, None))]
    return torch.cat(batches) if batches else torch.empty(0, len(schema["columns"]))


def _inputs_of(
    table: TableFile, columns: Sequence[Column], mark: str, bad: BadSamples
) -> Iterator[tuple[list[int], Tensor]]:
    reader, first = FeatureReader(table, columns, mark, learn_categories=False), 1
    blank: list[int] = []
    for chunk in table.chunks():
        x, _, problems = reader.read(chunk)
        kept = _sound_rows(table, chunk, problems, bad)
        yield [first + row for row in kept], torch.from_numpy(x[kept])
        blank = blank or [
            chunk.lines[row] for row in np.flatnonzero(np.isnan(x).all(1)).tolist() if row not in problems
        ]
        first += len(x)
    if blank:
        warn(f"{table.place(blank[0])} has no value that the learner knows, so its answer is a guess.")
    for name, category in reader.unseen.items():
        warn(
            f"The column {name!r} has categories that were never learned, such as {category!r}. They count "
            "as missing."
        )


class _Names:
    """A column of names as indices. Only spaces around a name are dropped: 007, NA and 1.0 stay as typed."""

    def __init__(self) -> None:
        self.index: dict[str, int] = {}
        self.codes = array("i")
        self._by_cell: dict[str, int] = {}

    def extend(self, cells: Sequence[str]) -> None:
        for cell in dict.fromkeys(cells):
            self._by_cell[cell] = self.index.setdefault(composed(cell.strip()), len(self.index))
        self.codes.extend(map(self._by_cell.__getitem__, cells))

    def padded(self) -> list[str]:
        spellings = np.bincount(list(self._by_cell.values()))
        return [cell for cell, code in self._by_cell.items() if spellings[code] > 1 and cell != cell.strip()]


def _choose_columns(
    table: TableFile, head: Chunk, options: TableOptions, earlier: Mapping[str, Any], taken: set[int | None]
) -> tuple[list[Column], list[str]]:
    """The feature columns, and the keys of the others, which later files may have without a warning."""
    passed_over = earlier.get("ignored", [])
    ignore = [name for name in options.ignore if column_key(name) not in passed_over]
    taken = taken | set(table.find(ignore, "scenario.ignore", "List only those"))
    categorical = table.find(options.categorical, "scenario.categorical", "List only those")
    for place, name in enumerate(table.header):
        if not name and any(cell.strip() for cell in head.columns[place]):
            warn(f"Column {place + 1} of {table.path} has no name, and is ignored.")
    free = [place for place, name in enumerate(table.header) if name and place not in taken]
    if earlier:
        columns = earlier["columns"]
        places = dict(zip(find_features(table, columns), columns, strict=True))
        for place, column in places.items():
            if place in taken or (place in categorical and "categories" not in column):
                raise UserError(
                    f"The learner was trained with {column['name']!r} as a feature, and its role and kind "
                    "cannot change. Leave it as it was, or start a new run without init_from."
                )
        extra = [table.header[place] for place in free if place not in places]
        if extra := [name for name in extra if column_key(name) not in passed_over]:
            warn(f"The learner was not trained on {listed(extra)}, and ignores such columns of {table.path}.")
    else:
        columns = [
            infer_column(table, table.header[place], head.columns[place], place in categorical)
            for place in free
        ]
    if not columns:
        raise UserError(f"{table.path} has no column left to learn from. Give it features beside the label.")
    others = [column_key(table.header[place]) for place in taken if place is not None]
    return columns, sorted({*passed_over, *others})


def _habits(options: TableOptions, table: TableFile, decimal: str | None) -> dict[str, Any]:
    """What is known of this file's form, for the later files that leave it open."""
    habits: dict[str, Any] = {name: getattr(options, name) for name in ("label", "task", "time", "encoding")}
    habits = {name: value for name, value in {**habits, "decimal": decimal}.items() if value is not None}
    if options.time is not None:
        habits["time_format"] = options.time_format
    if options.decimal != "auto":
        habits["named_decimal"] = [decimal, table.delimiter]
    return habits


def _with_earlier_order(options: TableOptions, earlier: Mapping[str, Any], table: TableFile) -> TableOptions:
    """The earlier files' task and time columns, if this one has them and gives them no other role."""
    taken = [name for name in (options.label, options.task, options.time, *options.ignore) if name]
    free = set(map(column_key, table.header)) - set(map(column_key, taken))
    for role in ("task", "time"):
        if getattr(options, role) is None and earlier.get(role) and column_key(earlier[role]) in free:
            options = replace(options, **{role: earlier[role]})
            if role == "time":
                options = replace(options, time_format=options.time_format or earlier.get("time_format"))
    return options


def _decimal(
    table: TableFile, columns: Sequence[Column], given: str, option: str, earlier: Mapping[str, Any]
) -> str | None:
    places = zip(find_features(table, columns), columns, strict=True)
    numeric = [place for place, column in places if "categories" not in column]
    return DECIMAL_MARKS[given] or infer_decimal(table, numeric, option, earlier)


def _sound_rows(table: TableFile, chunk: Chunk, problems: Problems, bad: BadSamples) -> list[int]:
    for row, (problem, fix) in sorted(problems.items()):
        bad.add(f"{table.place(chunk.lines[row])}: {problem}", fix)
    return [row for row in range(len(chunk.lines)) if row not in problems]


def _times(cells: Sequence[str], options: TableOptions, decimal: str, problems: Problems) -> np.ndarray:
    """Integers in the order of the times: numbers, ISO 8601, or what `time_format` describes."""
    import pandas as pd

    numbers, wrong = _cells.to_numbers(cells, decimal)
    if options.time_format is None and 2 * len(wrong) < len(cells):
        invalid, bits = ~np.isfinite(numbers), (numbers + 0).view(np.int64)
        order = np.where(bits < 0, bits ^ np.int64(2**63 - 1), bits)
    else:
        try:
            stamps = pd.to_datetime(
                [cell.strip() for cell in cells],
                format=options.time_format or "ISO8601",
                errors="coerce",
                utc=True,
            )
        except (ValueError, re.error) as error:
            raise UserError(
                f"scenario.time_format cannot be used: {error}. Give one such as %d/%m/%Y."
            ) from None
        invalid, order = stamps.isna(), stamps.tz_localize(None).to_numpy("datetime64[us]").view(np.int64)
    form = (
        f"of the form {options.time_format}" if options.time_format else "a number or a date like 2024-12-31"
    )
    for row in np.flatnonzero(invalid).tolist():
        problem = f"{options.time!r} is {cells[row].strip()[:60]!r}, which is not {form}"
        problems.setdefault(row, (problem, "Give the form, as in scenario.time_format=%d/%m/%Y"))
    return order


def _in_order_of_learning(names: list[str], decimal: str) -> list[str]:
    """Numbers, ISO dates and names such as day2 are sorted. Others, such as Monday, come as in the file."""
    numbers, wrong = _cells.to_numbers(names, decimal)
    if not wrong and np.isfinite(numbers).all():
        return [names[place] for place in numbers.argsort(kind="stable")]
    (form, *other_forms) = {re.sub(r"\d+", "0", name.casefold()) for name in names}
    sortable = form.count("0") == 1 or all(re.match(r"\D*\d{4}\D", name) for name in names)
    return sorted(names, key=natural_key) if sortable and not other_forms else names


def _check_labels_are_classes(labels: list[str], rows: int, where: str) -> None:
    fractions = sum(bool(re.fullmatch(r"[-+]?\d*[.,]\d*[1-9]\d*(e.*)?", label)) for label in labels)
    if len(labels) > _PLAUSIBLE_LABELS and (2 * len(labels) > rows or 2 * fractions > len(labels)):
        raise UserError(
            f"{where} has {len(labels):,} distinct values in {rows:,} rows, such as {listed(labels[:3])}, as "
            "ids or measurements would. Name a column of classes, or set scenario.max_labels if these are "
            "classes."
        )
