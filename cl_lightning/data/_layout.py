"""Which folders hold the labels, the tasks and the test data."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from cl_lightning.data._label_lists import is_named_for_labels, read_label_lists, tables_in
from cl_lightning.data._tree import (
    ImageTree,
    LabelledFiles,
    as_text,
    entries_of,
    is_hidden,
    names_a_period,
    split_named,
)
from cl_lightning.data.intake import BadSamples, check_label_count, counted, listed, warn
from cl_lightning.errors import UserError, check_choice, setting

LAYOUTS = ("auto", "labels", "tasks", "list")
_NO_LABELS = frozenset(
    {"images", "image", "imgs", "img", "photos", "pictures", "pics", "files", "jpegimages"}
)
_MOST_WRAPPERS = 5


@dataclass(frozen=True)
class Layout:
    """Reads the names below a folder. It opens no sample, so it refuses quickly.

    Args:
        layout: One of LAYOUTS.
        label: The column of labels in a list of the images.
        known: The learner's labels.
        had_subfolders: Whether an earlier run was told that its top folders are labels.
        tree: What lists the samples: images or texts.
    """

    bad: BadSamples
    layout: str = "auto"
    label: str | None = None
    known: Collection[str] = ()
    had_subfolders: bool = False
    max_labels: int | None = None
    tree: type[ImageTree] = ImageTree

    def __post_init__(self) -> None:
        check_choice("layout", self.layout, LAYOUTS)

    def find(
        self, root: Path, test: Path | None = None, wants_test: bool = True
    ) -> tuple[LabelledFiles, LabelledFiles | None]:
        """The images to learn, and those of `test` or else of the folder's own test or validation data.

        Unless `wants_test`, validation data do not stand in for test data.
        """
        root = self._unwrapped(root)
        lists = self._listed(root)
        folders = {} if lists else self._split_folders(root)
        found = lists or folders
        if test and "test" in found and not (folders and folders["test"].resolve() == test.resolve()):
            raise UserError(
                f"There are test data in {root} already. Move them, or leave {setting('test')} out."
            )
        stand_in = "validation" if "validation" in found and wants_test and not test else None
        own_test = "test" if "test" in found else stand_in
        if lists:
            if "train" not in lists:
                raise UserError(f"The tables in {root} list no images to train on. Add some.")
            if "validation" in lists and own_test != "validation":
                warn(f"The validation images in {root} are not used, as other images are there to test on.")
            train = lists["train"]
        else:
            test = test or folders.get(own_test or "")
            train = self._training_files(root, folders, test)
        later = self._after(train)
        return train, later.find_test(test) if test else lists.get(own_test or "")

    def find_test(self, root: Path) -> LabelledFiles:
        """Labelled images to score: the folder's test data if it has any, and otherwise all."""
        root = self._unwrapped(root)
        if lists := self._listed(root):
            return lists.get("test") or lists.get("validation") or lists["train"]
        folders = self._split_folders(root)
        inner = folders.get("test") or folders.get("validation") or folders.get("train")
        return self.find_test(inner) if inner else self._by_folders(self.tree(root))

    def _training_files(self, root: Path, folders: dict[str, Path], test: Path | None) -> LabelledFiles:
        if "train" not in folders:
            return self._by_folders(self.tree(root, without=test))
        used = {folders["train"].resolve(), test and test.resolve()}
        if unused := [path.name for path in self._filled_folders(root) if path.resolve() not in used]:
            warn(f"In {root}, {folders['train'].name!r} is learned, and {listed(unused)} will not be used.")
        root = self._unwrapped(folders["train"])
        return self._listed(root).get("train") or self._by_folders(self.tree(root, without=test))

    def _after(self, train: LabelledFiles) -> "Layout":
        """The layout of the test data, which need not have tasks."""
        return replace(
            self,
            layout="labels" if self.layout == "labels" else "auto",
            known={*self.known, *train.labels},
            had_subfolders=self.has_subfolders(train),
        )

    def has_subfolders(self, train: LabelledFiles) -> bool:
        """What later data are to be told as `had_subfolders`."""
        return self.layout == "labels" or (self.had_subfolders and not any(train.tasks))

    def _unwrapped(self, root: Path) -> Path:
        """The folder inside those that only wrap it, as unpacking an archive leaves them."""
        self.tree(root)  # refuses what is no folder
        inner = root
        for _ in range(_MOST_WRAPPERS):
            if self._split_folders(inner) or self._tables_to_try(inner)[0]:
                return inner
            folders = list(islice(self._filled_folders(inner), 2))
            if len(folders) != 1 or as_text(folders[0].name) in self.known:
                break
            depths = {len(parts) - 1 for parts in self.tree(inner)}
            if 0 in depths or (depths == {1} and not any(map(is_named_for_labels, tables_in(folders[0])))):
                break
            inner = folders[0]
            if self.layout == "auto" and min(depths) > 2:  # deeper than a task's label
                root = inner
        return root

    def _filled_folders(self, root: Path) -> Iterator[Path]:
        folders = (root / name for name in entries_of(root))
        return (path for path in folders if path.is_dir() and not is_hidden(path) and any(self.tree(path)))

    def _split_folders(self, root: Path) -> dict[str, Path]:
        """The folders of training, validation and test data, if they hold labels and are none themselves."""
        paths = [root / name for name in entries_of(root) if (root / name).is_dir()]
        paths.sort(key=lambda path: -len(path.name))  # the plainest name comes last, and wins
        for prefixed in (True, False):
            named = [(split_named(path.name, prefixed), path) for path in paths]
            folders = {split: path for split, path in named if split and self._holds_labels(path)}
            if "train" in folders and len(folders) > 1:
                break
        return folders

    def _holds_labels(self, folder: Path) -> bool:
        in_folders = (
            any(name.lower() not in _NO_LABELS for name in parts[:-1]) for parts in self.tree(folder)
        )
        return any(in_folders) or bool(tables_in(folder) and any(ImageTree(folder)))

    def _tables_to_try(self, root: Path) -> tuple[list[Path], bool]:
        """The tables that may list the labels, and whether there are label folders as well."""
        tables = tables_in(root) if self.layout in ("auto", "list") and self.tree is ImageTree else []
        if not tables or self.layout == "list":
            return tables, False
        folders = {as_text(parts[-2]) for parts in self.tree(root) if len(parts) > 1}
        labels = {name for name in folders if name.lower() not in _NO_LABELS and not split_named(name, True)}
        has_folders = len(labels) > 1 or not labels.isdisjoint(self.known)
        return [path for path in tables if path.stem.lower() == "labels" or not has_folders], has_folders

    def _listed(self, root: Path) -> dict[str, LabelledFiles]:
        """The images by split, if their labels are to come from tables."""
        tables, has_folders = self._tables_to_try(root)
        if not tables:
            return {}
        try:
            lists, unlisted = read_label_lists(root, tables, self.label, self.known, self.bad)
        except UserError as error:
            if not has_folders:
                raise
            warn(f"The labels are taken from the folders, because the list cannot be used. {error}")
            return {}
        if not lists or (has_folders and _repeat_folders(lists.values())):
            return {}
        if has_folders:
            warn(
                f"The labels are taken from {tables[0]}. To use the folders, set {setting('layout')}=labels."
            )
        if unlisted:
            warn(
                f"{root} has {counted(len(unlisted), 'image')} without a label, such as {unlisted[0]}. Such "
                "images are not used."
            )
        for images in lists.values():
            check_label_count(len(set(images.labels)), self.max_labels, str(tables[0]))
        return lists

    def _by_folders(self, tree: ImageTree) -> LabelledFiles:
        if self.layout == "list":
            raise UserError(
                f"No table in {tree.root} lists its images. Add a labels.csv of files and labels."
            )
        depth, images = self._label_depth(tree), LabelledFiles.below(tree.root)
        notes = []
        for parts in tree:
            if len(parts) == 1 and self.tree is not ImageTree:  # such as a README.txt
                notes.append(parts[0])
            elif len(parts) <= depth:
                self.bad.add(f"{tree.root.joinpath(*parts)} is in no label's folder", "Move it into one")
            else:
                task = as_text(parts[0]) if depth == 2 else ""
                images.add(os.path.join(*parts), as_text(parts[depth - 1]), task)
        if notes:
            warn(f"In {tree.root}, {listed(notes)} are in no label's folder, and are not read.")
        tree.report()
        return images

    def _label_depth(self, tree: ImageTree) -> int:
        """1 if the top folders are labels, and 2 if they are tasks."""
        examples: dict[int, str] = {}
        names: tuple[set[str], set[str]] = set(), set()
        for parts in tree:
            examples.setdefault(min(len(parts) - 1, 2), os.path.join(*parts))
            for found, name in zip(names, parts[:-1], strict=False):
                found.add(name)
        if not examples.keys() - {0}:
            raise UserError(
                f"{tree.root} holds {'no label folders with' if examples else 'no'} {tree.noun}s. Put them "
                f"in one folder for each label, as in cats/1{tree.suffixes[0]}. Images may also have their "
                "files and labels listed in a labels.csv beside them."
            )
        has_tasks = self.layout == "tasks"
        if self.layout == "auto" and 2 in examples:
            top, below = ({as_text(name) for name in found} for found in names)
            has_tasks = self._has_tasks(tree.root, top, below, examples)
        check_label_count(len(names[has_tasks]), self.max_labels, str(tree.root))
        return 2 if has_tasks else 1

    def _has_tasks(self, root: Path, top: set[str], below: set[str], examples: dict[int, str]) -> bool:
        say = f"Say what the top folders are, with {setting('layout')}=labels or {setting('layout')}=tasks"
        unlike_labels = self.had_subfolders or {name.lower() for name in below} <= _NO_LABELS
        if unlike_labels and (below - top).isdisjoint(self.known):
            return False
        if 1 in examples:
            raise UserError(
                f"{root} holds files at two depths, such as {examples[1]} and {examples[2]}. {say}."
            )
        if top == below and all(len(set(parts[:2])) == 1 for parts in self.tree(root)):
            return False  # cats/cats, as unpacking leaves it
        top_may_be_labels = not top.isdisjoint(self.known) or (
            len(top) > 1 and not all(map(names_a_period, top))
        )
        if self.had_subfolders or (top_may_be_labels and below.isdisjoint(self.known)):
            raise UserError(f"Either folder in {root / examples[2]} could be its label. {say}.")
        return True


def _repeat_folders(lists: Iterable[LabelledFiles]) -> bool:
    """Whether each listed label is that of one folder, and each folder has one label."""
    pairs = {
        (Path(path).parent.name, label)
        for images in lists
        for path, label in zip(images.paths, images.labels, strict=True)
    }
    return all(len(set(side)) == len(pairs) for side in zip(*pairs, strict=True))
