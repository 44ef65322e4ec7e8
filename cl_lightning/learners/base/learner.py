"""What every learner is: labels in, labels out, and the four methods that a method fills in."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from cl_lightning.contract import InputSpec, Label, as_inputs, as_label
from cl_lightning.data.table import as_encoded, check_extends, read_frame
from cl_lightning.errors import UserError
from cl_lightning.learners.base._other_loops import OtherLoops
from cl_lightning.learners.base._persistence import Persistent
from cl_lightning.learners.base._stream_module import StreamModule
from cl_lightning.learners.base._vocabulary import Vocabulary
from cl_lightning.memory import ReplayMemory
from cl_lightning.networks.growing import resize_buffers
from cl_lightning.networks.preprocessing import Preprocessing, build_preprocessing
from cl_lightning.runtime.console import Bar
from cl_lightning.runtime.lightning import trainer_of
from cl_lightning.runtime.seeding import LOCK, seeded
from cl_lightning.runtime.tensors import on_device, tensors_in
from cl_lightning.serving import rejection_threshold
from cl_lightning.text import check_same_text_model, encode_if_texts

_log = logging.getLogger("cl_lightning.events")
_MAX_EVENTS = 10_000
_SCORING_BATCH = 128
_Method = TypeVar("_Method", bound=Callable[..., Any])


class Step(NamedTuple):
    """A batch that has been learned, as `after_batch` receives it."""

    x: Tensor
    y: Tensor
    host_y: np.ndarray
    """`y` again, readable without waiting for the device."""
    result: Any
    """What `learn` returned."""


def _between_steps(method: _Method) -> _Method:
    """Run a method on a learner that has finished its batch, and that no other thread is using."""

    @wraps(method)
    def locked(self: "Learner", *args: Any, **kwargs: Any) -> Any:
        with LOCK:
            self.settle()
            return method(self, *args, **kwargs)

    return cast(_Method, locked)


class Learner(Persistent, StreamModule, OtherLoops):
    """A classifier that learns from a stream. Subclasses write `learn` and `forward`.

    Inside a learner, `x` is always as the data gave it (`self.preprocess(x)` makes floats of it) and `y`
    holds class indices, in order of arrival. Parameters, buffers and submodules are saved and restored,
    and buffers may change shape. Draw random numbers from torch's global generator: it is seeded anew for
    each batch, which is what makes a resumed run and every rank draw the same.

    Other threads may predict during `fit`. They wait for the step in progress, and change nothing.

    Args:
        seed: Defaults to the one given to Lightning's `seed_everything`, or else 0.
    """

    adaptive_scaling: ClassVar[bool] = False
    """Whether the scale of a table's columns may follow the stream. Otherwise it is fixed at the start."""

    def __init__(self, *, seed: int | None = None) -> None:
        super().__init__(seed)
        self.inputs: InputSpec | None = None
        """The form of the samples, as the data gave them; None before the first `fit`."""
        self.preprocess = Preprocessing()
        self.events: deque[dict[str, Any]] = deque(maxlen=_MAX_EVENTS)
        """The latest entries made by `record`."""
        self.unknown_threshold: float | None = None
        """`predict` answers None where the best score is below this."""
        self._vocabulary = Vocabulary()

    # For subclasses to write.

    def build(self, inputs: InputSpec) -> None:
        """Create whatever depends on the shape that `preprocess` returns. Runs once, also on loading."""

    def add_class(self, index: int) -> None:
        """Make room for a class, before its first batch is learned. Also runs on loading."""

    def remove_class(self, index: int) -> None:
        """Drop what is held on a class. Its index stays taken, and its column of `forward` is ignored."""

    def learn(self, x: Tensor, y: Tensor) -> Any:
        """Learn from one batch (one task, if `horizon` says so). The result goes to `after_batch`."""
        raise NotImplementedError(f"{type(self).__name__} must define learn(x, y).")

    def after_batch(self, step: Step) -> None:
        """Runs in `on_train_batch_end`, and before any checkpoint or prediction that follows the batch."""

    def forward(self, x: Tensor) -> Tensor:
        """Scores `[len(x), num_classes]`: higher is likelier, and -inf rules a class out."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(x).")

    # For users.

    @property
    def classes(self) -> list[Label]:
        """The labels seen, in order of arrival."""
        return list(self._vocabulary.index)

    @_between_steps
    def scores(self, x: Any) -> Tensor:
        """One column for each entry of `classes`; higher is likelier. Changes nothing in the learner."""
        if hasattr(x, "iloc") and x.ndim == 2 and self.inputs and "columns" in self.inputs.schema:
            x = read_frame(x, self.inputs.schema)
        x = as_inputs(encode_if_texts(x, self.inputs.schema if self.inputs else {}))
        if not self.classes or len(x) == 0:
            return torch.zeros(len(x), len(self.classes))
        self._check_batch(x)
        if self.inputs and "columns" in self.inputs.schema:
            x = as_encoded(x, self.inputs.schema)
        device = self._anchor.device
        with self._predicting():
            scores = torch.cat([self._score(part.to(device)) for part in x.split(_SCORING_BATCH)])
        if (broken := scores.isnan().any(0)).any():
            label = self.classes[int(broken.byte().argmax())]
            raise UserError(
                f"{type(self).__name__}.forward gives NaN for the label {label!r} "
                f"after step {self.steps_seen}. If training has diverged, lower the learning rate."
            )
        return scores.to(x.device)

    @_between_steps
    def predict(self, x: Any) -> list[Label | None]:
        """The user's label for each sample of a batch; None where the answer is "unknown"."""
        answers = [*self.classes, None]
        return [answers[column] for column in self.choose(self.scores(x)).tolist()]

    def choose(self, scores: Tensor) -> Tensor:
        """The winning column in each row of `scores`, or -1 for "unknown"."""
        if scores.shape[1] == 0:
            return torch.full((len(scores),), -1, device=scores.device)
        best, column = scores.max(1)
        known = best > -torch.inf
        if self.unknown_threshold is not None:
            known = known & (best >= self.unknown_threshold)
        return torch.where(known, column, -1)

    def calibrate_unknown(self, x: Any, false_rejection: float = 0.05) -> None:
        """Answer "unknown" for unfamiliar inputs, and for about this share of those like `x`.

        `x` holds samples of known classes that were not trained on. Calibrate again after more training.
        """
        if not self.classes:
            raise UserError("The learner has no labels yet. Train it before calibrating.")
        self.unknown_threshold = rejection_threshold(self.scores(x).amax(1), false_rejection)

    @_between_steps
    def rename_labels(self, names: Mapping[Label, Label]) -> None:
        """Answer each value wherever the answer was its key. All change at once, so two can swap."""
        self._vocabulary.rename({as_label(label): as_label(new) for label, new in names.items()})

    @_between_steps
    def remove_label(self, label: Label) -> None:
        """Never answer `label` again, and drop its exemplars."""
        self.remove_class(self._vocabulary.remove(as_label(label)))

    @_between_steps
    def memory_bytes(self) -> int:
        """The operational memory: weights, buffers and exemplars, all that is kept between batches."""
        state, exemplars = self.state_dict(keep_vars=True), 0
        for name, module in self.named_modules():
            if isinstance(module, ReplayMemory):
                del state[f"{name}._extra_state"]
                exemplars += module.nbytes
        return exemplars + sum(
            tensor.nbytes for tensor in set(tensors_in(state)) if tensor is not self._anchor
        )

    # For subclasses to call.

    @property
    def num_classes(self) -> int:
        """How many class indices are taken, those of removed labels included."""
        return len(self._vocabulary.labels)

    def label_of(self, index: int) -> Label | None:
        """The user's label for a class index; None if it was removed."""
        return self._vocabulary.labels[index]

    def record(self, event: str, **details: Any) -> None:
        """Log something that the method did. Details are plain types; they go into the checkpoint."""
        self.events.append({"event": event, "step": self.steps_seen, **details})
        _log.info("step %d: %s %s", self.steps_seen, event, details)

    def show_progress(
        self, activity: str, items: Iterable[Any] | None = None, *, total: int | None = None
    ) -> Bar:
        """Wrap a long loop inside `learn`, to show how far it is and the time left.

        The bar appears after a second, and only if the trainer shows progress.

        Args:
            activity: What the loop does, such as "training the generator".
            items: What to loop over. Without them, use the bar in a `with` block and call its `update()`.
            total: The number of steps, if `items` has no length.
        """
        trainer = trainer_of(self)
        shown = trainer is not None and getattr(trainer.progress_bar_callback, "is_enabled", False)
        return Bar(items, desc=activity, total=total, unit="step", delay=1, leave=False, disable=not shown)

    # How StreamModule drives the above.

    def _prepare(self, inputs: InputSpec, labels: Sequence[Label] | None) -> None:
        if self.inputs is None:
            self._build(inputs)
        elif (inputs.shape, inputs.dtype) != (self.inputs.shape, self.inputs.dtype):
            raise UserError(
                f"The learner knows {self.inputs.dtype} inputs of shape {list(self.inputs.shape)}, "
                f"and these are {inputs.dtype} of shape {list(inputs.shape)}. "
                "Bring them into the same form, or start a new learner."
            )
        elif ("columns" in inputs.schema) != ("columns" in self.inputs.schema):
            raise UserError(
                "The learner and these data do not both come from a table with named columns. "
                "Keep to one kind of scenario, or start a new learner."
            )
        else:
            check_same_text_model(self.inputs.schema, inputs.schema)
            check_extends(self.inputs.schema, inputs.schema)
        self.inputs = inputs

    def _learn_batch(self, x: Tensor, labels: list[Label]) -> Step:
        vocabulary = self._vocabulary
        if not vocabulary.index.keys() >= set(labels):
            for label in vocabulary.unknown(labels):
                self._add_class(vocabulary.add(label))
        host_y = np.fromiter(map(vocabulary.index.__getitem__, labels), np.int64, len(labels))
        y = on_device(host_y, x.device)
        self.preprocess.observe(x)
        return Step(x, y, host_y, self.learn(x, y))

    def _finish_batch(self, step: Step) -> None:
        self.after_batch(step)

    def _build(self, inputs: InputSpec) -> None:
        self.inputs = inputs
        with seeded(self.seed, "build"):
            self.build(self._build_preprocessing(inputs))
        self._adopt_new_state()

    def _build_preprocessing(self, inputs: InputSpec) -> InputSpec:
        self.preprocess = build_preprocessing(inputs, self.adaptive_scaling)
        return self.preprocess.output_spec(inputs)

    def _encode(self, x: Tensor) -> Tensor:
        """From the data's inputs to those of `learn` and `forward`."""
        return x

    def _score(self, x: Tensor) -> Tensor:
        scores = self(self._encode(x))
        if scores.ndim != 2 or scores.shape[0] != x.shape[0] or scores.shape[1] < self.num_classes:
            raise UserError(
                f"{type(self).__name__}.forward gives shape {list(scores.shape)}. It must give a row for "
                f"each sample and a column for each class, here {[len(x), self.num_classes]}."
            )
        return scores[:, list(self._vocabulary.index.values())]

    def _add_class(self, index: int) -> None:
        with seeded(self.seed, "class", index):
            self.add_class(index)
        self._adopt_new_state()

    @contextmanager
    def _predicting(self) -> Iterator[None]:
        device = self._anchor.device
        with (
            seeded(self.seed, "predict", device=device),
            torch.inference_mode(False),  # a learner may keep what it works out, and use it in training
            torch.no_grad(),
            torch.autocast(device.type, enabled=False),
        ):
            modes = {module: module.training for module in self.modules()}
            self.eval()
            try:
                yield
            finally:
                for module, training in modes.items():
                    module.training = training

    def _check_batch(self, x: Tensor) -> None:
        assert self.inputs is not None
        if tuple(x.shape[1:]) != self.inputs.shape:
            raise UserError(
                f"Expected a batch of samples of shape {list(self.inputs.shape)}, and got shape "
                f"{list(x.shape)}. For a single sample, pass [x]."
            )
        if self.inputs.dtype == "uint8" and x.dtype != torch.uint8 and x.max() > 1:
            raise UserError("The learner was trained on uint8 inputs. Pass uint8, or floats in [0, 1].")
        if self.inputs.dtype == "float" and x.dtype == torch.uint8:
            raise UserError("The learner was trained on floats. Convert these uint8 inputs in the same way.")
        may_be_missing = "columns" in self.inputs.schema
        if x.is_floating_point() and (x.isinf() if may_be_missing else ~x.isfinite()).any():
            raise UserError("The inputs hold NaN or infinite values. Remove or fill them first.")

    # State beyond parameters and buffers. A subclass with more extends both methods.

    def get_extra_state(self) -> dict[str, Any]:
        inputs = self.inputs
        return {
            "inputs": inputs
            and {"shape": list(inputs.shape), "dtype": inputs.dtype, "schema": inputs.schema},
            "labels": list(self._vocabulary.labels),
            "seen": {"steps": self.steps_seen, "samples": self.samples_seen, "tasks": self.tasks_seen},
            "events": list(self.events),
            "unknown_threshold": self.unknown_threshold,
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.steps_seen, self.samples_seen, self.tasks_seen = (
            state["seen"][name] for name in ("steps", "samples", "tasks")
        )
        self.events = deque(state["events"], maxlen=_MAX_EVENTS)
        self.unknown_threshold = state["unknown_threshold"]

    def _grow_to(self, state: Mapping[str, Any]) -> None:
        """Take on the structure of a saved learner, so that its tensors have somewhere to go."""
        if saved := state["inputs"]:
            inputs = InputSpec(tuple(saved["shape"]), saved["dtype"], saved["schema"])
            if self.inputs is None:
                self._build(inputs)
            self.inputs = inputs
        for index in range(self.num_classes, len(state["labels"])):
            self._add_class(self._vocabulary.add(f"class {index}"))
        self._vocabulary = Vocabulary(state["labels"])

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any) -> None:
        if (state := state_dict.get(f"{prefix}_extra_state")) is not None:
            self._grow_to(state)
        resize_buffers(self, state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
