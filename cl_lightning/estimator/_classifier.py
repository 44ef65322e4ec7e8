"""`Classifier`."""

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from cl_lightning.errors import UserError, check_count, check_flag, check_number
from cl_lightning.estimator._encoding import Arrays, Tables, choose_encoding
from cl_lightning.estimator._fitted import Fitted
from cl_lightning.estimator._labels import as_labels, as_list
from cl_lightning.estimator._saving import read_model, updating, write_model
from cl_lightning.ledger import Ledger, Rows, Update

# Kept outside the models, which must stay fit to pickle and to clone.
_writers: WeakKeyDictionary["Classifier", threading.RLock] = WeakKeyDictionary()


class Classifier(ClassifierMixin, BaseEstimator):
    """A classifier for texts, images, tables and arrays that can be corrected, made to forget, and undone.

    It stores each sample's frozen features under an id, and always equals a ridge classifier trained on the
    samples now stored. Threads may predict during an update, and see the model as it was before or after it.

    >>> model = Classifier(features="hashed").fit(["lost my card", "forgot my password"], ["card", "login"])
    >>> model.partial_fit(["send a refund"], ["refund"]).predict(["a refund, please"]).tolist()
    ['refund']

    Args:
        features: The encoder of texts or images. For texts, also those in a table: the name or folder of a
            sentence-transformers model, or "hashed". For images: "hf:NAME", "timm:NAME", "random_filters",
            "edges", or a mapping such as `{"name": "hf:NAME", "side": 112}`. "auto" is all-MiniLM-L6-v2 for
            texts, and for images DINOv2-small or else ResNet-18; it warns if it must go without.
        revisions: What happens when new samples show that the label of stored ones has changed: "apply"
            relabels those, "propose" lists them in `revisions_` for `accept`, and "off" does not look.
        memory_size: The most samples to store, balanced over the labels. By default all are stored.
        columns: For a table, the kind of each column that should not be inferred: "text", "category",
            "number", "date" or "ignore". Beside free text, a date is otherwise used only if it says something
            about the first labels.
        random_state: The seed of the random features.
        progress: Whether to show a progress bar while texts or images are encoded.
    """

    _fitted: Fitted

    def __init__(
        self,
        features: str | os.PathLike[str] | Mapping[str, Any] = "auto",
        revisions: str = "apply",
        memory_size: int | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        random_state: int = 0,
        progress: bool = False,
    ) -> None:
        self.features, self.revisions, self.memory_size = features, revisions, memory_size
        self.columns, self.random_state, self.progress = columns, random_state, progress

    # Learning.

    def fit(self, X: Any, y: Any, ids: Any = None) -> "Classifier":
        """Start afresh from these samples.

        Args:
            X: Strings, paths of images, PIL images, a DataFrame, or an array with a row for each sample.
            y: A string or a whole number for each sample.
            ids: A string or a whole number for each sample. By default the samples are numbered from 0.
        """
        ledger = self._new_ledger()
        encoding = choose_encoding(X, y, self.features, self.columns)
        rows = encoding.encode(X, check_flag("progress", self.progress))
        update = ledger.learn(rows, as_labels(y, len(rows)), None if ids is None else as_list(ids))
        with self._writer():
            self._fitted = Fitted.after_update(update, encoding, ledger)
        return self

    def partial_fit(self, X: Any, y: Any, ids: Any = None, classes: Any = None) -> "Classifier":
        """Learn one update, of any size and with any new labels. A known id replaces its sample.

        `classes` is accepted, as scikit-learn's tools pass it, and is not needed.
        """
        with self._writer():
            if not self.__sklearn_is_fitted__():
                return self.fit(X, y, ids)
            encoding = self._fitted.encoding
            rows = encoding.encode(X, self.progress)
            if isinstance(encoding, Tables) and isinstance(X, pd.DataFrame):
                encoding.warn_of_unused(X)
            labels = as_labels(y, len(rows), self._fitted.snapshot.classes)
            if isinstance(encoding, Tables):
                encoding.warn_of_late_labels(rows, labels, self._fitted.snapshot)
            return self._update(
                lambda ledger: ledger.learn(rows, labels, None if ids is None else as_list(ids))
            )

    # Editing.

    def relabel(self, ids: Any, labels: Any) -> "Classifier":
        """Give stored samples other labels: one for each id, or one for all."""
        ids = as_list(ids)
        given = as_list(labels) * len(ids) if np.isscalar(labels) else as_list(labels)
        labels = as_labels(given, len(ids), self._state().snapshot.classes)
        return self._update(lambda ledger: ledger.relabel(ids, labels))

    def merge(self, labels: Any, into: Any) -> "Classifier":
        """Give all samples of these labels the label `into`, which may be new."""
        given = [*as_list(labels), into]
        *labels, into = as_labels(given, len(given), self._state().snapshot.classes)
        return self._update(lambda ledger: ledger.merge(labels, into))

    def rename(self, old: Any, new: Any) -> "Classifier":
        """Give a label a name that is not in use."""
        old, new = as_labels([old, new], 2, self._state().snapshot.classes)
        return self._update(lambda ledger: ledger.rename(old, new))

    def accept(self, revision: int) -> "Classifier":
        """Apply a proposed revision, given by its number in `revisions_`."""
        return self._update(lambda ledger: ledger.accept(check_count("revision", revision, at_least=1)))

    def undo(self, update: int | None = None) -> "Classifier":
        """Take back the last update, or the one of this number alone, with the revisions that it caused."""
        number = None if update is None else check_count("update", update, at_least=1)
        return self._update(lambda ledger: ledger.undo(number))

    def forget(self, ids: Any) -> "Classifier":
        """Delete samples for good: from the model, from what `undo` could bring back, and from the next save.

        The samples still affect the scaling and the hyperparameters until `refit`. Earlier saves in other
        folders, backups and exports are not reached.
        """
        return self._update(lambda ledger: ledger.forget(as_list(ids)))

    def refit(self) -> "Classifier":
        """Choose the scaling and the settings afresh, so that the model equals a `fit` on what is stored."""
        return self._update(Ledger.refit)

    # Asking.

    def predict(self, X: Any, unknown: float | None = None) -> np.ndarray:
        """The likeliest label of each sample.

        Args:
            X: Inputs of the kind that was learned.
            unknown: Answer None for unfamiliar inputs, and for about this share of familiar ones.
        """
        if unknown is not None:
            check_number("unknown", unknown, above=0, below=1)
        state, rows = self._encode(X)
        answers = state.answers(rows)
        if unknown is None:
            return answers
        return np.where(state.snapshot.familiar(rows, unknown), answers.astype(object), np.array(None))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each entry of `classes_`, for each sample."""
        state, rows = self._encode(X)
        return state.probabilities(rows)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of samples that are labelled rightly."""
        answers = self.predict(X)
        labels = as_labels(y, len(answers), self._state().snapshot.classes)
        return float(np.average(answers.astype(object) == np.array(labels, object), weights=sample_weight))

    def neighbours(self, X: Any, k: int = 3) -> pd.DataFrame:
        """The `k` stored samples nearest to each sample: its `row` in `X`, and their rank, id and label."""
        k = check_count("k", k, at_least=1)
        state, rows = self._encode(X)
        positions, distances = state.snapshot.neighbours(rows, k)
        row, rank = np.indices(positions.shape).reshape(2, -1)
        found = state.samples(positions.ravel())[["id", "label", "input"]]
        return pd.DataFrame({"row": row, "rank": rank + 1, **found, "distance": distances.ravel()})

    def suspects(self, count: int = 20) -> pd.DataFrame:
        """At most `count` stored samples whose label the others contradict, the most doubtful first."""
        found = self._state().ledger.leave_one_out().suspects(check_count("count", count, at_least=1))
        columns = (found.ids, found.labels, found.predicted, found.confidence, found.notes)
        names = ("id", "label", "suggested", "probability", "input")
        return pd.DataFrame(dict(zip(names, columns, strict=True))).infer_objects()

    @property
    def classes_(self) -> np.ndarray:
        """The labels that have stored samples, sorted."""
        return self._state().classes

    @property
    def n_features_in_(self) -> int:
        """The number of columns, for an array or a table."""
        encoding = self._state().encoding
        return encoding.width if isinstance(encoding, Arrays) else len(self.feature_names_in_)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of a table's columns."""
        encoding = self._state().encoding
        if not isinstance(encoding, Tables):
            raise AttributeError("The model did not learn a table, so its inputs have no columns.")
        return np.array([column["name"] for column in encoding.columns], object)

    @property
    def samples_(self) -> pd.DataFrame:
        """Each stored sample's id, its label now and as given, the update that brought it, and its input."""
        return self._state().samples()

    @property
    def history_(self) -> pd.DataFrame:
        """The updates and edits, numbered from 1, with their times in UTC and counts of samples."""
        state = self._state()
        updates = pd.DataFrame(map(asdict, state.snapshot.history), columns=[f.name for f in fields(Update)])
        updates.insert(1, "time", pd.to_datetime(updates["number"].map(state.times), utc=True))
        return updates.rename(columns={"number": "update"}).astype({"target": "Int64"})

    @property
    def revisions_(self) -> pd.DataFrame:
        """The changes of label that were found, numbered from 1, with the ids of the samples concerned."""
        rows = [
            (
                found.number,
                found.update,
                found.old_label,
                found.new_label,
                found.status,
                len(found.ids),
                list(found.ids),
            )
            for found in self._state().snapshot.revisions
        ]
        names = ["revision", "update", "old_label", "new_label", "status", "samples", "ids"]
        return pd.DataFrame(rows, columns=names)

    # Saving.

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model into a folder, which the commands also take. A crash leaves the old or the new one.

        The save holds the stored samples with their texts, and only the encoder's name and fingerprint.
        """
        self._state()
        with self._writer(), updating(path := Path(folder).expanduser()):
            write_model(path, self.get_params(deep=False), self._fitted)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Classifier":
        """Open a folder that `save` or `cl-lightning learn` wrote. This runs no code from the folder."""
        parameters, fitted = read_model(Path(folder).expanduser())
        model = cls(**parameters)
        model._fitted = fitted
        return model

    # For scikit-learn.

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(tags.input_tags, allow_nan=True, sparse=True)
        return tags

    def _new_ledger(self) -> Ledger:
        seed = check_count("random_state", self.random_state or 0)
        return Ledger(revisions=self.revisions, memory_size=self.memory_size, seed=seed)

    def _writer(self) -> threading.RLock:
        return _writers.setdefault(self, threading.RLock())

    def _state(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This Classifier is not fitted yet. Call fit or partial_fit first.")
        return self._fitted

    def _encode(self, X: Any) -> tuple[Fitted, Rows]:
        """One state of the model, for a whole answer to be taken from, and the rows of `X`."""
        state = self._state()
        if len(state.classes) == 0:
            raise UserError("The model has no samples left. Give it some before asking it.")
        return state, state.encoding.encode(X, self.progress)

    def _update(self, change: Callable[[Ledger], Update]) -> "Classifier":
        with self._writer():
            state = self._state()
            state.ledger.revisions, state.ledger.memory_size = self.revisions, self.memory_size
            update = change(state.ledger)
            self._fitted = Fitted.after_update(
                update, state.encoding, state.ledger, state.times, state.reading
            )
        return self
