"""Everything in one process."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from sparring import options
from sparring.options import option
from sparring.runtimes.contract import Call, Hurry, Runtime


class Inline(Runtime):
    """Run everything in this process, where a breakpoint in your environment just works."""

    class Options(options.Options):
        workers: int | None = option(None, "Accepted so that only the name need change. There is always one.", ge=1)

    in_process = True
    capacity = 1

    def __init__(self, options: Options, hurry: Hurry, notify: Callable[[str], None], quiet: bool = False) -> None:
        super().__init__(options, hurry, notify, quiet)
        self._objects: list[Any] = []
        self._closing = contextlib.ExitStack()

    def spawn(self, factory: Callable[..., Any], *arguments: Any) -> int:
        self._objects.append(factory(self.hurry, *arguments))
        self._closing.callback(self._objects[-1].close)
        return len(self._objects) - 1

    def submit(self, calls: Sequence[Call]) -> Callable[[], list[Any]]:
        return lambda: [getattr(self._objects[call.worker], call.method)(*call.arguments) for call in calls]

    def close(self) -> None:
        self._closing.close()
        self._objects.clear()
