"""Where finished strategies are played: in the game that they were made for, or in one that the user names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sparring.errors import ConfigError
from sparring.policies.strategy import Strategy
from sparring.policies.trust import Trust
from sparring.references import Reference, is_reference, references_in
from sparring.run.fitting.game import Game
from sparring.run.fitting.naming import find_saved, find_strategy, label_of, policies_for
from sparring.run.settings import layers
from sparring.run.settings.config import EnvSettings, parse_teams
from sparring.run.settings.layers import Layer


class Venue:
    #: The settings that a command which plays strategies takes.
    KEYS = ("env", "teams", "model")

    def __init__(self, names: Sequence[Any], given: Layer, trusting: bool) -> None:
        """`names` are the strategies that will play. `given` holds the user's `env`, `teams` and `model`."""
        self._given, self._names = given, names
        model = given.get("model", {})
        parts = {"model": model} | {f"model.{part}": model.get(part) or {} for part in ("head", "critic")}
        again = {kind: list(references_in(own.get("name"))) for kind, own in parts.items()}
        self._trust = Trust(trusting, tuple(references_in([given.get("teams"), names])), again)
        self._saved = [find_saved(name, self._trust) for name in names]
        self._game: Game | None = None

    def strategies(self) -> list[Strategy]:
        """Only `random` and bots need the game to be opened."""
        found = zip(self._names, self._saved, strict=True)
        return [saved or find_strategy(name, self._trust, self.game) for name, saved in found]

    def game(self) -> Game:
        if self._game is None:
            division, teams = parse_teams(self._given)
            agents = {name: team.agents for name, team in teams.items() if team.agents}
            self._game = Game.open(EnvSettings.of(self.env()), division, agents)
            present = set(self._game.source.spec.agents)
            sides: dict[str, Sequence[str]] = {}
            for strategy in () if division or agents else filter(None, self._saved):
                # Each strategy brings its own division of the agents that the earlier ones left.
                sides |= {
                    name: own for name, own in strategy.teams.items() if set(own) <= present and name not in sides
                }
                present -= {agent for own in sides.values() for agent in own}
            self._game = self._game.divided(sides) if sides else self._game
        return self._game

    def require_fit(self, strategy: Strategy, label: str) -> None:
        """Refuse a strategy that has a team which can play no side of the game."""
        for name in strategy.teams:
            refusals = []
            for team in sorted(self.game().teams, key=lambda team: team.name != name):
                try:
                    policies_for(strategy.side(name), team, label)
                    break
                except ConfigError as refusal:
                    refusals.append(refusal)
            else:
                raise refusals[0]

    def _home(self) -> Strategy | None:
        return next((strategy for strategy in self._saved if strategy and strategy.env), None)

    def env(self) -> Layer:
        """The game's settings: those recorded, under those given."""
        given, home = self._given.get("env", {}), self._home()
        if home is None:
            if "name" not in given:
                label = label_of(self._names[0])
                raise ConfigError(f"strategy '{label}' belongs to no game. Name one, as in env=openspiel/kuhn_poker.")
            return given
        recorded, name = dict(home.env), given.get("name")
        if is_reference(recorded["name"]):
            if name is None:
                trust = self._trust if self._trust.everything and not home.trust.everything else home.trust
                recorded["name"] = trust.reference(recorded["name"], "env")
            elif is_reference(name) and Reference.of(name).last_name == Reference(recorded["name"]).last_name:
                # The same class, given again from wherever it now is, keeps its options.
                recorded["name"] = name
        return layers.merge(recorded, given, ("env",))
