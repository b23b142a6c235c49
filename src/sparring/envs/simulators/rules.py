"""A game that is given by its rules: a class whose object is one state, with OpenSpiel's method names.

Every call goes through `RulesState`, so a broken contract is reported with the method and the moves that led there.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
import math
import numbers
from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

import numpy as np

from sparring.envs.contract import EnvSpec
from sparring.envs.simulators.compiled_rules import CompiledState
from sparring.envs.simulators.contract import CHANCE, PASS, SIMULTANEOUS, TERMINAL, Simulator, State, View, draw
from sparring.envs.simulators.copier import Copier, digest_of
from sparring.envs.simulators.draws import Draws, NoDraws, deciding
from sparring.envs.simulators.inspection import places_in, require_self_contained
from sparring.envs.simulators.interception import intercepting
from sparring.errors import EnvError, NoTree, describe_exception
from sparring.ops.arrays import Floats

METHODS = ("current_player", "legal_actions", "apply_action", "is_terminal", "returns", "observation")
#: An episode that has not ended after this many moves is taken never to end.
MAX_MOVES = 100_000
_MOVES_SHOWN = 24


class RulesState:
    """The user's object, and the moves that have been applied to it."""

    __slots__ = ("draws", "length", "moves", "rules", "shape")

    def __init__(self, rules: Any, shape: tuple[int, ...] | None = None, moves: Any = (), length: int = 0) -> None:
        #: `shape` is that of an observation, once it is known. `moves` is a linked list of (earlier moves, last move).
        self.rules, self.shape, self.moves, self.length = rules, shape, moves, length
        #: If set, the rules are called with these draws in force.
        self.draws: Draws | None = None

    def turn(self) -> int:
        if not self._is_compiled and self._call("is_terminal"):
            return TERMINAL
        player = self._call("current_player")
        if self._is_compiled and player == TERMINAL:
            return TERMINAL
        if not (_is_whole(player) and SIMULTANEOUS <= player < self.rules.num_players):
            expected = f"a player below {self.rules.num_players}, -1 for chance, or -2 for a simultaneous move"
            raise self.fault("current_player", f"returned {player!r:.80}, but should return {expected}")
        return int(player)

    def legal_actions(self, turn: int, player: int) -> tuple[int, ...]:
        """At a simultaneous move, a player with no legal action does not act."""
        listed = self._listed("legal_actions", *([player] if turn == SIMULTANEOUS else []))
        for action in listed:
            if not (_is_whole(action) and 0 <= action < self.rules.num_actions):
                expected = f"a whole number from 0 to {self.rules.num_actions - 1}"
                raise self.fault("legal_actions", f"listed {action!r:.80}, but an action should be {expected}")
        if not listed and turn != SIMULTANEOUS:
            raise self.fault("legal_actions", "listed no action, though is_terminal() is false")
        if len(set(listed)) < len(listed):
            raise self.fault("legal_actions", f"listed an action twice, in {listed!r:.200}")
        return tuple(sorted(map(int, listed)))

    def choices(self, turn: int) -> list[tuple[int, ...]]:
        """Return every player's legal actions at a decision."""
        players = range(self.rules.num_players)
        choices = [self.legal_actions(turn, player) if turn in (player, SIMULTANEOUS) else () for player in players]
        if not any(choices):
            raise self.fault("legal_actions", "listed no action for any player, though is_terminal() is false")
        return choices

    def chance_outcomes(self) -> list[tuple[Any, float]]:
        listed = self._listed("chance_outcomes")
        try:
            outcomes = [(action, float(probability)) for action, probability in listed]
        except (TypeError, ValueError):
            raise self.fault("chance_outcomes", f"returned {listed!r:.200}, not (action, probability) pairs") from None
        total = sum(probability for _, probability in outcomes)
        if not (abs(total - 1) < 1e-6 and min(probability for _, probability in outcomes) >= 0):
            problem = f"returned probabilities that sum to {total:.6g}, but they should sum to 1, with none below 0"
            raise self.fault("chance_outcomes", problem)
        return [(action, probability / total) for action, probability in outcomes if probability]

    def observation(self, player: int) -> Floats:
        given = self._call("observation", player)
        observation = _as_numbers(given, np.float32)
        if observation is None or not observation.size or self.shape not in (None, observation.shape):
            shape = f" of shape {self.shape}, as it did before" if self.shape else ""
            raise self.fault("observation", f"returned {given!r:.200}, but should return finite numbers{shape}")
        return observation

    def returns(self) -> list[float]:
        given, players = self._call("returns"), self.rules.num_players
        if (returns := _as_numbers(given, np.float64)) is None or returns.shape != (players,):
            raise self.fault("returns", f"returned {given!r:.200}, but should return {players} finite numbers")
        return returns.tolist()

    def apply(self, turn: int, move: Any) -> None:
        """Apply the action of chance or of one player, or at a simultaneous move the list of every player's."""
        source = "chance_outcomes" if turn == CHANCE else "legal_actions"
        self._call(
            "apply_actions" if turn == SIMULTANEOUS else "apply_action", move, hint=f", which {source}() listed,"
        )
        self.moves, self.length = (self.moves, move), self.length + 1

    def play_chance(self, rng: Random) -> int:
        """Sample chance's moves, and return whose turn it then is."""
        while (turn := self.turn()) == CHANCE:
            self.apply(turn, draw(self.chance_outcomes(), rng))
            self.require_end()
        return turn

    def play_at_random(self, turn: int, rng: Random) -> None:
        if turn == CHANCE:
            return self.apply(turn, draw(self.chance_outcomes(), rng))
        joint = [rng.choice(legal) if legal else PASS for legal in self.choices(turn)]
        return self.apply(turn, joint if turn == SIMULTANEOUS else joint[turn])

    def clone(self) -> RulesState:
        try:
            rules = self.rules.clone() if hasattr(self.rules, "clone") else copy.deepcopy(self.rules)
        except Exception as error:
            raise self.fault("clone", f"raised {describe_exception(error)}") from error
        if rules is self.rules or not hasattr(rules, "apply_action"):
            raise self.fault("clone", f"returned {'the object itself' if rules else 'nothing'}, and not a copy")
        clone = RulesState(rules, self.shape, self.moves, self.length)
        clone.draws = self.draws
        return clone

    def resampled(self, player: int, rng: np.random.Generator) -> RulesState:
        """Return a state that the player cannot tell from this one."""
        copied = self.clone()
        if not hasattr(rules := copied._call("resample", player, rng), "apply_action"):
            raise self.fault("resample", f"returned {rules!r:.80}, but should return a state")
        return RulesState(rules, self.shape)

    def history(self) -> list[Any]:
        """Return the moves that the rules themselves have recorded, which include chance's."""
        return self._listed("history")

    def require_end(self) -> None:
        if self.length >= MAX_MOVES:
            raise self.fault("is_terminal", "is still false, so the game seems never to end")

    def fault(self, method: str, problem: str) -> EnvError:
        return EnvError(f"{self.where()}, {method}() {problem}" + "." * ("\n" not in problem))

    def where(self) -> str:
        moves, earlier = [], self.moves
        while earlier:
            earlier, move = earlier
            moves.append(str(move))
        if len(moves) > _MOVES_SHOWN:
            return f"after {len(moves):,} moves that begin {', '.join(moves[::-1][:_MOVES_SHOWN])}"
        return f"after the moves [{', '.join(reversed(moves))}]" if moves else "before the first move"

    @property
    def _is_compiled(self) -> bool:
        """Compiled rules have no `is_terminal`, and their `current_player` tells the end."""
        return type(self.rules) is CompiledState

    def _listed(self, method: str, *arguments: Any) -> list[Any]:
        if not isinstance(given := self._call(method, *arguments), Iterable):
            raise self.fault(method, f"returned {given!r:.80}, but should return a list")
        return list(given)

    def _call(self, method: str, *arguments: Any, hint: str = "") -> Any:
        token = deciding.set(self.draws)
        try:
            return getattr(self.rules, method)(*arguments)
        except Exception as error:
            given = f"of {arguments[0]!r}{hint} " if hint else ""
            raise self.fault(method, f"{given}raised {describe_exception(error)}") from error
        finally:
            deciding.reset(token)


def require_contract(start: RulesState, episodes: int = 20, must_end: bool = True) -> None:
    """Play at random from clones of `start`, and check each clone against its original."""
    rng, fingerprint = Random(0), Copier([], []).fingerprint

    def shown(state: RulesState) -> Any:
        turn, players = state.turn(), range(state.rules.num_players)
        if turn in (CHANCE, TERMINAL):
            return turn, state.chance_outcomes() if turn == CHANCE else state.returns()
        choices = state.choices(turn)
        return turn, choices, [state.observation(player).tobytes() for player in players if choices[player]]

    def contents(state: RulesState) -> dict[Any, Any]:
        found: dict[Any, Any] = {None: shown(state)}
        for name, value in getattr(state.rules, "__dict__", {}).items():
            # A dict may be a cache that clones share on purpose. That gains entries, but changes none.
            entries = itertools.islice(value.items(), 100) if isinstance(value, dict) else [(None, value)]
            found |= {(name, key): fingerprint(entry) for key, entry in entries}
        return found

    checked = 0
    for _ in range(episodes):
        state = start
        while (turn := state.turn()) != TERMINAL and checked < 500:
            before, clone, checked = contents(state), state.clone(), checked + 1
            if shown(clone) != before[None]:
                raise state.fault("clone", "returned a state that differs from the original")
            clone.play_at_random(turn, rng)
            if not before.items() <= contents(state).items():
                problem = "returned a state that shares data with the original: a move in one changed the other"
                advice = "Copy each list and array" if hasattr(state.rules, "clone") else "Keep all state on `self`"
                raise state.fault("clone", f"{problem}. {advice}")
            state = clone
        while must_end and (turn := state.turn()) != TERMINAL:
            state.play_at_random(turn, rng)
            state.require_end()
        shown(state)
        if checked >= 500:
            return


class RulesSimulator(Simulator):
    def __init__(self, start: RulesState, spec: EnvSpec) -> None:
        self.spec, self._start, self._places = spec, start, places_in(start.rules)
        require_self_contained(self._places)
        start.draws = NoDraws("it draws from a random generator. Give its chance through chance_outcomes() instead")

    def running(self) -> contextlib.AbstractContextManager[object]:
        return intercepting(self._places, self.reads)

    def digest(self) -> bytes:
        return digest_of(self._places, Copier([], []), self._start.rules)

    def initial_state(self) -> State:
        return self._start.clone()

    def turn(self, state: State) -> int:
        return state.turn()

    def view(self, state: State, player: int) -> View | None:
        return self.views(state, state.turn())[player]

    def views(self, state: State, turn: int) -> list[View | None]:
        choices = enumerate(state.choices(turn))
        return [View(state.observation(player).tobytes(), legal) if legal else None for player, legal in choices]

    def child(self, state: State, turn: int, joint: Sequence[int]) -> State:
        return _after(state, turn, list(joint) if turn == SIMULTANEOUS else joint[turn])

    def outcomes(self, state: State) -> Iterable[tuple[float, State]]:
        return ((probability, _after(state, CHANCE, action)) for action, probability in state.chance_outcomes())

    def sample(self, state: State, rng: Random) -> tuple[State, float]:
        outcomes = state.chance_outcomes()
        return _after(state, CHANCE, draw(outcomes, rng)), len(outcomes)

    def returns(self, state: State) -> Sequence[float]:
        return state.returns()

    def endless(self, state: State) -> NoTree:
        return NoTree(f"{state.where()}, is_terminal() is still false, so the game may never end")


def _after(state: RulesState, turn: int, move: Any) -> RulesState:
    (child := state.clone()).apply(turn, move)
    return child


def _is_whole(value: Any) -> bool:
    return type(value) is int or isinstance(value, numbers.Integral)


def _as_numbers(value: Any, dtype: Any) -> Floats | None:
    with contextlib.suppress(TypeError, ValueError):
        if math.isfinite((array := np.array(value, dtype, ndmin=1)).sum()):
            return array
    return None
