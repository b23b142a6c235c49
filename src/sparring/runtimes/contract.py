"""The Runtime contract. A runtime places workers, carries calls, and notices deaths. It knows no RL."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from sparring import options

#: Says whether work should be wound up as soon as it can be.
Hurry = Callable[[], bool]


class Call(NamedTuple):
    worker: int
    method: str
    arguments: tuple[Any, ...] = ()


class Runtime(ABC):
    Options: ClassVar[type[options.Options]]
    #: Whether the user's code runs in this process, where a debugger may want the terminal.
    in_process: ClassVar[bool] = False
    #: How many workers can usefully run at once.
    capacity: int

    def __init__(self, options: Any, hurry: Hurry, notify: Callable[[str], None], quiet: bool = False) -> None:
        """Workers hear when `hurry` turns true. `notify` is told of long waits. `quiet` drops workers' prints."""
        self.options, self.hurry, self.notify, self.quiet = options, hurry, notify, quiet

    @abstractmethod
    def spawn(self, factory: Callable[..., Any], *arguments: Any) -> int:
        """Start a worker that holds `factory(hurry, *arguments)`, an object with a `close`. Returns its number."""

    @abstractmethod
    def submit(self, calls: Sequence[Call]) -> Callable[[], list[Any]]:
        """Start the calls. The function returned waits for them, and gives their results in order.

        One worker's calls run in order. An error in a worker is raised by the wait, once.
        """

    @abstractmethod
    def close(self) -> None:
        """Close every worker's object, and end the workers."""
