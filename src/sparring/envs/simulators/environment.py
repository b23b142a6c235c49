"""The simulator of an ordinary Python environment, whose code knows nothing of branching.

One copy of the environment serves every state. To go on from a state, its attributes are put back as they were. If
they cannot be copied, the moves and draws that led there are replayed from a reset.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import weakref
from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import Any, NamedTuple

import gymnasium

from sparring.envs.adapters.env_adapter import EnvAdapter
from sparring.envs.simulators.contract import CHANCE, PASS, SIMULTANEOUS, TERMINAL, Details, Simulator, State, View
from sparring.envs.simulators.copier import Copier, Uncopyable, digest_of
from sparring.envs.simulators.draws import REAL_NUMBERS, Draws, Shuffler, every_outcome, in_turn
from sparring.envs.simulators.inspection import ATOMS, Place, places_in, require_self_contained
from sparring.envs.simulators.interception import intercepting
from sparring.envs.simulators.live_game import LiveGame, Position
from sparring.envs.simulators.shuffles import PartialShuffler, Unread, any_item
from sparring.envs.trees.size import MAX_DEPTH
from sparring.envs.user_objects import close, layers_of
from sparring.errors import Error, NoTree, describe_exception

#: Replaying is faster than copying a state that is larger than this many bytes.
_LARGEST_COPY = 50_000


class Move(NamedTuple):
    """A state in which the environment is about to step, or with no `parent` to reset. Chance decides what comes."""

    parent: Reached | None
    joint: Sequence[int]


@dataclasses.dataclass(slots=True, eq=False)
class Reached:
    """A state that the environment has shown."""

    position: Position
    #: The move that led here, and the choices of its draws.
    move: Move
    script: Sequence[int]
    #: The environment's attributes, if they are copied and the episode goes on.
    saved: bytes | None


class NewRead(Exception):
    """The game has read a position of a shuffle that was not drawn. It now is, so the work must start again."""


class EnvSimulator(Simulator):
    has_step_rewards = True

    def __init__(self, adapter: EnvAdapter) -> None:
        """The adapter's environment is used up, and is closed with the simulator."""
        self.spec, self.layers = adapter.spec, list(layers_of(adapter.env))
        self._close = weakref.finalize(self, close, adapter.env)
        require_self_contained(places_in(adapter.env))
        # A game may make its generator, or connect to its server, only when it is first reset.
        adapter.reset(0)
        self.places = places_in(adapter.env)
        require_self_contained(self.places)
        self.game = LiveGame(adapter, with_extras=True)
        spaces = [place.value for place in self.places if isinstance(place.value, gymnasium.Space)]
        # That the values in classes and modules stay as they are is tested by play.
        constants = [self.spec, adapter.mask_method, *spaces, *_shared_only(self.places)]
        self._copier = Copier([self.game, adapter, *self.layers], constants)
        #: It compares the values in classes and modules too.
        self.comparer = Copier(self.layers, spaces)
        #: Whether states are copied, and not replayed, and whether that has yet to be found wanting.
        self.copies, self.may_copy = False, True
        self.shuffler: Shuffler = in_turn
        #: The shuffler for large decks, unless that has been found wanting.
        self.partial_shuffler: PartialShuffler | None = PartialShuffler()
        self._current: Reached | None = None
        self._has_shown_info = False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._current = None
        try:
            with intercepting(self.places, self.reads):
                yield
        finally:
            self._remove_placeholders()

    def digest(self) -> bytes:
        with self.running():
            # The second of two equal episodes has the same leftovers in every process.
            for moves in (MAX_DEPTH, MAX_DEPTH, 1):
                self.playout(0, moves)
            return digest_of(self.places, self.comparer, [self.game.with_extras, *map(vars, self.layers)])

    def close(self) -> None:
        self._close()

    def initial_state(self) -> State:
        return Move(None, ())

    def turn(self, state: State) -> int:
        return CHANCE if type(state) is Move else SIMULTANEOUS if any(state.position.views) else TERMINAL

    def view(self, state: State, player: int) -> View | None:
        return state.position.views[player]

    def child(self, state: State, turn: int, joint: Sequence[int]) -> State:
        return Move(state, joint)

    def outcomes(self, state: State) -> Iterable[tuple[float, State]]:
        return every_outcome(functools.partial(self.play, state), self.shuffler)

    def sample(self, state: State, rng: Random) -> tuple[State, float]:
        reached, count = self.play(state, draws := Draws(rng=rng, shuffler=self.shuffler)), 1.0
        for choices in draws.counts:
            count *= min(choices, 1e30)
        return reached, count

    def returns(self, state: State) -> Sequence[float]:
        return state.position.returns

    def details(self, state: State) -> Details | None:
        return state.position.details

    def identity(self, state: State) -> bytes | None:
        """Return a digest that is equal for two states only if play goes on alike from them, or None if unknown."""
        return state.saved and hashlib.blake2b(state.saved, digest_size=16).digest()

    @property
    def has_extras(self) -> bool:
        """Whether the game has shown a global state, or numbers in its infos."""
        return bool(self.spec.state_size) or self._has_shown_info

    def can_copy(self) -> bool:
        """Whether the state that the environment is in now can be copied, and quickly."""
        try:
            return len(self._copier.save()) <= _LARGEST_COPY
        except Uncopyable:
            return False

    def attributes(self) -> Iterator[tuple[str, Any]]:
        """Yield the names and values of all the data that the game has now, in its objects, classes and modules."""
        for layer in self.layers:
            yield from ((f"self.{name}", value) for name, value in vars(layer).items())
        for place in places_in(self.layers[0]):
            if place.is_shared and place.assign and not callable(place.value):
                yield place.name, place.value

    def play(self, move: Move, draws: Draws) -> Reached:
        """Make a move with these draws."""
        if move.parent is not None and move.parent is not self._current:
            self._go_to(move.parent)
        position = self._call(move, draws)
        self._has_shown_info |= bool(self.game.infos)
        saved = self._copier.save() if self.copies and any(position.views) else None
        self._current = Reached(position, move, draws.choices, saved)
        return self._current

    def playout(self, seed: int, max_moves: int) -> list[Reached]:
        """Play one episode at random. The same seed gives the same draws and actions."""
        chance, actions, move = Random(2 * seed), Random(2 * seed + 1), Move(None, ())
        states = [self.sample(move, chance)[0]]
        while any(views := states[-1].position.views) and len(states) < max_moves:
            move = Move(states[-1], [actions.choice(view.legal) if view else PASS for view in views])
            states.append(self.sample(move, chance)[0])
        return states

    def _go_to(self, state: Reached) -> None:
        if state.saved:
            return self._copier.restore(state.saved)
        path = [state]
        while parent := path[-1].move.parent:
            path.append(parent)
        for earlier in reversed(path):
            self._call(earlier.move, Draws(earlier.script, shuffler=self.shuffler))
        return None

    def _call(self, move: Move, draws: Draws) -> Position:
        try:
            return draws.run(functools.partial(self.game.step, move.joint) if move.parent else self.game.reset)
        except NoTree:
            raise
        except Exception as error:
            if "Uniform" in str(error) or "dtype('O')" in str(error) or "type object" in str(error):
                raise NoTree(REAL_NUMBERS.format("it computes with a uniform draw")) from None
            problem = str(error) if isinstance(error, Error) else f"it raised {describe_exception(error)}"
            raise NoTree(f"while it was being walked, {problem}") from error
        finally:
            if draws.reads:
                self._start_again(draws)

    def _start_again(self, draws: Draws) -> None:
        self._current = None
        self._remove_placeholders()
        if self.partial_shuffler and self.partial_shuffler.add_read(*draws.reads[0]):
            raise NewRead
        raise NoTree("it reads an item of an earlier episode's shuffle")

    def _remove_placeholders(self) -> None:
        """A deck may outlast its episode, and one in a class or a module is also that of the real copies."""
        for _, value, assign, _ in places_in(self.layers[0]) if self.shuffler is self.partial_shuffler else ():
            if assign and type(value) is Unread:
                assign(any_item(value))


def _shared_only(places: Sequence[Place]) -> list[Any]:
    return [place.value for place in places if place.is_shared and type(place.value) not in ATOMS]
