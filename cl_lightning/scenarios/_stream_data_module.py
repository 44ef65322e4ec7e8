"""The part of a scenario that talks to Lightning: one `fit` is one pass, from a position that it owns."""

from typing import Any

import torch
from pytorch_lightning import LightningDataModule

from cl_lightning._arguments import describe_changes
from cl_lightning.contract import Batch, Position
from cl_lightning.errors import UserError
from cl_lightning.runtime.adapter import StreamAdapter
from cl_lightning.runtime.ranks import check_ranks_agree
from cl_lightning.scenarios._stream import Stream


class StreamDataModule(LightningDataModule):
    def __init__(self) -> None:
        super().__init__()
        self.position = Position()
        """Where the stream stands, counting the batch that is being learned."""
        self._stream: Stream | None = None

    @property
    def trainer(self) -> Any:  # type: ignore[override]
        return self._attached_trainer

    @trainer.setter
    def trainer(self, trainer: Any) -> None:
        # No hook comes before Lightning refuses clipping, or warns that it will run 1000 epochs.
        self._attached_trainer = trainer
        if trainer is not None:
            StreamAdapter.attach(trainer)

    def setup(self, stage: str | None = None) -> None:
        if stage in ("fit", None):
            self._rewind()
        if stage == "fit" and self.trainer is not None and self.trainer.world_size > 1:
            check_ranks_agree({"scenario": self._identity()})

    def train_dataloader(self) -> Stream:
        self._stream = self._make_stream()
        if self.trainer is not None:
            self.trainer.should_stop = self.position.finished
        return self._stream

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if self.trainer.training:
            self._advance(batch)
        # Labels stay on the host, where the learner looks them up.
        return batch[0].to(device, non_blocking=device.type == "cuda"), *batch[1:]

    def stream_state(self) -> dict[str, Any]:
        """The scenario's part of a checkpoint."""
        position = self.position._asdict()
        del position["first_pass"], position["last_new"]  # they describe only the batch that has been learned
        return {"position": position, "identity": self._identity()}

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

    def _rewind(self) -> None:
        self.position = Position()

    def _advance(self, batch: Batch) -> None:
        assert self._stream is not None
        self.position = self._stream.upcoming.popleft()
        if self.position.finished:
            self.trainer.should_stop = True

    def _make_stream(self) -> Stream:
        raise NotImplementedError

    def _identity(self) -> dict[str, Any]:
        """The settings that shape the stream, and under "data" a checksum."""
        raise NotImplementedError
