"""Checking an environment: thoroughly on request, and quickly before training."""

from __future__ import annotations

from typing import Any

from sparring.envs import checker
from sparring.envs.adapters.recognize import PythonSource
from sparring.envs.spaces import sketch
from sparring.errors import ConfigError, EnvError
from sparring.run.fitting.game import Game


def check(game: Game) -> dict[str, Any]:
    if game.source.engine == "external":
        raise ConfigError("a simulator that connects is checked as it plays: the answer to a faulty request says why.")
    spec, checkup = game.source.spec, checker.check(game.source, game.settings.time_limit, checker.THOROUGH)
    findings = {
        level: [own.message for own in checkup.findings.values() if own.level == level]
        for level in ("error", "warning")
    }
    return {
        "env": game.name,
        "api": game.source.api,
        "turn_based": spec.turn_based,
        "teams": {team.name: list(team.agents) for team in game.teams},
        "agents": {
            name: {"observation": sketch(own.observation), "action": sketch(own.action)}
            for name, own in spec.spaces.items()
        },
        "state_size": spec.state_size,
        "steps": checkup.steps,
        "episodes": checkup.episodes,
        "steps_per_second": checkup.steps / checkup.seconds if checkup.steps else None,
        "ok": not findings["error"],
        "errors": findings["error"],
        "warnings": findings["warning"],
    }


def before_training(game: Game) -> list[str]:
    """Refuse what cannot work, and return the warnings."""
    game.source.prepare()
    if not isinstance(game.source, PythonSource):
        return []
    checkup = checker.check(game.source, game.settings.time_limit, checker.QUICK)
    for level, _, message in checkup.findings.values():
        # An exception after the first step may be a rare one. If training meets it too, it is reported then.
        if level == "error" and not checkup.crashed:
            raise EnvError(f"env '{game.name}' cannot be trained on: {message}")
    return [message for level, _, message in checkup.findings.values() if level == "warning"]
