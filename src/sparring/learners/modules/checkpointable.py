"""The base of every piece of a learner that has state to save."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from sparring.errors import Error
from sparring.ops.devices import is_on_device


class Checkpointable:
    """Saves the attributes that `saved` lists, under keys that do not depend on the attributes' names.

    An attribute may be plain data, an array, a part, or a list of parts. A part is anything with `state`, `restore`
    and `restart`, such as a network. It is an error to hold a network, or to change a number, that `saved` omits.
    """

    #: The key of each attribute in a checkpoint, or None if it is not saved. A subclass adds to its bases' entries.
    saved: ClassVar[Mapping[str, str | None]] = {}
    #: The key of each attribute that holds experience. The learner saves those apart, and less often.
    stored: ClassVar[Mapping[str, str]] = {}
    #: The keys that older checkpoints lack. Those parts then start afresh.
    optional_keys: ClassVar[Collection[str]] = ()

    def __init_subclass__(cls) -> None:
        cls.saved = {name: key for base in cls.__mro__[::-1] for name, key in vars(base).get("saved", {}).items()}

    def parts(self) -> Iterator[Any]:
        """Yield the saved attributes that have a state of their own."""
        return (value for _, _, value in self._entries() if hasattr(value, "restore"))

    def restart(self) -> None:
        """Reset the optimisers and drop the experience. A critic keeps its weights, which are better than random."""
        for part in (*self.parts(), *(getattr(self, name) for name in self.stored)):
            if part is not None:
                part.restart()

    def state(self) -> dict[str, Any]:
        """Return the value of each saved attribute, by its key."""
        if type(self).state is Checkpointable.state:
            require_saved(self, self.saved.keys() | self.stored.keys())
        entries = {key: value for _, key, value in self._entries() if value is not None}
        return {key: value.state() if hasattr(value, "restore") else value for key, value in entries.items()}

    def restore(self, state: dict[str, Any]) -> None:
        """Load what `state` returned."""
        for name, key, value in self._entries():
            if key not in state and (value is None or key in self.optional_keys):
                continue
            if hasattr(value, "restore"):
                value.restore(state[key])
            elif isinstance(value, np.ndarray) or is_on_device(value):
                value[...] = state[key]
            else:
                setattr(self, name, state[key])

    def _entries(self) -> Iterator[tuple[str, str, Any]]:
        """Yields attribute names, keys and values. A part's key ends with its index, which is 0 if it is alone."""
        for name, key in self.saved.items():
            if key is None:
                continue
            value = getattr(self, name)
            items = value if isinstance(value, list | tuple) else [value]
            if items and all(hasattr(item, "restore") for item in items):
                yield from ((name, f"{key}.{index}", item) for index, item in enumerate(items))
            elif _holds_weights(value):
                raise _unsaved(self, name)
            else:
                yield name, key, value


def require_saved(owner: object, saved_names: Collection[str]) -> None:
    """Refuse what a resume would lose: a network in another attribute, or a number changed since the first call."""
    others = {name: value for name, value in vars(owner).items() if name not in saved_names}
    for name, value in others.items():
        if _holds_weights(value):
            raise _unsaved(owner, name)
    numbers = {name: float(value) for name, value in others.items() if _is_number(value)}
    initial = vars(owner).setdefault("_initial_numbers", numbers)
    for name, number in numbers.items():
        before = initial.get(name, getattr(type(owner), name, None))
        if before != number and not isinstance(before, cached_property):
            raise Error(
                f"'{type(owner).__name__}.{name}' changed in training, and a checkpoint would lose it. List it in the "
                f"`saved` of an updater or trainer, as in saved = {{'{name}': '{name}'}}, or with None as its key if "
                "it need not be kept."
            )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) or getattr(value, "ndim", None) == 0


def _holds_weights(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_holds_weights, value.values() if isinstance(value, dict) else value))
    # Torch's modules and optimisers have `state_dict`. Asking for it does not import torch.
    return hasattr(value, "restore") or hasattr(value, "state_dict")


def _unsaved(owner: object, name: str) -> Error:
    return Error(
        f"'{type(owner).__name__}.{name}' holds weights that a checkpoint would lose. Return a torch module from the "
        "`make_heads` of an updater or trainer. List a TrainableNet, or a list of them, in that class's `saved`, as in "
        f"saved = {{'{name}': '{name}'}}."
    )
