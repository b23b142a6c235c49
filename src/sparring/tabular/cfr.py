"""CFR on a game's tree, as a solver that makes tables. The algorithm itself is in `games/cfr.py`."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from sparring.errors import ConfigError
from sparring.games.cfr import CFR, VARIANTS
from sparring.policies.lineups import Lineups, Mixture
from sparring.policies.table_policy import TablePolicy
from sparring.tabular.game import TabularGame

#: About how many endings and sequences are updated in a second.
_SPEED = 300_000_000


class CFRSolver:
    """Each agent minimises its own regret for its team's mean return. Fixed teams count as chance."""

    def __init__(self, game: TabularGame, fixed: Mapping[str, Mixture], variant: str) -> None:
        assert game.evaluator and game.tree  # noqa: PT018
        self._form, self._digest = game.evaluator.form, game.tree.digest
        self._teams = [team for team in game.teams if team.name not in fixed]
        self._layouts = {player: game.layout(player) for team in self._teams for player in team.slots}

        form, reach = self._form, np.ones(self._form.endings.shape[1])
        lineups = Lineups.independent(fixed.get(team.name, {}) for team in game.teams)
        game.require_exact(lineups, range(len(game.teams)))
        ((_, mixtures),) = game.evaluator.components(lineups, game.policies)
        for team, mixture in zip(game.teams, mixtures, strict=True):
            reach *= form.mixed_reach(team.slots, mixture)

        rows = [layout.info_sets for layout in self._layouts.values()]
        endings = np.array([layout.numbers[0][form.endings[player]] for player, layout in self._layouts.items()])
        stakes = np.array([form.team_stakes(team.slots) * reach for team in self._teams for _ in team.slots])
        self._cfr = CFR(rows, endings, stakes, VARIANTS[variant])
        self.pace = 1 + _SPEED // (len(rows) * endings.size + 8 * sum(sets.count for sets in rows) + 10_000)

    def running(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def iterate(self) -> None:
        self._cfr.iterate(1)

    def policies(self) -> dict[str, TablePolicy]:
        averages = zip(self._layouts.items(), self._cfr.averages(), strict=True)
        tables = {player: layout.table(average) for (player, layout), average in averages}
        return {team.name: TablePolicy(team.seats, tuple(map(tables.__getitem__, team.slots))) for team in self._teams}

    def state(self) -> dict[str, Any]:
        return self._cfr.state() | {"tree": self._digest}

    def restore(self, state: dict[str, Any]) -> None:
        if state["tree"] != self._digest:
            raise ConfigError("the game's tree has changed since the run began, so its regrets do not fit it.")
        self._cfr.restore(state)
