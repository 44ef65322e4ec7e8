"""Ridge regression from features to labels, kept equal to a direct solve while the stored rows change."""

import copy

import numpy as np
from scipy import sparse
from scipy.linalg import blas, cholesky, solve_triangular

from cl_lightning.ledger._arrays import blocks, places_in, squared_norms
from cl_lightning.ledger._settings import Settings
from cl_lightning.ledger._store import Changes, Store

_MOST_CORRECTIONS = 768
_LARGEST_TYPICAL_COUNT = 100
_BOOST_POWER = 0.47


class Head:
    """The weights `(G + ridge I)^-1 F' Y`, for features F, their Gram matrix G and one-hot labels Y.

    G and its Cholesky factor are those of an earlier store, the base. Each row added or removed since is
    a rank-one correction of the inverse (Woodbury's identity). After `_MOST_CORRECTIONS` the base catches up,
    which also clears rounding errors. A small store needs no base: correcting `I / ridge` is the dual form.
    """

    def __init__(self, settings: Settings, store: Store) -> None:
        """A head for no rows; `store` gives their form."""
        self.settings = settings
        self.store = self.base = store.select(np.empty(0, int))
        self.weights = np.zeros((settings.size, 0))
        """A column for each label code."""
        self.gram: np.ndarray | None = None
        """Of the base, in the lower triangle."""
        self.sums = self.weights
        """F' Y of the base."""
        self._factor: np.ndarray | None = None
        self._corrections = np.empty((_MOST_CORRECTIONS, settings.size))
        self._signs = np.empty(0)

    def copy(self) -> "Head":
        twin = copy.copy(self)
        twin.weights = self.weights.copy()
        twin._corrections = np.empty_like(self._corrections)
        twin._corrections[: len(self._signs)] = self._corrections[: len(self._signs)]
        return twin

    def follow(self, store: Store) -> None:
        """Bring the weights up to the live rows of `store`."""
        if store is self.store:
            return
        changes = store.changes_since(self.store)
        room = _MOST_CORRECTIONS - len(self._signs) - len(changes.added) - len(changes.removed)
        if room < 0 or (self.gram is not None and self._factor is None):
            self.rebase(store)
            return
        if self.weights.shape[1] < len(store.counts):
            self.weights = _widened(self.weights, len(store.counts))
        self._correct(self.store, changes.removed, sign=-1)
        if len(changes.relabelled):
            moved = self._moved_sums(store, changes, self.weights.shape[1])
            touched = moved.any(0)
            self.weights[:, touched] += self._solve(moved[:, touched])
        self._correct(store, changes.added, sign=1)
        self.store = store

    def rebase(self, store: Store) -> None:
        """Solve afresh for `store`, from the base's sums where that is less work than starting again."""
        changes = store.changes_since(self.base)
        if self.gram is None or changes.size >= len(store.slots):
            self.__init__(self.settings, store)  # type: ignore[misc]
            if len(store.slots) <= _MOST_CORRECTIONS:
                self.follow(store)
                return
            changes = store.changes_since(self.base)
        self._factor = None
        size = self.settings.size
        gram = np.zeros((size, size), order="F") if self.gram is None else self.gram.copy(order="F")
        sums = _widened(self.sums, len(store.counts))
        sums += self._moved_sums(store, changes, sums.shape[1])
        for source, slots, sign in ((self.base, changes.removed, -1), (store, changes.added, 1)):
            for part in blocks(len(slots)):
                features = self.settings.features(source.rows[slots[part]])
                gram = blas.dsyrk(sign, features.T, beta=1, c=gram, lower=True, overwrite_c=True)
                sums += sign * _sums_by_label(features, source.labels[slots[part]], sums.shape[1])
        self.gram, self.sums, self._signs = gram, sums, np.empty(0)
        self.store = self.base = store
        shifted = gram.copy(order="F")
        shifted[np.diag_indices(size)] += self.settings.ridge
        self._factor = cholesky(shifted, lower=True, overwrite_a=True, check_finite=False)
        self.weights = self._solve(sums)

    def leave_one_out(self, slots: np.ndarray) -> np.ndarray:
        """For each of these rows, the scores of a head that was solved without it and its copies."""
        store = self.store
        prints, groups = np.unique(store.rows.prints[slots], return_inverse=True)
        places, found = places_in(prints, store.rows.prints[store.slots])
        shape = len(prints), self.weights.shape[1]
        copies = sparse.csr_matrix((np.ones(len(places)), (places, store.labels[store.slots[found]])), shape)
        scores = np.empty((len(slots), self.weights.shape[1]))
        corrections = self._corrections[: len(self._signs)]
        for part in blocks(len(slots)):
            features = self.settings.features(self.store.rows[slots[part]])
            if self._factor is None:
                leverage = squared_norms(features) / self.settings.ridge
            else:
                half = solve_triangular(self._factor, features.T, lower=True, check_finite=False)
                leverage = squared_norms(half.T)
            leverage -= (features @ corrections.T) ** 2 @ self._signs
            own = leverage[:, None] * copies[groups[part]].toarray()
            scores[part] = (features @ self.weights - own) / (1 - own.sum(1, keepdims=True))
        return scores

    def _solve(self, right: np.ndarray) -> np.ndarray:
        """`(G + ridge I)^-1 right`, for the rows that the head now holds."""
        if self._factor is None:
            solved = right / self.settings.ridge
        elif right.shape[1] == 1:  # several times quicker than the routine for matrices
            half = blas.dtrsv(self._factor, right[:, 0], lower=True)
            solved = blas.dtrsv(self._factor, half, lower=True, trans=True)[:, None]
        else:
            half = blas.dtrsm(1.0, self._factor, right, lower=True)
            solved = blas.dtrsm(1.0, self._factor, half, lower=True, trans_a=True, overwrite_b=True)
        corrections = self._corrections[: len(self._signs)]
        return solved - corrections.T @ (self._signs[:, None] * (corrections @ right))

    def _correct(self, store: Store, slots: np.ndarray, sign: int) -> None:
        """Add rows, or with a sign of -1 remove them."""
        if not len(slots):
            return
        features = self.settings.features(store.rows[slots])
        solved = self._solve(features.T)
        root = cholesky(np.eye(len(slots)) + sign * features @ solved, lower=True, check_finite=False)
        errors = -features @ self.weights
        errors[np.arange(len(slots)), store.labels[slots]] += 1
        corrections = solve_triangular(root, solved.T, lower=True, check_finite=False)
        self.weights += corrections.T @ (
            sign * solve_triangular(root, errors, lower=True, check_finite=False)
        )
        self._corrections[len(self._signs) : len(self._signs) + len(slots)] = corrections
        self._signs = np.append(self._signs, np.full(len(slots), sign))

    def _moved_sums(self, store: Store, changes: Changes, labels: int) -> np.ndarray:
        """What the relabelled rows change in F' Y."""
        sums = np.zeros((self.settings.size, labels))
        for part in blocks(len(changes.relabelled)):
            slots = changes.relabelled[part]
            features = self.settings.features(store.rows[slots])
            sums += _sums_by_label(features, store.labels[slots], labels)
            sums -= _sums_by_label(features, changes.earlier_labels[part], labels)
        return sums


def label_boost(counts: np.ndarray) -> np.ndarray:
    """A factor for each label's scores. Ridge regression alone all but ignores a label with few rows."""
    typical = min(np.median(counts), _LARGEST_TYPICAL_COUNT) if len(counts) else 1
    return np.maximum(typical / counts, 1) ** _BOOST_POWER


def _sums_by_label(features: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((features.shape[1], count))
    for label in np.unique(labels):
        sums[:, label] = features[labels == label].sum(0)
    return sums


def _widened(matrix: np.ndarray, columns: int) -> np.ndarray:
    """A copy with at least this many columns."""
    return np.pad(matrix, ((0, 0), (0, max(0, columns - matrix.shape[1]))))
