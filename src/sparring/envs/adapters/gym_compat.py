"""Calling `reset` and `step` in the style of either Gymnasium or old Gym, since every API comes in both."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.envs.adapters.mask_method import MaskMethod
from sparring.envs.contract import Spaces
from sparring.envs.masks import find_mask, named_mask
from sparring.envs.spaces import Space
from sparring.envs.user_objects import by_name, can_call


def reset(env: Any, seed: int | None, space: Space | None = None) -> tuple[Any, Any]:
    """Return the first observation and its info. `space` tells that pair from an observation that is itself a pair."""
    if seed is None:
        result = env.reset()
    else:
        try:
            result = env.reset(seed=seed)
        except TypeError as error:
            if "unexpected keyword argument 'seed'" not in str(error):
                raise
            # SMAC's `seed` is a getter.
            if callable(getattr(env, "seed", None)) and can_call(env.seed, 0, if_unknown=True):
                with contextlib.suppress(NotImplementedError):
                    env.seed(seed)
            result = env.reset()
    if not (isinstance(result, tuple) and len(result) == 2):
        return result, {}
    second = space[1] if isinstance(space, spaces.Tuple) and len(space) == 2 else None
    if isinstance(result[1], Mapping | None):
        paired = not isinstance(second, spaces.Dict) or set(result[1] or ()) != set(second.spaces)
    else:
        paired = _is_list_of_infos(result[1]) and not isinstance(second, spaces.Tuple)
    return result if paired else (result, {})


def _is_list_of_infos(info: Any) -> bool:
    return isinstance(info, list | tuple) and bool(info) and all(isinstance(entry, Mapping) for entry in info)


def step(env: Any, action: Any) -> tuple[Any, Any, Any, Any, Any]:
    """Return Gymnasium's five values. Where `step` gives old Gym's four, the info says if `done` is a truncation."""
    result = env.step(action)
    if type(result) is tuple and len(result) == 5:
        return result
    if not isinstance(result, tuple | list) or len(result) not in (4, 5):
        described = f"{len(result)} values" if isinstance(result, tuple | list) else f"{result!r:.80}"
        raise TypeError(f"step returned {described}, and not (observation, reward, terminated, truncated, info)")
    if len(result) == 5:
        return result[0], result[1], result[2], result[3], result[4]
    observation, reward, done, info = result
    if _is_list_of_infos(info) and not isinstance(done, Mapping):
        truncated = np.logical_and(np.ravel(done), [timed_out(entry) for entry in info])
        return observation, reward, np.logical_and(np.ravel(done), ~truncated), truncated, info
    if not isinstance(done, Mapping):
        return (observation, reward, False, done, info) if timed_out(info) else (observation, reward, done, False, info)
    infos = info if isinstance(info, Mapping) else {}
    truncated = {agent: done.get(agent) or done.get("__all__") for agent in infos if timed_out(infos[agent])}
    truncated = dict(done) if timed_out(info) else truncated
    return observation, reward, {**done, **dict.fromkeys(truncated, False)}, truncated, info


def timed_out(info: Any) -> bool:
    return isinstance(info, Mapping) and bool(info.get("TimeLimit.truncated"))


def adopt(space: Any) -> Any:
    """Convert a space of old Gym, or a list or dict of spaces, to a Gymnasium space."""
    if isinstance(space, spaces.Space):
        return space
    class_names = {kind.__name__ for kind in type(space).__mro__}
    parts = getattr(space, "spaces", space)
    if "Box" in class_names:
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if "Discrete" in class_names:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "MultiDiscrete" in class_names:
        return spaces.MultiDiscrete(space.nvec)
    if "MultiBinary" in class_names:
        return spaces.MultiBinary(space.n)
    if isinstance(parts, Mapping):
        return spaces.Dict([(key, adopt(part)) for key, part in parts.items()])
    return spaces.Tuple(map(adopt, parts)) if isinstance(parts, list | tuple) else space


def declared_spaces(env: Any) -> tuple[Any, Any] | None:
    """Return `env.observation_space` and `env.action_space`, if both are spaces and not methods."""
    declared = [getattr(env, name, None) for name in ("observation_space", "action_space")]
    if any(space is None or callable(space) for space in declared):
        return None
    return adopt(declared[0]), adopt(declared[1])


def state_size(env: Any) -> int:
    """Return the length of `env.state()`, or 0 if there is no such state."""
    if shape := getattr(getattr(env, "state_space", None), "shape", None):
        return int(np.prod(shape))
    # Environments with no state raise all sorts of errors here.
    with contextlib.suppress(Exception):
        reset(env, 0)
        return int(np.asarray(env.state(), np.float32).size) if env.state() is not None else 0
    return 0


def random_actions(
    env: Any,
    agent_spaces: Mapping[Any, Spaces],
    observations: Mapping[Any, Any],
    infos: Mapping[Any, Any],
    rng: np.random.Generator,
) -> dict[Any, Any]:
    """Draw a legal action for each agent in `observations`, in order to probe a game."""
    masks, actions = {}, {}
    if method := MaskMethod.of(env, len(agent_spaces)):
        unmasked = {str(agent): agent for agent, obs in observations.items() if not named_mask(obs, infos.get(agent))}
        masks = method.masks(unmasked, by_name(agent_spaces))
    for agent, observation in observations.items():
        codec = agent_spaces[agent].actions
        mask = np.ones(codec.mask_size, bool)
        with contextlib.suppress(ValueError):
            codec.encode_mask(find_mask(codec, observation, infos.get(agent), masks.get(str(agent))), mask)
        actions[agent] = codec.decode(codec.sample(mask, rng))
    return actions
