"""The forward model of an ordinary Python environment, whose code knows nothing of search."""

from __future__ import annotations

import contextlib
import io
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring.envs import rng_state
from sparring.envs.adapters.env_adapter import EnvAdapter, TimeStep
from sparring.envs.contract import EnvSpec
from sparring.envs.forward_models.contract import MOVES_AT_ONCE, ForwardModel, Positions, illegal_move, wrong_state
from sparring.envs.forward_models.scratch import ScratchGame
from sparring.envs.simulators.copier import Uncopyable
from sparring.envs.simulators.live_game import view_of
from sparring.envs.user_objects import as_env_error, close, layers_of
from sparring.errors import NoTree
from sparring.ops.arrays import Array, Ints, Seeds


class _State(NamedTuple):
    game: ScratchGame
    saved: bytes
    mover: str


class EnvModel(ForwardModel):
    """Before a step, the state is restored into a scratch copy, and the generators are seeded."""

    def __init__(self, spec: EnvSpec, adapter: type[EnvAdapter], make: Callable[[], Any]) -> None:
        super().__init__(spec)
        self._adapter, self._make = adapter, make
        self._slots = {agent: slot for slot, agent in enumerate(spec.agents)}
        #: The scratch copies, by the classes of the game and its wrappers.
        self._games: dict[tuple[type, ...], ScratchGame] = {}
        #: For each copy, the indices of the generators that it has been seen to draw from. Only those are seeded.
        self._drawn_from: dict[ScratchGame, list[int]] = {}
        self._undo = contextlib.ExitStack()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """What the game prints is dropped, and what it draws from the program's generators is undone."""
        rngs = [random, np.random, *(rng for game in self._games.values() for rng in game.rngs)]
        with (
            rng_state.preserved(rngs),
            contextlib.redirect_stdout(io.StringIO()),
            self._undo,
            as_env_error("in a search, the environment"),
        ):
            try:
                yield
            except Uncopyable as error:
                raise NoTree(f"its state cannot be copied ({error.__cause__ or error})") from None

    def start(self, seeds: Seeds) -> Positions:
        positions, live = self.blank(np.empty(len(seeds), object)), self._adapter(self._make(), self.spec)
        try:
            for row, seed in enumerate((seeds % 2**31).tolist()):
                rng_state.reseed([random, np.random], random.Random(seed).random)
                timestep = live.with_masks(live.reset(seed))
                game = self._loaded(live.env)
                game.adapter.resume()
                self._write(positions, row, game, timestep)
        finally:
            close(live.env)
        positions.is_random[:] = True
        return positions

    def adopt(self, live: Sequence[Any], movers: Ints) -> Positions:
        positions = self.blank(np.empty(len(live), object))
        for row, env in enumerate(live):
            if not (callable(getattr(env, "step", None)) and hasattr(env, "__dict__")):
                raise wrong_state(env, "the environment that is being played")
            game = self._loaded(env)
            if timestep := game.adapter.resume():
                self._write(positions, row, game, game.adapter.with_masks(timestep))
            else:
                positions.mover[row] = movers[row]
                positions.states[row] = _State(game, game.save(), self.spec.agents[movers[row]])
        return positions

    def step(self, states: Array, actions: Ints, seeds: Seeds) -> Positions:
        """If a generator that was not seeded turns out to have been drawn from, the steps are made again."""
        games = {state.game for state in states}
        while True:
            idle = [(game, i) for game in games for i in range(len(game.rngs)) if i not in self._drawn_from[game]]
            before = [rng_state.position(game.rngs[index]) for game, index in idle]
            positions = self.blank(np.empty(len(states), object))
            for row, (state, action, seed) in enumerate(zip(states, actions.tolist(), seeds.tolist(), strict=True)):
                self._step(positions, row, state, action, seed)
            moved = [(g, i) for (g, i), old in zip(idle, before, strict=True) if rng_state.position(g.rngs[i]) != old]
            if not moved:
                return positions
            for game, index in moved:
                self._drawn_from[game].append(index)

    def replay(self, history: Sequence[int]) -> Any:
        adapter = self._adapter(self._make(), self.spec)
        timestep = adapter.with_masks(adapter.reset(0))
        for index, action in enumerate(history):
            mover = next(iter(timestep.acting), None)
            legal = view_of(self.spec, mover, timestep).legal if mover else ()
            if not mover or action not in map(self.spec.spaces[mover].actions.decode_combination, legal):
                raise illegal_move(history, index)
            timestep = adapter.with_masks(adapter.step({mover: action}))
        return adapter.env

    def _step(self, positions: Positions, row: int, state: _State, action: int, seed: int) -> None:
        game, saved, mover = state
        game.restore(saved)
        for index in self._drawn_from[game]:
            rng_state.reseed([game.rngs[index]], random.Random(seed + index).random)
        rngs = [game.rngs[index] for index in self._drawn_from[game]]
        before = list(map(rng_state.position, rngs))
        timestep = game.adapter.step({mover: self.spec.spaces[mover].actions.decode_combination(action)})
        self._write(positions, row, game, game.adapter.with_masks(timestep))
        positions.is_random[row] = before != list(map(rng_state.position, rngs))

    def _loaded(self, live: Any) -> ScratchGame:
        if (classes := tuple(map(type, layers_of(live)))) not in self._games:
            self._games[classes] = game = ScratchGame(live, self._adapter, self.spec)
            self._drawn_from[game] = []
            self._undo.enter_context(rng_state.preserved(game.rngs[game.rngs.index(np.random) + 1 :]))
        self._games[classes].load(live)
        return self._games[classes]

    def _write(self, positions: Positions, row: int, game: ScratchGame, timestep: TimeStep) -> None:
        for agent, reward in timestep.rewards.items():
            positions.rewards[row, self._slots[agent]] = reward if np.isscalar(reward) else np.asarray(reward).item()
        if not timestep.alive:
            return
        if len(timestep.acting) != 1:
            raise NoTree(MOVES_AT_ONCE)
        (mover,) = timestep.acting
        view, saved = view_of(self.spec, mover, timestep), game.save()
        if not view.legal:
            raise NoTree("an agent has to act, but its mask allows nothing")
        observation, self.state_bytes = np.frombuffer(view.observation, np.float32), len(saved) + 200
        positions.states[row], positions.mover[row] = _State(game, saved, mover), self._slots[mover]
        positions.observation[row, : len(observation)], positions.legal[row, view.legal] = observation, True
