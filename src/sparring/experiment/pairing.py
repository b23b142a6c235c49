"""Fitting a learner and a model to a team, and refusing a pairing that cannot work."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparring.config.config import Config, RolloutSettings, TeamSettings
from sparring.envs import checker
from sparring.envs.contract import EnvSpec
from sparring.envs.spaces import sketch
from sparring.envs.teams import Team
from sparring.envs.trees.game_tree import GameTree
from sparring.errors import ConfigError
from sparring.experiment import searching
from sparring.experiment.resolved_env import ResolvedEnv
from sparring.learners import LEARNERS
from sparring.learners.base.on_policy import OnPolicyLearner
from sparring.learners.contract import LearnerContext, Supports
from sparring.options import Component
from sparring.policies.central_policy import NOT_IN_TURNS
from sparring.policies.network import Network
from sparring.policies.network_policy import divide_seats
from sparring.search import trials


@dataclass(frozen=True)
class TeamSpec:
    """How one team learns."""

    learner: Component
    model: Component
    share: bool
    #: The team's networks, which have their shapes but no weights yet.
    networks: Sequence[Network]
    context: LearnerContext

    @property
    def is_centralised(self) -> bool:
        """Whether the team's policy reads the observations of several agents."""
        return self.model.cls.is_central and len(self.context.team.agents) > 1

    def tuned(self, tuning: Mapping[str, Any]) -> Component:
        """The team's learner, with the options that a method has chosen for one member."""
        options = self.learner.options
        for name in (name for name in tuning if options.is_fixed(name) or name == "share_encoder"):
            raise ConfigError(f"'learner.{name}' shapes what a learner saves, so it cannot differ between members.")
        if not tuning:
            return self.learner
        return replace(self.learner, options=options.parse(dict(options) | dict(tuning), "learner"))


def team_spec(
    config: Config, team: Team, teams: Sequence[Team], spec: EnvSpec, tree: GameTree | None
) -> TeamSpec | None:
    """How `team` learns, or None if it stays at a fixed policy."""
    learner, settings = config.learner_of(team.name), config.teams.get(team.name, TeamSettings())
    if learner is None:
        if settings.policy is None:
            raise ConfigError(
                f"team '{team.name}' has no learner, so it needs a policy, as in teams.{team.name}.policy=random."
            )
        return None
    model = config.model_of(team.name)
    share = learner.cls.shares if settings.share is None else settings.share
    if learner.cls.supports.centralised and spec.turn_based:
        raise ConfigError(f"learner '{learner.name}' cannot be used here: {NOT_IN_TURNS}. Try mappo.")
    if obstacle := _obstacle(learner.cls.supports, team, model):
        alternatives = _alternatives(lambda cls: not _obstacle(cls.supports, team, model))
        raise ConfigError(f"learner '{learner.name}' {obstacle}.\n{alternatives}")
    if learner.cls.supports.tabular:
        _require_method(learner, config.method)
        return TeamSpec(learner, model, False, [], LearnerContext.of(spec, team, teams))
    if config.method.cls.learner:
        raise ConfigError(
            f"method '{config.method.name}' computes tables, and takes no learner, but team '{team.name}' has "
            f"'{learner.name}'. Leave out `learner` and `model`, or give "
            f"learner={config.method.cls.learner} model=table."
        )
    if model.cls.needs_tree and tree:
        model = replace(model, data=tree.observations)
    no_weights = np.zeros(0, np.float32)
    networks = [Network(*part, model, no_weights) for part in divide_seats(team.seats, model, share)]
    return TeamSpec(learner, model, share, networks, LearnerContext.of(spec, team, teams))


def _require_method(learner: Component, method: Component) -> None:
    if learner.name == "exact" and not method.cls.trains_responses:
        raise ConfigError(
            f"learner 'exact' computes best responses, but method '{method.name}' asks for none. "
            "Methods that do: fsp, jpsro, p2sro, psro."
        )
    if learner.name != "exact" and learner.name != method.cls.learner:
        raise ConfigError(f"learner '{learner.name}' belongs to a method. Give method={learner.name} instead.")


def resolve_lag(requested: int | None, trainings: Iterable[TeamSpec]) -> int:
    """The value of `rollout.lag`. By default it is the smallest of the learners' defaults."""
    learners = [training.learner for training in trainings]
    if requested is None:
        return min(learner.cls.lag or 0 for learner in learners)
    for learner in learners:
        if requested and learner.cls.lag is None:
            raise ConfigError(
                f"'rollout.lag' is {requested}, but learner '{learner.name}' learns only from the play of its newest "
                f"weights.\n{_alternatives(lambda cls: cls.lag is not None)}"
            )
    return requested


def require_team_reward(training: TeamSpec, game: ResolvedEnv) -> None:
    """Refuse to learn from a team's mean reward if its agents' rewards always cancel. This may play a few episodes."""
    learner, team, spec = training.learner, training.context.team, game.source.spec
    if not learner.cls.supports.pools or len(team.agents) == 1 or getattr(learner.options, "reward", None):
        return
    declared = spec.constant_sum if len(team.agents) == len(spec.agents) else None
    can_probe = declared is None and game.source.engine != "external"
    if declared or (can_probe and checker.rewards_cancel(game.source, game.settings.time_limit, team.slots)):
        others = _alternatives(lambda cls: not (cls.supports.pools or _obstacle(cls.supports, team, training.model)))
        raise ConfigError(
            f"learner '{learner.name}' learns from a team's mean reward, but the rewards in team '{team.name}' always "
            f"cancel. To make each agent a team, add teams=each.\n{others}"
        )


def require_diversity(training: TeamSpec, method: Component) -> None:
    """Refuse a method's bonus for diversity if the team's learner cannot take it."""

    def takes_bonus(cls: Any) -> bool:
        imitates = "demos" in cls.Options.model_fields
        return issubclass(cls, OnPolicyLearner) and not (cls.supports.centralised or imitates)

    if getattr(method.options, "diversity", 0) and not takes_bonus(training.learner.cls):
        raise ConfigError(
            f"'method.diversity' needs a policy gradient for each agent on the game's reward, which learner "
            f"'{training.learner.name}' does not have.\n{_alternatives(takes_bonus)}"
        )


def require_searchable(training: TeamSpec, game: ResolvedEnv, rollout: RolloutSettings) -> None:
    """Refuse a game that the team's learner cannot search, and symmetries that play refutes."""
    learner = training.learner
    if not learner.cls.supports.search:
        return
    searching.require_learnable(game, learner.name, learner.options.simulations, rollout.envs or 1)
    for number, symmetry in enumerate(game.source.spec.symmetries if learner.options.augment else ()):
        if trials.breaks(game.for_search, symmetry):
            raise ConfigError(
                f"symmetries[{number}] of env '{game.name}' is not a symmetry: a game and its image went on "
                "differently. Check that the observation and the actions are rearranged alike, or give "
                "learner.augment=false."
            )


def _obstacle(supports: Supports, team: Team, model: Component) -> str | None:
    for spaces in dict.fromkeys(team.seats):
        if need := supports.obstacle(spaces):
            return f"needs {need}, but team '{team.name}' acts in {sketch(spaces.action)}"
    if supports.tabular and not model.cls.needs_tree:
        return f"makes a table, but team '{team.name}' has the model '{model.name}'. Give model=table"
    if model.cls.is_central and not supports.centralised:
        return f"trains each agent's own policy, but team '{team.name}' has the centralised model '{model.name}'"
    if supports.centralised and not model.cls.is_central:
        return f"needs a centralised model, but team '{team.name}' has '{model.name}', as given or from its policy"
    if model.options.head and not supports.head:
        return f"cannot use your own head, but team '{team.name}' has one"
    if model.cls.core and not supports.memory:
        return f"cannot use a model with memory, but team '{team.name}' has '{model.name}'"
    return None


def _alternatives(is_suitable: Callable[[Any], bool]) -> str:
    classes = {name: LEARNERS.choose({"name": name}, "").cls for name in LEARNERS.entries}
    names = sorted(
        name for name, cls in classes.items() if is_suitable(cls) and not (cls.supports.tabular or cls.supports.search)
    )
    return f"Learners that support it: {', '.join(names)}."
