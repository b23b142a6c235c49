"""CFR on a game's tree, as a solver that makes tables. The algorithm itself is in `games/cfr.py`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparring.envs.trees.perfect_information import has_perfect_information
from sparring.errors import ConfigError
from sparring.games.cfr import CFR, VARIANTS
from sparring.ops.arrays import Floats
from sparring.policies.lineups import Lineups, Mixture
from sparring.policies.table_policy import TablePolicy
from sparring.tabular.game import TabularGame

#: About how many endings and sequences are updated in a second.
_SPEED = 300_000_000
#: A table without memory is preferred if its NashConv is at most this many times that of the one with memory.
_LOSS_ALLOWED = 1.5


class CFRSolver:
    """Each agent minimises its own regret for its team's mean return. Fixed teams count as chance."""

    def __init__(self, game: TabularGame, fixed: Mapping[str, Mixture], variant: str) -> None:
        assert game.evaluator and game.tree  # noqa: PT018
        self._form, self._tree = game.evaluator.form, game.tree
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

    def iterate(self) -> tuple[int, int]:
        """Each player's update counts as one visit to every history."""
        self._cfr.iterate(1)
        return len(self._layouts) * len(self._tree), len(self._layouts) * self._form.endings.shape[1]

    def policies(self) -> dict[str, TablePolicy]:
        behaviours = self._cfr.averages()
        if self._may_forget:
            pairs = zip(self._layouts.values(), behaviours, strict=True)
            merged = [layout.without_memory(behaviour) for layout, behaviour in pairs]
            behaviours = (
                merged if self._nash_conv(merged) <= _LOSS_ALLOWED * self._nash_conv(behaviours) else behaviours
            )
        averages = zip(self._layouts.items(), behaviours, strict=True)
        tables = {player: layout.table(average) for (player, layout), average in averages}
        return {team.name: TablePolicy(team.seats, tuple(map(tables.__getitem__, team.slots))) for team in self._teams}

    @functools.cached_property
    def _may_forget(self) -> bool:
        """Whether to try a table that goes by the observation alone, which can also take over in mid-game."""
        everyone_learns_alone = len(self._teams) == len(self._tree.spec.agents)
        has_memory = any(layout.can_remember for layout in self._layouts.values())
        return everyone_learns_alone and has_memory and has_perfect_information(self._tree)

    def _nash_conv(self, behaviours: Sequence[Floats]) -> float:
        pairs = zip(self._layouts.items(), behaviours, strict=True)
        plans = [self._tree.info_sets[player].plan(each[layout.numbers[0]]) for (player, layout), each in pairs]
        teams = [team.slots for team in self._teams]
        return float(self._form.gains(teams, [(1.0, [[(1.0, [plan])] for plan in plans])]).sum())

    def state(self) -> dict[str, Any]:
        return self._cfr.state() | {"tree": self._tree.digest}

    def restore(self, state: dict[str, Any]) -> None:
        if state["tree"] != self._tree.digest:
            raise ConfigError("the game's tree has changed since the run began, so its regrets do not fit it.")
        self._cfr.restore(state)
