"""From raw rows to points in which distance means something: scaling, missing values and one-hot categories.

Everything here is derived from the live rows, so deriving it again removes all trace of a forgotten one.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cl_lightning.ledger._arrays import blocks
from cl_lightning.ledger._rows import Rows

KNEE = 4.0
"""Values grow only logarithmically beyond about this many standard deviations, which tames outliers."""

_TRIMMED = 0.01
_BLOCK_VARIANCE = 16.0  # beside other columns, an encoder's vector counts as much as this many
_UNEVEN_SPREADS = 4.0
_LEAST_RELEVANCE = 0.02
_LEAST_COUNT = 2  # a category that occurs once says nothing about any other row
_MOST_CATEGORIES = 2000
_FOLLOWED_SINGLY = 250  # past this, one new category is not worth solving afresh

_Factor = np.ndarray | float


@dataclass(frozen=True, eq=False)
class Inputs:
    """The map from rows to points. `centre`, `spread` and `weight` cover the vectors, then the numbers."""

    centre: np.ndarray
    spread: np.ndarray
    """Zero for a column that has not varied, which is then left out."""
    weight: np.ndarray
    missing_weight: np.ndarray
    """Of the flag that says that a number is missing."""
    category_weight: np.ndarray
    vocabularies: tuple[tuple[str, ...], ...]

    @property
    def width(self) -> int:
        return len(self.centre) + len(self.missing_weight) + sum(map(len, self.vocabularies))

    @cached_property
    def _places(self) -> list[dict[str, int]]:
        """Under each category as it is spelled, and without its case."""
        spelled = [{value: place for place, value in enumerate(values)} for values in self.vocabularies]
        return [{value.casefold(): place for value, place in places.items()} | places for places in spelled]

    def codes(self, rows: Rows) -> np.ndarray:
        """Each category's place in its vocabulary, or -1."""
        codes = np.empty(rows.categories.shape, np.int64)
        for column, (cells, places) in enumerate(zip(rows.categories.T, self._places, strict=True)):
            codes[:, column] = [places.get(cell, places.get(cell.casefold(), -1)) for cell in cells]
        return codes

    def unknown(self, rows: Rows) -> np.ndarray:
        """Which categories are there, and count as missing."""
        return (self.codes(rows) < 0) & (rows.categories != "")

    def points(self, rows: Rows, slots: np.ndarray | None = None) -> np.ndarray:
        """Of all rows or of some, in float32. A row's point is the same in any batch, bit for bit."""
        slots = np.arange(len(rows)) if slots is None else slots
        points = np.zeros((len(slots), self.width), np.float32)
        for part in blocks(len(slots), 256):  # which stay in the processor's cache
            self._fill(points[part], rows[slots[part]])
        return points

    def _fill(self, points: np.ndarray, rows: Rows) -> None:
        start = len(self.centre)
        points[:, :start] = _standardised(_values(rows), self.centre, self.spread) * self.weight
        points[:, start : start + len(self.missing_weight)] = np.isnan(rows.numbers) * self.missing_weight
        start += len(self.missing_weight)
        for codes, known, weight in zip(
            self.codes(rows).T, self.vocabularies, self.category_weight, strict=True
        ):
            points[codes >= 0, start + codes[codes >= 0]] = weight
            start += len(known)

    def overlooks(self, rows: Rows) -> bool:
        """Whether the rows hold a new category, or a new value in a column of numbers that never varied."""
        first = len(self.centre) - rows.numbers.shape[1]
        constant = self.spread[first:] == 0
        return bool((abs(rows.numbers[:, constant] - self.centre[first:][constant]) > 0).any()) or any(
            len(known) < _MOST_CATEGORIES and count > len(known) // _FOLLOWED_SINGLY * 10
            for count, known in zip(self.unknown(rows).sum(0), self.vocabularies, strict=True)
        )

    def following(self, rows: Rows, live: np.ndarray) -> "Inputs":
        """With the categories of the live rows, and with the columns that have begun to vary."""
        vocabularies = tuple(
            _vocabulary(cells[live], known)
            for cells, known in zip(rows.categories.T, self.vocabularies, strict=True)
        )
        first = len(self.centre) - rows.numbers.shape[1]
        constant = np.flatnonzero(self.spread[first:] == 0)
        centre, spread = self.centre.copy(), self.spread.copy()
        centre[first + constant], spread[first + constant] = _location(rows.numbers[:, constant][live])
        if vocabularies == self.vocabularies and np.array_equal(spread, self.spread):
            return self
        return replace(self, centre=centre, spread=spread, vocabularies=vocabularies)


def candidate_inputs(rows: Rows, live: np.ndarray, sampled: np.ndarray, labels: np.ndarray) -> list[Inputs]:
    """The maps worth trying, plainest first. In each, the mean squared distance between rows is 1.

    The values of a block share one scale, or have one each if they look like a table's columns. Columns
    count equally, or by how much they say about the label. `labels` are those of the `sampled` slots.
    """
    vocabularies = tuple(_vocabulary(cells[live], ()) for cells in rows.categories.T)
    rows = rows[sampled]
    centre, own_spread = _location(_values(rows))
    *block_widths, numbers, categories = rows.widths
    ends = np.cumsum(block_widths, dtype=int)
    spans = [slice(end - width, end) for end, width in zip(ends, block_widths, strict=True)]
    shared_spread, weight, uneven = own_spread.copy(), np.ones(len(centre)), []
    for block, width in zip(spans, block_widths, strict=True):
        spreads = own_spread[block]
        shared_spread[block] = np.sqrt(np.mean(spreads**2)) or 1.0
        weight[block] = np.sqrt(min(1.0, _BLOCK_VARIANCE / width))
        if spreads.any() and spreads.max() > _UNEVEN_SPREADS * np.quantile(spreads[spreads > 0], 0.25):
            uneven.append(block)
    plain = Inputs(centre, shared_spread, weight, np.ones(numbers), np.ones(categories), vocabularies)
    candidates = [plain]
    if len(spans) + numbers + categories > 1:
        candidates.append(_by_relevance(plain, rows, labels, spans))
    if uneven:
        spread = shared_spread.copy()
        for block in uneven:
            spread[block] = np.where(own_spread[block] > 0, own_spread[block], spread[block])
        even = [block for block in spans if block not in uneven]
        candidates += [
            by_column := replace(plain, spread=spread),
            _by_relevance(by_column, rows, labels, even),
        ]
    return [_normalised(inputs, rows) for inputs in candidates]


def _values(rows: Rows) -> np.ndarray:
    return np.concatenate([*rows.vectors, rows.numbers], axis=1, dtype=np.float64)


def _standardised(values: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        values -= centre
        values /= np.where(spread > 0, KNEE * spread, np.inf)
    values[np.isnan(values)] = 0
    return KNEE * np.arcsinh(values.clip(-1e6, 1e6).astype(np.float32))


def _location(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each column, after its most extreme values are drawn in."""
    centre, spread = np.zeros((2, values.shape[1]))
    for place, column in enumerate(np.sort(values.T, axis=1)):
        if len(column := column[~np.isnan(column)]):
            cut = int(np.ceil(_TRIMMED * len(column))) if len(column) >= 10 else 0
            low, high = column[cut], column[-1 - cut]
            column = column.clip(low, high) if low < high else column
            unit = abs(column).max() or 1.0  # squares could overflow
            offsets = column / unit - column[0] / unit  # exactly zero if the column is constant
            centre[place], spread[place] = column[0] + unit * offsets.mean(), unit * offsets.std()
    return centre, spread


def _vocabulary(cells: np.ndarray, known: tuple[str, ...]) -> tuple[str, ...]:
    """The commonest values, in their usual case. Known ones stay, so that a full vocabulary is stable."""
    spellings, kept = Counter(cells), set(known)
    usual: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for value in sorted(spellings, key=lambda value: (value not in kept, -spellings[value], value)):
        counts[usual.setdefault(value.casefold(), value)] += spellings[value]
    common = [value for value, count in counts.items() if value and count >= _LEAST_COUNT]
    common.sort(key=lambda value: (value not in kept, -counts[value], value))
    return tuple(sorted(common[:_MOST_CATEGORIES]))


def _by_relevance(inputs: Inputs, rows: Rows, labels: np.ndarray, spans: list[slice]) -> Inputs:
    """Weigh each column, or whole block, by the share of its variance that the label explains."""
    values, flags = len(inputs.centre), len(inputs.missing_weight)
    points, limit = inputs.points(rows).astype(np.float64), KNEE * inputs.weight
    points[:, :values] = points[:, :values].clip(-limit, limit)  # or one outlier would hide a column's worth
    points -= points.mean(0)
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), points.shape[1]))
    np.add.at(sums, codes, points)
    between, total = (sums**2 / counts[:, None]).sum(0), (points**2).sum(0)
    chance = (len(counts) - 1) / max(len(points) - 1, len(counts))

    group = np.arange(values + flags + len(inputs.vocabularies))
    for block in spans:
        group[block] = block.start
    columns = np.repeat(group, [1] * (values + flags) + [len(known) for known in inputs.vocabularies])
    between, total = (np.bincount(columns, part, len(group))[group] for part in (between, total))
    explained = ((between / total.clip(1e-30) - chance) / (1 - chance)).clip(0)
    relevance = explained / (explained.max() or 1.0) + _LEAST_RELEVANCE
    # Nothing is known yet about a column that has not varied.
    factor = np.sqrt(np.where(total > 0, relevance, 0.5))
    return _weighted(inputs, factor[:values], factor[values : values + flags], factor[values + flags :])


def _normalised(inputs: Inputs, rows: Rows) -> Inputs:
    factor = 1 / (np.sqrt(2 * inputs.points(rows).var(0, dtype=np.float64).sum()) or 1.0)
    return _weighted(inputs, factor, factor, factor)


def _weighted(inputs: Inputs, values: _Factor, flags: _Factor, categories: _Factor) -> Inputs:
    return replace(
        inputs,
        weight=inputs.weight * values,
        missing_weight=inputs.missing_weight * flags,
        category_weight=inputs.category_weight * categories,
    )
