"""The modifiers that may follow a strategy's name: `+search=N`, `+greedy`, `+temperature=T` and `+level=N`."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable
from typing import Any

from sparring.errors import ConfigError, suggestion, user_path
from sparring.options import Options, option
from sparring.policies.contract import Policy
from sparring.policies.search_policy import SearchPolicy, TeamMixture, without_search
from sparring.policies.strategy import Strategy
from sparring.policies.tempering import with_temperature

LEVELS = 10
_LAST = re.compile(r"(?P<rest>.+)\+(?P<name>[A-Za-z_]+)(?:=(?P<value>[^+/\\]*))?")


class Modifiers(Options):
    search: int | None = option(None, "The number of simulations in a search before each move.", ge=1)
    greedy: bool = option(False, "Take the likeliest action.")
    temperature: float | None = option(None, "Below 1 sharpens the probabilities, and above 1 flattens them.", ge=0)
    level: int = option(LEVELS, "The strength, where the highest is the strategy itself.", ge=1, le=LEVELS)

    @property
    def key(self) -> str:
        """Identifies all of them but the level."""
        return "+".join(
            f"{name}={value}" for name, value in self.model_dump(exclude={"level"}, exclude_defaults=True).items()
        )


def split_modifiers(name: Any) -> tuple[Any, Modifiers | None]:
    """Separate a name from its modifiers. A path that exists as it is typed has none."""
    if not isinstance(name, str | os.PathLike) or "+" not in str(os.fspath(name)):
        return name, None
    rest, given = str(os.fspath(name)), dict[str, str]()
    while (match := _LAST.fullmatch(rest)) and not user_path(rest).exists():
        word, value = match["name"].lower(), match["value"]
        if word not in Modifiers.model_fields:
            break
        if word in given:
            raise ConfigError(f"'{name}' has the modifier +{word} twice.")
        if (word == "greedy") != (value is None) or value == "":
            example = {"greedy": "greedy", "search": "search=200", "temperature": "temperature=0.5", "level": "level=3"}
            raise ConfigError(f"in '{name}', the modifier should be written as in +{example[word]}.")
        rest, given[word] = match["rest"], value or "true"
    if not given:
        return name, None
    try:
        return rest, Modifiers.parse(given, "")
    except ConfigError as error:
        raise ConfigError(f"in '{name}', the modifier {error}") from None


def misspelt_modifier(name: str) -> str:
    """Return a sentence about the last word of a name that was not found, if that looks like a modifier."""
    match = _LAST.fullmatch(name)
    return f"+{match['name']} is not a modifier. {suggestion(match['name'], Modifiers.model_fields)}" if match else ""


def modified(strategy: Strategy, whole: Strategy, modifiers: Modifiers) -> Strategy:
    """Apply all but the level. A search is guided by the `whole` strategy, of which `strategy` may be one team."""
    if simulations := modifiers.search:
        guides = tuple(
            TeamMixture(
                agents, tuple(without_search(whole.policies[name]) for name in mixture), tuple(mixture.values())
            )
            for agents, mixture in zip(
                whole.teams.values(), map(whole.lineups.marginal, range(len(whole.teams))), strict=True
            )
        )
        strategy = with_each_policy(strategy, lambda policy: SearchPolicy.of(policy, simulations, guides=guides))
    if temperature := modifiers.temperature:
        strategy = with_each_policy(strategy, lambda policy: with_temperature(policy, temperature))
    if modifiers.greedy or modifiers.temperature == 0:
        strategy = with_each_policy(strategy, lambda policy: policy.made_greedy())
    return strategy


def with_each_policy(strategy: Strategy, change: Callable[[Policy], Policy]) -> Strategy:
    """A mixture still draws its member as before. The result has no file, and no levels."""
    policies = {name: change(strategy.policies[name]) for name in strategy.lineups.names()}
    return dataclasses.replace(strategy, policies=policies, path=None, levels={})
