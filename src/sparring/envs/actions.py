"""Converting the actions of any supported space to flat rows and back, and their masks to flat flags."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sparring.envs.spaces import Path, Space, assemble, leaves, sketch, subscript, value_at
from sparring.errors import EnvError
from sparring.ops.arrays import Array, Bools, Floats, Ints
from sparring.ops.distributions import ActionLayout

MAX_INTEGER_RANGE = 4096


class _Leaf(NamedTuple):
    path: Path
    space: Any
    span: slice  # its columns in the action's row
    lowest: Array | None  # the value of each categorical part's choice 0; None for a continuous leaf


class ActionCodec:
    """Converts actions to rows, which hold the choice in each categorical part and then the continuous values.

    A mask holds one flag for each choice of each categorical part.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        described = [(path, leaf, _choices(leaf, path)) for path, leaf in leaves(space)]
        counts = np.concatenate([[0], *(choices[0] for _, _, choices in described if choices)])
        self.parts = len(counts) - 1
        self.leaves: list[_Leaf] = []
        part, column = 0, self.parts
        for path, leaf, choices in described:
            width = int(np.prod(leaf.shape))
            if choices:
                self.leaves.append(_Leaf(path, leaf, slice(part, part + width), choices[1]))
                part += width
            else:
                self.leaves.append(_Leaf(path, leaf, slice(column, column + width), None))
                column += width
        self.size = column
        self.continuous_size = column - self.parts

        boxes = [leaf.space for leaf in self.leaves if leaf.lowest is None]
        self.low = np.concatenate([[], *(box.low.ravel() for box in boxes)])  # [continuous_size]
        self.high = np.concatenate([[], *(box.high.ravel() for box in boxes)])
        # Bounds near the largest float are how some environments spell "unbounded".
        bounded = (self.low > -1e30) & (self.high < 1e30)
        low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
        centre = np.where(bounded, (low + high) / 2, np.clip(0, self.low, self.high))
        scale = np.where(high > low, (high - low) / 2, 1)
        edges = np.cumsum(counts).astype(np.int64)
        self.head = ActionLayout(edges, centre.astype(np.float32), scale.astype(np.float32), bounded)
        self.mask_size = int(edges[-1])
        self.outputs = self.mask_size + self.continuous_size
        self._start = int(space.start) if isinstance(space, spaces.Discrete) else None

    def clip(self, rows: Floats) -> Floats:
        """Return `rows[..., size]` with the continuous values clipped to their bounds."""
        if not self.continuous_size:
            return rows
        clipped = rows.copy()
        clipped[..., self.parts :] = np.clip(rows[..., self.parts :], self.low, self.high)
        return clipped

    def standardize(self, rows: Floats) -> Floats:
        """Return `rows[..., size]` with the continuous values rescaled to the network's units."""
        if not self.continuous_size:
            return rows
        standard = rows.copy()
        standard[..., self.parts :] = (rows[..., self.parts :] - self.head.centre) / self.head.reach
        return standard

    def features(self, rows: Floats) -> Floats:
        """Convert `rows[..., size]` to a critic's input `[..., outputs]`: one-hot choices, then the clipped values."""
        features = np.zeros((*rows.shape[:-1], self.outputs), np.float32, like=rows)
        np.put_along_axis(features, rows[..., : self.parts].astype(np.int64) + self.head.edges[:-1], 1, axis=-1)
        if self.continuous_size:
            features[..., self.mask_size :] = self.standardize(self.clip(rows))[..., self.parts :]
        return features

    @functools.cached_property
    def idle_mask(self) -> Bools:
        """The mask of an agent that has nothing to choose. It allows only the first choice of each part."""
        return np.isin(np.arange(self.mask_size), self.head.edges)

    @functools.cached_property
    def combinations(self) -> Ints:
        """[action, part]: for every way to choose in all the discrete parts, the choices' columns in a mask."""
        return np.indices(np.diff(self.head.edges).tolist()).reshape(self.parts, -1).T + self.head.edges[:-1]

    def combination_rows(self, actions: Ints | slice) -> Floats:
        """Convert indices into `combinations` to action rows."""
        return (self.combinations[actions] - self.head.edges[:-1]).astype(np.float32)

    def combinations_of(self, rows: Floats) -> Ints:
        """Convert action rows to indices into `combinations`."""
        return np.ravel_multi_index(tuple(rows.astype(np.int64).T), np.diff(self.head.edges).tolist())

    def decode_combination(self, action: int) -> Any:
        return (
            self.decode(self.combination_rows(slice(action, action + 1))[0])
            if self._start is None
            else action + self._start
        )

    def legal_combinations(self, masks: Bools) -> Bools:
        """Return `[..., action]`: which of the `combinations` the masks allow."""
        return (
            masks[..., : self.mask_size] if self.parts == 1 else np.asarray(masks[..., self.combinations].all(axis=-1))
        )

    def joint(self, probabilities: Floats) -> Floats:
        """Return the probability of each of the `combinations`, if the parts are drawn independently."""
        return probabilities if self.parts == 1 else probabilities[..., self.combinations].prod(axis=-1)

    def marginals(self, joint: Array) -> Floats:
        """Return the probability of each choice in each part, given that of each of the `combinations`."""
        return joint if self.parts == 1 else joint @ np.eye(self.mask_size)[self.combinations].sum(axis=1)

    def idle_action(self) -> Any:
        """Return the action for an agent that has nothing to choose, in the environment's form."""
        return self.decode(np.zeros(self.size, np.float32))

    def decode(self, row: Floats) -> Any:
        """Convert a row to the environment's form of an action, which always lies inside its space."""
        if self._start is not None:
            return int(row[0]) + self._start
        values = (_decode_leaf(leaf, row[leaf.span]) for leaf in self.leaves)
        return assemble(self.space, lambda: next(values))

    def decode_batch(self, rows: Floats) -> Any:
        """Return the actions `[env][agent]` for `rows[env, agent, size]`, or None if each must be decoded alone."""
        if self._start is not None:
            return (rows[..., 0].astype(np.int64) + self._start).tolist()
        if isinstance(box := self.space, spaces.Box) and box.shape and not self.parts:
            return rows.astype(box.dtype).reshape(*rows.shape[:2], *box.shape).clip(box.low, box.high)
        return None

    def encode(self, action: Any, row: Floats) -> None:
        """Write `action` into `row[size]`. Raises ValueError if it does not fit."""
        try:
            for leaf in self.leaves:
                value = np.asarray(value_at(action, leaf.path), np.float64).reshape(row[leaf.span].shape)
                row[leaf.span] = value if leaf.lowest is None else value - leaf.lowest
            chosen = row[: self.parts]
            inside = (chosen >= 0) & (chosen < np.diff(self.head.edges)) & (chosen == np.round(chosen))
            fits = inside.all() and np.isfinite(row).all()
        except (LookupError, TypeError, ValueError):
            fits = False
        if not fits:
            raise ValueError(f"is {action!r:.200}, which is not in {sketch(self.space)}")

    def encode_mask(self, mask: Any, row: Bools) -> None:
        """Write a mask, flat or shaped like the action, into `row[mask_size]`. None allows everything."""
        if mask is None or not self.mask_size:
            row[:] = True
        else:
            self._encode_submask(mask, self.space, (), row)

    def _encode_submask(self, mask: Any, space: Space, path: Path, row: Bools) -> None:
        if isinstance(space, spaces.Dict | spaces.Tuple) and _is_nested(mask):
            parts = space.spaces if isinstance(space, spaces.Dict) else dict(enumerate(space.spaces))
            masks = mask if isinstance(mask, Mapping) else dict(enumerate(mask))
            if not masks.keys() <= parts.keys() or (len(masks) != len(parts) and not isinstance(mask, Mapping)):
                raise ValueError(
                    f"{subscript(path, 'at ')} has the parts {list(masks)}, but the action has {list(parts)}. Give it "
                    "the action's shape, with None for a part that has no mask".lstrip()
                )
            for key, part in parts.items():
                self._encode_submask(masks.get(key), part, (*path, key), row)
            return
        flags = row[self._choices_under(path)]
        values = np.ones(len(flags), bool) if mask is None or not len(flags) else _flatten(mask)
        if len(values) != len(flags) or values.dtype.kind not in "biuf":
            problem = f"has {len(values)} entries" if values.dtype.kind in "biuf" else f"is {mask!r:.80}"
            problem += f", but {sketch(space)} needs {len(flags)}"
            if isinstance(space, spaces.MultiBinary):
                problem += ": for each bit, whether it may be 0 and whether it may be 1"
            raise ValueError(f"{subscript(path, 'at ')} {problem}".lstrip())
        if values.dtype.kind == "f" and not values.min(initial=0) >= 0:
            raise ValueError(f"holds {values.min()}, but should hold 1 for what is legal and 0 for what is not")
        flags[:] = values

    def _choices_under(self, path: Path) -> slice:
        if not path:
            return slice(None)
        spans = [leaf.span for leaf in self.leaves if leaf.lowest is not None and leaf.path[: len(path)] == path]
        return slice(self.head.edges[spans[0].start], self.head.edges[spans[-1].stop]) if spans else slice(0)

    def sample(self, masks: Bools, rng: np.random.Generator) -> Floats:
        """Draw random legal rows for `masks[..., mask_size]`. It serves to probe games, so it compiles no kernel."""
        rows = np.zeros((*masks.shape[:-1], self.size), np.float32)
        draws = (1 + rng.random(masks.shape)) * masks
        for part, (first, end) in enumerate(pairwise(self.head.edges)):
            rows[..., part] = draws[..., first:end].argmax(axis=-1)
        standard = rng.uniform(-1, 1, (*rows.shape[:-1], self.continuous_size))
        rows[..., self.parts :] = self.head.centre + self.head.reach * standard
        return self.clip(rows)

    def allows(self, masks: Bools, rows: Floats) -> bool:
        """Whether every choice in `rows[row, size]` exists, and is legal under `masks[row, mask_size]`."""
        chosen = rows[:, : self.parts].astype(np.int64)
        if ((chosen < 0) | (chosen >= np.diff(self.head.edges))).any():
            return False
        return bool(np.take_along_axis(masks, self.head.edges[:-1] + chosen, axis=1).all())

    def has_choice(self, masks: Bools) -> Bools:
        """Whether every part has a legal choice under `masks[..., mask_size]`."""
        if not self.parts:
            return np.ones(masks.shape[:-1], bool)
        if not isinstance(masks, np.ndarray):
            # An array on a device has no `reduceat`.
            return np.stack([masks[..., first:end].any(axis=-1) for first, end in pairwise(self.head.edges)]).all(
                axis=0
            )
        return np.asarray(np.logical_or.reduceat(masks, self.head.edges[:-1], axis=-1).all(axis=-1))


def _is_nested(mask: Any) -> bool:
    return isinstance(mask, Mapping) or (isinstance(mask, list | tuple) and not all(map(np.isscalar, mask)))


def _flatten(mask: Any) -> Array:
    if isinstance(mask, list | tuple) and _is_nested(mask):
        return np.concatenate([_flatten(part) for part in mask])
    return np.asarray(mask).reshape(-1)


def _choices(leaf: Any, path: Path) -> tuple[Array, Array] | None:
    """Return the number of choices and the lowest value of each part of a leaf, or None if the leaf is continuous."""
    if isinstance(leaf, spaces.Discrete):
        return np.array([leaf.n], np.int64), np.array([leaf.start], np.int64)
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.nvec.ravel().astype(np.int64), leaf.start.ravel().astype(np.int64)
    if isinstance(leaf, spaces.MultiBinary):
        return np.full(spaces.flatdim(leaf), 2), np.zeros(spaces.flatdim(leaf), np.int64)
    if leaf.dtype.kind == "f":
        return None
    counts = leaf.high.ravel().astype(np.float64) - leaf.low.ravel() + 1
    if counts.max() > MAX_INTEGER_RANGE:
        raise EnvError(
            f"the action space {leaf}{subscript(path, ' at ')} holds integers with more than "
            f"{MAX_INTEGER_RANGE} values each. Use a Box of floats, and round in the environment."
        )
    return counts.astype(np.int64), leaf.low.ravel().astype(np.int64)


def _decode_leaf(leaf: _Leaf, values: Floats) -> Any:
    space = leaf.space
    if leaf.lowest is None:
        return np.asarray(values.astype(space.dtype).reshape(space.shape).clip(space.low, space.high))
    chosen = values.astype(np.int64) + leaf.lowest
    return int(chosen[0]) if isinstance(space, spaces.Discrete) else chosen.astype(space.dtype).reshape(space.shape)
