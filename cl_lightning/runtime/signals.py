"""Signals, held back until the stream can stop between two batches."""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any


class Interrupted(SystemExit):
    """Training was stopped by a signal. Left uncaught, it ends the process with the shell's usual code."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(128 + signal_number)


class SignalLatch:
    """Notes SIGINT and SIGTERM in place of acting on them; also SIGUSR2, if a job scheduler listens to it.

    Create it before Lightning installs its handlers, so that it knows which ones are the program's own.
    """

    def __init__(self, can_stop_at_once: Callable[[], bool]) -> None:
        self.received = 0
        self._can_stop_at_once = can_stop_at_once
        self._replaced: dict[int, Any] = {}
        numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGUSR2") if hasattr(signal, name)]
        self._programs_own: dict[int, Any] = {
            number: handler for number in numbers if callable(handler := signal.getsignal(number))
        }

    def install(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in {signal.SIGINT, signal.SIGTERM, *self._programs_own}:
                self._replaced[number] = signal.signal(number, self._note)

    def remove(self) -> None:
        while self._replaced:
            number, handler = self._replaced.popitem()
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def release(self, number: int) -> None:
        """Act on a signal: hand it to the program's own handler (submitit requeues there), or else stop."""
        self.received = 0
        if number not in self._programs_own:
            raise Interrupted(number)
        self._programs_own[number](number, None)

    def _note(self, number: int, frame: FrameType | None) -> None:
        insisting = self.received == number == signal.SIGINT
        self.received = number
        if insisting or self._can_stop_at_once():
            self.release(number)
