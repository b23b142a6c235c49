"""Finding a game's action mask. Adapters, players and the HTTP protocol all take the first of:

1. the mask that the caller passes: `legal` in Python, `masks` over HTTP;
2. `action_mask` in the observation, and then in the info (RLlib, PettingZoo, MARLlib);
3. the environment's `action_masks()` (Stable-Baselines3), which an adapter asks only if there is no `action_mask`;
4. a key that games also use for other things, and that therefore counts only if its value fits the actions.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sparring.envs.actions import ActionCodec
from sparring.envs.observations import CONTENT_KEYS
from sparring.envs.spaces import Space
from sparring.ops.arrays import Array

KEY = "action_mask"
#: RLlib's examples also use `avail_actions` for embeddings of the actions, which do not fit as a mask.
_FLAG_KEYS = ("action_masks", "valid_avail_actions_mask", "avail_actions")
#: Lists of the legal actions themselves, as in the infos of early PettingZoo.
_LIST_KEYS = ("legal_moves", "legal_actions")
#: Every key of an info that may hold a mask.
MASK_KEYS = (KEY, *_FLAG_KEYS, *_LIST_KEYS)


class MaskLocation(NamedTuple):
    mask: Any
    #: Where it was found, as it is shown to the user: `info['action_mask']`, for example.
    place: str


def find_mask(actions: ActionCodec, observation: Any, info: Any = None, given: Any = None) -> Any:
    """Return the mask that applies, or None if every action is legal."""
    if given is not None or not actions.mask_size:
        return given
    # Most steps have nowhere to hold a mask, and looking for one would take longer than copying the observation.
    if type(observation) is np.ndarray and (info is None or (type(info) is dict and not info)):
        return None
    location = named_mask(observation, info) or inferred_mask(actions, observation, info)
    return location.mask if location else None


def named_mask(observation: Any, info: Any = None) -> MaskLocation | None:
    """Return whatever the game calls `action_mask`, whether or not it fits the actions."""
    if isinstance(observation, Mapping) and observation.get(KEY) is not None:
        return MaskLocation(observation[KEY], "observation['action_mask']")
    if isinstance(info, Mapping) and info.get(KEY) is not None:
        return MaskLocation(info[KEY], "info['action_mask']")
    return None


def inferred_mask(actions: ActionCodec, observation: Any, info: Any = None) -> MaskLocation | None:
    if isinstance(observation, Mapping):
        for key in _observation_keys(observation):
            if _are_flags(observation[key], actions):
                return MaskLocation(observation[key], f"observation[{key!r}]")
    elif isinstance(observation, tuple) and isinstance(actions.space, spaces.Tuple):
        # RLlib's groups of agents have an observation and an action for each member.
        members = [named_mask(member) for member in observation]
        if len(members) == len(actions.space) and any(members):
            return MaskLocation([member and member.mask for member in members], "observation[member]['action_mask']")
    if isinstance(info, dict) and info:
        for key in (*_FLAG_KEYS, *_LIST_KEYS):
            if key in info and key in _LIST_KEYS and (mask := _from_list(info[key], actions)) is not None:
                return MaskLocation(mask, f"info[{key!r}]")
            if key in info and _are_flags(info[key], actions):
                return MaskLocation(info[key], f"info[{key!r}]")
    return None


def mask_key(space: Space, actions: ActionCodec) -> str | None:
    """Return the key of an observation space that holds the mask, as far as the space alone can tell."""
    if not isinstance(space, spaces.Dict):
        return None
    if KEY in space.spaces:
        return KEY
    fitting = (key for key in _observation_keys(space.spaces) if np.prod(space[key].shape or 0) == actions.mask_size)
    return next(fitting, None) if actions.mask_size else None


def _observation_keys(observation: Mapping[Any, Any]) -> list[str]:
    """Return the keys that may hold a mask.

    Tianshou's `mask` stands beside `obs`. Any other `mask` is more likely to mark padding or visibility.
    """
    keys = [key for key in _FLAG_KEYS if key in observation]
    return [*keys, "mask"] if "mask" in observation and any(key in observation for key in CONTENT_KEYS) else keys


def _are_flags(value: Any, actions: ActionCodec) -> bool:
    flags = _numeric_array(value)
    return flags is not None and flags.size == actions.mask_size and bool(((flags == 0) | (flags == 1)).all())


def _from_list(value: Any, actions: ActionCodec) -> Array | None:
    """Convert a list of distinct legal actions to a mask. Early PettingZoo's empty list means that it has none."""
    legal = _numeric_array(list(value) if isinstance(value, set | frozenset) else value)
    if legal is None or legal.ndim != 1 or legal.dtype.kind not in "iu":
        return None
    if not isinstance(actions.space, spaces.Discrete):
        return None
    mask = np.isin(actions.space.start + np.arange(actions.mask_size), legal)
    return mask if 0 < mask.sum() == len(legal) else None


def _numeric_array(value: Any) -> Array | None:
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None
