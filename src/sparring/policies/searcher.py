"""The search of one `SearchPolicy` for one team: which algorithm runs, and how its result is played."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparring.envs.forward_models.contract import Positions
from sparring.ops.arrays import Array, Bools, Floats, Ints, Seeds
from sparring.ops.seeding import fold_each
from sparring.policies.contract import Policy
from sparring.policies.guide import PolicyGuide
from sparring.policies.network_policy import NetworkPolicy
from sparring.policies.search_policy import SearchPolicy, TeamMixture, without_search
from sparring.search import gumbel, mirror_descent, puct
from sparring.search.game import SearchGame
from sparring.search.mcts import Roots, Search, Subtree, require_room
from sparring.search.rollouts import Rollouts

#: The policies that may play a team, each with its probability.
Members = Sequence[tuple[Policy, float]]


class Decisions(NamedTuple):
    probabilities: Floats  # [game, action]: as they are played
    action_values: Floats  # [game, action]: NaN where the search has none
    subtrees: Sequence[Subtree | None]


def members_of(guides: Sequence[TeamMixture] | None, game: SearchGame) -> list[Members]:
    """Return the members that a policy's guides give each of the game's teams."""
    by_agents = {frozenset(team.agents): team for team in guides or ()}
    found: list[Members] = []
    for team in game.teams:
        mixture = by_agents.get(frozenset(team.agents))
        if mixture and mixture.members[0].seats == team.seats:
            found.append(list(zip(mixture.members, mixture.weights, strict=True)))
        else:
            found.append([(NetworkPolicy.uniform(team.seats), 1.0)])
    return found


class Searcher:
    """The game's model must be running while a method is called."""

    def __init__(
        self,
        policy: SearchPolicy,
        game: SearchGame,
        team: int,
        members: Sequence[Members],
        sampled: Bools | None = None,
    ) -> None:
        """The `sampled` teams play their members' policies, and the others are searched for their best moves."""
        members = [[(policy.base, 1.0)] if index == team else mixture for index, mixture in enumerate(members)]
        self._policy, self._game = policy, game
        self.sampled = np.zeros(len(members), bool) if sampled is None else sampled
        #: [team, member]
        self.weights = np.zeros((len(members), max(map(len, members))))
        for index, mixture in enumerate(members):
            self.weights[index, : len(mixture)] = [weight for _, weight in mixture]
        guide = PolicyGuide(game, [[without_search(member) for member, _ in mixture] for mixture in members])
        self.rollouts = Rollouts(game, guide)

    def decide(
        self, roots: Positions, seeds: Seeds, earlier: Sequence[Subtree | None], beliefs: Floats | None = None
    ) -> Decisions:
        """`beliefs[game, team, member]` replace the members' weights."""
        policy, game = self._policy, self._game
        if policy.is_hidden:
            each = [(roots.take(row), seeds[row]) for row in np.arange(len(seeds))[:, None]]
            values = np.array(
                [mirror_descent.action_values(self.rollouts, self.weights, *root, policy.simulations) for root in each]
            )
            priors, _ = self.rollouts.guide.predict(roots, np.zeros(len(seeds), np.int64))
            probabilities = mirror_descent.stepped(priors, values, game.scale.deviation)
            return Decisions(as_played(policy, probabilities, roots.legal), values, [None] * len(seeds))
        search = self._search(roots, seeds, earlier, beliefs)
        result = puct.run(search, policy.simulations)
        weights = puct.policy(result, game.scale, 0 if policy.greedy else policy.temperature or 0)
        probabilities = _with_epsilon(self._by_action(result, weights), roots.legal, policy.epsilon)
        return Decisions(probabilities, self._by_action(result, result.value, np.nan), search.subtrees())

    def improve(self, roots: Positions, seeds: Seeds, beliefs: Floats | None) -> tuple[Ints, Floats, Floats]:
        """Search for a learner. Return the actions to play, the improved policy `[game, action]`, and its values."""
        policy = self._policy
        assert policy.exploration
        search = self._search(roots, seeds, (), beliefs)
        found = gumbel.run(search, policy.simulations, policy.exploration.value_scale, fold_each(seeds, 0))
        actions = found.roots.action[np.arange(len(seeds)), found.chosen]
        return actions, self._by_action(found.roots, found.policy), found.value

    def _search(
        self, roots: Positions, seeds: Seeds, earlier: Sequence[Subtree | None], beliefs: Floats | None
    ) -> Search:
        require_room(self._game, self._policy.simulations, len(seeds))
        beliefs = np.broadcast_to(self.weights, (len(seeds), *self.weights.shape)) if beliefs is None else beliefs
        return Search(self.rollouts, self.sampled, beliefs, roots, seeds, self._policy.simulations, earlier)

    def _by_action(self, roots: Roots, by_edge: Floats, elsewhere: float = 0.0) -> Floats:
        dense = np.full((len(by_edge), self._game.model.num_actions), elsewhere)
        dense[np.nonzero(roots.exists)[0], roots.action[roots.exists]] = by_edge[roots.exists]
        return dense


def as_played(policy: SearchPolicy, probabilities: Floats, legal: Array) -> Floats:
    """Apply the policy's `greedy`, `temperature` and `epsilon` to the result of a search with hidden information."""
    temperature = 0 if policy.greedy else 1 if policy.temperature is None else policy.temperature
    return _with_epsilon(tempered(probabilities, temperature), legal, policy.epsilon)


def tempered(probabilities: Floats, temperature: float) -> Floats:
    """Raise each row to the power 1 / `temperature`, and normalise it. At 0, the first likeliest action is left."""
    if not temperature:
        return 1.0 * (np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1, keepdims=True))
    weights = (probabilities / probabilities.max(axis=1, keepdims=True)) ** (1 / temperature)
    return weights / weights.sum(axis=1, keepdims=True)


def _with_epsilon(probabilities: Floats, legal: Array, epsilon: float) -> Floats:
    return (1 - epsilon) * probabilities + epsilon * legal / legal.sum(axis=1, keepdims=True)
