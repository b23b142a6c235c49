"""The policy that tables play. It is the kind that solvers make."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sparring.envs.contract import Spaces
from sparring.errors import ConfigError
from sparring.ops.arrays import Array, Bools, Floats, Ints, Seeds
from sparring.ops.jit import inner_kernel
from sparring.ops.seeding import fold_in, uniform
from sparring.policies.contract import Actor, ActorContext, Policy, SeatActor, StepView
from sparring.policies.table import Table
from sparring.policies.trust import Trust


@dataclass(frozen=True, eq=False)
class TablePolicy(Policy):
    seats: tuple[Spaces, ...]
    #: One for each seat.
    tables: tuple[Table, ...]
    greedy: bool = False
    #: The probability of taking a uniformly random action instead.
    epsilon: float = 0.0

    def advance(
        self, seat: int, observations: Array, masks: Bools, memory: Floats | None, last_actions: Ints
    ) -> tuple[Floats, Floats]:
        """Return the probability of each combination of choices, `[row, action]`, and the next memory."""
        places: Array = np.zeros(len(masks)) if memory is None else memory[:, 0]
        probabilities, places = self.tables[seat].advance(self.seats[seat], observations, masks, places, last_actions)
        if self.greedy:
            probabilities = 1.0 * (np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1, keepdims=True))
        if self.epsilon:
            legal = self.seats[seat].actions.legal_combinations(masks)
            probabilities += self.epsilon * (legal / legal.sum(axis=1, keepdims=True) - probabilities)
        return probabilities, places[:, None].astype(np.float64)

    @property
    def has_probabilities(self) -> bool:
        return all(table.links is None for table in self.tables) and all(seat.actions.parts == 1 for seat in self.seats)

    def probabilities(self, seat: int, observations: Array, masks: Bools) -> Floats:
        if self.tables[seat].links is not None:
            raise ConfigError("the probabilities of this table depend on the episode so far. Use a Player.")
        joint, _ = self.advance(seat, observations, masks, None, np.zeros(len(masks), np.int64))
        return self.seats[seat].actions.marginals(joint)

    def make_seat_actor(self, seat: int) -> SeatActor:
        return _TableSeatActor(self, seat)

    @classmethod
    def make_actor(cls, policies: Mapping[int, Self], context: ActorContext) -> Actor:
        return _TableActor(policies, context)

    def serialize(self) -> dict[str, Any]:
        tables = [table.serialize() for table in self.tables]
        return {"kind": "table", "tables": tables, "greedy": self.greedy, "epsilon": self.epsilon}

    @classmethod
    def deserialize(cls, seats: tuple[Spaces, ...], data: dict[str, Any], trust: Trust) -> Self:
        return cls(
            seats, tuple(map(Table.deserialize, seats, data["tables"])), data["greedy"], data.get("epsilon", 0.0)
        )

    def copy(self) -> Self:
        """A table never changes."""
        return self

    @classmethod
    def from_seats(cls, sources: Sequence[tuple[Self, int]]) -> Self | None:
        if len({(policy.greedy, policy.epsilon) for policy, _ in sources}) > 1:
            return None
        seats, tables = zip(*((policy.seats[seat], policy.tables[seat]) for policy, seat in sources), strict=True)
        return cls(seats, tables, sources[0][0].greedy, sources[0][0].epsilon)

    @property
    def nbytes(self) -> int:
        """The members of a population share their views and links, which a file holds once."""
        return sum(table.probabilities.nbytes for table in self.tables)


class _TableSeatActor(SeatActor):
    policy: TablePolicy
    _memory: Floats | None = None
    _action = np.zeros(1, np.int64)

    def act(self, observation: Array, mask: Bools, greedy: bool, seed: int) -> Floats:
        probabilities, self._memory = self._advance(observation, mask)
        self._action = probabilities.argmax(axis=1)
        if not greedy or self.policy.greedy:
            _sample(probabilities, np.array([seed], np.uint64), 0, self._action)
        return self.spaces.actions.combination_rows(self._action)[0]

    def probabilities(self, observation: Array, mask: Bools) -> Floats:
        return self.spaces.actions.marginals(self._advance(observation, mask)[0])[0]

    def _advance(self, observation: Array, mask: Bools) -> tuple[Floats, Floats]:
        return self.policy.advance(self.seat, observation[None], mask[None], self._memory, self._action)


class _TableActor(Actor):
    """An agent's memory holds its place, in two halves that float32 holds exactly, and then its last action."""

    _HALF = 2**16

    def __init__(self, policies: Mapping[int, TablePolicy], context: ActorContext) -> None:
        self._policies, self._context = policies, context
        self._is_table = np.isin(np.arange(context.num_policies), list(policies))
        context.memories.make_room(3)

    def act(self, step: StepView) -> None:
        self._context.memories.reset_finished(step)
        assigned = step.frame.acting & self._is_table[step.policy]
        for team in self._context.teams:
            for seat, slot in enumerate(team.slots):
                envs = np.flatnonzero(assigned[:, slot])
                for index in np.unique(step.policy[envs, slot]).tolist():
                    self._act_for(step, self._policies[index], seat, slot, envs[step.policy[envs, slot] == index])

    def replace_actions(self, step: StepView) -> None:
        spec, memories = self._context.spec, self._context.memories.values
        for group, actions in zip(spec.groups, step.action, strict=True):
            envs, agents = np.nonzero((step.frame.acting & self._is_table[step.policy])[:, group.slots])
            memories[envs, group.slots.start + agents, 2] = group.spaces.actions.combinations_of(actions[envs, agents])

    def _act_for(self, step: StepView, policy: TablePolicy, seat: int, slot: int, envs: Ints) -> None:
        spec, memories = self._context.spec, self._context.memories.values
        group = spec.group_of(slot)
        at = envs, slot - spec.groups[group].slots.start
        high, low, actions = memories[envs, slot, :3].astype(np.int64).T.copy()
        views = step.frame.observation[group][at], step.frame.mask[group][at]
        probabilities, places = policy.advance(seat, *views, (high * self._HALF + low)[:, None], actions)
        _sample(probabilities, step.step_seed[envs], slot, actions)
        memories[envs, slot, :3] = np.column_stack([*np.divmod(places[:, 0], self._HALF), actions])
        step.action[group][at], step.log_prob[envs, slot] = policy.seats[seat].actions.combination_rows(actions), 0


@inner_kernel
def _sample(probabilities: Floats, seeds: Seeds, slot: int, actions: Ints) -> None:
    for row in range(len(actions)):
        remaining = uniform(fold_in(seeds[row], slot), 0)
        for action in range(probabilities.shape[1]):
            if probabilities[row, action] > 0 and remaining >= 0:
                actions[row], remaining = action, remaining - probabilities[row, action]
