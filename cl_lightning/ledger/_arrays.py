"""Sampling, distances and neighbours, with no random state."""

from collections.abc import Iterable, Iterator

import numpy as np

_DISTANCES_AT_ONCE = 2**22


def luck(numbers: np.ndarray) -> np.ndarray:
    """A uint32 for each whole number, spread so evenly that the lowest are a fair sample of any stretch."""
    return numbers.astype(np.uint32) * np.uint32(2_654_435_769)  # 2**32 over the golden ratio


def sample(items: np.ndarray, most: int | None) -> np.ndarray:
    """At most `most` of the items, in their order. The choice depends on their number alone."""
    if most is None or len(items) <= most:
        return items
    return items[np.sort(np.argpartition(luck(np.arange(len(items))), most)[:most])]


def blocks(count: int, size: int = 2048) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def objects(values: Iterable[object]) -> np.ndarray:
    """A flat array of the values as they are. `np.array` would turn a mix of numbers and text into text."""
    return np.fromiter(values, dtype=object)


def squared_norms(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)


def squared_distances(a: np.ndarray, b: np.ndarray, b_norms: np.ndarray | None = None) -> np.ndarray:
    distances = (-2 * a) @ b.T
    distances += squared_norms(b) if b_norms is None else b_norms
    distances += squared_norms(a)[:, None]
    return np.maximum(distances, 0, out=distances)


def smallest(values: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and the values of the `k` smallest in each row, smallest first."""
    if k < values.shape[1]:
        columns = np.argpartition(values, k, axis=1)[:, :k]
    else:
        columns = np.broadcast_to(np.arange(values.shape[1]), values.shape)
    kept = np.take_along_axis(values, columns, 1)
    order = np.lexsort((columns, kept))
    return np.take_along_axis(columns, order, 1), np.take_along_axis(kept, order, 1)


def nearest(
    queries: np.ndarray, points: np.ndarray, k: int, norms: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The places and squared distances of each query's `k` nearest points. An infinite norm hides a point."""
    norms = squared_norms(points) if norms is None else norms
    k = min(k, len(points))
    places, distances = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), points.dtype)
    for part in blocks(len(queries), max(1, _DISTANCES_AT_ONCE // max(1, len(points)))):
        places[part], distances[part] = smallest(squared_distances(queries[part], points, norms), k)
    return places, distances
