"""A config resolved against its game: every default is chosen, and every pairing that cannot work is refused."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparring.config import layers
from sparring.config.config import Config, Eval, Pace, RolloutSettings, Score, Stop
from sparring.config.layers import DIVISION, SettingsDict
from sparring.envs.catalog import import_definition
from sparring.envs.contract import EnvFactory
from sparring.envs.teams import Team
from sparring.envs.trees.game_tree import GameTree
from sparring.envs.trees.info_sets import ExactGame
from sparring.envs.trees.perfect_information import has_perfect_information
from sparring.envs.trees.size import TooLarge
from sparring.errors import ConfigError
from sparring.experience.env_runner import RolloutSpec
from sparring.experiment import auto, defaults, scoring
from sparring.experiment.memory import recorded_features, require_memory
from sparring.experiment.pairing import (
    TeamSpec,
    require_diversity,
    require_searchable,
    require_team_reward,
    resolve_lag,
    team_spec,
)
from sparring.experiment.resolved_env import ResolvedEnv
from sparring.methods.contract import Sides
from sparring.options import Component, serialize
from sparring.policies.trust import Trust
from sparring.population.exact_evaluator import MAX_COST, MAX_COST_PER_ROUND, can_enumerate
from sparring.references import references_in

DEFAULT_EVAL_BATCHES = 20


@dataclass(frozen=True)
class Experiment:
    config: Config
    game: ResolvedEnv
    source: EnvFactory
    #: The game's tree. If the user asked for the NashConv of a larger game, it is the walk of its compiled rules.
    exact: ExactGame | None
    #: Whether every team's best response is computed.
    has_nash_conv: bool
    #: How each team learns, by its name. Fixed teams are left out.
    training: Mapping[str, TeamSpec]
    rollout: RolloutSettings
    sides: Sides
    method: Component
    eval: Eval | None
    score: Score
    stop: Stop
    #: The steps that a budget in episodes was first estimated to take.
    estimated_steps: int | None = None
    #: What `method=auto` picked and why, in sentences for the user.
    reasons: Sequence[str] = ()

    @classmethod
    def of(cls, config: Config, trust: Trust, game: ResolvedEnv | None = None) -> Experiment:
        """Pass `game` if the environment of `config` is already open."""
        import_definition(config.env.name, config.env.kwargs, trust.reference)
        game = game or _open_game(config)
        config = Config.of(_follow_teams(config.layer, game))
        if not config.is_auto:
            return cls._of_named_parts(config, trust, game)
        choice = auto.choose(config, game)
        with auto.explaining_refusals(choice, config):
            experiment = cls._of_named_parts(auto.apply(choice, config), trust, game)
        return dataclasses.replace(experiment, reasons=choice.reasons(experiment.config))

    @classmethod
    def _of_named_parts(cls, config: Config, trust: Trust, game: ResolvedEnv) -> Experiment:
        config = defaults.with_runtime(config, game)
        config = defaults.with_methods_learner(config)
        config = defaults.with_self_play_defaults(config, game)
        config = defaults.with_one_network(config, game)
        config = defaults.with_replay_agents(config, game)
        config = defaults.with_models(config, game, trust)
        # All that can be checked is checked before the tree is walked, which may take seconds.
        draft = cls.fit(config, game, game.source, None, provisional=True)
        for training in (trainings := draft.training.values()):
            require_team_reward(training, game)
            require_diversity(training, config.method)
            require_searchable(training, game, draft.rollout)
        if config.method.cls.pairs_partners:
            game.require_partners([training.context.team for training in trainings], f"method '{config.method.name}'")
        exact = _exact_game(config, game, trainings)
        # A reward function reads each step's info, which a tree does not hold.
        reads_infos = any(getattr(training.learner.options, "reward", None) for training in trainings)
        tree = exact if isinstance(exact, GameTree) and not (reads_infos and game.source.engine == "python") else None
        return cls.fit(config, game, game.fastest(tree), exact)

    @property
    def tree(self) -> GameTree | None:
        return self.exact if isinstance(self.exact, GameTree) else None

    @property
    def is_centralised(self) -> bool:
        """Whether a team of several agents learns a centralised policy."""
        return any(spec.is_centralised for spec in self.training.values())

    @property
    def plays_episodes(self) -> bool:
        return not all(spec.learner.cls.supports.tabular for spec in self.training.values())

    @classmethod
    def fit(
        cls,
        config: Config,
        game: ResolvedEnv,
        source: EnvFactory,
        exact: ExactGame | None,
        provisional: bool = False,
        estimated_steps: int | None = None,
    ) -> Experiment:
        tree = exact if isinstance(exact, GameTree) else None
        specs = {team.name: team_spec(config, team, game.teams, source.spec, tree) for team in game.teams}
        training = {name: spec for name, spec in specs.items() if spec}
        if not training:
            raise ConfigError("no team learns: every team has `learner: none`.")
        models = [network.model for spec in training.values() for network in spec.networks]
        with_state = any(spec.learner.cls.supports.state for spec in training.values())
        requested = config.settings.rollout
        requested = requested.model_copy(update={"lag": resolve_lag(requested.lag, training.values())})
        uses_torch, kind = not all(model.mlp for model in models), defaults.kind_for_training(game, source)
        searches = any(spec.learner.cls.supports.search for spec in training.values())
        rollout = defaults.fit_rollout(requested, source, uses_torch, with_state, kind, searches)
        assert rollout.envs and rollout.length  # noqa: PT018
        require_memory(config, list(training.values()), source, rollout)
        for spec in training.values():
            spec.learner.cls.check(spec.learner.options, spec.networks, spec.context, rollout.length)
        sides = Sides(
            [team.name for team in game.teams],
            list(training),
            game.constant_sum(),
            game.asymmetry(),
            len(source.spec.agents),
            rollout.envs * rollout.length,
            config.method.name,
            game.cooperative() or config.method.cls.pairs_partners,
            _budget_steps(config.settings.stop, config.settings.pace, estimated_steps),
            None if tree is None else len(tree.distinct_views.mask),
            tree is not None and config.method.cls.trains_responses and has_perfect_information(tree),
        )
        method = dataclasses.replace(config.method, options=config.method.cls.fit(config.method.options, sides))
        max_cost = MAX_COST if config.settings.score.metric == "nash_conv" else MAX_COST_PER_ROUND
        has_nash_conv = provisional or (exact is not None and can_enumerate(exact, game.teams, max_cost))
        # A tree's exact figures rest on each agent's knowing only its own observations.
        has_nash_conv = has_nash_conv and not any(spec.is_centralised for spec in training.values())
        has_nash_conv = has_nash_conv and not config.method.cls.pairs_partners
        score = scoring.fit_score(config.settings, sides, has_nash_conv)
        stop = config.settings.stop if config.settings.stop.limits() else Stop(**method.cls.stop_for(method.options))
        if not (models or provisional or exact) and stop.limits().keys() == {"score"}:
            raise ConfigError("this game has no tree, so the run has no score to stop at. Give stop.iterations too.")
        if not (models or method.cls.learner) and stop.limits().keys() <= {"steps", "episodes"}:
            raise ConfigError(
                f"'stop' counts {' and '.join(stop.limits())}, but this run computes tables and plays no episodes. "
                "Give stop.iterations, stop.seconds or stop.score."
            )
        evaluation = _resolve_eval(config.settings.eval, sides)
        resolved = training, rollout, sides, method, evaluation, score, stop, estimated_steps
        return cls(config, game, source, exact, has_nash_conv, *resolved)

    def refit(self, config: Config) -> Experiment:
        """The experiment with other settings, on the same open game."""
        config = Config.of(_follow_teams(config.layer, self.game))
        experiment = self.fit(config, self.game, self.source, self.exact, estimated_steps=self.estimated_steps)
        has_same_score = config.settings.score == self.config.settings.score
        kept = {"score": self.score, "has_nash_conv": self.has_nash_conv} if has_same_score else {}
        return dataclasses.replace(experiment, **kept)  # type: ignore[arg-type]

    @property
    def is_rated(self) -> bool:
        """Whether only a rating can show the run's progress: teams compete, and no round has an exact NashConv."""
        can_play = self.plays_episodes and self.source.engine != "external" and self.config.settings.rating_share > 0
        is_competitive = len(self.training) > 1 and not self.sides.cooperative
        return can_play and is_competitive and not (self.has_nash_conv and self.tree)

    @property
    def follows_budget(self) -> bool:
        """Whether a schedule, or the method's options, depend on how many steps the run will take."""
        if any(spec.learner.options.follows_budget for spec in self.training.values()):
            return True
        return self.method.options.follows_budget or bool(self._fitted_to_budget)

    @functools.cached_property
    def _fitted_to_budget(self) -> list[str]:
        """The method's options whose defaults depend on the budget. They are recorded as empty, and so follow it."""
        if self.sides.budget_steps == math.inf:
            return []
        budgets = (dataclasses.replace(self.sides, budget_steps=steps) for steps in (1, math.inf))
        short, long = (self.method.cls.fit(self.config.method.options, sides) for sides in budgets)
        return [name for name, value in short if value != getattr(long, name)]

    def with_pace(self, pace: Pace) -> Experiment:
        return self.refit(Config.of(self.config.layer | {"pace": pace.serialize()}))

    def with_estimated_steps(self, steps: int) -> Experiment:
        return dataclasses.replace(self, estimated_steps=steps).refit(self.config)

    def without_nash_conv(self) -> Experiment:
        """The experiment with a score that needs no NashConv, for a run with a bot that is not deterministic."""
        score = scoring.fit_score(self.config.settings, self.sides, exact=False)
        return dataclasses.replace(self, score=score, has_nash_conv=False)

    def rollout_spec(self) -> RolloutSpec:
        assert self.rollout.envs and self.rollout.length  # noqa: PT018
        with_state = any(spec.learner.cls.supports.state for spec in self.training.values())
        state_size = max((n.model.memory for spec in self.training.values() for n in spec.networks), default=0)
        shape, limit = (self.rollout.envs, self.rollout.length), self.game.settings.time_limit
        base = RolloutSpec(self.source, self.game.teams, *shape, limit, with_state, state_size, self.rollout.shards)
        features, lag = recorded_features(self.training.values()), self.rollout.lag or 0
        searches = any(spec.learner.cls.supports.search for spec in self.training.values())
        return dataclasses.replace(base, failures=self.rollout.failures, lag=lag, features=features, searches=searches)

    def files(self) -> list[Path]:
        """The user's files that the settings name for workers to read."""
        demos = [getattr(spec.learner.options, "demos", None) for spec in self.training.values()]
        code = [reference.source.path for reference in references_in(self.config.layer) if reference.source]
        return [*code, *map(Path, filter(None, demos))]

    def serialize(self) -> dict[str, Any]:
        """Every setting but `out` and `resume`, with the defaults filled in."""
        config, requested = self.config, self.config.method.serialize()
        return {
            "env": self.game.serialize(),
            "method": self.method.serialize() | {name: requested[name] for name in self._fitted_to_budget},
            "learner": config.learner.serialize() if config.learner else {"name": "none"},
            "model": config.model.serialize(),
            "teams": {team.name: self._serialize_team(team) for team in self.game.teams},
            "rollout": self.rollout.serialize(),
            "runtime": config.runtime.serialize(),
            "device": config.settings.device,
            "precision": config.settings.precision,
            "eval": self.eval and self.eval.serialize(),
            "score": self.score.model_dump(exclude={"picks_best"} if self.score.picks_best is None else None),
            "rating_share": config.settings.rating_share,
            "stop": self.stop.limits(),
            **({"pace": config.settings.pace.serialize()} if config.settings.pace else {}),
            "checkpoint": config.settings.checkpoint.serialize(),
            "log": config.settings.log.serialize(),
            "seed": config.settings.seed,
        }

    def _serialize_team(self, team: Team) -> dict[str, Any]:
        result: dict[str, Any] = {"agents": list(team.agents)}
        settings, training = self.config.teams.get(team.name), self.training.get(team.name)
        if training:
            result["share"] = training.share
        for key in ("learner", "model"):
            if overrides := getattr(settings, key, None):
                chosen, shared = getattr(training, key, None), getattr(self.config, key)
                filled = chosen.serialize() if chosen else serialize(overrides)
                # What a team inherits is left out, so that it goes on inheriting it.
                inherits = chosen and shared and chosen.name == shared.name
                result[key] = {name: filled[name] for name in overrides} if inherits else filled
        if settings and settings.policy is not None:
            result["policy"] = serialize(settings.policy)
        return result


def _exact_game(config: Config, game: ResolvedEnv, trainings: Collection[TeamSpec]) -> ExactGame | None:
    """A tree that takes long to walk is made only if something in the settings needs it."""
    method = config.method
    if method.cls.needs_tree(method.options):
        is_large = isinstance(game.trees.tree(required=True) or game.trees.obstacle, TooLarge)
        advice = "If its information sets fit in memory, give method.variant=mccfr." * is_large
        return game.require_tree(f"method '{method.name}'", advice)
    for training in () if method.cls.learner else trainings:
        if training.learner.cls.supports.tabular:
            tree = game.require_tree(f"learner '{training.learner.name}'")
            if not can_enumerate(tree, [training.context.team]):
                raise ConfigError(
                    f"the agents of team '{training.context.team.name}' have too many plans between them for an exact "
                    "best response. Use a learner such as mappo."
                )
        elif training.model.cls.needs_tree:
            game.require_tree(f"model '{training.model.name}'")
    if config.settings.score.metric != "nash_conv":
        return game.trees.tree()
    return (None if game.has_partners else game.trees.exact()) or game.require_tree("score.metric=nash_conv")


def _budget_steps(stop: Stop, pace: Pace | None, estimated_steps: int | None) -> float | None:
    """The value of `Sides.budget_steps`."""
    if stop.iterations:
        return math.inf
    timed = pace.steps_in(stop.seconds) if pace and stop.seconds else None
    known = [stop.steps, timed, estimated_steps if stop.episodes else None]
    return min(filter(None, known), default=None if stop.seconds or stop.episodes else math.inf)


def _resolve_eval(settings: Eval | None, sides: Sides) -> Eval | None:
    if settings and settings.against and len(sides.teams) == 1:
        raise ConfigError(f"'eval.against' needs an opponent, but the game has one team, '{sides.teams[0]}'.")
    return settings and settings.model_copy(
        update={"every": settings.every or DEFAULT_EVAL_BATCHES * sides.batch_steps}
    )


def _open_game(config: Config) -> ResolvedEnv:
    """Open the game, and test its guessed teams. The choice of method and learner also hints at the teams."""
    patterns = {name: team.agents for name, team in config.teams.items()}
    game = ResolvedEnv.open(config.env, config.division, patterns)
    if config.method.cls.pairs_partners and not config.division:
        # A fixed team stays whole, since its agents may draw one member of a mixture together.
        whole = (team for team in game.teams if patterns.get(team.name) or not config.learner_of(team.name))
        return game.divided({team.name: team.agents for team in whole}, "each")
    against = config.settings.eval and config.settings.eval.against
    learners = [config.learner, *map(config.learner_of, config.teams)]
    return game.tested(
        needs_opponents=config.method.name != "joint" or bool(against),
        needs_partners=any(learner.cls.supports.pools for learner in learners if learner),
    )


def _follow_teams(layer: SettingsDict, game: ResolvedEnv) -> SettingsDict:
    """`layer`, with the settings of a team that was split or joined moved to the teams that now hold its agents."""
    followed = dict(layer)
    if "teams" in layer:
        followed["teams"] = _by_team(layer["teams"], game)
    # An unknown team in the settings below is reported where that setting is used.
    with contextlib.suppress(ConfigError):
        if isinstance(score := layer.get("score"), dict) and score.get("team") is not None:
            followed["score"] = score | {"team": game.teams_named(str(score["team"]))[0].name}
    with contextlib.suppress(ConfigError):
        if isinstance(initial := layer.get("method", {}).get("initial"), dict):
            members = {team.name: value for name, value in initial.items() for team in game.teams_named(name)}
            followed["method"] = layer["method"] | {"initial": members}
    return followed


def _by_team(settings: SettingsDict, game: ResolvedEnv) -> SettingsDict:
    """The `teams` settings. Those of a team that was split hold for each of its parts."""
    names = {DIVISION, *(team.name for team in game.teams)}
    followed = {name: value for name, value in settings.items() if name in names}
    for name in (name for name in settings if name not in names):
        for team in game.teams_named(name):
            followed[team.name] = layers.merge(followed.get(team.name, {}), settings[name] or {}, ("teams", team.name))
    return followed
