"""Finding the strategies that a command names, and the game they play: the recorded one, or one that the user names."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from sparring.config import layers
from sparring.config.config import EnvSettings, parse_teams
from sparring.config.layers import SettingsDict
from sparring.envs import privileged
from sparring.envs.catalog import import_definition
from sparring.envs.contract import Spaces
from sparring.envs.suites import mpe
from sparring.envs.teams import default_division
from sparring.envs.user_objects import layers_of
from sparring.errors import ConfigError
from sparring.experiment import searching
from sparring.experiment.modifiers import split_modifiers
from sparring.experiment.resolved_env import ResolvedEnv
from sparring.experiment.strategy_lookup import find_saved, find_unsaved, label_of, policies_for, with_modifiers
from sparring.policies.regrouping import regrouped
from sparring.policies.strategy import Strategy
from sparring.policies.trust import Trust
from sparring.references import Reference, is_reference, references_in


class EvalSetup:
    #: The settings keys of every command that plays strategies.
    KEYS = ("env", "teams", "model")

    def __init__(
        self, names: Sequence[Any], settings: SettingsDict, trust: bool, retest: bool = False, joins: bool = False
    ) -> None:
        """`names` are the strategies that will play. `settings` holds the user's `env`, `teams` and `model`.

        With `retest`, a recorded team that was only guessed from its agents' names is tested again, and may be split.
        Where the strategies were trained in different teams, the first one's hold, or with `joins`, the largest.
        """
        self._names, self._modifiers = zip(*map(split_modifiers, names), strict=True)
        self._settings, self._retest, self._joins, names = settings, retest, joins, self._names
        model = settings.get("model", {})
        parts = {"model": model} | {f"model.{part}": model.get(part) or {} for part in ("head", "critic")}
        # Code that the user names in this call needs no trust.
        model_code = {key: list(references_in(part.get("name"))) for key, part in parts.items()}
        self._trust = Trust(trust, tuple(references_in([settings.get("teams"), names])), model_code)
        self._saved = [find_saved(name, self._trust) for name in names]

    def strategies(self) -> list[Strategy]:
        """Return the strategies, divided into the game's teams.

        A single saved strategy keeps the teams that it has, so that the game need not be opened.
        """
        strategies = []
        for name, saved, modifiers in zip(self._names, self._saved, self._modifiers, strict=True):
            strategy = saved or find_unsaved(name, lambda: self.game)
            strategy = with_modifiers(strategy, name, modifiers, self._trust, lambda: self.game)
            if len(self._names) > 1 or self._settings.get("teams") or self._retest:
                strategy = regrouped(strategy, self.game.division)
            strategies.append(self._ready_to_search(strategy))
        return strategies

    def _ready_to_search(self, strategy: Strategy) -> Strategy:
        """A game that cannot be searched is refused now, unless its code is not trusted until a player is given it."""
        if not (members := searching.searching_members(strategy)):
            return strategy
        prepare = searching.preparer(self._game_of)
        if self._may_open_game():
            for policy in members.values():
                prepare(policy, None)
        return dataclasses.replace(strategy, prepare=prepare)

    def _may_open_game(self) -> bool:
        try:
            self.env()
        except ConfigError:
            return not any(self._saved)
        return True

    def _game_of(self, state: Any) -> ResolvedEnv:
        """The user who passes a live game runs its code already, so its class needs no trust."""
        if not self._may_open_game():
            recorded = Reference(next(saved.env["name"] for saved in self._saved if saved and saved.env))
            for layer in layers_of(state):
                if type(layer).__name__ == recorded.last_name:
                    self._settings = layers.merge(self._settings, {"env": {"name": type(layer)}})
        return self.game

    @functools.cached_property
    def game(self) -> ResolvedEnv:
        """The game, with the teams that the user gave, or else those that the strategies trained in."""
        division, teams = parse_teams(self._settings)
        patterns: dict[str, Sequence[str] | None] = {name: team.agents for name, team in teams.items() if team.agents}
        game = ResolvedEnv.open(EnvSettings.of(self.env()), division, patterns)
        trained = {} if division or patterns else self._trained_teams(game)
        # An agent that is named as a team, as in `--team player_1=random`, leaves the team that it was in.
        alone = [name for name in teams if name in game.source.spec.spaces and name not in trained | patterns]
        patterns |= {name: rest for name, agents in trained.items() if (rest := [a for a in agents if a not in alone])}
        if self._retest:
            guessed = default_division(game.source.spec)
            patterns |= {name: None for name in trained if list(patterns.get(name) or ()) == guessed.get(name)}
        return game.divided(patterns | dict.fromkeys(alone), division).tested(needs_partners=bool(trained))

    def _trained_teams(self, game: ResolvedEnv) -> dict[str, Sequence[str]]:
        """Collect the saved strategies' teams. Skip a team if an earlier one has its name or any of its agents."""
        unassigned, teams = set(game.source.spec.agents), dict[str, Sequence[str]]()
        trained = [team for strategy in filter(None, self._saved) for team in strategy.teams.items()]
        for name, agents in sorted(trained, key=lambda team: -len(team[1])) if self._joins else trained:
            if name not in teams and unassigned >= set(agents):
                teams[name] = agents
                unassigned -= set(agents)
        # Agents that the game has gained join their default team, whose size is then checked against the strategy's.
        for name, members in default_division(game.source.spec).items():
            if name in teams:
                teams[name] = [*teams[name], *(agent for agent in members if agent in unassigned)]
        return teams

    def require_fit(self, strategy: Strategy, label: str) -> None:
        """Refuse a strategy if one of its teams fits none of the game's teams."""
        for name in strategy.teams:
            errors = []
            for team in sorted(self.game.teams, key=lambda team: team.name != name):
                try:
                    policies_for(strategy.side(name), team, label)
                    break
                except ConfigError as error:
                    errors.append(error)
            else:
                raise errors[0]

    def env(self) -> SettingsDict:
        """Return the game's settings: those that the first saved strategy recorded, overridden by the user's."""
        overrides = self._settings.get("env", {})
        saved = next((strategy for strategy in self._saved if strategy and strategy.env), None)
        if saved is None:
            if "name" not in overrides:
                label = label_of(self._names[0])
                raise ConfigError(f"strategy '{label}' belongs to no game. Name one, as in env=openspiel/kuhn_poker.")
            return overrides
        recorded, name = dict(saved.env), overrides.get("name")
        trust = self._trust if self._trust.everything and not saved.trust.everything else saved.trust
        if is_reference(recorded["name"]):
            if name is None:
                recorded["name"] = trust.reference(recorded["name"], "env")
            elif is_reference(name) and Reference.of(name).last_name == Reference(recorded["name"]).last_name:
                # The user names the same class again, perhaps in a file that has moved, so the options carry over.
                recorded["name"] = name
        elif isinstance(name, str) and mpe.compiled_name(name) == mpe.compiled_name(recorded["name"]):
            # A compiled port and its original are one game, so the options carry over.
            recorded["name"] = name
        merged = layers.merge(recorded, overrides, ("env",))
        import_definition(merged["name"], merged.get("kwargs", {}), trust.reference)
        return privileged.as_trained(merged, self._seats())

    def _seats(self) -> Iterator[Spaces]:
        for strategy in filter(None, self._saved):
            for name in strategy.lineups.names():
                # A policy that needs more trust is refused if it is asked to play.
                with contextlib.suppress(ConfigError):
                    yield from strategy.policies[name].seats
