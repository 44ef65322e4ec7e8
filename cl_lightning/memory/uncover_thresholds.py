"""The fixed numbers of UNCOVER, each with its reason. Those worth tuning are arguments of `Uncovering`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    # The vote, which finds the pairs of classes that are worth a test.

    block_size: int = 50
    """Samples that are voted on together. One matrix product for five batches keeps the vote cheap."""
    electorate: int = 650
    """Of a memory n times this large, only every nth exemplar votes, so the vote's cost is bounded."""
    voters: int = 5
    """The nearest exemplars that vote on a sample. Enough to outvote one mislabelled exemplar."""
    majority: float = 0.75
    """The share that wins a vote or takes over a region. It leaves room for up to a quarter of noise."""
    min_agreeing_neighbours: float = 0.5
    """A sample whose neighbours in the window share its class less often is taken for label noise."""
    waiting_share_of_window: float = 2 / 3
    """How old the evidence is when it is tested. Waiting gives the test more fresh samples."""
    window_reserve: int = 25
    """The evidence is tested at least a block and this many samples before it would leave the window."""
    early_share_of_evidence: float = 0.25
    """The evidence's age is that of this quantile, so that a stray early case does not hasten the test."""

    # Samples that come again.

    copy_tolerance: float = 1e-5
    """Rows this close are the same row. Frozen features vary in their last bits with the batch."""
    fractions_of_a_unique_row: int = 4
    """A row with fewer fractional values is made of counts and categories, and may recur by chance."""
    duplicate_distance: float = 3e-3
    """Points this close, relative to their length, are duplicates. float32 distances err by about 1e-3."""
    resent_share: float = 0.2
    """If this share of the fresh samples have corrected their own exemplars, the user is resending data.
    Streams that draw each task at random from a data set stay well below it."""

    # The space in which a region is sought.

    max_old_points: int = 300
    max_fresh_points: int = 250
    max_other_points: int = 150
    """The test inverts a matrix over all points, so its cost is cubic in the sum of these three."""
    components: int = 48
    """Principal components kept. A few hundred points cannot estimate many more."""
    min_relative_variance: float = 1e-4
    """Fainter components are not scaled up any further, as they are mostly rounding error."""
    length_slack: float = 0.25
    """Keeps points short of unit length, which in few dimensions would merge distinct clusters."""
    ridge: float = 0.3
    """The kernel regression's penalty, beside a diagonal of 1. It also keeps the matrix well conditioned."""

    # The search for a region.

    min_points_of_each_kind: int = 5
    """Old points, and fresh ones, that a region needs. An AUC over fewer says nothing."""
    min_contacts: int = 2
    """Points of each kind whose nearest neighbour is of the other. With fewer, the search is skipped."""
    references: int = 10
    """The nearby points of the other kind with which a point's surroundings are compared."""
    min_reference_density: float = 0.02
    """A floor under the divisor of that comparison, which a regression can bring to zero or below."""
    seed_levels: tuple[float, ...] = (0.05, 0.15, 0.25, 0.35, 0.45, 0.55)
    """Each gives a first guess at the region, from generous to strict. No single level suits all data."""
    seed_neighbours: int = 7
    """A first guess is smoothed by a vote of this many neighbours, which removes isolated points."""
    rounds: int = 4
    """How often a guess is refitted to its own prediction, which moves its border into sparse ground."""

    # The test of a region.

    held_out_neighbours: int = 15
    """Left out with each point, since samples of one writer or session would reveal each other's age."""
    min_outside_points: int = 10
    """With fewer points outside the region, its blur cannot be measured."""
    margin_without_outside: float = 0.1
    """Separability is then the only test, and its limit is lowered by this much."""
    chance_separability: float = 0.6
    """Below this AUC, differences between regions are chance, and blur alone ranks them."""
    significance: float = 1e-3
    """The most probability that the old class is as rare as this among a region's latest samples by
    chance. It is small because a long stream is tested many times."""

    # What happens to an exemplar, by its membership of the region, which runs from about 0 to 1.

    relabel_above: float = 0.8
    """Only these get the new label, since a wrong label does more harm than a lost exemplar."""
    count_above: float = 0.6
    """These count when deciding which class held the region before."""
    drop_above: float = 0.4
    """From here up to `relabel_above`, neither label is safe, and the exemplar is dropped."""


THRESHOLDS = Thresholds()
