"""A stand-in for the clock. A game may time itself and print the result, but its play may not depend on the time."""

from __future__ import annotations

from typing import Any

from sparring.envs.simulators.draws import Refusal

#: The functions of `time` that read a clock.
CLOCKS = [f"{name}{unit}" for name in ("time", "perf_counter", "monotonic", "process_time") for unit in ("", "_ns")]


class Reading:
    """A time, or a number that was computed from one."""

    # NumPy's numbers then leave their operators to this class.
    __array_ufunc__ = None

    def _computed(self, *_: Any) -> Reading:
        return self

    def _used(self, *_: Any) -> Any:
        raise Refusal("its play depends on the clock. Count steps instead, and draw chance from a generator")

    def __format__(self, form: str) -> str:
        return "0"

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _computed
    __floordiv__ = __mod__ = __round__ = __abs__ = _computed
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __bool__ = __int__ = __index__ = __float__ = __and__ = _used
    __hash__ = _used
