"""How searching policies act in a rollout. The games of a shard are searched together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sparring.envs.contract import Spaces
from sparring.envs.forward_models.contract import Positions
from sparring.ops.arrays import Bools, Floats, Ints, Seeds
from sparring.ops.seeding import fold_each, sample_rows, uniform_each
from sparring.policies.contract import Actor, ActorContext, Policy, StepView
from sparring.policies.search_policy import SearchPolicy
from sparring.policies.searcher import Searcher, members_of
from sparring.search.mcts import Subtree

#: No action rules a member out altogether, since a bot or a search may not play as it is modelled.
_LEAST_LIKELIHOOD = 1e-6


class SearchActor(Actor):
    """A learner's search records, as a decision's features: the improved policy, its value, and 1 if the rest of the
    game is played as the search assumed. They are NaN for the random moves of an opening.
    """

    def __init__(self, policies: Mapping[int, SearchPolicy], context: ActorContext) -> None:
        assert context.live
        self._policies, self._shards, self._live = dict(policies), context.shards, context.live
        self._game, self._names = context.live.game, list(context.live.policies)
        self._learners = [index for index, policy in policies.items() if policy.exploration]
        #: By policy, team and shard. A shard has its own, since it must not find another's results in a cache.
        self._searchers: dict[tuple[int, int, int], Searcher] = {}
        #: By copy and slot: the episode, and the tree of the last move.
        self._subtrees: dict[tuple[Any, Any], tuple[int, Subtree | None]] = {}
        sides = range(len(self._game.teams))
        #: The learners that search for every team in the same way, since they may meet themselves on every side.
        self._everywhere = [
            index
            for index in self._learners
            if all(list(self._mixture(index, own, other)) == [self._names[index]] for own in sides for other in sides)
        ]

    def update(self, index: int, policy: SearchPolicy) -> None:
        self._policies[index], self._searchers = policy, {}

    def act(self, step: StepView) -> None:
        for likelihoods in self._live.log_likelihoods.values():
            likelihoods[self._live.length == 0] = 0
        acting, is_counted = step.frame.acting & np.isin(step.policy, list(self._policies)), self._live.is_counted
        if len((unread := np.nonzero(acting & ~is_counted[:, None]))[0]):
            self._act_at_random(step, *unread)
        envs, slots = np.nonzero(acting & is_counted[:, None])
        indices = step.policy[envs, slots]
        teams = np.where(np.isin(indices, self._everywhere), 0, self._game.team_of[slots])
        keys = np.column_stack([indices, teams, self._shard_of(envs)])
        with self._game.running():
            for key in np.unique(keys, axis=0).tolist():
                chosen = (keys == key).all(axis=1)
                self._act_for(step, tuple(key), envs[chosen], slots[chosen])

    def observe(self, step: StepView) -> None:
        """See the actions that are really played, which a random opening may have replaced."""
        if self._subtrees:
            envs, slots = np.nonzero(step.frame.acting)
            for place, action in zip(zip(envs, slots, strict=True), self._taken(step, envs, slots), strict=True):
                episode, subtree = self._subtrees.get(place, (-1, None))
                if subtree:
                    self._subtrees[place] = episode, subtree._replace(action=action)
        self._update_beliefs(step)

    def _update_beliefs(self, step: StepView) -> None:
        """Weigh each member of an opponent's mixture by its probability of the move that the opponent has made."""
        envs, slots = np.nonzero(step.frame.acting & ~np.isin(step.policy, list(self._policies)))
        teams, shards, done = self._game.team_of[slots], self._shard_of(envs), set()
        for index, own in self._responders():
            for team, shard in {*zip(teams.tolist(), shards.tolist(), strict=True)}:
                if team == own or len(names := list(self._mixture(index, own, team))) < 2:
                    continue
                rows, searcher = (teams == team) & (shards == shard), self._searcher((index, own, shard))
                positions, taken = (
                    self._shown(step, envs[rows], slots[rows]),
                    self._taken(step, envs[rows], slots[rows]),
                )
                for member, name in enumerate(names if searcher.sampled[team] else ()):
                    if (name, team, shard) not in done:
                        done.add((name, team, shard))
                        probabilities, _ = searcher.rollouts.guide.predict(positions, np.full(len(taken), member))
                        likelihood = probabilities[np.arange(len(taken)), taken].clip(_LEAST_LIKELIHOOD)
                        self._log_likelihoods(name)[envs[rows], team] += np.log(likelihood)

    def _act_for(self, step: StepView, key: tuple[int, ...], envs: Ints, slots: Ints) -> None:
        searcher, policy, seeds = self._searcher(key), self._policies[key[0]], fold_each(step.step_seed[envs], slots)
        live = self._live.states(envs)
        assert live is not None
        roots = self._shown(step, envs, slots)._replace(states=self._game.model.adopt(live, slots).states)
        beliefs = self._beliefs(key, envs) if searcher.sampled.any() else None
        if policy.exploration:
            actions = self._explore(step, key, envs, slots, roots, seeds, beliefs)
        else:
            places, episodes = list(zip(envs.tolist(), slots.tolist(), strict=True)), step.episode[envs].tolist()
            kept = [self._subtrees.get(place, (-1, None)) for place in places]
            earlier = [subtree if then == now else None for (then, subtree), now in zip(kept, episodes, strict=True)]
            decisions = searcher.decide(roots, seeds, earlier, beliefs)
            self._subtrees |= dict(zip(places, zip(episodes, decisions.subtrees, strict=True), strict=True))
            actions = sample_rows(decisions.probabilities, seeds)
        self._play(step, envs, slots, actions)

    def _act_at_random(self, step: StepView, envs: Ints, slots: Ints) -> None:
        """An episode that will have no result is not worth a search."""
        seeds = fold_each(step.step_seed[envs], slots)
        self._play(step, envs, slots, sample_rows(self._shown(step, envs, slots).legal, seeds))

    def _play(self, step: StepView, envs: Ints, slots: Ints, actions: Ints) -> None:
        for group, rows, agents, spaces in self._by_group(slots):
            step.action[group][envs[rows], agents] = spaces.actions.combination_rows(actions[rows])
        step.log_prob[envs, slots] = 0

    def _explore(
        self,
        step: StepView,
        key: tuple[int, ...],
        envs: Ints,
        slots: Ints,
        roots: Positions,
        seeds: Seeds,
        beliefs: Floats | None,
    ) -> Ints:
        searcher, exploration, live = self._searcher(key), self._policies[key[0]].exploration, self._live
        assert exploration
        draws = uniform_each(fold_each(live.seed[envs], step.episode[envs]), -1)
        opening = live.length[envs] + 1 <= -np.log1p(-draws) * exploration.opening * self._game.scale.length
        actions, records = np.zeros(len(envs), np.int64), np.full((len(envs), step.features.shape[-1]), np.nan)
        actions[opening] = sample_rows(roots.legal[opening], seeds[opening])
        if len(rows := np.flatnonzero(~opening)):
            found = searcher.improve(roots.take(rows), seeds[rows], None if beliefs is None else beliefs[rows])
            as_assumed = np.isin(step.policy[envs[rows]], self._learners) | searcher.sampled[self._game.team_of]
            actions[rows], records[rows, : found[1].shape[1]] = found[:2]
            records[rows, -2], records[rows, -1] = found[2], as_assumed.all(axis=1)
        step.features[envs, slots] = records
        return actions

    def _searcher(self, key: tuple[int, ...]) -> Searcher:
        index, team, shard = key
        if (index, team, shard) not in self._searchers:
            policy, game = self._policies[index], self._game
            if policy.guides is not None:
                searcher = Searcher(policy, game, team, members_of(policy.guides, game))
            else:
                mixtures = [self._mixture(index, team, other) for other in range(len(game.teams))]
                members = [[(self._policy_named(name), weight) for name, weight in m.items()] for m in mixtures]
                sampled = [other != team and not self._learner_in(m) for other, m in enumerate(mixtures)]
                searcher = Searcher(policy, game, team, members, np.array(sampled))
            self._searchers[index, team, shard] = searcher
        return self._searchers[index, team, shard]

    def _mixture(self, index: int, team: int, other: int) -> Mapping[str, float]:
        """How another team is played when a policy plays `team`. If a learner's search may play it, by that alone."""
        lineups, name = self._live.lineups, self._names[index]
        mixture = (lineups.given(team, name) if name in lineups.marginal(team) else lineups).marginal(other)
        return {learner: 1.0} if (learner := self._learner_in(mixture)) else mixture

    def _learner_in(self, mixture: Mapping[str, float]) -> str | None:
        return next((self._names[index] for index in self._learners if self._names[index] in mixture), None)

    def _responders(self) -> list[tuple[int, int]]:
        """The policies that are guided by the line-ups, each with a team that it plays."""
        indices = [index for index, policy in self._policies.items() if policy.guides is None]
        sides = range(len(self._game.teams))
        return [(i, team) for team in sides for i in indices if self._names[i] in self._live.lineups.marginal(team)]

    def _beliefs(self, key: tuple[int, ...], envs: Ints) -> Floats:
        searcher = self._searcher(key)
        beliefs = np.tile(searcher.weights, (len(envs), 1, 1))
        for team in np.flatnonzero(searcher.sampled).tolist():
            logs = np.column_stack([self._log_likelihoods(n)[envs, team] for n in self._mixture(key[0], key[1], team)])
            beliefs[:, team, : logs.shape[1]] *= np.exp(logs - logs.max(axis=1, keepdims=True))
        return beliefs

    def _log_likelihoods(self, name: str) -> Floats:
        return self._live.log_likelihoods.setdefault(name, np.zeros((self._shards[-1], len(self._game.teams))))

    def _policy_named(self, name: str) -> Policy:
        return self._policies.get(self._names.index(name)) or self._live.policies[name]

    def _shard_of(self, envs: Ints) -> Ints:
        return np.searchsorted(self._shards, envs, side="right")

    def _shown(self, step: StepView, envs: Ints, slots: Ints) -> Positions:
        """What these movers see, without any states."""
        positions = self._game.model.blank(envs)._replace(mover=slots)
        for group, rows, agents, spaces in self._by_group(slots):
            legal: Bools = spaces.actions.legal_combinations(step.frame.mask[group][envs[rows], agents])
            positions.observation[rows, : spaces.observations.size] = step.frame.observation[group][envs[rows], agents]
            positions.legal[rows, : legal.shape[1]] = legal
        return positions

    def _taken(self, step: StepView, envs: Ints, slots: Ints) -> Ints:
        taken = np.zeros(len(envs), np.int64)
        for group, rows, agents, spaces in self._by_group(slots):
            taken[rows] = spaces.actions.combinations_of(step.action[group][envs[rows], agents])
        return taken

    def _by_group(self, slots: Ints) -> Iterator[tuple[int, Ints, Ints, Spaces]]:
        """Yield each group's index, the rows that are in it, their agents' positions there, and its spaces."""
        for group, (spaces, span) in enumerate(self._game.spec.groups):
            rows = np.flatnonzero((span.start <= slots) & (slots < span.stop))
            yield group, rows, slots[rows] - span.start, spaces
