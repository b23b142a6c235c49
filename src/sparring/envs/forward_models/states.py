"""The forward models of games whose state is an object with `clone`, and whose chance is explicit."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from sparring.envs.forward_models.contract import (
    MAX_PLAYOUT,
    MOVES_AT_ONCE,
    ForwardModel,
    PastDecisions,
    Positions,
    illegal_move,
)
from sparring.envs.simulators.contract import CHANCE, SIMULTANEOUS, TERMINAL, draw
from sparring.errors import EnvError, NoTree
from sparring.ops.arrays import Array, Floats, Ints, Seeds


class StateModel(ForwardModel):
    """A subclass says how to call a state. Each also has the methods `clone` and `chance_outcomes`."""

    @abstractmethod
    def _initial(self) -> Any: ...

    @abstractmethod
    def _copy_of(self, live: Any) -> Any: ...

    @abstractmethod
    def _turn(self, state: Any) -> int: ...

    @abstractmethod
    def _legal(self, state: Any, player: int) -> Sequence[int]: ...

    @abstractmethod
    def _observation(self, state: Any, player: int) -> Floats: ...

    @abstractmethod
    def _apply(self, state: Any, turn: int, action: Any) -> None: ...

    @abstractmethod
    def _returns(self, state: Any, turn: int) -> Any:
        """Return the sum of each player's rewards so far, or 0 if nothing is paid before the end."""

    @abstractmethod
    def _resampled_history(self, state: Any, player: int, seed: int) -> Sequence[int]: ...

    def start(self, seeds: Seeds) -> Positions:
        return self._after_chance([self._initial() for _ in seeds], seeds)

    def adopt(self, live: Sequence[Any], movers: Ints) -> Positions:
        states = [self._copy_of(game) for game in live]
        if any(self._turn(state) == CHANCE for state in states):
            raise EnvError("in `state`, chance is to move, and not a player.")
        return self._after_chance(states, np.zeros(len(live), np.uint64))

    def step(self, states: Array, actions: Ints, seeds: Seeds) -> Positions:
        children, paid = [state.clone() for state in states], np.zeros((len(states), len(self.spec.agents)))
        for row, (child, action) in enumerate(zip(children, actions.tolist(), strict=True)):
            paid[row] = self._returns(child, turn := self._turn(child))
            self._apply(child, turn, action)
        positions = self._after_chance(children, seeds)
        positions.rewards[:] -= paid
        return positions

    def random_playouts(self, positions: Positions, seeds: Seeds) -> Floats:
        earned = np.zeros(positions.rewards.shape)
        for row, (first, turn) in enumerate(zip(positions.states, positions.mover.tolist(), strict=True)):
            state, rng = first.clone(), Random(int(seeds[row]))
            earned[row] -= self._returns(state, turn)
            for _ in range(MAX_PLAYOUT):
                if turn == TERMINAL:
                    break
                action = draw(state.chance_outcomes(), rng) if turn == CHANCE else rng.choice(self._legal(state, turn))
                self._apply(state, turn, action)
                turn = self._turn(state)
            earned[row] += self._returns(state, turn)
        return earned

    def replay(self, history: Sequence[int]) -> Any:
        return self._replayed(history)[0]

    def resample(self, state: Any, player: int, seeds: Seeds) -> tuple[Positions, PastDecisions]:
        try:
            replays = [self._replayed(self._resampled_history(state, player, seed), True) for seed in seeds.tolist()]
        except ValueError as error:
            raise EnvError(f"the history of a resampled state {error}.") from None
        rows = np.repeat(np.arange(len(seeds)), [len(decisions) for _, decisions in replays])
        earlier = [decision for _, decisions in replays for decision in decisions]
        positions = self._after_chance([before for before, _ in earlier], seeds[rows])
        past = PastDecisions(rows, positions, np.array([action for _, action in earlier], np.int64))
        return self._after_chance([world for world, _ in replays], seeds), past

    def _replayed(self, history: Sequence[int], keep: bool = False) -> tuple[Any, list[tuple[Any, int]]]:
        """Return the state after the history. With `keep`, also each state in which a player moved, with its action."""
        state, decisions = self._initial(), []
        for index, action in enumerate(history):
            turn = self._turn(state)
            possible = (
                dict(state.chance_outcomes()) if turn == CHANCE else self._legal(state, turn) if turn >= 0 else ()
            )
            if action not in possible:
                raise illegal_move(history, index)
            if keep and turn >= 0:
                decisions.append((state.clone(), action))
            self._apply(state, turn, action)
        return state, decisions

    def _after_chance(self, states: list[Any], seeds: Seeds) -> Positions:
        """Play chance's moves in these states, which are changed, and read them."""
        positions = self.blank(np.fromiter(states, object, len(states)))
        for row, state in enumerate(states):
            if (turn := self._turn(state)) == CHANCE:
                rng = Random(int(seeds[row]))
                while turn == CHANCE:
                    outcomes = state.chance_outcomes()
                    positions.is_random[row] |= len(outcomes) > 1
                    self._apply(state, turn, draw(outcomes, rng))
                    turn = self._turn(state)
            if turn == SIMULTANEOUS:
                raise NoTree(MOVES_AT_ONCE)
            positions.mover[row], positions.rewards[row] = turn, self._returns(state, turn)
            if turn != TERMINAL:
                positions.observation[row] = self._observation(state, turn)
                positions.legal[row, self._legal(state, turn)] = True
        return positions
