"""Putting the stand-in generators wherever a game may find a generator, and guarding its other ways to chance."""

from __future__ import annotations

import builtins
import contextlib
import io
import os
import random
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sparring.envs.simulators.draws import Refusal
from sparring.envs.simulators.generators import STAND_INS, refusing, require_unseeded, stand_in_for, switch
from sparring.envs.simulators.inspection import Place
from sparring.errors import NoTree

ADVICE = "Draw only from a NumPy or `random` generator, with integers, choice, shuffle or random() < p"


@contextlib.contextmanager
def intercepting(places: Sequence[Place], on_read: Callable[[], object] = bool) -> Iterator[None]:
    """Within the block, a game with these `places` asks the `Draws` in force for its chance, or raises `NoTree`.

    `on_read` is called whenever the game opens a file to read. What the game prints is dropped.
    """
    torch = sys.modules.get("torch")
    torch_state = torch and torch.get_rng_state()
    with contextlib.ExitStack() as undo:
        replaced = {}
        for holder, name, stand_in in _replacements(on_read):
            replaced[id(original := getattr(holder, name))] = stand_in
            undo.callback(setattr, holder, name, original)
            setattr(holder, name, stand_in)
        for _, value, assign, _ in places:
            if assign and (stand_in := replaced.get(id(value)) or _stand_in_at(value)):
                undo.callback(assign, value)
                assign(stand_in)
        undo.enter_context(contextlib.redirect_stdout(undo.enter_context(open(os.devnull, "w"))))  # noqa: PTH123
        try:
            yield
        except Refusal as refusal:
            raise NoTree(str(refusal)) from None
    if torch and not torch.equal(torch_state, torch.get_rng_state()):
        raise NoTree(f"it draws from torch's generator. {ADVICE}")


def _stand_in_at(value: Any) -> Any:
    """Return the stand-in for a generator or for a method of one, or None."""
    if isinstance(value, random.SystemRandom):
        return None
    if callable(value) and (owner := stand_in_for(getattr(value, "__self__", None))):
        return getattr(owner, value.__name__)
    return stand_in_for(value)


def _replacements(on_read: Callable[[], object]) -> Iterator[tuple[Any, str, Any]]:
    """Yield the attributes of the libraries to replace, as (holder, name, replacement)."""
    for holder, name, stand_in in [*_generators(), *_guards(on_read)]:
        yield holder, name, switch(getattr(holder, name), stand_in)
    yield np.random, "RandomState", type(STAND_INS[np.random.RandomState])
    yield random, "Random", type(STAND_INS[random.Random])


def _generators() -> Iterator[tuple[Any, str, Callable[..., Any]]]:
    for module, kind in ((random, random.Random), (np.random, np.random.RandomState)):
        for name in module.__all__:
            if callable(method := getattr(STAND_INS[kind], name, None)):
                yield module, name, method

    def default_rng(seed: Any = None) -> Any:
        require_unseeded(None if stand_in_for(seed) else seed)
        return STAND_INS[np.random.Generator]

    yield np.random, "default_rng", default_rng
    for seeding in filter(None, map(sys.modules.get, ("gymnasium.utils.seeding", "gym.utils.seeding"))):
        yield seeding, "np_random", lambda seed=None: (default_rng(seed), 0)


def _guards(on_read: Callable[[], object]) -> Iterator[tuple[Any, str, Callable[..., Any]]]:
    real_open = builtins.open

    def open_to_read(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        if set(mode) & set("wax+"):
            raise Refusal(f"it writes to the file {str(file)!r}, which a walk would do for every history")
        on_read()
        return real_open(file, mode, *arguments, **options)

    entropy = refusing(f"it takes chance from the operating system. {ADVICE}")
    yield from ((os, "urandom", entropy), (random, "_urandom", entropy))
    yield from ((builtins, "open", open_to_read), (io, "open", open_to_read))
    yield socket.socket, "__init__", refusing("it opens a socket, so its state cannot be copied")
    process = refusing("it starts a process, so its state cannot be copied")
    yield from ((subprocess.Popen, "__init__", process), (os, "system", process))
