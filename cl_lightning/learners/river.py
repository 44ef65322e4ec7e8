"""Any classifier of River, as a rival on the same streams."""

import importlib
import math
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_lightning.contract import InputSpec
from cl_lightning.data.encode import starts_of
from cl_lightning.errors import UserError, suggestion
from cl_lightning.learners.base import Learner


class RiverLearner(Learner):
    """A classifier of River, which learns each batch one sample at a time. It needs the `river` extra.

    It gets a table's numbers unscaled, its categories one-hot, and no missing cells. A model that takes a
    `seed` gets the learner's. The checkpoint holds the model as a pickle, so it is used only after `trust`.

    Args:
        model: A classifier's path within River, such as "tree.HoeffdingTreeClassifier"; or any River
            classifier or pipeline, of which an untrained copy is made.
        options: The arguments of a classifier that is given by its path, such as `{"n_models": 30}`.
    """

    trains_in_torch = False
    unpickles = True

    def __init__(
        self, *, model: Any = "forest.ARFClassifier", options: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._untrained = _as_classifier(model, options)
        self._model: Any = None
        self._pickled: bytes | None = None
        self._trusted = False

    def trust(self) -> "RiverLearner":
        """Allow a checkpoint's model to be unpickled, which can execute any code. Returns the learner."""
        self._trusted = True
        return self

    @property
    def model(self) -> Any:
        """The River classifier. Its labels are the class indices, or False and True if it takes only two."""
        if self._model is None:
            if self._pickled is None:
                open_seed = getattr(self._untrained, "seed", ...) is None
                self._model = self._untrained.clone({"seed": self.seed} if open_seed else {})
            elif self._trusted:
                self._model = pickle.loads(self._pickled)
            else:
                raise UserError(
                    "The checkpoint holds a River model as a pickle, and opening one can execute any code. "
                    "If you trust its author, call the learner's trust() first."
                )
        return self._model

    def build(self, inputs: InputSpec) -> None:
        assert self.inputs is not None
        columns = self.inputs.schema.get("columns", ())
        placed = zip(starts_of(columns), columns, strict=False)
        self._slots = {start: column["slots"] for start, column in placed if "slots" in column}

    def add_class(self, index: int) -> None:
        if index > 1 and not self._untrained._multiclass:
            raise UserError(
                f"{self._untrained} tells only two labels apart, and a third has come. Choose another model."
            )

    def learn(self, x: Tensor, y: Tensor) -> None:
        model, self._pickled = self.model, None
        for sample, index in zip(self._as_dicts(x), y.tolist(), strict=True):
            model.learn_one(sample, index if model._multiclass else bool(index))

    def forward(self, x: Tensor) -> Tensor:
        scores = np.zeros((len(x), self.num_classes), np.float32)
        for row, sample in zip(scores, self._as_dicts(x), strict=True):
            try:
                chances = self.model.predict_proba_one(sample)
            except NotImplementedError:
                chances = {self.model.predict_one(sample): 1.0}
            for index, chance in chances.items():
                if index is not None and index < self.num_classes:
                    row[int(index)] = chance
        return torch.from_numpy(scores).to(x.device)

    def _build_preprocessing(self, inputs: InputSpec) -> InputSpec:
        return inputs  # River's models are compared on the values as they come

    def _as_dicts(self, x: Tensor) -> list[dict[int, float]]:
        rows = self.preprocess(x).flatten(1).tolist()
        return [
            {place: value for place, value in enumerate(self._one_hot(row)) if not math.isnan(value)}
            for row in rows
        ]

    def _one_hot(self, row: list[float]) -> list[float]:
        """Most of River's models take nothing but numbers."""
        numbers = [value for place, value in enumerate(row) if place not in self._slots]
        flags = (row[place] % slots == slot for place, slots in self._slots.items() for slot in range(slots))
        return [*numbers, *map(float, flags)]

    def get_extra_state(self) -> dict[str, Any]:
        pickled = self._pickled or pickle.dumps(self.model)
        return {**super().get_extra_state(), "model": torch.frombuffer(bytearray(pickled), dtype=torch.uint8)}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self._model, self._pickled = None, state["model"].cpu().numpy().tobytes()


def _as_classifier(model: Any, options: Mapping[str, Any] | None) -> Any:
    try:
        from river.base import Classifier
    except ImportError:
        raise UserError('learner=river needs River: pip install "cl_lightning[river]".') from None
    if not isinstance(model, str):
        if options:
            raise UserError(
                "options are for a model that is given by its path. Put them in the model itself."
            )
        if not isinstance(model, Classifier):
            raise UserError(f"model must be a classifier of River, or the path of one; got {model!r}.")
        return model
    # A checkpoint can hold this path, so nothing outside River's public packages is imported for it.
    packages = importlib.import_module("river.api")
    known = {
        f"{name}.{cls}": found
        for name in packages.__all__
        for cls, found in vars(getattr(packages, name)).items()
        if isinstance(found, type) and issubclass(found, Classifier) and name != "base"
    }
    if (cls := known.get(model.removeprefix("river."))) is None:
        raise UserError(
            f"River has no classifier {model!r}.{suggestion(model, known)} Give its package and class, such "
            "as forest.ARFClassifier."
        )
    try:
        return cls(**(options or {}))
    except (TypeError, ValueError) as error:
        raise UserError(f"Cannot create {model}: {error}. Check learner.options.") from None
