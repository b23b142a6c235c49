"""Dividing a game's agents into teams."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sparring.envs.contract import EnvSpec, Spaces
from sparring.errors import ConfigError, suggestion, unknown

Division = Mapping[str, Sequence[str]]
#: The globs of each team that the user named. None stands for the default team or the agent of that name.
Patterns = Mapping[str, Sequence[str] | None]


@dataclass(frozen=True)
class Team:
    """A team. A policy identifies its agents by their seats, which are their positions in `agents`."""

    name: str
    agents: tuple[str, ...]
    slots: tuple[int, ...]
    seats: tuple[Spaces, ...]


def mismatch(seats: Sequence[Spaces], other_seats: Sequence[Spaces], name: str, other_name: str) -> str | None:
    """Explain why a policy for one team's seats cannot play another's, or return None if it can."""
    if len(seats) != len(other_seats):
        return f"{name} has {len(seats)} agent{'s' * (len(seats) > 1)}, but {other_name} has {len(other_seats)}"
    for seat, other in zip(seats, other_seats, strict=True):
        if str(seat) != str(other):
            return f"{name} {seat}, but {other_name} {other}"
        if Spaces(seat.observation, other.action) != other:
            return f"{name} observes {seat.observation}, but {other_name} observes {other.observation}"
        if seat != other:
            return f"{name} acts in {seat.action}, but {other_name} acts in {other.action}"
    return None


def each(agents: Iterable[str]) -> Division:
    return {agent: [agent] for agent in agents}


def one(agents: Iterable[str]) -> Division:
    stems = by_stem(agents := list(agents))
    return stems if len(stems) == 1 else {"team": agents}


def by_stem(agents: Iterable[str]) -> Division:
    """Put agents whose names differ only in a trailing number on one team."""
    division: dict[str, list[str]] = {}
    for agent in agents:
        division.setdefault(re.sub(r"[-_ ]?\d+$", "", agent) or "agent", []).append(agent)
    return division


def declared_by(game: Any, agents: Sequence[str]) -> Division | None:
    """Return the teams in a game's attribute `teams`: lists of agents or of their numbers, in a list or by name.

    A game may use that name for something else, so a value of any other form is ignored.
    """
    declared = getattr(game, "teams", None)
    declared = dict(enumerate(declared)) if isinstance(declared, list | tuple) else declared
    if not (isinstance(declared, Mapping) and all(isinstance(team, list | tuple) for team in declared.values())):
        return None
    known = {str(number): agent for number, agent in enumerate(agents)} | {agent: agent for agent in agents}
    members = [[known.get(str(member), "") for member in team] for team in declared.values()]
    if not all(members) or sorted(agent for team in members for agent in team) != sorted(agents):
        return None
    # A team without a name is called what its agents are, if they are all that have that name.
    usual = {frozenset(team): name for name, team in {**by_stem(agents), **each(agents)}.items()}
    return {
        key if isinstance(key, str) else usual.get(frozenset(team), f"team_{key}"): team
        for key, team in zip(declared, members, strict=True)
    }


def default_division(spec: EnvSpec) -> Division:
    return spec.teams or (each(spec.spaces) if spec.turn_based else by_stem(spec.spaces))


def agents_named(teams: Division, name: str) -> Sequence[str]:
    """Return the agents of the team with that name, or else the agent with that name, or else those with that stem."""
    everyone = [agent for agents in teams.values() for agent in agents]
    return {**by_stem(everyone), **each(everyone), **teams}.get(name, ())


def claims(spec: EnvSpec, patterns: Patterns) -> Patterns:
    """Select the patterns that have globs, or that name a default team or an agent that no glob has taken."""
    defaults, globs = default_division(spec), [glob for team_globs in patterns.values() for glob in team_globs or ()]
    taken = {agent for glob in globs for agent in _matching(spec, glob)}
    return {
        name: team_globs
        for name, team_globs in patterns.items()
        if team_globs is not None or (not taken.issuperset(defaults[name]) if name in defaults else name in spec.spaces)
    }


def _matching(spec: EnvSpec, glob: str) -> list[str]:
    return [glob] if glob in spec.spaces else fnmatch.filter(spec.spaces, glob)


def divide(spec: EnvSpec, patterns: Patterns, defaults: Division | None = None) -> list[Team]:
    """Build the teams that the user's globs ask for.

    A team with no globs is the default team of that name, or the agent of that name. Agents that no team
    claims keep their default teams.
    """
    defaults = defaults or default_division(spec)
    team_of: dict[str, str] = {}
    for name, globs in patterns.items():
        if globs is None and name not in defaults and name not in spec.spaces:
            error = unknown("team", name, defaults)
            raise ConfigError(f"{error} To make a new team, give teams.{name}.agents.")
        for glob in globs if globs is not None else defaults.get(name, [name]):
            if not (matched := _matching(spec, glob)):
                raise ConfigError(f"'teams.{name}.agents': no agent matches '{glob}'. {suggestion(glob, spec.spaces)}")
            for agent in matched:
                if team_of.setdefault(agent, name) != name:
                    raise ConfigError(f"agent '{agent}' is in two teams, '{team_of[agent]}' and '{name}'.")
    for name, agents in defaults.items():
        for agent in agents:
            if agent not in team_of and name in patterns:
                raise ConfigError(f"agent '{agent}' is in no team. Add it to the `agents` of one.")
            team_of.setdefault(agent, name)

    division: dict[str, list[str]] = {}
    for agent in spec.spaces:
        division.setdefault(team_of[agent], []).append(agent)
    return [
        Team(name, tuple(agents), tuple(map(spec.agents.index, agents)), tuple(spec.spaces[a] for a in agents))
        for name, agents in division.items()
    ]
