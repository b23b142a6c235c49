"""`mpe/SCENARIO`: compiled ports of mpe2's scenarios. They do not need mpe2."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from sparring.envs import teams
from sparring.envs.compiled.mpe.tensor_form import TensorParticleFactory
from sparring.envs.contract import EnvFactory
from sparring.errors import known_name
from sparring.references import Reference

SCENARIOS = {
    "simple_adversary": "sparring.envs.compiled.mpe.simple_adversary:Adversary",
    "simple_crypto": "sparring.envs.compiled.mpe.simple_crypto:Crypto",
    "simple_push": "sparring.envs.compiled.mpe.simple_push:Push",
    "simple_reference": "sparring.envs.compiled.mpe.simple_reference:Referential",
    "simple_speaker_listener": "sparring.envs.compiled.mpe.simple_speaker_listener:SpeakerListener",
    "simple_spread": "sparring.envs.compiled.mpe.simple_spread:Spread",
    "simple_tag": "sparring.envs.compiled.mpe.simple_tag:Tag",
    "simple_world_comm": "sparring.envs.compiled.mpe.simple_world_comm:WorldComm",
}


def names() -> list[str]:
    return sorted(SCENARIOS)


def open_env(name: str, options: Mapping[str, Any]) -> tuple[str, EnvFactory]:
    name = known_name("MPE scenario", name, SCENARIOS)
    cls = scenario_class(name)
    scenario = cls(parsed := cls.Options.parse(dict(options), "env"))
    return name, TensorParticleFactory(scenario, parsed, divide_teams(scenario.names))


def compiled_name(env: str) -> str:
    """The name of the compiled port of one of PettingZoo's MPE games. Any other name is returned unchanged."""
    original = re.fullmatch(r"pettingzoo/(mpe/(\w+?))(?:[-_]v\d+)?", env)
    return original[1] if original and original[2] in SCENARIOS else env


def scenario_class(name: str) -> Any:
    return Reference(SCENARIOS[name]).load()


def divide_teams(agents: list[str]) -> teams.Division:
    """The teams of any MPE scenario, compiled or not."""
    adversaries = [agent for agent in agents if "adversary" in agent or agent.startswith("eve")]
    rest = [agent for agent in agents if agent not in adversaries]
    return {"adversary": adversaries, "agent": rest} if adversaries and rest else teams.one(agents)
