"""Finding everything that a game's code can reach: its objects, and the globals that its functions name."""

from __future__ import annotations

import collections
import contextlib
import functools
import io
import multiprocessing.connection
import multiprocessing.process
import operator
import socket
import sqlite3
import subprocess
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sparring.errors import NoTree

#: A game that holds more objects than this, not counting numbers and text, is not looked into.
MAX_OBJECTS = 200_000
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range})

#: The code of these packages holds no part of a game, and their objects are not entered unless they are Gym's.
_LIBRARIES = frozenset({*sys.stdlib_module_names, "numpy", "scipy", "torch", "numba", "pygame", "sparring", "ray"})
_GYMS = frozenset({"gym", "gymnasium"})
_RESOURCES: dict[Any, str] = {
    socket.socket | multiprocessing.connection.Connection: "a socket",
    subprocess.Popen | multiprocessing.process.BaseProcess: "a process",
    threading.Thread: "a thread",
    sqlite3.Connection: "a database",
}


class Place(NamedTuple):
    """Somewhere that a value is held."""

    name: str
    value: Any
    #: Puts another value there. It is None where that cannot be done, as in a tuple.
    assign: Callable[[Any], object] | None
    #: Whether it is reached through a class or a module, so that all copies of the game share it.
    is_shared: bool


def places_in(game: Any) -> list[Place]:
    """Return the places that the game reaches. Those of its own objects come first."""
    places: list[Place] = []
    visited, pending = set[int](), collections.deque([Place("self", game, None, False)])
    shared = collections.deque[Place]()
    while pending or shared:
        places.append(place := (pending or shared).popleft())
        if id(place.value) not in visited:
            visited.add(id(place.value))
            for inner in _inside(place):
                if inner.is_shared or type(inner.value) not in ATOMS:
                    (shared if inner.is_shared else pending).append(inner)
        if len(visited) > MAX_OBJECTS:
            raise NoTree(f"it holds more than {MAX_OBJECTS:,} objects")
    return places


def require_self_contained(places: list[Place]) -> None:
    """Refuse a game that is connected to something outside it, which a walk would send millions of moves to."""
    for place in places:
        held = next((name for kind, name in _RESOURCES.items() if isinstance(place.value, kind)), None)
        is_console = place.value is sys.stdout or place.value is sys.stderr
        if isinstance(place.value, io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom) and not is_console:
            held = None if place.value.closed else "an open file"
        if held:
            raise NoTree(f"it holds {held} ({place.name}), so its state cannot be copied")


def is_game_code(code: Any) -> bool:
    """Whether a class, a function or a module may be part of a game, and is not from a library that games use."""
    return _package(code) not in _LIBRARIES and _package(code) not in _GYMS


def _package(code: Any) -> str:
    name = code.__name__ if isinstance(code, types.ModuleType) else getattr(code, "__module__", None)
    return str(name).partition(".")[0]


def _inside(place: Place) -> Iterator[Place]:
    name, value, _, is_shared = place
    if isinstance(value, type):
        for cls in filter(is_game_code, value.__mro__):
            for key, item in vars(cls).items():
                if callable(item) or not (key.startswith(("__", "_abc_"))):
                    yield Place(f"{cls.__name__}.{key}", item, functools.partial(setattr, cls, key), True)
    elif isinstance(value, types.FunctionType):
        yield from _named_by(value, is_shared)
    elif isinstance(value, types.MethodType | staticmethod | classmethod | property | functools.partial):
        for key in ("__self__", "__func__", "fget", "func", "args", "keywords"):
            yield Place(name, getattr(value, key, None), None, is_shared)
    elif callable(value) and _package(type(value)) in ("functools", "numba"):
        yield Place(name, getattr(value, "__wrapped__", None), None, is_shared)
    elif not isinstance(value, types.ModuleType):
        for key, item, assign in _items(value):
            if type(item) not in ATOMS:
                yield Place(f"{name}{key}", item, assign, is_shared)
        if is_game_code(type(value)):
            yield Place(name, type(value), None, True)


def _items(value: Any) -> Iterator[tuple[str, Any, Callable[[Any], object] | None]]:
    if isinstance(value, dict):
        yield from ((f"[{k!r:.20}]", item, functools.partial(operator.setitem, value, k)) for k, item in value.items())
    elif isinstance(value, list | collections.deque):
        yield from ((f"[{k}]", item, functools.partial(operator.setitem, value, k)) for k, item in enumerate(value))
    elif isinstance(value, tuple | set | frozenset) or (isinstance(value, np.ndarray) and value.dtype == object):
        yield from (("[...]", item, None) for item in value)
    if _package(type(value)) not in {"logging", "torch", "numba", "pygame", "sparring", "ray", "threading"}:
        attributes = vars(value) if isinstance(getattr(value, "__dict__", None), dict) else {}
        yield from (
            (f".{k}", item, functools.partial(operator.setitem, attributes, k)) for k, item in attributes.items()
        )
        for key in getattr(type(value), "__slots__", ()):
            yield f".{key}", getattr(value, key, None), functools.partial(object.__setattr__, value, key)


def _named_by(function: types.FunctionType, is_shared: bool) -> Iterator[Place]:
    """Yield the variables that a function closes over, its defaults, and the globals that it names."""
    if not is_game_code(function):
        return
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            yield Place(name, cell.cell_contents, functools.partial(setattr, cell, "cell_contents"), is_shared)
    yield Place(f"a default of {function.__name__}", function.__defaults__, None, True)
    names, scopes = _names_in(function.__code__), [function.__globals__]
    for scope in scopes:
        for name in filter(scope.__contains__, names):
            value = scope[name]
            yield Place(name, value, functools.partial(operator.setitem, scope, name), True)
            is_module = isinstance(value, types.ModuleType) and is_game_code(value)
            if is_module and all(vars(value) is not known for known in scopes):
                scopes.append(vars(value))


def _names_in(code: types.CodeType) -> list[str]:
    nested = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return [*code.co_names, *(name for inner in nested for name in _names_in(inner))]
