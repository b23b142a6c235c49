"""A game in sequence form (von Stengel, 1996), for exact payoffs and best responses. `sequences.py` has the terms."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparring.games.sequences import Sequences, sum_by
from sparring.games.tables import Floats, Ints
from sparring.games.team_response import TeamResponse

#: Each team's players.
Teams = Sequence[Sequence[int]]
#: A policy for a team: one plan for each of its players.
Member = Sequence[Floats]
#: A team's members, each with its weight.
Mixed = Sequence[tuple[float, Member]]
#: A strategy for all teams. A component is drawn by its weight, and then a member for each team from its mixture.
Components = Sequence[tuple[float, Sequence[Mixed]]]


@dataclass(frozen=True)
class SequenceForm:
    players: Sequence[Sequences]
    endings: Ints  # [player, ending]: each player's sequence at each terminal history
    stakes: Floats  # [player, ending]: the return there, times the probability of chance's moves
    _responses: dict[tuple[int, ...], TeamResponse] = field(default_factory=dict, init=False)

    def payoffs(self, teams: Sequence[Sequence[int]], members: Sequence[Sequence[Member]]) -> Floats:
        """The table `[team, *members]` of expected returns, averaged over each team's players."""
        stakes = np.stack([self.team_stakes(team) for team in teams])
        table = np.empty((len(teams), *map(len, members)))

        # One pass over the terminal histories serves all members of the largest team.
        largest = int(np.argmax(table.shape[1:]))
        single_player = len(teams[largest]) == 1
        choices = [[slice(None)] if team == largest else range(size) for team, size in enumerate(table.shape[1:])]
        cells: list[tuple[Any, ...]] = list(itertools.product(*choices))
        chunk_size = max(1, 2**22 // stakes.size)
        for first in range(0, len(cells), chunk_size):
            chunk, values = cells[first : first + chunk_size], []
            for cell in chunk:
                weighted = stakes
                for team, member in enumerate(cell):
                    if team != largest:
                        weighted = weighted * self._reach(teams[team], members[team][member])
                values += [self.by_sequence(teams[largest][0], row) if single_player else row for row in weighted]
            by_column = np.array(values)
            plans = (member[0] if single_player else self._reach(teams[largest], member) for member in members[largest])
            products = [by_column @ plan for plan in plans]
            rows = np.array(products).T.reshape(len(chunk), len(teams), -1)
            for cell, row in zip(chunk, rows, strict=True):
                table[:, *cell] = row
        return table

    def gains(self, teams: Teams, components: Components) -> Floats:
        """What each team's mean return gains by a best response, in which all of its players may change.

        NashConv is the sum. Where the components correlate the teams, it is the gap of a coarse correlated
        equilibrium: a team that deviates does not see the draw, and one that can only lose by that gains nothing.
        """
        (others, everyone), gains = self.reaches(teams, components), []
        for team, reach in zip(teams, others, strict=True):
            stakes = self.team_stakes(team)
            if len(team) > 1:
                best, _ = self.team_response(team).solve(stakes * reach)
            else:
                best = self._best_value(team[0], stakes * reach)
            gains.append(best - stakes @ everyone)
        return np.maximum(gains, 0)

    def agent_gains(self, teams: Teams, components: Components) -> Floats:
        """What each player's own return gains by a best response, while its teammates play on as before."""
        values, expected = np.zeros(self.stakes.shape), np.zeros(len(self.players))
        for probability, mixtures in components:
            others, everyone = self.reaches(teams, [(probability, mixtures)])
            expected += self.stakes @ everyone
            for team, mixture, reach in zip(teams, mixtures, others, strict=True):
                for seat, player in enumerate(team):
                    teammates = [(weight, [*member[:seat], *member[seat + 1 :]]) for weight, member in mixture]
                    values[player] += reach * self.mixed_reach([*team[:seat], *team[seat + 1 :]], teammates)
        best = [self._best_value(player, row) for player, row in enumerate(values * self.stakes)]
        return np.maximum(best - expected, 0)

    def reaches(self, teams: Teams, components: Components) -> tuple[Floats, Floats]:
        """Return the probability that the other teams play to each ending, `[team, ending]`, and that all teams do."""
        others, everyone = np.zeros((len(teams), self.endings.shape[1])), np.zeros(self.endings.shape[1])
        for probability, mixtures in components:
            reaches = [self.mixed_reach(team, mixture) for team, mixture in zip(teams, mixtures, strict=True)]
            everyone += math.prod(reaches, start=probability)
            for index in range(len(teams)):
                others[index] += math.prod([*reaches[:index], *reaches[index + 1 :]], start=probability)
        return others, everyone

    def team_stakes(self, team: Sequence[int]) -> Floats:
        return self.stakes[list(team)].mean(axis=0) if len(team) > 1 else self.stakes[team[0]]

    def team_response(self, team: Sequence[int]) -> TeamResponse:
        """The search for the best response of a team of several players."""
        if (key := tuple(team)) not in self._responses:
            self._responses[key] = TeamResponse([self.players[player] for player in team], self.endings[list(team)])
        return self._responses[key]

    def response_cost(self, teams: Teams) -> float:
        """About how many operations it takes to enumerate the plans of the teams that have several players."""
        return sum(self.team_response(team).cost for team in teams if len(team) > 1)

    def mixed_reach(self, team: Sequence[int], mixture: Mixed) -> Floats:
        """Return the probability that a team plays to each ending. An empty mixture leaves the team out."""
        if not mixture:
            return np.ones(self.endings.shape[1])
        if len(team) > 1:
            return np.asarray(sum(weight * self._reach(team, member) for weight, member in mixture))
        return self._reach(team, [mixed_plan(mixture) for _ in team])

    def by_sequence(self, player: int, values: Floats) -> Floats:
        """Sum `values[ending]` by the player's sequence at each ending."""
        return sum_by(self.endings[player], values, self.players[player].count)

    def _best_value(self, player: int, values: Floats) -> float:
        return float(self.players[player].best_values(self.by_sequence(player, values))[0])

    def _reach(self, team: Sequence[int], member: Member) -> Floats:
        reach = np.ones(self.endings.shape[1])
        for player, plan in zip(team, member, strict=True):
            reach *= plan[self.endings[player]]
        return reach


def mixed_plan(mixture: Mixed, seat: int = 0) -> Floats:
    """Return the plan of one player of a team that draws its member from `mixture`."""
    return np.asarray(sum(weight * member[seat] for weight, member in mixture))
