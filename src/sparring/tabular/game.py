"""What a solver is given of a run's game."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from sparring.envs.simulators.contract import Simulator
from sparring.envs.teams import Team
from sparring.envs.trees.game_tree import GameTree
from sparring.errors import ConfigError
from sparring.policies.contract import Policy
from sparring.policies.lineups import Lineups
from sparring.policies.table_policy import TablePolicy
from sparring.population.exact_evaluator import ExactEvaluator
from sparring.tabular.layout import TableLayout


class Solver(Protocol):
    """An iterative algorithm that makes a table for every learning team."""

    #: How many iterations take about a second. It must not depend on timing.
    pace: int

    def running(self) -> AbstractContextManager[object]:
        """Return the context in which `iterate` must be called."""

    def iterate(self) -> tuple[int, int]:
        """Make one iteration. Return how many histories it visited, and how many of those were terminal."""

    def policies(self) -> dict[str, TablePolicy]:
        """Return each learning team's policy, by the team's name."""

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any]) -> None: ...


class TabularGame:
    def __init__(
        self,
        teams: Sequence[Team],
        evaluator: ExactEvaluator | None,
        policies: Mapping[str, Policy],
        open_simulator: Callable[[], Simulator],
    ) -> None:
        """`evaluator` is None if the game has no tree. `policies` holds the run's snapshots and learners."""
        self.teams, self.evaluator, self.policies, self.open_simulator = teams, evaluator, policies, open_simulator
        self._layouts: dict[tuple[int, ...], TableLayout] = {}

    @property
    def tree(self) -> GameTree | None:
        return self.evaluator.game if self.evaluator and isinstance(self.evaluator.game, GameTree) else None

    def layout(self, *players: int) -> TableLayout:
        """Return the layout of a table that serves these players, who have the same spaces."""
        if players not in self._layouts:
            tree = self.tree
            assert tree
            spaces, views = tree.spec.spaces[tree.spec.agents[players[0]]], functools.partial(tree.views, players[0])
            self._layouts[players] = TableLayout(spaces, [tree.info_sets[player] for player in players], views)
        return self._layouts[players]

    def require_exact(self, lineups: Lineups, teams: Sequence[int]) -> None:
        """Refuse line-ups in which one of these teams has a member whose play cannot be known exactly."""
        assert self.evaluator
        for team in teams:
            names = list(lineups.marginal(team))
            if unknown := [name for name in names if not self.evaluator.evaluable(team, [name], self.policies)]:
                raise ConfigError(
                    f"a solver needs to know exactly how its opponents play, but '{unknown[0]}' is a bot that is not "
                    "deterministic, or a policy class without `probabilities`. Use a learner such as ppo against it."
                )
