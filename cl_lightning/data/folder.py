"""Folders of images: their files and labels, and their pixels as a learner's inputs."""

import os
from array import array
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from cl_lightning.data._layout import LAYOUTS as LAYOUTS
from cl_lightning.data._layout import Layout as Layout
from cl_lightning.data._tree import ImageTree, LabelledFiles
from cl_lightning.data._tree import in_calendar_order as in_calendar_order
from cl_lightning.data.images import (
    FULL_WHITE,
    ImageFacts,
    ImageFiles,
    PathList,
    UnreadableImage,
    in_workers,
    inspect_image,
)
from cl_lightning.data.intake import BadSamples, Intake, counted, warn
from cl_lightning.errors import UserError

_LARGEST_SIDE = 224
_LARGEST_GREY_SIDE = 64


def find_images(
    root: str | os.PathLike[str],
    *,
    layout: str = "auto",
    label: str | None = None,
    known: Collection[str] = (),
    max_labels: int | None = None,
    bad: BadSamples | None = None,
) -> tuple[LabelledFiles, LabelledFiles | None]:
    """The paths and labels of the images to learn, and of any test images. No image is opened.

    Args:
        layout: As for `FolderScenario`.
        label: The column of labels in a table that lists the images.
        known: The labels learned so far, which help to tell labels from tasks.
        max_labels: The most distinct labels; by default 2,000.
        bad: What to do with images that have no label, or are missing. By default they are refused.
    """
    return Layout(bad or BadSamples(False, None), layout, label, known, max_labels=max_labels).find(
        Path(root).expanduser()
    )


def list_images(source: Path) -> Iterator[str]:
    """The paths of all images below a folder, whatever its layout; or of one image."""
    if not source.is_dir():
        yield str(source)
        return
    tree = ImageTree(source)
    if not any(tree):
        raise UserError(f"{source} holds no images. Check the path.")
    yield from (os.path.join(source, *parts) for parts in tree)
    tree.report()


def scan_images(
    source: Path, paths: Sequence[str], bad: BadSamples, workers: int | None = None
) -> Iterator[tuple[int, ImageFacts]]:
    """The place and the facts of each image that can be read. The others go to `bad`."""
    count = bad.count
    for place, facts in enumerate(in_workers(inspect_image, paths, workers)):
        if isinstance(facts, UnreadableImage):
            bad.add(f"{paths[place]} {facts}", "Replace or remove it")
        else:
            yield place, facts
    if paths and bad.count - count == len(paths):
        raise UserError(f"None of the images in {source} can be used; {bad.examples[0]}. Replace them.")


def read_folder(
    images: LabelledFiles,
    *,
    shape: tuple[int, ...] | None,
    size: tuple[int, int] | None,
    white: int | None,
    workers: int | None,
    bad: BadSamples,
) -> Intake:
    """Check and hash every image. They get the `shape` given, or else one that suits them and `size`.

    Likewise 16-bit images get the `white` given, or else the one that suits them. The schema holds it.
    """
    root = images.root
    paths, hashes, labels, tasks = PathList(root), array("Q"), array("i"), array("i")
    label_index: dict[str, int] = {}
    task_index: dict[str, int] = {}
    sizes: Counter[tuple[int, int]] = Counter()
    grey, brightest = True, 0
    for row, facts in scan_images(root, images.paths, bad, workers):
        paths.append(images.paths.relative(row))
        hashes.append(facts.content_hash)
        labels.append(label_index.setdefault(images.labels[row], len(label_index)))
        tasks.append(task_index.setdefault(images.tasks[row], len(task_index)))
        sizes[min(facts.height, _LARGEST_SIDE + 1), min(facts.width, _LARGEST_SIDE + 1)] += 1
        grey, brightest = grey and facts.grey, max(brightest, facts.white)
    if shape is None:
        shape = _suitable_shape(sizes, grey, size)
    elif shape[0] == 1 and not grey:
        warn(f"The learner knows grey images, so the colour in those of {root} is dropped.")
    white = white or brightest or None
    if white and brightest > white:
        warn(
            f"The learner knows 16-bit images with values up to {white:,}, and some in {root} are brighter. "
            "Their brighter parts are read as white."
        )
    content = np.asarray(hashes)
    _warn_of_copies(paths, content, np.asarray(labels), np.asarray(tasks))
    inputs = ImageFiles(paths, content, shape, white or FULL_WHITE, workers)
    names = list(label_index), list(task_index)
    return Intake(
        inputs, content, np.asarray(labels), names[0], np.asarray(tasks), names[1], {"white": white}
    )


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
