"""The differences between Gymnasium's calls and old Gym's, which every API with `reset` and `step` has both of."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.envs.actions import find_mask
from sparring.envs.contract import Spaces
from sparring.envs.spaces import Space


def reset(env: Any, seed: int | None, space: Space | None = None) -> tuple[Any, Any]:
    """The first observation and its info. `space` tells a pair from an observation that is a pair itself."""
    if seed is None:
        result = env.reset()
    else:
        try:
            result = env.reset(seed=seed)
        except TypeError as error:
            if "unexpected keyword argument 'seed'" not in str(error):
                raise
            # SMAC's `seed` is a getter.
            if callable(getattr(env, "seed", None)) and _takes_an_argument(env.seed):
                env.seed(seed)
            result = env.reset()
    paired = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping | None)
    if paired and isinstance(space, spaces.Tuple) and len(space) == 2 and isinstance(space[1], spaces.Dict):
        paired = set(result[1] or ()) != set(space[1].spaces)
    return result if paired else (result, {})


def _takes_an_argument(method: Any) -> bool:
    try:
        inspect.signature(method).bind(0)
    except (TypeError, ValueError) as error:
        return isinstance(error, ValueError)
    return True


def step(env: Any, action: Any) -> tuple[Any, Any, Any, Any, Any]:
    """Gymnasium's five values. Of old Gym's four, `done` is a truncation where the info says so."""
    result = env.step(action)
    if not isinstance(result, tuple | list) or len(result) not in (4, 5):
        found = f"{len(result)} values" if isinstance(result, tuple | list) else f"{result!r:.80}"
        raise TypeError(f"step returned {found}, and not (observation, reward, terminated, truncated, info)")
    if len(result) == 5:
        return result[0], result[1], result[2], result[3], result[4]
    observation, reward, done, info = result
    if not isinstance(done, Mapping):
        return (
            (observation, reward, False, done, info) if _timed_out(info) else (observation, reward, done, False, info)
        )
    infos = info if isinstance(info, Mapping) else {}
    cut = {agent: done.get(agent) or done.get("__all__") for agent, own in infos.items() if _timed_out(own)}
    cut = dict(done) if _timed_out(info) else cut
    return observation, reward, {agent: flag for agent, flag in done.items() if agent not in cut}, cut, info


def _timed_out(info: Any) -> bool:
    return isinstance(info, Mapping) and bool(info.get("TimeLimit.truncated"))


def adopt(space: Any) -> Any:
    """The Gymnasium space for one of old Gym's, or for a plain list or dict of spaces."""
    if isinstance(space, spaces.Space):
        return space
    kinds = {kind.__name__ for kind in type(space).__mro__}
    parts = getattr(space, "spaces", space)
    if "Box" in kinds:
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if "Discrete" in kinds:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(space.nvec)
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.n)
    if isinstance(parts, Mapping):
        return spaces.Dict([(key, adopt(part)) for key, part in parts.items()])
    return spaces.Tuple(map(adopt, parts)) if isinstance(parts, list | tuple) else space


def declared_spaces(env: Any) -> tuple[Any, Any] | None:
    """`env.observation_space` and `env.action_space`, where both are spaces and not methods."""
    found = [getattr(env, name, None) for name in ("observation_space", "action_space")]
    return None if any(space is None or callable(space) for space in found) else (adopt(found[0]), adopt(found[1]))


def state_size(env: Any) -> int:
    """The length of `env.state()`, or 0 if it gives none."""
    if shape := getattr(getattr(env, "state_space", None), "shape", None):
        return int(np.prod(shape))
    # Environments with no state raise all sorts of errors here.
    with contextlib.suppress(Exception):
        reset(env, 0)
        return int(np.asarray(env.state(), np.float32).size) if env.state() is not None else 0
    return 0


def some_action(kind: Spaces, observation: Any, info: Any, rng: np.random.Generator) -> Any:
    """A legal action, for playing a game in order to find out about it."""
    mask = np.ones(kind.actions.mask_size, bool)
    with contextlib.suppress(ValueError):
        kind.actions.encode_mask(find_mask(observation, info), mask)
    return kind.actions.decode(kind.actions.sample(mask, rng))
