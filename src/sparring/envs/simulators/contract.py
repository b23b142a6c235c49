"""The Simulator contract. An `Env` only steps forward, and a simulator can go on from any state in every way.

A state is whatever the simulator hands out, and no method changes one. Players are the slots of the game's spec. An
action is a whole number, which for a compound action indexes `ActionCodec.combinations`.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from random import Random
from typing import Any, NamedTuple

from sparring.envs.contract import EnvSpec
from sparring.envs.simulators.guards import OutsideReads

#: What `turn` returns where no single player is to move. The numbers are OpenSpiel's.
CHANCE, SIMULTANEOUS, TERMINAL = -1, -2, -4
#: The entry of a joint action for a player that does not act.
PASS = -1
#: If chance ends a game before anyone has moved, the first player gets one step with only this action.
FORCED = 0

State = Any


class View(NamedTuple):
    """What a player has before it at a decision."""

    #: Its flat observation, as float32 bytes.
    observation: bytes
    #: In ascending order.
    legal: tuple[int, ...]


class Details(NamedTuple):
    """What an environment reports on reaching a state, besides the rewards and the views of those who act."""

    alive: tuple[bool, ...]
    terminated: tuple[bool, ...]
    truncated: tuple[bool, ...]
    #: The last view of each player that has just left the game, if it got one.
    final: tuple[View | None, ...]
    #: The global state, as float32 bytes.
    state: bytes
    #: At the end of an episode, the numbers in its infos, as (name, player, value).
    info: tuple[tuple[str, int, float], ...]


class Simulator(ABC):
    spec: EnvSpec
    #: Whether `returns` may be other than zero before the end.
    has_step_rewards = False
    #: Whether its tree must be held against real play. Only rules in C++ are taken on trust.
    needs_verifying = True

    @functools.cached_property
    def reads(self) -> OutsideReads:
        return OutsideReads()

    @abstractmethod
    def initial_state(self) -> State: ...

    @abstractmethod
    def turn(self, state: State) -> int:
        """Return the player that is to move, or `CHANCE`, `SIMULTANEOUS` or `TERMINAL`."""

    @abstractmethod
    def view(self, state: State, player: int) -> View | None:
        """Return what the player to move sees. At a simultaneous move, it is None for those who do not act."""

    @abstractmethod
    def child(self, state: State, turn: int, joint: Sequence[int]) -> State:
        """Return the state after a joint action, which has an entry for every player."""

    @abstractmethod
    def outcomes(self, state: State) -> Iterable[tuple[float, State]]:
        """Yield each state that chance may move to, after its probability."""

    @abstractmethod
    def sample(self, state: State, rng: Random) -> tuple[State, float]:
        """Draw chance's move. Return the next state, and how many outcomes there were."""

    @abstractmethod
    def returns(self, state: State) -> Sequence[float]:
        """Return the sum of each player's rewards so far."""

    def children(self, state: State, turn: int, views: Sequence[View | None]) -> Iterable[State]:
        """Yield the state after each legal joint action. The last player's action varies fastest."""
        joints = itertools.product(*(view.legal if view else (PASS,) for view in views))
        return (self.child(state, turn, joint) for joint in joints)

    def views(self, state: State, turn: int) -> list[View | None]:
        """Return every player's view at a decision, with None for those who do not act."""
        players = range(len(self.spec.spaces))
        return [self.view(state, player) if turn in (player, SIMULTANEOUS) else None for player in players]

    def information(self, state: State, player: int) -> Hashable:
        """Return anything that the game lets a player know beyond its own views and actions so far."""
        return None

    def details(self, state: State) -> Details | None:
        """None means that every player is in the game until it ends, and that there is nothing else to report."""
        return None

    def running(self) -> contextlib.AbstractContextManager[object]:
        """Return the context in which all the other methods must be called."""
        return contextlib.nullcontext()

    def digest(self) -> bytes:
        """Return a digest of the code and the data that the game reaches, if its factory's identity may miss some."""
        return b""

    def endless(self, state: State) -> Exception | None:
        """Return an error that says how play came to a state that is too deep, if that is known."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release what the game holds."""


def joint_index(views: Sequence[View | None], joint: Sequence[int]) -> int:
    """Return the index of a joint action among the legal ones."""
    index = 0
    for view, action in zip(views, joint, strict=True):
        if view:
            index = index * len(view.legal) + view.legal.index(action)
    return index


def draw(outcomes: Sequence[tuple[int, float]], rng: Random) -> int:
    """Sample an action from OpenSpiel's list of chance outcomes, which are `(action, probability)` pairs."""
    actions, probabilities = zip(*outcomes, strict=True)
    return rng.choices(actions, probabilities)[0]
