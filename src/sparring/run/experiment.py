"""A config fitted to its game: every default chosen, and every pairing that cannot work refused."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sparring.envs.compiled.tree import GameTree
from sparring.envs.contract import Source
from sparring.envs.spaces import sketch
from sparring.envs.teams import Team
from sparring.errors import ConfigError, unknown
from sparring.experience.rollout import Arena
from sparring.learners import LEARNERS
from sparring.learners.contract import Supports
from sparring.methods.contract import Sides
from sparring.options import Component, to_plain
from sparring.policies.models import Model, actor_model
from sparring.policies.policy import share_seats
from sparring.policies.trust import Trust
from sparring.run import defaults
from sparring.run.config import Config, Eval, RolloutSettings, Score, Stop
from sparring.run.game import Game

DEFAULT_EVAL_BATCHES = 20


@dataclass(frozen=True)
class TeamTraining:
    """How one team learns."""

    learner: Component
    model: Component
    share: bool
    #: The model of each of its networks.
    models: Sequence[Model]


@dataclass(frozen=True)
class Experiment:
    config: Config
    game: Game
    source: Source
    tree: GameTree | None
    #: For each team that learns.
    training: Mapping[str, TeamTraining]
    rollout: RolloutSettings
    sides: Sides
    method: Component
    eval: Eval | None
    score: Score
    stop: Stop

    @classmethod
    def of(cls, config: Config, trust: Trust) -> Experiment:
        game = Game.open(config.env, config.division, {name: team.agents for name, team in config.teams.items()})
        config = defaults.with_models(config, game, trust)
        # All that can be checked is checked before the tree is walked, which may take seconds.
        cls.fit(config, game, game.source, None, provisional=True)
        return cls.fit(config, game, *game.flatten())

    @classmethod
    def fit(
        cls, config: Config, game: Game, source: Source, tree: GameTree | None, provisional: bool = False
    ) -> Experiment:
        training = {team.name: own for team in game.teams if (own := _training(config, team))}
        if not training:
            raise ConfigError("no team learns: every team has `learner: none`.")
        models = [model for own in training.values() for model in own.models]
        rollout = defaults.fit_rollout(config.settings.rollout, source, not all(model.mlp for model in models))
        assert rollout.envs and rollout.length  # noqa: PT018
        _require_memory(
            defaults.step_bytes(source) * rollout.envs * (rollout.length + 2),
            f"a batch of rollout.envs={rollout.envs} by rollout.length={rollout.length}",
            "Lower one of them.",
        )
        for team in game.teams:
            if own := training.get(team.name):
                _require_memory(
                    own.learner.cls.memory(own.learner.options, team.seats, own.share),
                    f"learner '{own.learner.name}'",
                    "Lower its replay_size.",
                )
        sides = Sides(
            [team.name for team in game.teams],
            list(training),
            game.constant_sum(),
            game.asymmetry(),
            len(source.spec.agents),
            rollout.envs * rollout.length,
        )
        method = dataclasses.replace(config.method, options=config.method.cls.fit(config.method.options, sides))
        exact = (provisional or tree is not None) and not any(model.core for model in models)
        score = _score(config.settings.score, sides, exact)
        stop = config.settings.stop if config.settings.stop.limits() else Stop(**method.cls.default_stop)
        return cls(
            config,
            game,
            source,
            tree,
            training,
            rollout,
            sides,
            method,
            _eval(config.settings.eval, sides),
            score,
            stop,
        )

    def refit(self, config: Config) -> Experiment:
        """The same game, with other settings."""
        kept: dict[str, Any] = {"score": self.score} if config.settings.score == self.config.settings.score else {}
        return dataclasses.replace(self.fit(config, self.game, self.source, self.tree), **kept)

    def unjudged(self) -> Experiment:
        """The same, for a run that fields a bot, and so can have no NashConv."""
        return dataclasses.replace(self, score=_score(self.config.settings.score, self.sides, exact=False))

    def arena(self) -> Arena:
        assert self.rollout.envs and self.rollout.length  # noqa: PT018
        with_state = any(own.learner.cls.supports.state for own in self.training.values())
        memory = max(model.memory for own in self.training.values() for model in own.models)
        shape, limit = (self.rollout.envs, self.rollout.length), self.game.settings.time_limit
        return Arena(self.source, self.game.teams, *shape, limit, with_state, memory, self.rollout.shards)

    def plain(self) -> dict[str, Any]:
        """Every setting but `out` and `resume`, with the defaults filled in."""
        config = self.config
        return {
            "env": self.game.plain(),
            "method": self.method.plain(),
            "learner": config.learner.plain() if config.learner else {"name": "none"},
            "model": config.model.plain(),
            "teams": {team.name: self._plain_team(team) for team in self.game.teams},
            "rollout": self.rollout.plain(),
            "runtime": config.runtime.plain(),
            "device": config.settings.device,
            "eval": self.eval and self.eval.plain(),
            "score": self.score.plain(),
            "stop": self.stop.limits(),
            "checkpoint": config.settings.checkpoint.plain(),
            "seed": config.settings.seed,
        }

    def _plain_team(self, team: Team) -> dict[str, Any]:
        plain: dict[str, Any] = {"agents": list(team.agents)}
        given, training = self.config.teams.get(team.name), self.training.get(team.name)
        if training:
            plain["share"] = training.share
        for key in ("learner", "model"):
            if own := getattr(given, key, None):
                chosen, shared = getattr(training, key, None), getattr(self.config, key)
                filled = chosen.plain() if chosen else to_plain(own)
                # What a team inherits is left out, so that it goes on inheriting it.
                inherits = chosen and shared and chosen.name == shared.name
                plain[key] = {name: filled[name] for name in own} if inherits else filled
        if given and given.policy is not None:
            plain["policy"] = to_plain(given.policy)
        return plain


def _training(config: Config, team: Team) -> TeamTraining | None:
    learner, given = config.learner_of(team.name), config.teams.get(team.name)
    if learner is None:
        if not given or given.policy is None:
            raise ConfigError(
                f"team '{team.name}' has no learner, so it needs a policy, as in teams.{team.name}.policy=random."
            )
        return None
    for spaces in dict.fromkeys(team.seats):
        if need := learner.cls.supports.obstacle(spaces):
            able = _learners_that(lambda supports: not any(map(supports.obstacle, team.seats)))
            raise ConfigError(
                f"learner '{learner.name}' needs {need}, but team '{team.name}' acts in {sketch(spaces.action)}.\n"
                f"Learners that support it: {able}."
            )
    share = learner.cls.shares if not given or given.share is None else given.share
    model = config.model_of(team.name)
    if model.options.head and not learner.cls.supports.head:
        raise ConfigError(
            f"learner '{learner.name}' cannot use your own head, but team '{team.name}' has one.\n"
            f"Learners that support it: {_learners_that(lambda supports: supports.head)}."
        )
    models = [actor_model(model, team.seats[own[0]], len(own)) for own in share_seats(team.seats, share)]
    return TeamTraining(learner, model, share, models)


def _learners_that(can: Callable[[Supports], bool]) -> str:
    return ", ".join(name for name in LEARNERS.entries if can(LEARNERS.choose({"name": name}, "").cls.supports))


def _eval(given: Eval | None, sides: Sides) -> Eval | None:
    if given and given.against and len(sides.teams) == 1:
        raise ConfigError(f"'eval.against' needs an opponent, but the game has one team, '{sides.teams[0]}'.")
    return given and given.model_copy(update={"every": given.every or DEFAULT_EVAL_BATCHES * sides.batch_steps})


def _score(given: Score, sides: Sides, exact: bool) -> Score:
    metric = given.metric or ("nash_conv" if exact and not given.team else "return")
    if metric == "nash_conv" and not exact:
        raise ConfigError(
            "'score.metric' is nash_conv, but that needs an OpenSpiel game whose tree fits, played without a bot "
            "and without a model that has memory."
        )
    if given.team is not None and given.team not in sides.teams:
        raise unknown("team in score.team:", given.team, sides.teams)
    if metric == "nash_conv":
        return Score(metric=metric, mode=given.mode or "min")
    return Score(metric=metric, team=given.team or sides.learning[0], mode=given.mode or "max")


def _require_memory(needed: int, who: str, advice: str) -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise ConfigError(f"{who} needs {needed / 1e9:,.1f} GB, but this machine has {memory / 1e9:.1f} GB. {advice}")
