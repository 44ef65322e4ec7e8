"""The part of a scenario that talks to Lightning: one `fit` is one pass, from a position that it owns."""

import warnings
from typing import Any

import torch
from pytorch_lightning import LightningDataModule

from cl_lightning._arguments import describe_changes
from cl_lightning.contract import Batch, Position
from cl_lightning.errors import UserError
from cl_lightning.runtime.ranks import check_ranks_agree
from cl_lightning.scenarios._stream import SizedStream, Stream


class StreamDataModule(LightningDataModule):
    def __init__(self) -> None:
        super().__init__()
        self.position = Position()
        """Where the stream stands, counting the batch that is being learned."""
        self._stream: Stream | None = None

    @property
    def trainer(self) -> Any:  # type: ignore[override]
        return self._trainer

    @trainer.setter
    def trainer(self, trainer: Any) -> None:
        # The stream ends the fit. No hook comes early enough to stop the warning about 1000 epochs.
        self._trainer = trainer
        if trainer is not None:
            trainer.fit_loop.max_epochs = -1

    def setup(self, stage: str | None = None) -> None:
        self.position = Position()
        trainer = self.trainer
        if trainer is None or stage != "fit":
            return
        unlimited = trainer.limit_train_batches == 1 and isinstance(trainer.limit_train_batches, float)
        if not (unlimited or trainer.fast_dev_run):
            raise UserError("limit_train_batches cannot shorten a stream. Use max_steps or samples_per_task.")
        if trainer.min_steps:
            raise UserError("A stream is learned once, so min_steps cannot be met. Leave it out.")
        # Lightning 2.6 trips a deprecation in torch with any data at all; the user cannot help it.
        warnings.filterwarnings("ignore", message=r"`isinstance\(treespec, LeafSpec\)` is deprecated")
        trainer.should_stop = False
        trainer.fit_loop.min_epochs = 0
        if trainer.world_size > 1:
            check_ranks_agree({"scenario": self._identity()})

    def train_dataloader(self) -> Stream:
        self._stream = self._make_stream()
        trainer = self.trainer
        if trainer is not None:
            trainer.should_stop = self.position.finished
            if isinstance(self._stream, SizedStream):  # Lightning warns of a stream shorter than this
                trainer.log_every_n_steps = min(trainer.log_every_n_steps, len(self._stream))
        return self._stream

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        assert self._stream is not None
        self.position = self._stream.upcoming.popleft()
        if self.position.finished:
            self.trainer.should_stop = True
        # Labels stay on the host, where the learner looks them up.
        return batch[0].to(device, non_blocking=device.type == "cuda"), batch[1]

    def stream_state(self) -> dict[str, Any]:
        """The scenario's part of a checkpoint."""
        return {"position": self.position._asdict(), "identity": self._identity()}

    def load_stream_state(self, state: dict[str, Any]) -> None:
        """Move to a saved position, if it is a position in this very stream."""
        before, now = dict(state["identity"]), self._identity()
        same_data = before.pop("data") == now.pop("data")
        if (changes := describe_changes(before, now)) or not same_data:
            raise UserError(
                f"The checkpoint comes from another stream: {changes or 'the data or their order differ'}. "
                "Use the same data and settings, or carry on in a new run with init_from "
                "(in Python, load_from_checkpoint and then fit)."
            )
        self.position = Position(**state["position"])

    def _make_stream(self) -> Stream:
        raise NotImplementedError

    def _identity(self) -> dict[str, Any]:
        """The settings that shape the stream, and under "data" a checksum."""
        raise NotImplementedError
