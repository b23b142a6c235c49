"""The ForwardModel contract.

A `Simulator` lists every outcome of one state, for a walk. A forward model samples one outcome for each of many states,
and can begin from a game that is in progress. Players are the slots of the game's spec, and move one at a time. An
action is a whole number, which for a compound action indexes `ActionCodec.combinations`.
"""

from __future__ import annotations

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring.envs.contract import EnvSpec
from sparring.envs.simulators.contract import TERMINAL
from sparring.errors import EnvError
from sparring.ops.arrays import Array, Bools, Floats, Ints, Seeds
from sparring.ops.jit import inner_kernel
from sparring.ops.seeding import fold_each, fold_in, sample_rows

#: A playout that has not ended after this many moves counts what it has earned so far.
MAX_PLAYOUT = 2000
MOVES_AT_ONCE = "its players move at once"


class Positions(NamedTuple):
    """States in which a player is to move or the game is over. Chance has already moved."""

    states: Array  # [row, ...], in a form that only the model reads
    mover: Ints  # [row]: a slot, or `TERMINAL`
    observation: Floats  # [row, feature]: the mover's. A smaller space uses the first columns.
    legal: Bools  # [row, action]
    rewards: Floats  # [row, agent]: of the move that led here
    is_random: Bools  # [row]: whether chance had a part in that move

    def take(self, rows: Ints | Bools) -> Positions:
        return Positions._make(column[rows] for column in self)

    def put(self, rows: Ints, others: Positions) -> None:
        for column, values in zip(self, others, strict=True):
            column[rows] = values

    @staticmethod
    def join(parts: Sequence[Positions]) -> Positions:
        return parts[0] if len(parts) == 1 else Positions._make(map(np.concatenate, zip(*parts, strict=True)))

    def views(self) -> Seeds:
        """Return `[row]`: a hash of the observation and the legal actions."""
        hashes = np.zeros(len(self.mover), np.uint64)
        _hash_views(np.ascontiguousarray(self.observation).view(np.int32), np.ascontiguousarray(self.legal), hashes)
        return hashes


class PastDecisions(NamedTuple):
    """The decisions that led to some resampled states."""

    row: Ints  # [decision]: the state that it led to
    positions: Positions
    action: Ints  # [decision]


class ForwardModel(ABC):
    """No method changes a state. All the chance of a row derives from its seed, and never from the state."""

    #: About how many bytes a state takes.
    state_bytes = 1024
    #: Whether what the game declares must be held against play. Only rules in C++, and trees, are taken on trust.
    needs_verifying = True
    #: None if `resample` works, and otherwise what the user can do about that.
    resample_advice: str | None = "To search it, write it as a rules class with resample() and history()"

    def __init__(self, spec: EnvSpec) -> None:
        self.spec = spec
        self.observation_size = max(spaces.observations.size for spaces in spec.spaces.values())
        self.num_actions = max(math.prod(np.diff(s.actions.head.edges).tolist()) for s in spec.spaces.values())

    @abstractmethod
    def start(self, seeds: Seeds) -> Positions:
        """Begin an episode for each seed."""

    @abstractmethod
    def adopt(self, live: Sequence[Any], movers: Ints) -> Positions:
        """Copy games that are in progress, as `Env.states` or the user gives them.

        A game that cannot be asked what it shows now gets its entry of `movers`, and no legal action.
        """

    @abstractmethod
    def step(self, states: Array, actions: Ints, seeds: Seeds) -> Positions:
        """Play a legal action in each state, and then chance's moves."""

    def replay(self, history: Sequence[int]) -> Any:
        """Return a game for `adopt`, after these actions, which include chance's. Raises ValueError for a wrong one."""
        raise NotImplementedError

    def resample(self, state: Any, player: int, seeds: Seeds) -> tuple[Positions, PastDecisions]:
        """Draw a state for each seed that the player cannot tell from this one, weighted by chance alone."""
        raise NotImplementedError

    def random_playouts(self, positions: Positions, seeds: Seeds) -> Floats:
        """Return `[row, agent]`: the rewards from here to the end, with every action drawn uniformly."""
        earned, rows = np.zeros(positions.rewards.shape), np.arange(len(seeds))
        for _ in range(MAX_PLAYOUT):
            going = positions.mover != TERMINAL
            if not going.any():
                break
            rows, seeds = rows[going], fold_each(seeds[going], 0)
            positions = self.step(positions.states[going], sample_rows(positions.legal[going], seeds), seeds)
            earned[rows] += positions.rewards
        return earned

    def running(self) -> contextlib.AbstractContextManager[object]:
        """Return the context in which all the other methods must be called."""
        return contextlib.nullcontext()

    def blank(self, states: Array) -> Positions:
        count = len(states)
        return Positions(
            states,
            np.full(count, TERMINAL),
            np.zeros((count, self.observation_size), np.float32),
            np.zeros((count, self.num_actions), bool),
            np.zeros((count, len(self.spec.agents))),
            np.zeros(count, bool),
        )

    def _replay_of(self, live: Any) -> Any:
        """Return this model's game after the moves in the `history()` of one that the user gave."""
        try:
            return self.replay(live.history())
        except ValueError as error:
            raise EnvError(f"`state` is of another game: its history {error}.") from None


def wrong_state(given: Any, expected: str) -> EnvError:
    return EnvError(f"`state` is a {type(given).__name__}, but should be {expected}.")


def illegal_move(history: Sequence[int], index: int) -> ValueError:
    return ValueError(f"has the action {history[index]} at index {index}, which is not possible there")


@inner_kernel
def _hash_views(observation: Ints, legal: Bools, hashes: Seeds) -> None:
    for row in range(len(hashes)):
        total = np.uint64(0)
        for feature in range(observation.shape[1]):
            if observation[row, feature]:
                total += fold_in(np.int64(observation[row, feature]) << 32, feature)
        for action in range(legal.shape[1]):
            if legal[row, action]:
                total += fold_in(1, action)
        hashes[row] = total
