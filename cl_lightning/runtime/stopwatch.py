"""Training time, less the time spent on evaluation and checkpoints."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """Adds up wall time and this process's CPU time while it runs."""

    def __init__(self, seconds: float = 0.0, cpu_seconds: float = 0.0) -> None:
        self._totals = (seconds, cpu_seconds)
        self._started: tuple[float, float] | None = None

    def read(self) -> tuple[float, float]:
        """Wall seconds and CPU seconds so far."""
        if self._started is None:
            return self._totals
        wall, cpu = time.perf_counter() - self._started[0], time.process_time() - self._started[1]
        return self._totals[0] + wall, self._totals[1] + cpu

    def start(self) -> None:
        self._totals, self._started = self.read(), (time.perf_counter(), time.process_time())

    def stop(self) -> None:
        self._totals, self._started = self.read(), None

    @contextmanager
    def paused(self) -> Iterator[None]:
        running = self._started is not None
        self.stop()
        try:
            yield
        finally:
            if running:
                self.start()
