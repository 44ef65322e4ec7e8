"""`Scenario.from_iterable`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from cl_lightning.contract import Batch, InputSpec, Label, Position
from cl_lightning.data.datasets import DatasetInputs, SampleChecker
from cl_lightning.data.source import Samples, Source, tensor_checksum
from cl_lightning.errors import UserError
from cl_lightning.runtime.seeding import seeded, unlocked
from cl_lightning.scenarios._stream import Stream
from cl_lightning.scenarios._texts import Texts
from cl_lightning.scenarios.task import Task, TaskPlan

if TYPE_CHECKING:
    from cl_lightning.scenarios.base import Scenario as _Mixin
else:
    _Mixin = object  # base.py imports this module, and mixes its class into Scenario

_END = object()


class FromIterable(_Mixin):
    """One task of unknown length. Its source holds only the test set, with a subclass for each label."""

    def __init__(
        self, samples: Iterable[Any], test: Sequence[Any] | None, *, batch_size: int, text_model: Any = "auto"
    ) -> None:
        super().__init__(batch_size=batch_size, paradigm="data")
        self._samples, self._test = samples, test
        self._one_shot = isinstance(samples, Iterator)
        self._check, self._texts = SampleChecker(), Texts(text_model)
        self._labels_seen: dict[Label, None] = {}
        self._used_checksum = 0

    @property
    def tasks(self) -> list[Task]:
        raise UserError("A stream from an iterable has no task list. Use Scenario.from_tasks for one.")

    def load_source(self) -> Source:
        x, first_label = self._peek()
        tests = {} if self._test is None else {"The test set": self._texts.in_dataset(self._test)}
        test = DatasetInputs(tests, self._check, self.seed)
        tested = list(chain.from_iterable(test.labels))
        self._subclass_of = {
            label: index for index, label in enumerate(dict.fromkeys([first_label, *tested]))
        }
        test_samples = (
            Samples(test, np.array([self._subclass_of[label] for label in tested])) if tested else None
        )
        return Source(
            Samples(x[None], np.zeros(1, np.int64)), test_samples, list(map(str, self._subclass_of))
        )

    def plan_tasks(self, source: Source) -> list[TaskPlan]:
        return [TaskPlan({index: label for label, index in self._subclass_of.items()})]

    def sizes(self) -> tuple[int, int]:
        return self.batch_size, self.batch_size  # the stream's length is unknown

    def subclasses_seen(self) -> set[int]:
        return {index for index, label in self.curriculum.final_labels.items() if label in self._labels_seen}

    def _rewind(self) -> None:
        super()._rewind()
        self._labels_seen, self._used_checksum = {}, 0
        if self._one_shot:
            self._peek()

    def _advance(self, batch: Batch) -> None:
        self._note(batch)
        super()._advance(batch)

    def stream_state(self) -> dict[str, Any]:
        return {**super().stream_state(), "used_checksum": self._used_checksum}

    def load_stream_state(self, state: dict[str, Any]) -> None:
        if self._one_shot:
            raise UserError(
                "A one-shot iterable, such as a generator, cannot be wound back to the checkpoint. Carry on "
                "with its remaining samples through init_from (in Python, load_from_checkpoint and then fit)."
            )
        super().load_stream_state(state)
        for batch, _ in islice(self._all_batches(), self.position.steps):
            self._note(batch)
        if self._used_checksum != state["used_checksum"]:
            raise UserError(
                "The iterable gives other samples than those before the checkpoint, so it cannot be resumed. "
                "Carry on through init_from (in Python, load_from_checkpoint and then fit)."
            )

    def _note(self, batch: Batch) -> None:
        self._labels_seen.update(dict.fromkeys(batch[1]))  # type: ignore[arg-type]
        labels = torch.tensor(list(repr(batch[1]).encode()), dtype=torch.uint8)
        self._used_checksum = tensor_checksum(labels, tensor_checksum(batch[0].float(), self._used_checksum))

    def _peek(self) -> tuple[torch.Tensor, Label]:
        with seeded(self.seed, "read", 0), unlocked():
            iterator = iter(self._samples)
            if (first := next(iterator, _END)) is _END:
                raise UserError(
                    "The iterable has no samples. If it is a generator that was used, make a new one."
                )
        if self._one_shot:
            self._samples = chain([first], iterator)
        self._texts.keep_to(self.demand.inputs)
        return self._check(self._texts.encode([first])[0], "Sample 0")

    def _describe(self) -> tuple[InputSpec, None]:
        return InputSpec.of(
            self.curriculum.source.train.read(np.zeros(1, np.int64)), self._texts.schema
        ), None

    def _make_stream(self) -> Stream:
        return Stream(lambda: islice(self._all_batches(), self.position.steps, None))

    def _all_batches(self) -> Iterator[tuple[Batch, Position]]:
        with seeded(self.seed, "read", 0), unlocked():
            iterator = iter(self._samples)
            ahead = list(islice(iterator, 1))  # one sample ahead, to know which batch is the last
        steps = count = 0
        while ahead:
            steps += 1
            with seeded(self.seed, "read", steps), unlocked():
                ahead += islice(iterator, self.batch_size)
            samples, ahead = self._texts.encode(ahead[: self.batch_size]), ahead[self.batch_size :]
            checked = [self._check(sample, f"Sample {count + row}") for row, sample in enumerate(samples)]
            count += len(samples)
            batch = torch.stack([x for x, _ in checked]), [label for _, label in checked]
            yield (
                batch,
                Position(steps, count, 0, count, steps == 1, not ahead, not ahead, last_new=not ahead),
            )
