"""The fixed numbers of `EnsgendelPlus`, each with its reason.

A *cost* is a part's negative log-density, times 2 / dimensions, so that one value suits any number of
features. A sample's *gap* is its cost under the new part less that under an old one. The *sampling error*
of two parts with m and n samples is 1/m + 1/n.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    # Masking an old part.

    min_samples_to_uncover: int = 5
    """A new part with fewer samples masks nothing, since they may be a few mislabelled ones."""
    unmasked_share: float = 0.95
    """A part that absorbs new samples keeps its old margins only as far as it still wins this share."""

    # Dropping an old part.

    superseded_share: float = 0.75
    """A label with too many parts drops one if newer parts cover this share of it. Otherwise two merge."""
    max_sampling_error: float = 0.025
    """Dropping cannot be undone, so a new part replaces an old one only with about 80 samples in each."""
    max_sampling_error_complete: float = 0.1
    """Parts with more samples than dimensions have seen every direction, and about 20 in each will do."""
    replaced_share: float = 0.3
    """The share of the new samples that the old part must win. One of the same distribution wins half."""
    gap_per_sampling_error: float = 8
    """In few dimensions, the old part may instead trail on average by this many sampling errors..."""
    max_replaced_gap: float = 0.4
    """...but by no more than this cost, so that small parts of different clusters are not confused."""

    # Setting a revised subclass apart from the rest of its task.

    min_revised_samples: int = 10
    min_revised_share: float = 0.07
    """Fewer samples in another label's wrap, by either measure, are taken for label noise."""
    max_lost_share: float = 1 / 3
    max_revised_share: float = 0.5
    """The most that old parts may win, before and after the refit. A margin handles a larger share."""
    min_revised_gap: float = 0.3
    """The least median gap of the revised samples. Classes that only overlap give gaps near zero."""
    min_gap_to_lead: float = 0.5
    """That gap must also be this share of the new part's median lead on its other samples."""
    peak_half_width: float = 0.25
    """As a share of that gap. More gaps must lie this near to it than in as wide a band above zero."""

    # Splitting a part in two.

    min_samples_in_half: int = 40
    """With fewer, the held-out costs of a half are too noisy to compare."""
    min_split_gain: float = 0.1
    """How much the mean held-out cost must fall, so that a single cluster is not split by chance."""


THRESHOLDS = Thresholds()
