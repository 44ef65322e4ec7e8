"""The ledger on a stream: each batch is one update."""

import json
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_lightning.contract import InputSpec
from cl_lightning.errors import UserError, check_choice, check_count
from cl_lightning.learners.base import Learner
from cl_lightning.learners.ledger._columns import build_columns
from cl_lightning.ledger import Ledger
from cl_lightning.ledger.scorer import Scorer
from cl_lightning.networks.features import FeatureSpec


class LedgerLearner(Learner):
    """Ridge regression on random features of stored samples, which relabels those whose label was revised.

    It needs no gradients and no task boundaries. The samples are stored and solved for on the CPU. The
    feature map and the predictions run on the learner's device. To edit samples by id, use `Classifier`.

    Args:
        features: The fixed features that are stored; see `build_features`. "auto" is edges for grey images,
            whitened patches for colour images, a pretrained backbone for a folder of photos, and otherwise
            the inputs themselves.
        revisions: What happens to stored samples that lie where later ones carry another label. "apply"
            relabels them and logs an "uncover" event, and "propose" only logs "revision_proposed". "auto"
            applies on decisive evidence and otherwise proposes, and "off" does not look.
        memory_size: The most samples to store, shared evenly among the labels. None keeps all, and refuses a
            stream of more than 2,000,000.
    """

    trains_in_torch = False

    def __init__(
        self,
        *,
        features: FeatureSpec = "auto",
        revisions: str = "auto",
        memory_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.revisions = check_choice("revisions", "off" if revisions is False else revisions, Ledger.MODES)
        self.memory_size = None if memory_size is None else check_count("memory_size", memory_size)
        self._ledger = Ledger(self.revisions, self.memory_size, stream=True)
        # Modules in tuples are not registered, and stay out of the checkpoint.
        self._feature_spec = (features,)
        self._scorer: tuple[Scorer] | None = None
        self._final_weights: np.ndarray | None = None

    def build(self, inputs: InputSpec) -> None:
        assert self.inputs is not None
        self.encoder = build_columns(*self._feature_spec, self.inputs)
        self._ledger.seed = self.seed

    def remove_class(self, index: int) -> None:
        if ids := self._ledger.ids_of(index):
            self._ledger.forget(ids)
        self._solve_afresh()

    def learn(self, x: Tensor, y: Tensor) -> None:
        self._scorer = self._final_weights = None
        if self.first_pass:
            self.encoder.observe(x, first=self.steps_seen == 1)
            rows = self.encoder.rows(x)
            if "columns" not in (self.inputs.schema if self.inputs else {}) and any(
                np.isnan(part).any() for part in (*rows.vectors, rows.numbers)
            ):
                raise UserError(
                    f"The samples of step {self.steps_seen} give features that are NaN. "
                    "Remove or fill such values in the inputs."
                )
            update = self._ledger.learn(rows, y.tolist())
            for number in update.revisions:
                self._record_revision(number, update.number)
        if self.last_batch:
            self._solve_afresh()

    def forward(self, x: Tensor) -> Tensor:
        if not len(self._ledger):
            return torch.full((x.shape[0], self.num_classes), -torch.inf, device=x.device)
        if self._scorer is None:
            self._scorer = (self._build_scorer(),)
        return self._scorer[0](*self.encoder.columns(x))

    def _build_preprocessing(self, inputs: InputSpec) -> InputSpec:
        return inputs  # the encoder has its own

    def _record_revision(self, number: int, update: int) -> None:
        revision = self._ledger.found_revisions()[number - 1]
        event = {"applied": "uncover", "proposed": "revision_proposed"}.get(revision.status)
        self.record(
            event if event and revision.update == update else "revision_refined",
            revision=number,
            old_label=self.label_of(revision.old_label),
            new_label=self.label_of(revision.new_label),
            exemplars=len(revision.ids),
        )

    def _solve_afresh(self) -> None:
        """So that a stream's result is the same bit for bit, whenever predictions were made on the way."""
        self._ledger.discard_solution()
        self._scorer, self._final_weights = None, self._weights()

    def _weights(self) -> np.ndarray:
        """A column for each class index. A class with no stored sample has a bias of minus infinity."""
        classes, solved = self._ledger.solution()
        weights = np.zeros((len(solved), self.num_classes))
        weights[-1:] = -np.inf
        weights[:, classes] = solved
        return weights

    def _build_scorer(self) -> Scorer:
        settings = self._ledger.settings
        assert settings is not None
        scorer = Scorer((settings, self._weights() if self._final_weights is None else self._final_weights))
        # In a scenario's rows, a category is a code already.
        scorer.slot_codes = torch.tensor(
            [float(code) for known in settings.inputs.vocabularies for code in known]
        )
        return scorer.to(self._anchor.device, self._anchor.dtype)

    def get_extra_state(self) -> dict[str, Any]:
        meta, arrays = self._ledger.state(solved=False)
        # As bytes, which no change of device or precision converts: MPS has no float64.
        saved = {name: _packed(array) for name, array in arrays.items()}
        weights = None if self._final_weights is None else _packed(self._final_weights)
        return {**super().get_extra_state(), "ledger": json.dumps(meta), "arrays": saved, "weights": weights}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        arrays = {name: _unpacked(*packed) for name, packed in state["arrays"].items()}
        self._ledger = Ledger.from_state(json.loads(state["ledger"]), arrays)
        self._ledger.revisions, self._ledger.memory_size = self.revisions, self.memory_size
        self._ledger.stream = True
        self._scorer, self._final_weights = None, state["weights"] and _unpacked(*state["weights"])

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        self._scorer = None  # it would stay behind on the old device
        return super()._apply(*args, **kwargs)


def _packed(array: np.ndarray) -> tuple[Tensor, str, list[int]]:
    data = torch.from_numpy(array.ravel().view(np.uint8)) if array.size else torch.empty(0, dtype=torch.uint8)
    return data, array.dtype.str, list(array.shape)


def _unpacked(data: Tensor, dtype: str, shape: list[int]) -> np.ndarray:
    return np.ndarray(shape, dtype, data.cpu().numpy() if len(data) else None)
