"""Signals, held back until the stream can stop between two batches."""

import signal
import subprocess
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

STOP_SIGNALS: tuple[int, ...] = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)
)
"""Ctrl-C, and what job schedulers send before they end a job. Windows has only the first two."""


class Interrupted(SystemExit):
    """Training was stopped by a signal. Left uncaught, it ends the process with the shell's usual code."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(128 + signal_number)


class SignalLatch:
    """Notes the `STOP_SIGNALS` in place of acting on them.

    Create it before Lightning installs its handlers, so that it knows which ones are the program's own.
    """

    def __init__(self, can_stop_at_once: Callable[[], bool]) -> None:
        self._pending: list[int] = []
        self._can_stop_at_once = can_stop_at_once
        self._replaced: dict[int, Any] = {}
        self._programs_own: dict[int, Any] = {
            number: handler
            for number in STOP_SIGNALS
            if number != signal.SIGINT and callable(handler := signal.getsignal(number))
        }

    @property
    def received(self) -> int:
        """The earliest signal that is still to be acted on, or 0."""
        return self._pending[0] if self._pending else 0

    def install(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                self._replaced[number] = signal.signal(number, self._note)

    def remove(self) -> None:
        while self._replaced:
            number, handler = self._replaced.popitem()
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def release(self, number: int) -> None:
        """Act on a signal: hand it to the handler that requeues the job, if there is one, or else stop."""
        if number in self._pending:
            self._pending.remove(number)
        if not (handler := self._programs_own.get(number) or self._lightnings_requeue(number)):
            raise Interrupted(number)
        try:
            handler(number, None)
        except subprocess.CalledProcessError:
            # Slurm refuses submitit's request if it has requeued the job itself. That must not count as a
            # failed job, or the sweep would end without waiting for the next attempt.
            raise Interrupted(number) from None

    def _lightnings_requeue(self, number: int) -> Any:
        """Under Slurm, Lightning listens to SIGUSR1. It saves, so it must be called between two batches."""
        if number in (signal.SIGINT, signal.SIGTERM) or number in self._programs_own:
            return None
        return handler if callable(handler := self._replaced.get(number)) else None

    def _note(self, number: int, frame: FrameType | None) -> None:
        insisting = number == signal.SIGINT and number in self._pending
        if number not in self._pending:
            self._pending.append(number)
        if insisting or (self._can_stop_at_once() and not self._lightnings_requeue(number)):
            self.release(number)
