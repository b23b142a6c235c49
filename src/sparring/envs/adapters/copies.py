"""A batch of Python environments, stepped one after another."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring.envs.actions import find_mask
from sparring.envs.adapters.game import Game, Turn
from sparring.envs.contract import Env, EnvSpec, Frame, Spaces
from sparring.errors import EnvError, Error, blame
from sparring.ops.arrays import Array, Bools, Floats, Seeds


class _Place(NamedTuple):
    slot: int
    group: int
    position: int  # within the group
    spaces: Spaces


class Copies(Env):
    def __init__(self, spec: EnvSpec, games: Iterable[Game], time_limit: int | None) -> None:
        self._spec, self._time_limit = spec, time_limit
        self._places = {
            spec.agents[slot]: _Place(slot, number, slot - group.slots.start, group.spaces)
            for number, group in enumerate(spec.groups)
            for slot in range(group.slots.start, group.slots.stop)
        }
        self._games: list[Game] = []
        try:
            for game in games:
                self._games.append(game)
        except BaseException:
            self.close()
            raise
        self._acting: list[Collection[str]] = [() for _ in self._games]
        self._steps = [0] * len(self._games)
        self._infos: list[dict[str, Any]] = [{} for _ in self._games]

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        for copy, seed in enumerate(seeds):
            # Many environments hand the seed to a generator that takes no more than 31 bits.
            self._begin(copy, int(seed) % 2**31, frame)
        self._check(frame)

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        for copy, game in enumerate(self._games):
            chosen = {}
            for agent in self._acting[copy]:
                _, group, index, spaces = self._places[agent]
                chosen[agent] = spaces.actions.decode(actions[group][copy, index])
            self._steps[copy] += 1
            turn = self._call(copy, game.step, chosen)
            if turn.alive and self._steps[copy] == self._time_limit:
                turn = turn._replace(acting=(), alive=(), truncated=[*turn.truncated, *turn.alive])
            self._write_events(copy, turn, frame)
            if turn.alive:
                self._write_position(copy, turn, frame)
            else:
                self._finish(copy, frame)
                self._begin(copy, None, frame)
        self._check(frame)

    def close(self) -> None:
        games, self._games = self._games, []
        with contextlib.ExitStack() as closing:
            for game in games:
                closing.callback(game.close)

    def _begin(self, copy: int, seed: int | None, frame: Frame) -> None:
        self._steps[copy] = 0
        self._infos[copy] = {}
        turn = self._call(copy, self._games[copy].reset, seed)
        if not turn.alive:
            raise EnvError("the environment has no agents after a reset.")
        self._write_position(copy, turn, frame)

    def _finish(self, copy: int, frame: Frame) -> None:
        frame.ended[copy] = True
        if frame.state.shape[1]:
            frame.final_state[copy] = np.ravel(self._call(copy, self._games[copy].state))
        reported: dict[str, list[float]] = {}
        for info in self._infos[copy].values():
            for name, value in info.items():
                if isinstance(value, numbers.Real | np.bool_) and not (isinstance(value, int) and abs(value) > 1e300):
                    reported.setdefault(str(name), []).append(float(value))
        for name, values in reported.items():
            frame.info.setdefault(name, np.full(len(self._games), np.nan))[copy] = sum(values) / len(values)

    def _write_events(self, copy: int, turn: Turn, frame: Frame) -> None:
        for agent, reward in turn.rewards.items():
            try:
                frame.reward[copy, self._place(copy, agent).slot] = np.asarray(reward).item()
            except (TypeError, ValueError):
                raise self._fault(copy, agent, f"reward is {reward!r:.200}, but should be one number") from None
        for agent, info in turn.infos.items():
            if info and isinstance(info, Mapping):
                self._infos[copy].setdefault(agent, {}).update(info)
        for agent in turn.terminated:
            frame.terminated[copy, self._place(copy, agent).slot] = True
        for agent in turn.truncated:
            frame.truncated[copy, self._place(copy, agent).slot] = True
        for agent in (*turn.terminated, *turn.truncated):
            if agent in turn.observations and (agent in turn.truncated or turn.observations[agent] is not None):
                self._observe(copy, agent, turn, frame.final_observation, frame.final_mask)
            elif agent in turn.truncated:
                # With no last observation there is nothing to bootstrap from.
                frame.truncated[copy, self._places[agent].slot] = False
                frame.terminated[copy, self._places[agent].slot] = True

    def _write_position(self, copy: int, turn: Turn, frame: Frame) -> None:
        self._acting[copy] = turn.acting
        for agent in turn.alive:
            frame.alive[copy, self._place(copy, agent).slot] = True
        for agent in turn.acting:
            frame.acting[copy, self._places[agent].slot] = True
            if agent not in turn.observations:
                raise self._fault(copy, agent, "observation is missing, though it has to act")
            self._observe(copy, agent, turn, frame.observation, frame.mask)
        if frame.state.shape[1]:
            frame.state[copy] = np.ravel(self._call(copy, self._games[copy].state))

    def _observe(self, copy: int, agent: str, turn: Turn, rows: Sequence[Array], masks: Sequence[Bools]) -> None:
        _, group, index, spaces = self._places[agent]
        observation, part = turn.observations[agent], "observation"
        try:
            spaces.observations.encode(observation, rows[group][copy, index])
            part = "action mask"
            spaces.actions.encode_mask(find_mask(observation, turn.infos.get(agent)), masks[group][copy, index])
        except ValueError as error:
            raise self._fault(copy, agent, f"{part} {error}") from None

    def _check(self, frame: Frame) -> None:
        """Refuse what would silently ruin training."""
        faults = [("reward is not finite", 0, ~np.isfinite(frame.reward))]
        for number, (spaces, slots) in enumerate(self._spec.groups):
            acting, cut = frame.acting[:, slots], frame.truncated[:, slots]
            for used, rows in ((acting, frame.observation[number]), (cut, frame.final_observation[number])):
                if rows.dtype.kind == "f":
                    faults.append(("observation holds NaN or infinity", slots.start, used & ~np.isfinite(rows).all(-1)))
            stuck = acting & ~spaces.actions.has_choice(frame.mask[number])
            faults.append(("action mask allows nothing, though it has to act", slots.start, stuck))
        for problem, first, found in faults:
            if found.any():
                copy, index = np.argwhere(found)[0]
                raise self._fault(copy, self._spec.agents[first + index], problem, bool(frame.ended[copy]))

    def _place(self, copy: int, agent: str) -> _Place:
        if agent not in self._places:
            raise EnvError(
                f"the environment named an agent '{agent}' {self._when(copy)}, which it had not declared. "
                f"Its agents are: {', '.join(self._places)}."
            )
        return self._places[agent]

    def _call(self, copy: int, method: Any, *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except Error:
            raise
        except Exception as error:
            raise EnvError(f"{self._when(copy)}, the environment raised {blame(error)}") from error

    def _fault(self, copy: int, agent: str, problem: str, just_ended: bool = False) -> EnvError:
        when = "at the end of an episode, or on the reset after it" if just_ended else self._when(copy)
        return EnvError(f"agent '{agent}', {when}: its {problem}.")

    def _when(self, copy: int) -> str:
        return f"at step {self._steps[copy]} of an episode" if self._steps[copy] else "on a reset"
