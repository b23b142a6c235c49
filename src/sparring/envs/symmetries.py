"""The symmetries that a game declares: rearrangements of observations and actions that change nothing in play."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sparring.envs.actions import ActionCodec
from sparring.envs.observations import ObservationCodec
from sparring.errors import EnvError, describe_exception
from sparring.ops.arrays import Ints


class Symmetry(NamedTuple):
    """The image of a flat observation is `row[observation]`, and that of a number for each action is `row[action]`."""

    observation: tuple[int, ...]
    action: tuple[int, ...]


def square_symmetries(side: int, axes: tuple[int, int] = (0, 1)) -> list[tuple[Any, Any]]:
    """Return the seven turns and reflections of a square board, in the form that a game's `symmetries` has.

    `axes` are the rows and the columns of the observation. The first actions must be the cells, row after row. Any
    that follow, such as a pass, stay as they are.
    """
    return [
        (partial(_turned, axes, turns, flips), partial(_turned_cells, side, turns, flips))
        for flips in (False, True)
        for turns in range(4)
        if turns or flips
    ]


def _turned(axes: tuple[int, int], turns: int, flips: bool, board: Ints) -> Ints:
    return np.rot90(np.flip(board, axes[0]) if flips else board, turns, axes)


def _turned_cells(side: int, turns: int, flips: bool, actions: Ints) -> Ints:
    cells = _turned((0, 1), turns, flips, actions[: side**2].reshape(side, side))
    return np.append(cells, actions[side**2 :])


def symmetries_of(declared: Any, observations: ObservationCodec, actions: ActionCodec) -> tuple[Symmetry, ...]:
    """Read a game's attribute `symmetries`: pairs of a rearrangement of the observation and one of the actions.

    Each is a function of an array, or the indices that it would put in order. An action mask in the observation is left
    out of the first, and follows the second.
    """
    is_pairs = isinstance(declared, Sequence) and all(isinstance(x, list | tuple) and len(x) == 2 for x in declared)
    masks = [span for path, _, span in observations.leaves if path[-1:] == ("action_mask",)]
    parts = [(leaf, span) for _, leaf, span in observations.leaves if span not in masks]
    if not is_pairs or not isinstance(actions.space, spaces.Discrete):
        raise EnvError(
            f"symmetries is {declared!r:.80}, but should be a list of pairs: a rearrangement of the observation, and "
            "one of the Discrete actions."
        )
    columns = np.concatenate([np.arange(span.start, span.stop) for _, span in parts])
    shape = parts[0][0].shape if len(parts) == 1 and isinstance(parts[0][0], spaces.Box) else columns.shape
    found = []
    for number, (of_observation, of_actions) in enumerate(declared):
        action = _permutation(of_actions, (actions.mask_size,), f"the actions of symmetries[{number}]")
        observation = np.arange(observations.size)
        observation[columns] = columns[_permutation(of_observation, shape, f"the observation of symmetries[{number}]")]
        for span in masks:
            observation[span] = span.start + action
        found.append(Symmetry(tuple(observation.tolist()), tuple(action.tolist())))
    return tuple(found)


def _permutation(given: Any, shape: tuple[int, ...], what: str) -> Ints:
    indices = np.arange(np.prod(shape)).reshape(shape)
    try:
        result = np.ravel(given(indices.copy()) if callable(given) else given)
    except Exception as error:
        raise EnvError(f"rearranging {what} raised {describe_exception(error)}") from error
    if result.dtype.kind not in "iuf" or not np.array_equal(np.sort(result), indices.ravel()):
        raise EnvError(f"the rearrangement of {what} should only move its {indices.size} numbers, and keep each once.")
    return result.astype(np.int64)
