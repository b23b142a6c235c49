"""Checking that the Python code which a module runs can do nothing but call torch, and so does the same every time.

One run shows only one path through the code. So each of the user's functions that runs is also read, whole. It may
assign only to its own variables, and may name only constants, torch, modules and other such functions. That leaves it
no counter, generator or clock to branch on.
"""

from __future__ import annotations

import contextlib
import dis
import inspect
import sys
from collections.abc import Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any

from torch import Tensor, nn

_TRUSTED = ("torch.", "sparring.policies.nets.")
#: These run on behalf of the tracer.
_OUR_HELPERS = ("contextlib.", "collections.", "namedtuple_")
_BUILTINS = (enumerate, isinstance, len, list, range, reversed, super, tuple, zip)
_EFFECTS = tuple(f"{verb}_{place}" for verb in ("STORE", "DELETE") for place in ("ATTR", "GLOBAL", "SUBSCR", "SLICE"))


@contextlib.contextmanager
def watching(module: nn.Module) -> Iterator[list[str]]:
    """Yield a list, which gains the name of each function that runs in this block and may keep or read a state."""
    doubtful: list[str] = []

    def on_call(frame: FrameType, _event: str, _argument: Any) -> None:
        is_trusted = f"{frame.f_globals.get('__name__')}.".startswith((*_TRUSTED, *_OUR_HELPERS))
        if not is_trusted and not _is_stateless(frame, module):
            doubtful.append(frame.f_code.co_name)

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield doubtful
    finally:
        sys.settrace(previous)


def _is_stateless(frame: FrameType, module: nn.Module) -> bool:
    code, instructions = frame.f_code, list(dis.get_instructions(frame.f_code))
    for instruction in instructions:
        sets_outer = instruction.opname == "STORE_DEREF" and instruction.argval in code.co_freevars
        if sets_outer or instruction.opname in (*_EFFECTS, "IMPORT_NAME"):
            return False
    scope = frame.f_builtins | frame.f_globals
    named = [scope.get(instruction.argval) for instruction in instructions if instruction.opname == "LOAD_GLOBAL"]
    # Other code may change a global number, which matters only to a branch.
    if any("_IF_" in instruction.opname for instruction in instructions) and not all(map(_is_code, named)):
        return False
    attributes = [inspect.getattr_static(part, name, None) for part in module.modules() for name in code.co_names]
    return all(map(_is_inert, [*named, *frame.f_locals.values(), *attributes]))


def _is_code(value: Any) -> bool:
    """Whether it is part of torch, a harmless built-in, or Python code, which will be read if it runs."""
    if isinstance(value, FunctionType | property | nn.Module) or any(value is builtin for builtin in _BUILTINS):
        return True
    defined_in = getattr(value, "__module__", "") if callable(value) else ""
    home = value.__name__ if isinstance(value, ModuleType) else defined_in
    return f"{home}.".startswith(_TRUSTED) or (isinstance(value, type) and issubclass(value, nn.Module))


def _is_inert(value: Any) -> bool:
    """A tensor counts, since each use of one is a call of torch."""
    if isinstance(value, tuple):
        return all(map(_is_inert, value))
    return value is None or isinstance(value, int | float | str | Tensor) or _is_code(value)
