"""A run, as its folder records it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sparring import storage
from sparring.config import yaml_io
from sparring.errors import ConfigError, unknown
from sparring.policies.files import load_strategy
from sparring.policies.lineups import Lineups
from sparring.policies.strategy import Strategy
from sparring.policies.trust import Trust
from sparring.population.ledger import Ledger
from sparring.population.payoffs import Payoffs, payoffs
from sparring.population.snapshots import Snapshots
from sparring.rundir import code
from sparring.rundir.history import History
from sparring.rundir.metrics_reader import read_metrics
from sparring.rundir.run_dir import RunDir


class SavedPopulation(NamedTuple):
    """A run's population, as its last checkpoint saved it."""

    snapshots: Snapshots
    ledger: Ledger
    #: Each team's members in the payoff table, if the method keeps one.
    members: Sequence[Sequence[str]] | None
    history: History

    @classmethod
    def read(cls, folder: RunDir, teams: int, trust: Trust) -> SavedPopulation:
        saved = storage.load_tree(folder.population, "population")
        population = cls(Snapshots(trust), Ledger(teams), saved["members"], History())
        population.snapshots.restore(folder.snapshots, saved["snapshots"])
        population.ledger.restore(saved["ledger"])
        population.history.restore(saved["history"])
        return population


class Run:
    """A run on disk. Reading it starts no worker, and imports none of the code that it names."""

    def __init__(self, path: Path, trust: Trust) -> None:
        self._folder = RunDir(path)
        self._manifest = self._folder.read_manifest()
        self._trust = trust.with_fallback(code.fallback_modules(self._folder))

    def __repr__(self) -> str:
        return f"<Run in {str(self.path)!r}>"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def path(self) -> Path:
        return self._folder.path

    @property
    def summary(self) -> dict[str, Any]:
        """The run's `steps`, `episodes`, `iterations`, `seconds` and `returns`, and `nash_conv` where it is exact."""
        return self._folder.read_json(self._folder.summary)

    @property
    def metrics(self) -> dict[str, list[Any]]:
        """The columns of `metrics.csv`, ready for a DataFrame."""
        return read_metrics(self._folder.metrics)

    @property
    def config(self) -> dict[str, Any]:
        """Every setting, with the defaults filled in."""
        return yaml_io.read_file(self._folder.config)

    @property
    def versions(self) -> dict[str, str]:
        """The versions of the packages that the run began with."""
        return self._manifest["versions"]

    def strategy(self, which: str = "last") -> Strategy:
        """The run's `last` strategy, its `best` one, or the snapshot of that name.

        Where no score can rank a run's strategies, its summary's `best_by` is None, and its rating picks its `best`.
        """
        if which == "best" and not self._folder.best.exists():
            raise ConfigError(f"the run in '{self.path}' has no score yet, and so no best strategy.")
        if which in ("last", "best"):
            return load_strategy(getattr(self._folder, which), self._trust)
        snapshots, last = self._population().snapshots, self.strategy()
        if which not in snapshots:
            raise unknown("snapshot", which, ["last", "best", *snapshots])
        team = snapshots.records[which].team
        lineups, policies = Lineups.of([[which]]), {which: snapshots[which]}
        return dataclasses.replace(last.side(team), lineups=lineups, policies=policies, path=None, levels={})

    def snapshots(self) -> list[dict[str, Any]]:
        """Each snapshot's `name`, `team`, `origin`, `iteration`, and `weight` in the run's strategy."""
        strategy = self.strategy()
        weights = {team: strategy.lineups.marginal(number) for number, team in enumerate(strategy.teams)}
        return [
            {"name": name, "team": team, "origin": origin, "iteration": at, "weight": weights[team].get(name, 0.0)}
            for name, (team, origin, at, _) in self._population().snapshots.records.items()
        ]

    def payoffs(self) -> Payoffs:
        """The payoff table of the population, with standard errors."""
        _, ledger, members, _ = self._population()
        if members is None:
            raise ConfigError(f"method '{self.config['method']['name']}' keeps no payoff table.")
        return payoffs(ledger, list(self._manifest["teams"]), members)

    def _population(self) -> SavedPopulation:
        return SavedPopulation.read(self._folder, len(self._manifest["teams"]), self._trust)
