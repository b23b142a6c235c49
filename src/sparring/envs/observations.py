"""Converting the observations of any supported space to flat rows and back."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.envs.spaces import Space, assemble, leaves, sketch, subscript, value_at
from sparring.ops.arrays import Array

#: The keys under which Tianshou and MARLlib, PettingZoo, and RLlib put an observation that comes with a mask.
CONTENT_KEYS = ("obs", "observation", "observations")


class ObservationCodec:
    """Concatenates the leaves of an observation, with discrete ones one-hot. Rows are uint8 if all are images."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.leaves = []
        self.size = 0
        for path, leaf in leaves(space):
            width = spaces.flatdim(leaf)
            self.leaves.append((path, leaf, slice(self.size, self.size + width)))
            self.size += width
        #: Whether the space is a Dict with several entries besides a mask.
        self.has_keys = isinstance(space, spaces.Dict) and len(space.keys() - {"action_mask"}) > 1
        self.dtype = np.uint8 if all(is_image(leaf) for _, leaf, _ in self.leaves) else np.float32
        #: The shape and type of an array that can be copied into a row as it is, if the space has such arrays.
        self.array_form = (space.shape, np.dtype(self.dtype)) if isinstance(space, spaces.Box) else None
        #: [2, size]: what a network subtracts from each feature, and multiplies it by, to bring pixels into [0, 1].
        self.scaling = np.zeros((2, self.size), np.float32)
        for _, leaf, span in self.leaves:
            self.scaling[1, span] = 1 / 255 if is_image(leaf) else 1

    def encode(self, observation: Any, row: Array) -> None:
        """Write `observation` into `row[size]`. Raises ValueError, in the user's terms, if it does not fit."""
        if type(observation) is np.ndarray and (observation.shape, observation.dtype) == self.array_form:
            row[:] = observation.ravel()
            return
        observation = self.content(observation)
        for path, leaf, span in self.leaves:
            try:
                given = value_at(observation, path)
                value = np.asarray(given).reshape(-1)
            except (LookupError, TypeError, ValueError):
                raise ValueError(f"should be a {sketch(self.space)}, but is {observation!r:.200}") from None
            if _is_category(given, leaf):
                # This common case needs no array operations, each of which costs more than many a game's step.
                row[span] = 0
                row[span.start + int(given) - int(leaf.start)] = 1
                continue
            counts = _category_counts(leaf)
            expected = span.stop - span.start if counts is None else len(counts)
            if len(value) != expected or value.dtype.kind not in "biuf":
                raise ValueError(
                    f"{subscript(path, 'at ')} should be a {sketch(leaf)}, but has shape "
                    f"{np.shape(given)} and type {value.dtype}".lstrip()
                )
            if counts is None:
                row[span] = value
                continue
            index = value.astype(np.int64) - np.ravel(leaf.start)
            if (index < 0).any() or (index >= counts).any() or (value.dtype.kind == "f" and (value % 1).any()):
                raise ValueError(f"{subscript(path, 'at ')} is {value.tolist()}, outside {leaf}".lstrip())
            row[span] = 0
            row[span.start + np.cumsum(counts) - counts + index] = 1

    def content(self, observation: Any) -> Any:
        """Return the part of `observation` that the space describes. Many games add a mask that they do not declare."""
        if not isinstance(observation, dict):
            return observation
        if isinstance(self.space, spaces.Dict) and not observation.keys().isdisjoint(self.space.spaces):
            return observation
        return next((observation[key] for key in CONTENT_KEYS if key in observation), observation)

    def decode(self, row: Array) -> Any:
        """Convert a row to the environment's form of an observation."""
        values = (_decode_leaf(leaf, row[span]) for _, leaf, span in self.leaves)
        return assemble(self.space, lambda: next(values))


def is_image(leaf: Space) -> bool:
    return isinstance(leaf, spaces.Box) and leaf.dtype == np.uint8 and bool((leaf.high == 255).all())


def is_grid(leaf: Space) -> bool:
    """Whether the leaf is suited to a convolutional encoder."""
    return isinstance(leaf, spaces.Box) and (len(leaf.shape) == 3 or (len(leaf.shape) == 2 and is_image(leaf)))


def _is_category(value: Any, leaf: Any) -> bool:
    is_scalar = isinstance(value, int | np.integer) and type(leaf) is spaces.Discrete
    return is_scalar and 0 <= int(value) - int(leaf.start) < leaf.n


def _category_counts(leaf: Any) -> Array | None:
    if isinstance(leaf, spaces.Discrete):
        return np.array([leaf.n], np.int64)
    return leaf.nvec.reshape(-1).astype(np.int64) if isinstance(leaf, spaces.MultiDiscrete) else None


def _decode_leaf(leaf: Any, values: Array) -> Any:
    counts = _category_counts(leaf)
    if counts is None:
        return values.astype(leaf.dtype).reshape(leaf.shape)
    index = np.flatnonzero(values) - (np.cumsum(counts) - counts) + np.ravel(leaf.start)
    return int(index[0]) if isinstance(leaf, spaces.Discrete) else index.astype(leaf.dtype).reshape(leaf.shape)
