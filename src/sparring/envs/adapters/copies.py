"""A batch of Python environments, stepped one after another."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sparring.envs.adapters.game import Game, close
from sparring.envs.adapters.scribe import Scribe
from sparring.envs.contract import Env, EnvSpec, Frame
from sparring.errors import EnvError
from sparring.ops.arrays import Floats, Seeds


def small_seed(seed: Any) -> int:
    """Many environments hand their seed to a generator that takes no more than 31 bits."""
    return int(seed) % 2**31


class Owner(Env):
    """An Env that holds some of the user's objects, and closes every one of them whatever happens."""

    scribe: Scribe

    def __init__(self, objects: Iterable[Any]) -> None:
        self.objects: list[Any] = []
        with contextlib.ExitStack() as closing:
            for made in objects:
                closing.callback(close, made)
                self.objects.append(made)
            self._closing = closing.pop_all()

    def infos(self, copy: int) -> Mapping[str, Any]:
        return self.scribe.latest[copy]

    def close(self) -> None:
        self._closing.close()


class Copies(Owner):
    def __init__(self, spec: EnvSpec, adapter: type[Game], envs: Iterable[Any], time_limit: int | None) -> None:
        super().__init__(envs)
        self._games = [adapter(env, spec) for env in self.objects]
        self._time_limit = time_limit
        self.scribe = Scribe(spec, len(self._games))

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        for copy, seed in enumerate(seeds):
            self.scribe.steps[copy] = 0
            self._begin(copy, small_seed(seed), frame)
        self.scribe.check(frame)

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        scribe = self.scribe
        for copy, game in enumerate(self._games):
            turn = scribe.call(copy, game.step, scribe.actions(copy, actions))
            if turn.alive and scribe.steps[copy] == self._time_limit:
                turn = scribe.call(copy, game.cut, turn)
            self._write_state(copy, frame.state if turn.alive else frame.final_state)
            scribe.write_step(copy, turn, frame)
            if not turn.alive:
                self._begin(copy, None, frame)
        scribe.check(frame)

    def _begin(self, copy: int, seed: int | None, frame: Frame) -> None:
        self.scribe.write_start(copy, self.scribe.call(copy, self._games[copy].reset, seed), frame)
        self._write_state(copy, frame.state)

    def _write_state(self, copy: int, states: Floats) -> None:
        if states.shape[1]:
            state = np.ravel(self.scribe.call(copy, self._games[copy].state))
            if state.shape != states[copy].shape or not np.isfinite(state).all():
                raise EnvError(f"the global state should be {states.shape[1]} finite numbers, but is {state!r:.200}.")
            states[copy] = state
