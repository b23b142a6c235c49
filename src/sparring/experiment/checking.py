"""Checking an environment: thoroughly on request, and quickly before training."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sparring.envs import checker
from sparring.envs.adapters.recognize import PythonEnvFactory
from sparring.envs.adapters.separate import SeparateEnvFactory
from sparring.envs.spaces import sketch
from sparring.envs.trees.game_tree import GameTree
from sparring.errors import ConfigError, EnvError
from sparring.experiment.resolved_env import ResolvedEnv
from sparring.population.exact_evaluator import can_enumerate


def check(game: ResolvedEnv, named: Iterable[str] = ()) -> dict[str, Any]:
    """The report of `sparring check`. `named` lists the teams that the settings name, which must exist."""
    if game.source.engine == "external":
        raise ConfigError("a simulator that connects is checked as it plays: the answer to a faulty request says why.")
    game = game.tested()
    for name in named:
        game.teams_named(name)
    game.source.prepare(game.settings.time_limit)
    spec, result = game.source.spec, _play(game, checker.THOROUGH)
    tree = None if _messages(result, "error") else game.trees.tree()
    is_exact, exactness = _exactness(game, tree) if not _messages(result, "error") else (False, [])
    return {
        "env": game.name,
        "api": game.fastest(tree).api,
        "exact": is_exact,
        "nodes": tree and len(tree),
        "turn_based": spec.turn_based,
        "teams": {team.name: list(team.agents) for team in game.teams},
        "agents": {
            name: {"observation": sketch(spaces.observation), "action": sketch(spaces.action)}
            for name, spaces in spec.spaces.items()
        },
        "state_size": spec.state_size,
        "steps": result.steps,
        "episodes": result.episodes,
        "steps_per_second": result.steps / result.seconds if result.steps else None,
        "ok": not _messages(result, "error"),
        "errors": _messages(result, "error"),
        "warnings": _messages(result, "warning"),
        "notes": game.notes() + exactness,
    }


def before_training(game: ResolvedEnv, num_envs: int) -> list[str]:
    """Refuse an environment that cannot be trained on in `num_envs` copies, and return any warnings."""
    game.source.prepare(game.settings.time_limit)
    if not isinstance(game.source, PythonEnvFactory | SeparateEnvFactory):
        return []
    result = _play(game, checker.QUICK, num_envs)
    # An exception after the first step may be a rare one. If training meets it too, it is reported then.
    if (errors := _messages(result, "error")) and not result.crashed:
        raise EnvError(f"env '{game.name}' cannot be trained on: {errors[0]}")
    return _messages(result, "warning")


def _exactness(game: ResolvedEnv, tree: GameTree | None) -> tuple[bool, list[str]]:
    """Whether `exploit` is known to give an exact NashConv, and sentences that say why or why not."""
    if tree:
        notes = [f"The game has a tree of {len(tree):,} nodes, which gives exact figures, and method=cfr can solve it."]
        if not tree.is_complete:
            notes.append("Training steps the game itself, since the tree cannot hold its state, infos or file reads.")
        if not (is_exact := can_enumerate(tree, game.teams)):
            notes.append("Its partners have too many plans to enumerate, so NashConv between teams is not exact.")
        return is_exact, notes
    if not game.has_partners and game.trees.streamed:
        return True, ["The game is too large for a tree, but `exploit` walks its compiled rules for an exact NashConv."]
    later = " `exploit` and method=cfr still walk it, if it fits in memory." * game.trees.may_fit
    return False, [
        f"Exact figures need the game's tree, but {game.why_no_tree()}{later} It can be trained on as it is."
    ]


def _messages(result: checker.CheckResult, level: str) -> list[str]:
    return [finding.message for finding in result.findings.values() if finding.level == level]


def _play(game: ResolvedEnv, limits: checker.CheckLimits, num_envs: int = 2) -> checker.CheckResult:
    source = game.source
    if not isinstance(source, SeparateEnvFactory):
        return checker.check(source, game.settings.time_limit, limits)
    result = checker.check(source.source, game.settings.time_limit, limits)
    is_fatal = source.obstacle and num_envs > 1
    result.findings["shared"] = checker.Finding("error" if is_fatal else "warning", "shared", source.warning)
    return result
