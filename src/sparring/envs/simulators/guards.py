"""Stand-ins for a game's ways to the outside world. Reads are noted, and whatever a walk must not repeat is refused."""

from __future__ import annotations

import builtins
import functools
import io
import logging
import os
import random
import signal
import socket
import subprocess
import sys
import time
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sparring.envs.simulators.clock import CLOCKS, Reading
from sparring.envs.simulators.draws import ADVICE, Refusal
from sparring.envs.simulators.generators import refusing
from sparring.envs.simulators.inspection import is_game_code

#: A holder, the name of one of its attributes, and the stand-in for that.
Replacement = tuple[Any, str, Callable[..., Any]]

_REFUSED: dict[str, list[tuple[Any, str]]] = {
    f"it takes chance from the operating system. {ADVICE}": [(os, "urandom"), (random, "_urandom")],
    "it opens a socket, so its state cannot be copied": [(socket.socket, "__init__")],
    "it starts a process, so its state cannot be copied": [(subprocess.Popen, "__init__"), (os, "system")],
    "it signals or ends a process": [(os, "kill"), (os, "_exit"), (os, "abort"), (signal, "raise_signal")],
    "it changes files, which a walk would do for every history": [
        (os, name) for name in ("open", "mkdir", "remove", "unlink", "rename", "replace", "utime")
    ],
    "it waits for input or stops in a debugger": [(builtins, "input"), (sys, "breakpointhook"), (sys, "settrace")],
}


@dataclass
class OutsideReads:
    """What a game has been seen to read as it played, besides its own code and data."""

    #: Something that may differ the next time that the program runs, such as an environment variable.
    settings: bool = False
    #: Something that may change during a run, such as a file.
    live: bool = False


def guards(reads: OutsideReads) -> Iterator[Replacement]:
    real_open = builtins.open

    def open_to_read(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        if set(mode) & set("wax+"):
            raise Refusal(f"it writes to the file {str(file)!r}, which a walk would do for every history")
        reads.live = True
        return real_open(file, mode, *arguments, **options)

    def noting(kind: str, real: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        setattr(reads, kind, True)
        return real(*arguments, **options)

    def getpid(real: Callable[[], int]) -> int:
        reads.live |= _is_called_by_game()
        return real()

    for reason, attributes in _REFUSED.items():
        yield from ((holder, name, refusing(reason)) for holder, name in attributes)
    yield from ((builtins, "open", open_to_read), (io, "open", open_to_read))
    for name in ("stat", "listdir", "scandir"):
        yield os, name, functools.partial(noting, "live", getattr(os, name))
    yield type(os.environ), "__getitem__", functools.partial(noting, "settings", type(os.environ).__getitem__)
    yield os, "getpid", functools.partial(getpid, os.getpid)
    yield from ((time, name, functools.partial(_read_clock, getattr(time, name))) for name in CLOCKS)
    yield logging.Handler, "handle", _log


def _log(handler: logging.Handler, record: logging.LogRecord) -> None:
    """A record for the console is dropped."""
    is_kept = isinstance(handler, logging.FileHandler) or type(handler).__module__ == "logging.handlers"
    if is_kept and getattr(handler, "baseFilename", None) != os.devnull:
        raise Refusal(f"it logs to a {type(handler).__name__}, which a walk would do for every history")


def _read_clock(real: Callable[[], float]) -> Any:
    return Reading() if _is_called_by_game() else real()


def _is_called_by_game() -> bool:
    """The frames above this one are a stand-in's, that of the function that `switch` made, and the caller's."""
    return is_game_code(types.ModuleType(sys._getframe(3).f_globals.get("__name__", "")))
