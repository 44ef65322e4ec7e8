"""Folders of images: one for each label, perhaps under one for each task."""

import os
from array import array
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import tee
from pathlib import Path

import numpy as np

from cl_lightning.data.images import (
    IMAGE_SUFFIXES,
    ImageFiles,
    PathList,
    UnreadableImage,
    in_workers,
    inspect_image,
)
from cl_lightning.data.intake import (
    BadSamples,
    Intake,
    check_label_count,
    composed,
    counted,
    listed,
    natural_key,
    warn,
)
from cl_lightning.errors import UserError

_CLUTTER = frozenset(
    {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "system volume information", "icon\r"}
)
_LARGEST_SIDE = 224
_LARGEST_GREY_SIDE = 64
_LAYOUT = "Put the images in one folder for each label, as in cats/1.jpg, or day1/cats/1.jpg with tasks"
_SAY_LAYOUT = "Say what the top folders are, with scenario.layout=labels or scenario.layout=tasks"


class ImageTree:
    """The image files below a folder in natural order, each as the parts of its relative path."""

    def __init__(self, root: Path, without: Path | None = None) -> None:
        if not root.is_dir():
            raise UserError(f"{root} is not a folder. Check the path; for a table, use scenario=table.")
        self.root = root
        self._without = without and os.path.realpath(without)
        self._strays, self._first_stray = 0, ""
        self._empty: list[str] = []

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        self._strays, self._empty = 0, []
        return self._walk((), ())

    def report(self) -> None:
        """Warn of what the latest pass left out."""
        if self._strays:
            warn(f"Ignored {counted(self._strays, 'file')} of no image type, such as {self._first_stray}.")
        if self._empty:
            warn(f"In {self.root}, there are no images in {listed(self._empty)}.")

    def _walk(self, parts: tuple[str, ...], above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        folder = self.root.joinpath(*parts)
        real = os.path.realpath(folder)
        if real in above or (parts and real == self._without):  # the first is a link that leads in a circle
            return
        try:
            names = [name for name in os.listdir(folder) if name[0] != "." and name.lower() not in _CLUTTER]
        except OSError as error:
            raise UserError(f"Cannot list {folder}: {error.strerror}. Make it readable.") from None
        names.sort(key=_compact_natural_key)
        filled = False
        for name in names:
            path = os.path.join(folder, name)
            if os.path.isdir(path):
                filled = True
                yield from self._walk((*parts, name), (*above, real))
            elif name.lower().endswith(IMAGE_SUFFIXES):
                filled = True
                yield (*parts, name)
            else:
                self._first_stray = self._first_stray if self._strays else path
                self._strays += 1
        if parts and not filled:
            self._empty.append(os.path.join(*parts))


def _compact_natural_key(name: str) -> str:
    """The order of `natural_key` in one string, which matters in a folder of 100,000 files."""
    parts = natural_key(name)[0]
    numbered = (f"\1{chr(len(str(part)))}{part}" if isinstance(part, int) else part for part in parts)
    return f"{''.join(numbered)}\0{name}"


def find_train_and_test(root: Path) -> tuple[Path, Path | None]:
    """Recognise folders named train and test, if they hold label folders and are not labels themselves."""
    names = sorted(os.listdir(root)) if root.is_dir() and os.access(root, os.R_OK) else []
    folders = {name.lower(): root / name for name in names if (root / name).is_dir() and name[0] != "."}
    train, test = (
        folder if (folder := folders.get(name)) and len(next(iter(ImageTree(folder)), ())) > 1 else None
        for name in ("train", "test")
    )
    unused = [
        path.name for name, path in folders.items() if path not in (train, test) and name not in _CLUTTER
    ]
    if train and unused:
        warn(f"{root} has a folder named train, so {listed(unused)} beside it will not be used.")
    return train or root, test


def read_folder(
    tree: ImageTree,
    *,
    depth: int,
    shape: tuple[int, ...] | None,
    size: tuple[int, int] | None,
    workers: int | None,
    bad: BadSamples,
) -> Intake:
    """Check and hash every image. They get the `shape` given, or else one that suits them and `size`.

    `depth` is that of the label folders; see `label_depth`.
    """
    paths, hashes, labels, tasks = PathList(tree.root), array("Q"), array("i"), array("i")
    label_index: dict[str, int] = {}
    task_index: dict[str, int] = {}
    sizes: Counter[tuple[int, int]] = Counter()
    grey = True
    files, again = tee(tree)
    inspected = in_workers(inspect_image, (os.path.join(tree.root, *parts) for parts in again), workers)
    for parts, facts in zip(files, inspected, strict=True):
        if len(parts) <= depth:
            bad.add(f"{tree.root.joinpath(*parts)} is in no label's folder", "Move it into one")
        elif isinstance(facts, UnreadableImage):
            bad.add(f"{tree.root.joinpath(*parts)} {facts}", "Replace or remove it")
        else:
            paths.append(os.path.join(*parts))
            hashes.append(facts.content_hash)
            labels.append(label_index.setdefault(_text(parts[depth - 1]), len(label_index)))
            tasks.append(task_index.setdefault(_text(parts[0]) if depth == 2 else "", len(task_index)))
            sizes[min(facts.height, _LARGEST_SIDE + 1), min(facts.width, _LARGEST_SIDE + 1)] += 1
            grey &= facts.grey
    tree.report()
    if not hashes:
        raise UserError(f"None of the images in {tree.root} can be used; {bad.examples[0]}. Replace them.")
    if shape is None:
        shape = _suitable_shape(sizes, grey, size)
    elif shape[0] == 1 and not grey:
        warn(f"The learner knows grey images, so the colour in those of {tree.root} is dropped.")
    content = np.asarray(hashes)
    _warn_of_copies(paths, content, np.asarray(labels), np.asarray(tasks))
    inputs = ImageFiles(paths, content, shape, workers)
    return Intake(inputs, content, np.asarray(labels), list(label_index), np.asarray(tasks), list(task_index))


def label_depth(
    tree: ImageTree, layout: str, max_labels: int | None, known: Collection[str], had_subfolders: bool
) -> int:
    """1 if the top folders are labels, and 2 if they are tasks. It opens no file, so it refuses quickly.

    Args:
        known: The learner's labels.
        had_subfolders: Whether an earlier run was told that its top folders are labels.
    """
    examples: dict[int, str] = {}
    names: tuple[set[str], set[str]] = set(), set()
    for parts in tree:
        examples.setdefault(min(len(parts) - 1, 2), os.path.join(*parts))
        for found, name in zip(names, parts[:-1], strict=False):
            found.add(name)
    if not examples.keys() - {0}:
        what = "no label folders with images" if examples else "no images"
        raise UserError(f"{tree.root} holds {what}. {_LAYOUT}.")
    if layout == "auto" and 2 in examples:
        top, below = ({_text(name) for name in found} for found in names)
        if had_subfolders and (below - top).isdisjoint(known):
            layout = "labels"
        elif 1 in examples:
            raise UserError(
                f"{tree.root} holds images at two depths, such as {examples[1]} and {examples[2]}. "
                f"{_SAY_LAYOUT}."
            )
        elif had_subfolders or (below.isdisjoint(known) and not top.isdisjoint(known)):
            raise UserError(
                f"Either folder in {tree.root / examples[2]} could be its label, to judge by the earlier "
                f"runs. {_SAY_LAYOUT}."
            )
    depth = 2 if layout == "tasks" or (layout == "auto" and 2 in examples) else 1
    check_label_count(len(names[depth - 1]), max_labels, str(tree.root))
    return depth


def _warn_of_copies(paths: PathList, hashes: np.ndarray, labels: np.ndarray, tasks: np.ndarray) -> None:
    """An image that was copied, not moved, to correct its label teaches both labels at once."""
    order = np.lexsort((labels, hashes, tasks))
    first, second = order[:-1], order[1:]
    same = (hashes[first] == hashes[second]) & (tasks[first] == tasks[second])
    if len(pairs := np.flatnonzero(same & (labels[first] != labels[second]))):
        warn(
            f"{paths[first[pairs[0]]]} and {paths[second[pairs[0]]]} are the same image under two labels "
            f"({counted(len(pairs), 'such pair')}). Delete the copies under the wrong label."
        )


def _suitable_shape(
    sizes: Counter[tuple[int, int]], grey: bool, size: tuple[int, int] | None
) -> tuple[int, ...]:
    """Small images of one size keep it. Others become squares of their median side, up to 224."""
    if size is None:
        size = next(iter(sizes))
        if len(sizes) > 1 or max(size) > _LARGEST_SIDE:
            sides = np.bincount([max(each) for each in sizes], list(sizes.values())).cumsum()
            size = (min(int(sides.searchsorted(sides[-1] / 2)), _LARGEST_SIDE),) * 2
    return (1 if grey and max(size) <= _LARGEST_GREY_SIDE else 3, *size)


def _text(name: str) -> str:
    """A folder's name as text that can be written, even if its bytes are not UTF-8."""
    return composed(os.fsencode(name).decode(errors="backslashreplace"))
