"""Gymnasium's vector API. Each of the user's objects is several copies."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import utils

from sparring.envs.adapters.copies import Owner, small_seed
from sparring.envs.adapters.game import Turn
from sparring.envs.adapters.gymnasium import AGENT, single_turn
from sparring.envs.adapters.scribe import Scribe
from sparring.envs.contract import EnvSpec, Frame, Spaces
from sparring.ops.arrays import Floats, Seeds


def describe(env: Any) -> EnvSpec | None:
    if not all(hasattr(env, name) for name in ("num_envs", "single_observation_space", "single_action_space")):
        return None
    return EnvSpec({AGENT: Spaces(env.single_observation_space, env.single_action_space)})


class Vectors(Owner):
    def __init__(self, spec: EnvSpec, envs: Iterable[Any]) -> None:
        super().__init__(envs)
        self._spaces, self._size = spec.spaces[AGENT], self.objects[0].num_envs
        mode = getattr(self.objects[0], "metadata", {}).get("autoreset_mode", "NextStep")
        self._mode = getattr(mode, "value", mode)
        self._idle = self._spaces.actions.decode(np.zeros(self._spaces.actions.size, np.float32))
        self._batch_space = utils.batch_space(self._spaces.observation, self._size)
        self._resetting = np.zeros(len(self.objects) * self._size, bool)
        self.scribe = Scribe(spec, len(self._resetting))

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        self._resetting[:] = False
        for first, env in self._each():
            self.scribe.steps[first : first + self._size] = 0
            results = self.scribe.call(first, functools.partial(env.reset, seed=small_seed(seeds[first])))
            for copy, (observation, info) in enumerate(self._split(*results), first):
                self._begin(copy, observation, info, frame)
        self.scribe.check(frame)

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        for first, env in self._each():
            chosen = [
                self.scribe.actions(copy, actions).get(AGENT, self._idle) for copy in range(first, first + self._size)
            ]
            room: Any = utils.create_empty_array(self._spaces.action, self._size)
            batch = utils.concatenate(self._spaces.action, chosen, room)
            observations, rewards, terminated, truncated, infos = self.scribe.call(first, env.step, batch)
            lasts = firsts = self._split(observations, infos)
            if self._mode == "Disabled" and (done := np.logical_or(terminated, truncated)).any():
                reset = functools.partial(env.reset, options={"reset_mask": done})
                firsts = self._split(*self.scribe.call(first, reset))
            for index, (observation, info) in enumerate(lasts):
                last = info.get("final_obs", observation), info.get("final_info", info)
                turn = single_turn(last[0], rewards[index], terminated[index], truncated[index], last[1])
                self._write(first + index, turn, firsts[index], frame)
        self.scribe.check(frame)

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

    def _each(self) -> Iterable[tuple[int, Any]]:
        return ((number * self._size, env) for number, env in enumerate(self.objects))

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
