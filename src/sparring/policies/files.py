"""The strategy file. It holds a whole mixture, or one snapshot, and can be played without its run."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sparring import storage
from sparring.envs.contract import Spaces
from sparring.errors import ConfigError
from sparring.policies.contract import Policy
from sparring.policies.lazy_policies import LazyPolicies
from sparring.policies.level_files import read_levels
from sparring.policies.lineups import Lineups
from sparring.policies.strategy import Strategy
from sparring.policies.trust import Trust
from sparring.policies.user_policy import BUILT_IN_KINDS, class_reference, load_class, require_saveable


def save_strategy(path: Path, strategy: Strategy) -> None:
    tree = {
        "env": strategy.env,
        "teams": [[name, agents] for name, agents in strategy.teams.items()],
        "lineups": strategy.lineups.serialize(),
        **serialize_policies({name: strategy.policies[name] for name in strategy.lineups.names()}),
    }
    storage.save_tree(path, "strategy", tree | ({"levels": strategy.levels} if strategy.levels else {}))


def load_strategy(path: Path, trust: Trust) -> Strategy:
    tree = storage.load_tree(path, "strategy")
    teams = {name: tuple(agents) for name, agents in tree["teams"]}
    lineups, levels = Lineups.deserialize(tree["lineups"]), {**tree.get("levels", {}), **read_levels(path)}
    return Strategy(teams, lineups, deserialize_policies(tree, trust), tree["env"], trust, path, levels)


def serialize_policies(policies: Mapping[str, Policy]) -> dict[str, Any]:
    """Each distinct `Spaces` is stored once, and a policy's seats are indices into that list."""
    indices: dict[Spaces, int] = {}
    entries = []
    for name, policy in policies.items():
        seats, data = [indices.setdefault(spaces, len(indices)) for spaces in policy.seats], policy.serialize()
        if code := class_reference(policy):
            require_saveable(data, type(policy))
            data = {"kind": "user", "class": code.name, "greedy": policy.greedy, "data": data}
        entries.append([name, {"seats": seats, **data}])
    return {"spaces": [spaces.serialize() for spaces in indices], "policies": entries}


def deserialize_policies(tree: Mapping[str, Any], trust: Trust) -> Mapping[str, Policy]:
    entries, spaces = dict(tree["policies"]), [Spaces.deserialize(data) for data in tree["spaces"]]
    # Only the policies that are used need trust.
    searching = [name for name, entry in entries.items() if entry.get("kind") == "search"]
    return LazyPolicies(entries, functools.partial(_deserialize_policy, entries, spaces, trust), searching)


def _deserialize_policy(entries: Mapping[str, Any], spaces: Sequence[Spaces], trust: Trust, name: str) -> Policy:
    entry = entries[name]
    seats = tuple(spaces[index] for index in entry["seats"])
    # Networks and bots are stored without a tag, as the first release stored them.
    kind = entry.get("kind", "bot" if "bot" in entry else "network")
    if kind == "user":
        policy = load_class(trust.reference(entry["class"], "policy")).deserialize(seats, entry["data"], trust)
        return policy.made_greedy() if entry["greedy"] else policy
    if kind not in BUILT_IN_KINDS:
        raise ConfigError(f"this strategy holds a policy of the unknown kind '{kind}'. Upgrade Sparring to use it.")
    return BUILT_IN_KINDS[kind].deserialize(seats, entry, trust)
