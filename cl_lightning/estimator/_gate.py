"""The check of an update against labelled samples that the user trusts."""

from dataclasses import dataclass

import numpy as np

from cl_lightning.data.intake import counted, listed
from cl_lightning.estimator._data_files import Samples
from cl_lightning.estimator._fitted import Fitted


@dataclass(frozen=True)
class Verdict:
    words: str
    failure: str | None = None


def judge(before: Fitted | None, after: Fitted, test: Samples, max_drop: float | None) -> Verdict:
    """Compare on the labels that were known before, so that a gain on new labels hides no loss on those."""
    truth = np.array([str(label) for label in test.labels])
    right = after.answers(test.rows).astype(str) == truth
    words = f"Accuracy on the {counted(len(truth), 'test sample')}: {right.mean():.1%}"
    if before is None or len(before.classes) == 0:
        return Verdict(f"{words}.")
    known = np.isin(truth, before.classes.astype(str))
    if not known.any():
        failure = "The test data have none of the labels that the model knew, so a drop cannot be measured"
        return Verdict(f"{words}.", None if max_drop is None else failure)
    was_right = before.answers(test.rows).astype(str) == truth
    earlier, now = was_right[known].mean(), right[known].mean()
    if known.all():
        words += f" ({earlier:.1%} before)."
    else:
        words += f"; on the {known.sum():,} with labels known before, {now:.1%} ({earlier:.1%} before)."
    if max_drop is None:
        return Verdict(words)
    if earlier - now > max_drop + 1e-9:
        return Verdict(
            words,
            f"Test accuracy falls by {100 * (earlier - now):.1f} points, and --max-drop allows "
            f"{100 * max_drop:g}",
        )
    if lost := sorted(set(truth[was_right].tolist()) - set(after.classes.astype(str).tolist())):
        return Verdict(words, f"No sample of {listed(lost)} would be left, and the test data have some")
    return Verdict(words)
