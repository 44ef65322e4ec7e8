"""The summary's lines on the user's data, and on what a run changed in the learner that it carried on."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cl_lightning.reporting.text import aligned, percent, printable

_MAX_LISTED = 20


def data_rows(data: dict[str, Any]) -> list[tuple[str, str]]:
    """From the entry "data" of `results.json`."""
    if data["holdout"]:
        tested = f"{data['test']:,} held out by content (scenario.holdout={data['holdout']:g})"
    else:
        tested = f"{data['test']:,} test samples" if data["test"] else "none held out (scenario.holdout=0)"
    skipped = f", {data['skipped']:,} bad ones skipped" if data["skipped"] else ""
    rows = [("data", f"{data['train']:,} samples to learn from, {tested}{skipped}")]
    rows.append(("labels", _some(data["labels"])))
    if data["tasks"]:
        rows.append(("tasks", _some(data["tasks"])))
    if (features := data["features"]) is not None:
        name = features["name"] if isinstance(features, dict) else features
        rows.append(("features", "none that are pretrained" if name == "auto" else name))
    return rows


def what_changed(changes: dict[str, Any]) -> str:
    """From the entry "changes" of `results.json`."""
    rows = []
    if changes["renamed"]:
        rows.append(("renamed", _some([f"{old} -> {new}" for old, new in changes["renamed"]])))
    if changes["removed"]:
        rows.append(("removed", _some(changes["removed"])))
    if "new_labels" in changes:
        rows += [
            ("new labels", _some(changes["new_labels"])),
            ("uncovered", _some(list(map(_pair, changes["uncovered"])))),
        ]
        rows += _held_out_rows(changes)
    since = Path(changes["since"])
    with suppress(ValueError):
        since = since.relative_to(Path.cwd())
    return f"What changed since {printable(str(since))}\n{aligned(rows, indent='  ')}"


def _held_out_rows(changes: dict[str, Any]) -> list[tuple[str, str]]:
    rows = []
    if changes["unrevised"]:
        rows.append(("earlier held-out data", _shift(changes["unrevised"])))
    for revised in changes["revised"][:_MAX_LISTED]:
        moved = f"{percent(revised['moved'])} now get {' or '.join(map(str, revised['new_labels']))}"
        rows.append((f"revised label {revised['label']}", f"{_shift(revised)}; {moved}"))
    if changes["corrected"]:
        rows.append(("sent again, corrected", f"{_shift(changes['corrected'])}, against their new labels"))
    if changes["now_trained_on"]:
        rows.append(("no longer held out", f"{changes['now_trained_on']:,}, which this run trained on"))
    return rows or [("earlier held-out data", "none")]


def _shift(figures: dict[str, Any]) -> str:
    return (
        f"{percent(figures['before'])} before, {percent(figures['after'])} after (n = {figures['samples']:,})"
    )


def _pair(pair: dict[str, Any]) -> str:
    return f"{pair['old']} -> {pair['new']}" + (
        f" (exemplars: {pair['exemplars']})" if pair["exemplars"] else ""
    )


def _some(names: Sequence[Any]) -> str:
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(map(str, names[:_MAX_LISTED])) + more if names else "none"
