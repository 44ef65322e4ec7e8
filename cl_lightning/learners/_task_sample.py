"""For methods that look at a task's data once it has ended."""

from torch import Tensor

from cl_lightning.learners.base import Learner, Step
from cl_lightning.memory import ReservoirMemory
from cl_lightning.runtime.seeding import derive_seed


class TaskSampling(Learner):
    """A mixin that holds a uniform sample of the running task, which is saved and counted as memory.

    Call `keep_task_sample` in the constructor, and `take_task_sample` in `on_task_end`.
    """

    needs_task_boundaries = True

    def keep_task_sample(self, size: int) -> None:
        """Hold up to `size` samples, starting from none."""
        self.task_sample = ReservoirMemory(size, derive_seed(self.seed, "task sample", self.steps_seen))

    def take_task_sample(self) -> tuple[Tensor, Tensor]:
        """The inputs and classes sampled since the last call. The learner then no longer holds them."""
        held = self.task_sample
        self.keep_task_sample(held.capacity)
        return held.get(held.slots())

    def remove_class(self, index: int) -> None:
        super().remove_class(index)
        self.task_sample.remove_class(index)

    def _finish_batch(self, step: Step) -> None:
        if self.first_pass:
            self.task_sample.add(step.x, step.host_y)
        super()._finish_batch(step)
