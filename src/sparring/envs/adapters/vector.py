"""Gymnasium's vector API. Each of the user's objects is several copies."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import utils

from sparring.envs.adapters.game import Turn
from sparring.envs.adapters.gymnasium import AGENT, single_turn
from sparring.envs.adapters.owner import Owner, small_seed
from sparring.envs.contract import EnvSpec, Frame, Spaces
from sparring.ops.arrays import Floats, Seeds


def describe(env: Any) -> EnvSpec | None:
    if not all(hasattr(env, name) for name in ("num_envs", "single_observation_space", "single_action_space")):
        return None
    return EnvSpec({AGENT: Spaces(env.single_observation_space, env.single_action_space)})


class Vectors(Owner):
    def __init__(self, spec: EnvSpec, make: Callable[[int], Any], copies: range, size: int) -> None:
        super().__init__(spec, make, copies[::size], size)
        self._spaces = spec.spaces[AGENT]
        mode = getattr(self.objects[0], "metadata", {}).get("autoreset_mode", "NextStep")
        self._mode = getattr(mode, "value", mode)
        self._idle = self._spaces.actions.decode(np.zeros(self._spaces.actions.size, np.float32))
        self._batch_space = utils.batch_space(self._spaces.observation, size)
        self._resetting = np.zeros(len(copies), bool)

    def reset_object(self, number: int, seeds: Seeds, frame: Frame) -> None:
        copies, reset = self.copies_of(number), functools.partial(self.objects[number].reset, seed=small_seed(seeds[0]))
        self._resetting[copies] = False
        for copy, (observation, info) in zip(copies, self._split(*self.scribe.call(copies[0], reset)), strict=True):
            self._begin(copy, observation, info, frame)

    def step_object(self, number: int, actions: Sequence[Floats], frame: Frame) -> None:
        env, copies = self.objects[number], self.copies_of(number)
        chosen = [self.scribe.actions(copy, actions).get(AGENT, self._idle) for copy in copies]
        room: Any = utils.create_empty_array(self._spaces.action, self.size)
        batch = utils.concatenate(self._spaces.action, chosen, room)
        observations, rewards, terminated, truncated, infos = self.scribe.call(copies[0], env.step, batch)
        lasts = firsts = self._split(observations, infos)
        if self._mode == "Disabled" and (done := np.logical_or(terminated, truncated)).any():
            reset = functools.partial(env.reset, options={"reset_mask": done})
            firsts = self._split(*self.scribe.call(copies[0], reset))
        for index, (observation, info) in enumerate(lasts):
            last = info.get("final_obs", observation), info.get("final_info", info)
            turn = single_turn(last[0], rewards[index], terminated[index], truncated[index], last[1])
            self._write(copies[index], turn, firsts[index], frame)

    def _write(self, copy: int, turn: Turn, shown: tuple[Any, Any], frame: Frame) -> None:
        if self._resetting[copy]:
            self._resetting[copy], frame.skipped[copy], self.scribe.steps[copy] = False, True, 0
            self._begin(copy, *shown, frame)
            return
        self.scribe.write_step(copy, turn, frame)
        self._resetting[copy] = not turn.alive and self._mode == "NextStep"
        if frame.ended[copy] and not self._resetting[copy]:
            self._begin(copy, *shown, frame)

    def _begin(self, copy: int, observation: Any, info: Any, frame: Frame) -> None:
        self.scribe.write_start(copy, Turn({AGENT: observation}, {AGENT: info}, [AGENT], [AGENT]), frame)

    def _split(self, observations: Any, infos: Mapping[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
        return [
            (own, _info_of(infos, index)) for index, own in enumerate(utils.iterate(self._batch_space, observations))
        ]


def _info_of(infos: Mapping[str, Any], index: int) -> dict[str, Any]:
    """One copy's part of a batched info, where `_key` says which copies have `key`."""
    return {
        key: _info_of(values, index) if isinstance(values, Mapping) else values[index]
        for key, values in infos.items()
        if not key.startswith("_") and (f"_{key}" not in infos or infos[f"_{key}"][index])
        if isinstance(values, Mapping) or np.ndim(values)
    }
