"""Monte Carlo CFR (Lanctot et al., 2009), which samples a simulator and keeps only the information sets that it meets.

An iteration makes one traversal for each learning player. Chance and the other players are sampled. With external
sampling the traverser tries all of its actions. With outcome sampling it samples one, with some exploration, and its
regrets are weighted by the inverse of the probability of that.

The strategy of a player that is sampled is added to its average (the paper's stochastically weighted averaging, in the
simple form that is exact for two players). Iteration t has the weight t, as in linear CFR (Brown and Sandholm, 2019).
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

import numpy as np

from sparring.envs.simulators.contract import CHANCE, PASS, TERMINAL, Simulator, State, View
from sparring.envs.trees.info_sets import InfoSets
from sparring.envs.trees.simulator import TreeSimulator
from sparring.errors import ConfigError, EnvError, NoTree
from sparring.games.sequences import sum_by
from sparring.ops.arrays import Array, Bools, Ints
from sparring.ops.seeding import named_seed
from sparring.policies.table import Table
from sparring.policies.table_policy import TablePolicy
from sparring.tabular.game import TabularGame
from sparring.tabular.layout import TableLayout

#: The share of uniform play in the traverser's choices, under outcome sampling.
EXPLORATION = 0.6


@dataclasses.dataclass(slots=True)
class _Row:
    """An information set. Its sequences are numbered from `start`."""

    start: int
    regrets: list[float]
    average: list[float]

    def strategy(self) -> list[float]:
        positive = [max(regret, 0.0) for regret in self.regrets]
        total = sum(positive)
        return [weight / total for weight in positive] if total else [1 / len(positive)] * len(positive)


class _Player:
    def __init__(self) -> None:
        #: By the player's last sequence and its view.
        self.rows: dict[tuple[int, View], _Row] = {}
        self._sequences = 1

    def row(self, parent: int, view: View) -> _Row:
        if (row := self.rows.get((parent, view))) is None:
            count = len(view.legal)
            row = self.rows[parent, view] = _Row(self._sequences, [0.0] * count, [0.0] * count)
            self._sequences += count
        return row


class MCCFRSolver:
    pace = 500

    def __init__(self, game: TabularGame, seed: int, sampling: str, is_uniform_elsewhere: bool) -> None:
        self._game, self._seed, self._is_uniform_elsewhere = game, seed, is_uniform_elsewhere
        self._samples_own_actions, self._iteration = sampling == "outcome", 0
        self._teammates = {player: team.slots for team in game.teams for player in team.slots}
        self._players = [_Player() for _ in self._teammates]
        self._simulator: Simulator = TreeSimulator(game.tree) if game.tree else game.open_simulator()
        if game.tree:
            for player in range(len(self._players)):
                self._add_every_row(player)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            with self._simulator.running():
                yield
        except NoTree as obstacle:
            raise EnvError(f"mccfr cannot sample this game, since {obstacle}.") from None
        except RecursionError:
            raise ConfigError("this game's episodes are too long for mccfr. Use a learner such as mmd.") from None

    def iterate(self) -> tuple[int, int]:
        self._iteration += 1
        self._histories = self._endings = 0
        self._rng = Random(named_seed(self._seed, self._iteration))
        for traverser in range(len(self._players)):
            self._traverse(self._simulator.initial_state(), traverser, (0,) * len(self._players), self._iteration)
        return self._histories, self._endings

    def _traverse(self, state: State, traverser: int, sequences: Sequence[int], weight: float) -> float:
        """Return an estimate of the value of a state to the traverser's team, and update the regrets below it."""
        simulator, rng = self._simulator, self._rng
        while (turn := simulator.turn(state)) == CHANCE:
            state, _ = simulator.sample(state, rng)
            self._histories += 1
        self._histories += 1
        if turn == TERMINAL:
            self._endings += 1
            returns, team = simulator.returns(state), self._teammates[traverser]
            return sum(returns[player] for player in team) / len(team)

        views, joint, after = simulator.views(state, turn), [PASS] * len(sequences), list(sequences)
        for player, view in enumerate(views):
            if view:
                row = self._players[player].row(sequences[player], view)
                strategy = row.strategy()
                if player == (traverser + 1) % len(sequences):
                    row.average = [total + weight * share for total, share in zip(row.average, strategy, strict=True)]
                if player != traverser:
                    (choice,) = rng.choices(range(len(strategy)), strategy)
                    joint[player], after[player] = view.legal[choice], row.start + choice
        if not (view := views[traverser]):
            return self._traverse(simulator.child(state, turn, joint), traverser, after, weight)

        row = self._players[traverser].row(sequences[traverser], view)
        strategy, values = row.strategy(), [0.0] * len(view.legal)
        for choice, chance in self._choices_to_try(strategy):
            joint[traverser], after[traverser] = view.legal[choice], row.start + choice
            child = simulator.child(state, turn, tuple(joint))
            values[choice] = self._traverse(child, traverser, tuple(after), weight / chance) / chance
        value = sum(share * each for share, each in zip(strategy, values, strict=True))
        row.regrets = [regret + weight * (each - value) for regret, each in zip(row.regrets, values, strict=True)]
        return value

    def _choices_to_try(self, strategy: Sequence[float]) -> list[tuple[int, float]]:
        """Return the traverser's choices that are followed, each with the probability that it was."""
        if not self._samples_own_actions:
            return [(choice, 1.0) for choice in range(len(strategy))]
        chances = [EXPLORATION / len(strategy) + (1 - EXPLORATION) * share for share in strategy]
        (choice,) = self._rng.choices(range(len(chances)), chances)
        return [(choice, chances[choice])]

    def policies(self) -> dict[str, TablePolicy]:
        return {team.name: TablePolicy(team.seats, tuple(map(self._table, team.slots))) for team in self._game.teams}

    def state(self) -> dict[str, Any]:
        players = []
        for player, rows in enumerate(each.rows for each in self._players):
            columns = {
                name: np.array([*itertools.chain(*(getattr(row, name) for row in rows.values()))])
                for name in ("regrets", "average")
            }
            observations, masks = self._views(player, [view for _, view in rows])
            players.append(
                columns
                | {
                    "parents": np.array([parent for parent, _ in rows], np.int64),
                    "observations": observations,
                    "legal": masks,
                }
            )
        return {"iteration": self._iteration, "players": players}

    def restore(self, state: dict[str, Any]) -> None:
        self._iteration, self._players = state["iteration"], [_Player() for _ in self._players]
        for player, saved in zip(self._players, state["players"], strict=True):
            regrets, average = saved["regrets"].tolist(), saved["average"].tolist()
            for parent, observation, legal in zip(
                saved["parents"].tolist(), saved["observations"], saved["legal"], strict=True
            ):
                row = player.row(parent, View(observation.tobytes(), tuple(np.flatnonzero(legal).tolist())))
                span = slice(row.start - 1, row.start - 1 + len(row.regrets))
                row.regrets, row.average = regrets[span], average[span]

    def _table(self, player: int) -> Table:
        rows, spaces, keys = self._players[player].rows, self._spaces(player), dict[View, int]()
        info_sets = InfoSets(
            np.array([parent for parent, _ in rows], np.int64),
            np.array([len(view.legal) for _, view in rows], np.int64),
            np.array([keys.setdefault(view, len(keys)) for _, view in rows], np.int64),
            np.array([0, *(action for _, view in rows for action in view.legal)]),
        )

        def views(_: Ints) -> tuple[Array, Bools]:
            observations, legal = self._views(player, list(keys))
            return observations, spaces.actions.marginals(legal) > 0

        layout, average = (
            TableLayout(spaces, [info_sets], views),
            [0.0, *(x for row in rows.values() for x in row.average)],
        )
        weights = sum_by(layout.numbers[0], average, layout.info_sets.count)
        return layout.table(layout.info_sets.behaviour(weights), self._is_uniform_elsewhere)

    def _views(self, player: int, views: Sequence[View]) -> tuple[Array, Bools]:
        """Return the observations of these views, and `[view, action]`: which actions are legal."""
        spaces = self._spaces(player)
        legal = np.zeros((len(views), len(spaces.actions.combinations)), bool)
        for row, view in zip(legal, views, strict=True):
            row[list(view.legal)] = True
        observations = np.frombuffer(bytearray().join(view.observation for view in views), np.float32)
        return observations.reshape(len(views), spaces.observations.size), legal

    def _spaces(self, player: int) -> Any:
        spec = self._simulator.spec
        return spec.spaces[spec.agents[player]]

    def _add_every_row(self, player: int) -> None:
        """Where the tree is known, the table is complete from the start."""
        assert self._game.tree and isinstance(self._simulator, TreeSimulator)  # noqa: PT018
        info_sets, numbers = self._game.tree.info_sets[player], [0]
        for parent, key in zip(info_sets.parents.tolist(), info_sets.keys.tolist(), strict=True):
            row = self._players[player].row(numbers[parent], self._simulator.view_of(player, key))
            numbers += range(row.start, row.start + len(row.regrets))
