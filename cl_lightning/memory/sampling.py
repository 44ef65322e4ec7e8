"""The draws behind the replay memories, for a whole batch at a time."""

import numpy as np


def occurrence(values: np.ndarray) -> np.ndarray:
    """For each entry, how many equal ones come before it."""
    order = values.argsort(kind="stable")
    ordered = values[order]
    counts = np.empty_like(order)
    counts[order] = np.arange(len(values)) - ordered.searchsorted(ordered)
    return counts


def uniform_below(bounds: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A whole number from 0 up to each bound, exclusive."""
    return (generator.random(len(bounds)) * bounds).astype(np.int64)


def draw_groups(sizes: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Choose `count` times, uniformly among the groups that have members left."""
    if sizes.min() >= count:
        return (generator.random(count) * len(sizes)).astype(np.int64)
    # Each group is a Poisson process that stops when it runs out; the earliest events win.
    times = generator.exponential(size=(len(sizes), count)).cumsum(1)
    times[np.arange(count) >= sizes[:, None]] = np.inf
    return times.argpartition(count - 1, axis=None)[:count] // count


def draw_members(groups: np.ndarray, sizes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A place within each of `groups`, uniformly and without replacement."""
    bounds = sizes[groups]
    places = uniform_below(bounds, generator)
    while len(set((keys := places * len(sizes) + groups).tolist())) < len(keys):
        repeated = occurrence(keys) > 0
        places[repeated] = uniform_below(bounds[repeated], generator)
    return places
