"""What the terminal shows at the end of a run."""

from collections import Counter
from typing import Any

from cl_lightning.reporting.changes import data_rows, what_changed
from cl_lightning.reporting.text import aligned, byte_size, percent, printable

_FIGURES = {
    "balanced_accuracy": "mean over labels",
    "mean_task_accuracy": "mean over tasks",
    "mean_subclass_accuracy": "mean over subclasses",
    "validation_accuracy": "validation accuracy",
    "anytime_accuracy": "anytime accuracy",
    "worst_case_accuracy": "worst-case accuracy",
    "forgetting": "forgetting",
    "unknown_auroc": "AUROC of unknown",
}
_FIGURES_OF_ONE_TASK = ("balanced_accuracy", "validation_accuracy", "unknown_auroc")
_MAX_LISTED = 20


def summarise(results: dict[str, Any]) -> str:
    """A few lines from the contents of `results.json`. Figures that are undefined are left out."""
    title = f"{results['learner']} on {results['scenario']}, seed {results['seed']}: "
    title += f"{results['samples']:,} samples in {results['steps']:,} steps"
    if "train_seconds" in results:
        title += f", {results['train_seconds']:.1f} s of training"
    if not results["finished"]:
        title += " (the stream has not ended)"
    rows = [*(data_rows(results["data"]) if "data" in results else ()), *_rows(results)]
    changes = [what_changed(results["changes"])] if "changes" in results else []
    return "\n".join([printable(title), aligned(rows, indent="  "), *changes])


def _rows(results: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [
        (
            f"{results['split']} accuracy",
            _against(results, "accuracy", "constant_accuracy", "a constant answer"),
        )
    ]
    if not results["finished"]:
        rows.append(("on concepts seen", percent(results["seen_accuracy"])))
    if results["tracked_subclass"] is not None:
        rows.append((f"tracked subclass {results['tracked_subclass']}", percent(results["tracked_accuracy"])))
    # With one task of the user's own, the others only repeat these.
    figures = _FIGURES_OF_ONE_TASK if "data" in results and len(results["task_accuracy"]) == 1 else _FIGURES
    rows += [(_FIGURES[key], percent(results[key])) for key in figures if results.get(key) is not None]
    if results.get("prequential_accuracy") is not None:
        baseline = "repeat_last_label_accuracy", "repeating the last label"
        rows.append(("prequential accuracy", _against(results, "prequential_accuracy", *baseline)))
    if results["accuracy"] is not None and 1 < len(results["task_accuracy"]) <= _MAX_LISTED:
        by_task = ("n/a" if value is None else f"{100 * value:.1f}" for value in results["task_accuracy"])
        rows.append(("by task (%)", "  ".join(by_task)))
    rows += [
        (f"revision in task {drift['task']}", _describe(drift)) for drift in results.get("drift", [])[-5:]
    ]
    if events := Counter(results.get("event_counts", {})):
        rows.append(("events", ", ".join(f"{count} {name}" for name, count in events.items())))
    return [*rows, ("operational memory", byte_size(results["memory_bytes"]))]


def _against(results: dict[str, Any], key: str, baseline_key: str, baseline: str) -> str:
    if results[key] is None:
        return "n/a (no held-out data)"
    return f"{percent(results[key])}  ({baseline} scores {percent(results[baseline_key])})"


def _describe(drift: dict[str, Any]) -> str:
    return (
        f"{', '.join(drift['subclasses'][:_MAX_LISTED])}: "
        f"{percent(drift['accuracy_after'])} get the new label, "
        f"{percent(drift['old_label_share'])} the old one"
    )
