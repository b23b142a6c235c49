"""Saving the state of a game's objects, and putting it back into the same objects.

It is several times as fast as `copy.deepcopy`, and it is right where that is not: for an environment that pickles only
its constructor's arguments, for arrays that are views of each other, and for functions that close over `self`.
"""

from __future__ import annotations

import enum
import hashlib
import io
import marshal
import pickle
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparring.envs.simulators.generators import stand_in_for
from sparring.envs.simulators.inspection import ATOMS, Place, is_game_code

_CODE = type, types.ModuleType, types.BuiltinFunctionType, enum.Enum, np.dtype
_PLAIN = ATOMS | {dict, list, tuple, set, np.ndarray}


class Uncopyable(Exception):
    """The game holds something whose state cannot be saved."""


class Copier:
    def __init__(self, holders: Sequence[Any], constants: Sequence[Any]) -> None:
        """The attributes of the `holders` are the state. They and the `constants` are referred to, and never copied."""
        self._holders, self._shared = holders, [*holders, *constants]
        self._numbers: dict[Any, int] = {id(value): number for number, value in enumerate(self._shared)}

    def save(self, holders: Sequence[Any] = ()) -> bytes:
        """Other `holders` may stand in for its own, one for one."""
        try:
            return self._dump([vars(holder) for holder in holders or self._holders], _Pickler)
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            raise Uncopyable from error

    def restore(self, saved: bytes) -> None:
        unpickler = pickle.Unpickler(io.BytesIO(saved))
        unpickler.persistent_load = self._shared.__getitem__  # type: ignore[method-assign]
        for holder, attributes in zip(self._holders, unpickler.load(), strict=True):
            object.__setattr__(holder, "__dict__", attributes)

    def fingerprint(self, value: Any) -> bytes:
        """Return bytes that are equal for equal values. Whatever cannot be pickled counts only by its type."""
        return self._dump(value, _LenientPickler)

    def _dump(self, value: Any, kind: Callable[..., pickle.Pickler]) -> bytes:
        pickler = kind(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.persistent_id = self._number_of  # type: ignore[method-assign]
        pickler.dump(value)
        return file.getvalue()

    def _number_of(self, value: Any) -> int | None:
        """Return the number by which `value` is referred to, or None if it is to be copied."""
        if (kind := type(value)) in ATOMS:
            return None
        if (number := self._numbers.get(id(value))) is not None or kind in _PLAIN:
            return number
        if kind is types.FunctionType:
            # A function that is made anew in each episode is the same one, if it closes over the same things.
            held = [*(cell.cell_contents for cell in value.__closure__ or ()), *(value.__defaults__ or ())]
            parts = [(item,) if type(item) in ATOMS else self._number_of(item) for item in held if item is not value]
            return None if None in parts else self._share((value.__code__, *parts), value)
        if isinstance(value, _CODE) and isinstance(getattr(value, "__self__", None), types.ModuleType | None):
            return self._share(id(value), value)
        stand_in = stand_in_for(value)
        return self._share(id(stand_in), stand_in) if type(value) is type(stand_in) else None

    def _share(self, key: Any, value: Any) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self._shared)
            self._shared.append(value)
        return self._numbers[key]


def digest_of(places: Sequence[Place], copier: Copier, data: Any) -> bytes:
    """Return a digest of `data`, and of the code and the shared values at these places."""
    digest = hashlib.sha256(copier.fingerprint(data))
    for place in places:
        if isinstance(place.value, types.FunctionType) and is_game_code(place.value):
            # Later versions of the format depend on reference counts.
            digest.update(marshal.dumps(place.value.__code__, 2))
        elif place.is_shared and not callable(place.value):
            digest.update(copier.fingerprint(place.value))
    return digest.digest()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is not np.ndarray or value.dtype.hasobject:
            return NotImplemented
        base = value.base
        if type(base) is np.ndarray and base.flags.c_contiguous:
            offset = value.__array_interface__["data"][0] - base.__array_interface__["data"][0]
            return np.ndarray, (value.shape, value.dtype, base, offset, value.strides)
        return _array, (value.tobytes(), value.dtype, value.shape)


class _LenientPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        try:
            return value.__reduce_ex__(2)
        except Exception:
            return str, (type(value).__name__,)


def _array(data: bytes, dtype: Any, shape: tuple[int, ...]) -> Any:
    return np.frombuffer(data, dtype).reshape(shape).copy()
