"""Exact payoffs and best-response values, for a game whose information sets are all known."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

import numpy as np

from sparring.envs.teams import Team
from sparring.envs.trees.game_tree import GameTree
from sparring.envs.trees.info_sets import ExactGame
from sparring.games.sequence_form import Components, Member, SequenceForm
from sparring.ops.arrays import Floats
from sparring.policies.contract import Policy
from sparring.policies.lineups import Lineups
from sparring.population.behaviour import behaviour_of, is_known

#: The most operations that the plans of partners may take to enumerate: once, and after every round of a run.
MAX_COST, MAX_COST_PER_ROUND = 3e10, 1e8


def can_enumerate(game: ExactGame, teams: Sequence[Team], max_cost: float = MAX_COST) -> bool:
    """Whether every team's best response can be computed."""
    players = [team.slots for team in teams]
    return game.form.response_cost(players) <= max_cost if isinstance(game, GameTree) else max(map(len, players)) == 1


class ExactEvaluator:
    def __init__(self, game: ExactGame, teams: Sequence[Team], frozen: Container[str] = ()) -> None:
        """`frozen` holds the names whose policies never change, so that their plans can be kept."""
        self.game, self.teams, self._frozen = game, teams, frozen
        self.players = [team.slots for team in teams]
        #: The plans of each team's members, with the policy that they are of if that may change.
        self._plans: dict[tuple[int, str], tuple[Policy | None, Member | None]] = {}

    @property
    def form(self) -> SequenceForm:
        assert isinstance(self.game, GameTree)
        return self.game.form

    def evaluable(self, team: int, names: Sequence[str], policies: Mapping[str, Policy]) -> list[str]:
        """Return the members that can be evaluated exactly. One whose plan is kept need not be loaded to tell."""

        def is_evaluable(name: str) -> bool:
            is_stated = (team, name) not in self._plans and is_known(policies[name])
            return is_stated or self._plan(team, name, policies) is not None

        return list(filter(is_evaluable, names))

    def can_evaluate(self, lineups: Lineups, policies: Mapping[str, Policy]) -> bool:
        members = [list(lineups.marginal(team)) for team in range(len(self.teams))]
        return all(self.evaluable(team, names, policies) == names for team, names in enumerate(members))

    def payoffs(self, members: Sequence[Sequence[str]], policies: Mapping[str, Policy]) -> Floats:
        """Return each team's expected return in every line-up, `[team, *members]`."""
        plans = [[self.member(team, name, policies) for name in names] for team, names in enumerate(members)]
        return self.form.payoffs(self.players, plans)

    def returns(self, lineups: Lineups, policies: Mapping[str, Policy]) -> Floats:
        """Return each agent's expected return, without the rounding error of its sum."""
        _, reach = self.form.reaches(self.players, self.components(lineups, policies))
        return np.round(self.form.stakes @ reach, 12) + 0.0

    def gains(self, lineups: Lineups, policies: Mapping[str, Policy]) -> Floats:
        """Return what each team gains by a best response. NashConv is the sum. See `can_enumerate`."""
        return self.game.gains(self.players, self.components(lineups, policies))

    def unilateral_gain(self, lineups: Lineups, policies: Mapping[str, Policy]) -> float:
        """Return the sum of what agents gain by deviating one at a time. It may be 0 where a team gains much."""
        return float(self.form.agent_gains(self.players, self.components(lineups, policies)).sum())

    def components(self, lineups: Lineups, policies: Mapping[str, Policy]) -> Components:
        def mixed(team: int, mixture: Mapping[str, float]) -> list[tuple[float, Member]]:
            return [(weight, self.member(team, name, policies)) for name, weight in mixture.items()]

        return [(weight, [mixed(*each) for each in enumerate(mixtures)]) for weight, mixtures in lineups.components]

    def member(self, team: int, name: str, policies: Mapping[str, Policy]) -> Member:
        """Return the realization plan of each of the team's players, for a member that is `evaluable`."""
        plans = self._plan(team, name, policies)
        assert plans is not None
        return plans

    def _plan(self, team: int, name: str, policies: Mapping[str, Policy]) -> Member | None:
        changing = None if name in self._frozen else policies[name]
        if (team, name) not in self._plans or self._plans[team, name][0] is not changing:
            policy, plans = changing or policies[name], list[np.ndarray]()
            for seat, player in enumerate(self.players[team]):
                if (behaviour := behaviour_of(policy, seat, self.game, player)) is not None:
                    plans.append(self.game.info_sets[player].plan(behaviour))
            self._plans[team, name] = changing, plans if len(plans) == len(self.players[team]) else None
        return self._plans[team, name][1]
