"""The part of a learner that serves `trainer.validate`, `test` and `predict`."""

from typing import Any

import torch
from pytorch_lightning import LightningModule

from cl_lightning.contract import Label, as_label
from cl_lightning.runtime.seeding import LOCK


class OtherLoops(LightningModule):
    """A batch is `(x, labels)`, from a scenario or from a DataLoader."""

    classes: Any
    scores: Any
    choose: Any
    predict: Any

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._log_accuracy("validation", *batch)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._log_accuracy("test", *batch)

    def predict_step(self, batch: Any, *_: Any) -> list[Label | None]:
        has_labels = isinstance(batch, list | tuple) and not isinstance(batch[0], str)
        return self._predict_among(*batch) if has_labels else self.predict(batch)

    def _log_accuracy(self, split: str, x: Any, labels: Any, *more: Any) -> None:
        answers = self._predict_among(x, labels, *more)
        right = sum(answer == as_label(label) for answer, label in zip(answers, labels, strict=True))
        self.log(f"{split}/accuracy", right / len(answers), batch_size=len(answers), sync_dist=True)

    def _predict_among(self, x: Any, labels: Any = None, rivals: Any = None, *_: Any) -> list[Label | None]:
        """Under the paradigm "task", a scenario adds the set of labels that compete for each sample."""
        if not (isinstance(rivals, list) and any(isinstance(each, frozenset) for each in rivals)):
            return self.predict(x)
        scores, classes = self.scores(x), self.classes
        barred = [[bool(own) and label not in own for label in classes] for own in rivals]
        scores = scores.masked_fill(torch.tensor(barred, dtype=torch.bool, device=scores.device), -torch.inf)
        return [[*classes, None][column] for column in self.choose(scores).tolist()]

    # Lightning would note and restore the modes without the lock, while another thread may be predicting.

    def on_validation_model_eval(self) -> None:
        with LOCK:
            self._were_training = [module for module in self.modules() if module.training]
            self.eval()

    def on_validation_model_train(self) -> None:
        with LOCK:
            for module in vars(self).pop("_were_training"):
                module.training = True
