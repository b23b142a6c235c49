"""Finding a league's least exploitable strategy: its main agents, or a mixture of a few of its members.

A table of the whole league would cost more than the training. So the table holds only the members of the last
mixture and a few diverse others, and it grows only when a share of the training's episodes pays for the new cells.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparring.games.tables import nash_gap
from sparring.methods.contract import MethodContext, Metric
from sparring.methods.meta_game import MetaGame
from sparring.policies.lineups import Lineups
from sparring.population.exact_evaluator import MAX_COST_PER_ROUND, can_enumerate
from sparring.population.payoffs import payoffs
from sparring.population.progress import INTERVAL

LEAST_EXPLOITABLE = "least_exploitable"
#: With more teams, even a short list has too many line-ups.
MOST_TEAMS = 3
#: The table keeps this many members of each team, and more if the mixture has them. At most `NEWCOMERS` join at once.
SIZE, NEWCOMERS = 8, 3
#: Simulated payoffs take this share of the training's episodes, and a cell takes at least that many.
SHARE, FEWEST_GAMES = 0.1, 16


class Shortlist:
    def __init__(self, context: MethodContext, meta_game: MetaGame) -> None:
        self._context, self._meta_game = context, meta_game
        #: Whether the table's solution is less exploitable than the main agents: by its members, and by any strategy.
        self.table_prefers_mixture = self.prefers_mixture = False
        #: The episodes for each of the cells that are being filled.
        self.games = FEWEST_GAMES
        #: For each population, the members that have not been in the table.
        self._waiting: dict[str, list[str]] = {}
        self._unspent_episodes = 0.0

    def offer(self, population: str, members: Sequence[str]) -> None:
        self._waiting.setdefault(population, []).extend(members)

    def admit(self, mains: Mapping[str, str], episodes: float, most_games: int) -> bool:
        """Add the latest members if their payoffs can be afforded, after that many more training `episodes`.

        The first table is always filled, and so are exact cells. `mains` has each population's latest snapshot of its
        main agent, which becomes its last member in the table.
        """
        self._unspent_episodes += SHARE * episodes
        new = {name: [*self._others(name, main), main] for name, main in mains.items()}
        sizes, most_new = list(map(len, self._meta_game.members)), max(map(len, new.values()))
        cells = math.prod(size + most_new for size in sizes) - math.prod(sizes)
        is_free = not all(sizes) or self._context.ledger.rows().exact.any()
        if not is_free and self._unspent_episodes < cells * min(FEWEST_GAMES, most_games):
            return False
        self.games = min(most_games, max(FEWEST_GAMES, int(self._unspent_episodes / cells)))
        self._unspent_episodes, self._waiting = max(0, self._unspent_episodes - self.games * cells), {}
        for population, members in new.items():
            self._meta_game.add(population, members)
        return True

    def solve(self) -> list[Metric]:
        """Solve the filled table, compare its solution with the main agents, and drop some unused members."""
        game = self._meta_game
        metrics = game.solve("auto")
        self.table_prefers_mixture, exactly = self._is_mixture_better_in_table(), self._is_mixture_exactly_better()
        self.prefers_mixture = self.table_prefers_mixture if exactly is None else exactly
        game.keep_only(SIZE)
        return [*metrics, Metric("plays_mixture", self.prefers_mixture * 1.0)]

    def state(self) -> dict[str, Any]:
        waiting = list(self._waiting.items())
        return {
            "mixture": [self.table_prefers_mixture, self.prefers_mixture],
            "games": self.games,
            "waiting": waiting,
            "unspent": self._unspent_episodes,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        (self.table_prefers_mixture, self.prefers_mixture), self.games = state["mixture"], state["games"]
        self._waiting, self._unspent_episodes = dict(state["waiting"]), state["unspent"]

    def _others(self, population: str, main: str) -> list[str]:
        return [member for member in self._waiting[population] if member != main][1 - NEWCOMERS :]

    def _is_mixture_exactly_better(self) -> bool | None:
        """Return None unless the game's tree can tell."""
        context, game = self._context, self._meta_game
        latest = [
            context.fixed.get(team) or {members[-1]: 1.0}
            for team, members in zip(context.sides.teams, game.members, strict=True)
        ]
        candidates = Lineups.independent(game.mixtures()), Lineups.independent(latest)
        exact, policies = context.game.evaluator, context.game.policies
        is_known = exact and context.game.tree and can_enumerate(exact.game, exact.teams, MAX_COST_PER_ROUND)
        if exact and is_known and all(exact.can_evaluate(lineups, policies) for lineups in candidates):
            mixture, mains = (exact.gains(lineups, policies)[game.learning_teams].sum() for lineups in candidates)
            return bool(mixture < mains - 1e-9)
        return None

    def _is_mixture_better_in_table(self) -> bool:
        """The members must be shown to gain more against the main agents than against the mixture."""
        context, game = self._context, self._meta_game
        table, teams = game.table(), game.learning_teams
        # Games that were replays or were cut have no standard error.
        errors = np.nan_to_num(payoffs(context.ledger, context.sides.teams, game.members).errors)
        gains = []
        for axis, team in enumerate(teams):
            values = np.moveaxis(table[axis], axis, -1)[(-1,) * (len(teams) - 1)]
            spread = np.moveaxis(errors[team], team, -1)[(-1,) * (len(game.members) - 1)]
            gains.append(max(0, (values - values[-1] - INTERVAL * np.hypot(spread, spread[-1])).max()))
        return bool(sum(gains) > nash_gap(table, game.last_solution()) + 1e-9)
