"""Ctrl-C and SIGTERM ask a run to save and stop. A second Ctrl-C stops it at once."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

#: Tools such as `make` and `timeout` pass on a Ctrl-C that the terminal has already delivered.
_ECHO_SECONDS = 0.5


class Signals:
    def __init__(self, also: Callable[[], bool] = bool) -> None:
        self._also = also
        self.received: int | None = None
        self._when = 0.0

    def hurry(self) -> bool:
        return self.received is not None or self._also()

    @contextlib.contextmanager
    def caught(self, *numbers: int) -> Iterator[None]:
        """Catch these signals; by default, both."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = {
            number: signal.signal(number, self._handle) for number in numbers or (signal.SIGINT, signal.SIGTERM)
        }
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def exception(self) -> BaseException:
        """What the signal would have done, had it not been caught."""
        return KeyboardInterrupt() if self.received == signal.SIGINT else SystemExit(128 + signal.SIGTERM)

    def _handle(self, number: int, _frame: Any) -> None:
        if self.received is None:
            self.received, self._when = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._when > _ECHO_SECONDS:
            raise KeyboardInterrupt
