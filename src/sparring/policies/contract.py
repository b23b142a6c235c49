"""The Policy contract. A policy turns one team's observations into actions. It never learns, and can be saved and sent.

Observations, masks and actions are flat rows here. `Spaces.observations` and `Spaces.actions` convert them to and from
the environment's form.
"""

from __future__ import annotations

import copy
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from sparring.envs.contract import EnvSpec, Frame, Spaces
from sparring.envs.teams import Team
from sparring.errors import ConfigError
from sparring.ops.arrays import Array, Bools, Floats, Ints, Seeds
from sparring.ops.distributions import sample_part
from sparring.ops.seeding import fold_in, uniform
from sparring.policies.lineups import Lineups
from sparring.policies.trust import Trust
from sparring.references import Reference
from sparring.search.game import SearchGame


class Policy(ABC):
    """The base class of every kind of policy.

    A subclass defines `serialize` and `deserialize`, and either `probabilities` or `make_seat_actor`. Where the class
    is named as a strategy, it is called once for each team, with the team's `seats`.
    """

    #: The spaces of each of the team's agents. A policy can play any team whose seats match.
    seats: tuple[Spaces, ...]
    #: Whether it takes the likeliest action instead of sampling one.
    greedy: bool = False
    #: How many batches it has learned from.
    version: int = 0

    def __init__(self, seats: tuple[Spaces, ...]) -> None:
        self.seats = seats

    def probabilities(self, seat: int, observations: Array, masks: Bools) -> Floats:
        """Return the probability of each action, `[row, choice]`, for `observations[row, feature]`.

        Define this if the actions are discrete and depend on the present observation alone. The policy then acts by
        sampling from it, and has an exact NashConv. A choice that `masks[row, choice]` forbids must have probability 0.
        """
        raise ConfigError("a bot, or a policy class without `probabilities`, gives actions and not probabilities.")

    def make_seat_actor(self, seat: int) -> SeatActor:
        """Return the object that plays one seat for one episode. By default it samples from `probabilities`."""
        return SeatActor(self, seat)

    @classmethod
    def make_actor(cls, policies: Mapping[int, Self], context: ActorContext) -> Actor:
        """Return one actor for all of this class's policies in a rollout, which are keyed by their indices.

        By default it calls a seat actor for each decision. Override it to act for a whole batch at once.
        """
        return _SeatBySeatActor(policies, context)

    @abstractmethod
    def serialize(self) -> dict[str, Any]:
        """Return all that `deserialize` needs, as arrays, numbers, text, lists, and dicts whose keys are text."""

    @classmethod
    @abstractmethod
    def deserialize(cls, seats: tuple[Spaces, ...], data: dict[str, Any], trust: Trust) -> Self:
        """Rebuild a policy from what `serialize` returned. `trust` decides whether code named in `data` may be run."""

    def copy(self) -> Self:
        """Return a policy that later changes to this one cannot affect. By default it is a deep copy."""
        return copy.deepcopy(self)

    def made_greedy(self) -> Self:
        """Return the same policy with `greedy` set."""
        policy = copy.copy(self)
        object.__setattr__(policy, "greedy", True)  # The subclass may be a frozen dataclass.
        return policy

    @classmethod
    def from_seats(cls, sources: Sequence[tuple[Self, int]]) -> Self | None:
        """Return a policy whose seats play as these `(policy, seat)` pairs do, or None if that cannot be done.

        It is called when a saved strategy's agents are divided into other teams. The default returns None.
        """
        return None

    def code(self) -> list[Reference]:
        """Return the user's code that this policy runs, apart from its class. By default there is none."""
        return []

    @property
    def nbytes(self) -> int:
        """The approximate size of the saved policy."""
        return len(pickle.dumps(self.serialize()))

    @property
    def has_probabilities(self) -> bool:
        """Whether `probabilities` describes all of its play, as exact evaluation requires."""
        return type(self).probabilities is not Policy.probabilities

    def played_probabilities(self, seat: int, observations: Array, masks: Bools) -> Floats:
        """Return `probabilities` after checking them, with all weight on the likeliest choice if it is `greedy`."""
        probabilities = np.array(self.probabilities(seat, observations, masks), np.float64)
        codec, method = self.seats[seat].actions, f"{type(self).__name__}.probabilities"
        if codec.continuous_size:
            raise ConfigError(f"{method} needs discrete actions, but the agent acts in {codec.space}.")
        if probabilities.shape != masks.shape:
            raise ConfigError(f"{method} returned shape {probabilities.shape}, but should return {masks.shape}.")
        for first, end in pairwise(codec.head.edges):
            part, legal = probabilities[:, first:end], masks[:, first:end]
            valid = np.where(legal, part >= 0, part == 0).all(axis=1) & (abs(part.sum(axis=1) - 1) < 1e-5)
            if not valid.all():
                raise ConfigError(
                    f"{method} returned {part[~valid][0]} where the mask is {legal[~valid][0].astype(int)}. They "
                    "should sum to 1, with none below 0, and be 0 for each illegal action."
                )
            if self.greedy:
                part[:] = np.arange(end - first) == part.argmax(axis=1, keepdims=True)
        return probabilities


class SeatActor:
    """Plays one seat of a policy for one episode, and holds any state that it needs between decisions."""

    def __init__(self, policy: Policy, seat: int) -> None:
        self.policy, self.seat, self.spaces = policy, seat, policy.seats[seat]

    def act(self, observation: Array, mask: Bools, greedy: bool, seed: int) -> Floats:
        """Return a legal action row: the index chosen in each discrete part, and then any real numbers.

        Draw all random numbers from `seed`, which differs for each decision, so that runs can be repeated.
        """
        probabilities, edges = self.probabilities(observation, mask), self.spaces.actions.head.edges
        if greedy:
            return np.array([probabilities[first:end].argmax() for first, end in pairwise(edges)], np.float32)
        return np.array(sample_choices(probabilities[None].astype(np.float32), edges, seed), np.float32)

    def probabilities(self, observation: Array, mask: Bools) -> Floats:
        """Return the probability of each choice at this decision, without changing any state."""
        return self.policy.played_probabilities(self.seat, observation[None], mask[None])[0]


def sample_choices(probabilities: Floats, edges: Ints, seed: int) -> list[int]:
    """Sample an index in each discrete part of an action, from `probabilities[1, choice]`."""
    return [
        sample_part(probabilities, 0, first, end, uniform(np.uint64(seed), part)) - first
        for part, (first, end) in enumerate(pairwise(edges))
    ]


class StepView(NamedTuple):
    """One step of a batch of environments: what the agents observe, who plays them, and where their actions go."""

    frame: Frame
    policy: Ints  # [env, agent]: an index into the policies in play
    action: tuple[Floats, ...]  # for each group, [env, agent, size]
    log_prob: Floats  # [env, agent]
    step_seed: Seeds  # [env]
    episode: Ints  # [env]: how many episodes came before this one
    memory: Floats  # [env, agent, 2, size]: where to record an agent's memory before and after it acts
    features: Floats  # [env, agent, size]: where a network records its features, if its policy `records_features`


class Memories:
    """The recurrent state of every agent. It is zero when an episode begins, and when an agent joins one."""

    def __init__(self, num_envs: int, num_agents: int) -> None:
        self.values: Floats = np.zeros((num_envs, num_agents, 0), np.float32)  # [env, agent, size]
        self.episode: Ints = np.zeros(num_envs, np.int64)  # [env]: the episode that `values` belongs to

    def make_room(self, size: int) -> None:
        if (missing := size - self.values.shape[-1]) > 0:
            padding = np.zeros((*self.values.shape[:2], missing), np.float32, like=self.values)
            self.values = np.concatenate([self.values, padding], axis=2)

    def reset_finished(self, step: StepView) -> None:
        if self.values.shape[-1]:
            self.values[(self.episode != step.episode)[:, None] | ~step.frame.alive] = 0
        self.episode[:] = step.episode


class Actor(ABC):
    """Acts for all the policies of one class, in a batch of environments that each have a line-up."""

    @abstractmethod
    def act(self, step: StepView) -> None:
        """Write `step.action` for each agent that is acting and whose `step.policy` is one of this actor's."""

    def replace_actions(self, step: StepView) -> None:  # noqa: B027
        """Note that `step.action` now holds other actions than it chose, as in a random opening."""

    def update(self, index: int, policy: Any) -> None:
        """Replace a learner's policy with its newest version. Only the actor of a kind that learns needs this."""
        raise NotImplementedError(f"{type(self).__name__} cannot act for a learner")


class LiveGames(NamedTuple):
    """What an actor that searches needs of a rollout."""

    game: SearchGame
    #: See `Env.states`.
    states: Callable[[Ints], Sequence[Any] | None]
    seed: Seeds  # [env]: the seed of each copy
    length: Ints  # [env]: the steps of its episode so far
    is_counted: Bools  # [env]: false for the extra episodes that an evaluation plays while it waits for the rest
    #: By policy, `[env, team]`: the log-probability that it would have made that team's moves in the episode so far.
    log_likelihoods: dict[str, Floats]
    #: The policies in play, in the order of their indices, and the line-ups that new episodes draw from.
    policies: Mapping[str, Policy] = {}
    lineups: Lineups = Lineups(())


class ActorContext(NamedTuple):
    """What actors know of a rollout. They are remade when the policies change, so episodes' state is stored here."""

    spec: EnvSpec
    teams: Sequence[Team]
    #: The edges of the shards, from 0 to the number of environments. A shard is never split between workers.
    shards: Ints
    #: How many policies are in play, of all kinds. `StepView.policy` is below this.
    num_policies: int
    memories: Memories
    #: For each (env, slot), an episode's number and the seat actor that plays it.
    seat_actors: dict[tuple[int, int], tuple[int, SeatActor]]
    live: LiveGames | None = None


class _SeatBySeatActor(Actor):
    def __init__(self, policies: Mapping[int, Policy], context: ActorContext) -> None:
        self._policies, self._seat_actors, spec = policies, context.seat_actors, context.spec
        #: For each slot: its seat, its group, and its index in that group.
        self._places = {
            slot: (seat, spec.group_of(slot), slot - spec.groups[spec.group_of(slot)].slots.start)
            for team in context.teams
            for seat, slot in enumerate(team.slots)
        }

    def act(self, step: StepView) -> None:
        frame = step.frame
        for env, slot in np.argwhere(frame.acting & np.isin(step.policy, list(self._policies))).tolist():
            seat, group, agent = self._places[slot]
            episode, actor = self._seat_actors.get((env, slot), (-1, None))
            if actor is None or episode != step.episode[env]:
                actor = self._policies[step.policy[env, slot]].make_seat_actor(seat)
                self._seat_actors[env, slot] = int(step.episode[env]), actor
            observation, mask = frame.observation[group][env, agent], frame.mask[group][env, agent]
            seed = int(fold_in(step.step_seed[env], slot))
            step.action[group][env, agent] = actor.act(observation, mask, actor.policy.greedy, seed)
            step.log_prob[env, slot] = 0
