"""`method=auto`: picking the method, the learner and the model from the game's properties and the budget."""

from __future__ import annotations

import contextlib
import math
import statistics
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sparring.config import layers
from sparring.config.config import PICKED, Config, Stop, TeamSettings, names_auto, parse_teams
from sparring.config.layers import SettingsDict
from sparring.envs.random_play import random_episodes
from sparring.envs.team_inference import all_equal
from sparring.envs.trees.game_tree import GameTree
from sparring.errors import ConfigError
from sparring.experiment import defaults, searching
from sparring.experiment.resolved_env import ResolvedEnv
from sparring.learners import LEARNERS
from sparring.methods.joint import Joint
from sparring.population.exact_evaluator import MAX_COST_PER_ROUND, can_enumerate

#: With a budget of fewer iterations, CFR is hardly better than uniform play.
FEWEST_CFR_ITERATIONS = 10
#: AlphaZero's budget if none is given. Each of its steps is a search.
SEARCH_STEPS = 100_000
#: With less time than this, a search plays too few games to learn from, and a policy gradient does better.
FEWEST_SEARCH_SECONDS = 600
#: The critic of a team learner reads the global state or every agent's observation, if that has at most this size.
LARGEST_CENTRAL_INPUT = 2048
#: About how many steps a policy gradient takes in a second, for each kind of environment, and in an episode. They only
#: decide the size of the network and of a batch.
STEPS_PER_SECOND = {"keyed": 300_000, "compiled": 100_000, "native": 30_000, "python": 8_000, "external": 1_000}
STEPS_PER_EPISODE = 10
#: The width of the network's layers, for a budget of at least that many steps. A regularised policy gradient must
#: tell very many information sets apart, while PPO gains more from being fast.
MMD_WIDTHS, PPO_WIDTHS = {0: 64, 500_000: 128, 50_000_000: 256}, {0: 64, 100_000_000: 128}
#: With a budget of this many steps, a league takes larger batches and makes one pass over each.
PLENTIFUL_STEPS = 5_000_000
#: With a reward at most steps and episodes of one length, the discount's horizon is this share of that length.
HORIZON_SHARE, LOWEST_GAMMA, HIGHEST_GAMMA = 0.4, 0.9, 0.99
#: Where random episodes are no longer than this, a single move matters enough that an opponent gains by predicting it.
SHORT_EPISODE = 100
#: Random play ends after this many episodes, steps or seconds: to test the sum of returns, and to measure episodes.
_SUM_TRIAL, _LENGTH_TRIAL = (512, 10_000, 5.0), (4, 1000, 5.0)


class Choice(NamedTuple):
    settings: SettingsDict
    #: What the game is like, and why that suits these settings.
    game: str
    why: str

    def reasons(self, config: Config) -> list[str]:
        """Return the three lines that a run prints. `config` has every default filled in."""
        assert config.learner
        hidden = getattr(config.model.options, "hidden", None)
        model = f"model={config.model.name}" + (f" with layers of {list(hidden)}" if hidden else "")
        learner = "" if config.method.cls.learner else f", learner={config.learner.name}"
        parts = f"method={config.method.name}{learner} and {model}"
        return [f"The game {self.game}.", f"auto picked {parts}.", f"{self.why}."]


def choose(config: Config, game: ResolvedEnv) -> Choice:
    learning, spec = _learning_teams(config, game), game.source.spec
    if len(learning) < 2 or game.cooperative():
        return _without_rivals(config, game)
    tree = game.trees.tree()
    is_constant_sum, is_cooperative = _kind_of_returns(game, tree)
    if is_cooperative:
        return _without_rivals(config, game)

    sides = f"{len(game.teams)} {'teams' if game.has_partners else 'players'}"
    about = f"has {sides} whose returns {'have a constant sum' if is_constant_sum else 'may have any sum'}"
    if len(spec.agents) == 2 and is_constant_sum:
        if tree and _suits_cfr(config, tree) and not _has_warm_start(config):
            why = "CFR converges to an equilibrium there, and its NashConv is exact"
            return Choice({"method": {"name": "cfr"}}, f"{about}, and its whole tree fits in memory", why)
        if _suits_alphazero(game):
            about = f"{about}, hides nothing from them, and can be copied"
            if (config.settings.stop.seconds or math.inf) < FEWEST_SEARCH_SECONDS:
                why = (
                    f"A policy gradient learns more in so short a time. AlphaZero needs {FEWEST_SEARCH_SECONDS} seconds"
                )
                return Choice(_regularised(game, _expected_steps(config.settings.stop, game, tree)), about, why)
            learner: SettingsDict = {"name": "alphazero", "lr": {"start": 2e-3, "end": 1e-4}}
            settings: SettingsDict = {"method": {"name": "joint"}, "learner": learner}
            settings |= {} if config.settings.stop.limits() else {"stop": {"steps": SEARCH_STEPS}}
            why = "Search makes the most of such a game. Its strongest play is RUN+search=200"
            return Choice(settings, about, why)

    steps = _expected_steps(config.settings.stop, game, tree)
    if tree and game.has_partners and can_enumerate(tree, game.teams, MAX_COST_PER_ROUND):
        why = "Partners may have to agree on a random plan, which only a mixture of members can do"
        settings = {"method": {"name": "league"}, "learner": {"name": "mappo"}}
        return Choice(settings, f"{about}, and is small", why)
    if _suits_mmd(game, tree, is_constant_sum):
        why = "A regularised policy gradient settles near an equilibrium, where plain self-play would cycle"
        return Choice(_regularised(game, steps), f"{about}, and may need a strategy that mixes its moves", why)

    settings = _policy_gradient("ppo", game, steps)
    if is_constant_sum and len(learning) == 2 and game.source.engine != "external":
        why = "A league keeps its main agents playing their past and their exploiters, so that they forget nothing"
        return Choice(
            layers.merge(settings, _league(config, game, steps)), f"{about}, and who act at the same time", why
        )
    return Choice(settings, f"{about}, and who act at the same time", "Each learns to do well against the others")


def apply(choice: Choice, config: Config) -> Config:
    """Return the settings with the choice filled in. Those that the user gave come first."""
    method = {key: value for key, value in config.layer.get("method", {}).items() if key != "name"}
    # A team that starts from a strategy takes that strategy's model.
    picked = {key: value for key, value in choice.settings.items() if key != "model" or not _has_warm_start(config)}
    return Config.of(layers.merge(picked, config.layer | {"method": method}))


@contextlib.contextmanager
def explaining_refusals(choice: Choice, config: Config) -> Iterator[None]:
    """If the user gave options for the parts that were picked, say which parts those are when one is refused."""
    try:
        yield
    except ConfigError as error:
        given = {key: config.layer.get(key) for key in PICKED}
        if not (names_auto(config.layer) and (len(given.pop("method") or ()) > 1 or any(given.values()))):
            raise
        picked = " and ".join(f"{key}={choice.settings[key]['name']}" for key in PICKED[:2] if key in choice.settings)
        raise ConfigError(
            f"{error}\nmethod=auto picked {picked} for this game. To choose the parts yourself, give method=joint."
        ) from None


def _learning_teams(config: Config, game: ResolvedEnv) -> list[str]:
    _, teams = parse_teams(config.layer)
    fixed = [name for name, team in teams.items() if _is_fixed(team)]
    return [team.name for team in game.teams if team.name not in fixed]


def _has_warm_start(config: Config) -> bool:
    return any(team.policy is not None and not _is_fixed(team) for team in parse_teams(config.layer)[1].values())


def _is_fixed(team: TeamSettings) -> bool:
    return str((team.learner or {}).get("name", "")).lower() == "none"


def _without_rivals(config: Config, game: ResolvedEnv) -> Choice:
    spec, steps = game.source.spec, _expected_steps(config.settings.stop, game, None)
    about = "has one agent" if len(spec.agents) == 1 else "has no rival teams that learn"
    if game.has_partners and spec.central_size <= LARGEST_CENTRAL_INPUT and game.source.engine != "external":
        why = "A critic that sees the whole team judges each agent's part, and the learning rate falls over the budget"
        return Choice(_policy_gradient("mappo", game, steps), about, why)
    why = "PPO suits any spaces, and its learning rate falls over the budget"
    return Choice(_policy_gradient("ppo", game, steps), about, why)


def _kind_of_returns(game: ResolvedEnv, tree: GameTree | None) -> tuple[bool, bool]:
    """Return whether the teams' returns have a constant sum, and whether they are all equal."""
    if game.constant_sum() or game.source.engine == "external":
        return bool(game.constant_sum()), False
    if tree and tree.is_constant_sum and not game.has_partners:
        return True, False
    returns = random_episodes(game.source, game.settings.time_limit, *_SUM_TRIAL).returns
    totals = sum(returns[:, team.slots].mean(axis=1) for team in game.teams)
    # A few episodes can miss an ending that the tree or the game's own declaration knows of.
    is_refuted = game.constant_sum() is False or (tree is not None and not game.has_partners)
    # A single episode has a constant sum whatever it pays, so it must cancel. Returns that are all equal show nothing.
    spread = np.ptp(totals) if len(returns) > 1 else np.abs(totals).max()
    return bool(spread < 1e-5 * np.ptp(returns)) and not is_refuted, all_equal(returns)


def _suits_cfr(config: Config, tree: GameTree) -> bool:
    """CFR plays no episodes, so they cannot give its score. It needs a budget of some iterations."""
    stop, score = config.settings.stop, config.settings.score
    visits = 2 * FEWEST_CFR_ITERATIONS
    is_affordable = (stop.steps or math.inf) >= visits * len(tree)
    is_affordable &= (stop.episodes or math.inf) >= visits * tree.form.endings.shape[1]
    return is_affordable and (score.metric in (None, "nash_conv", "return") or config.settings.eval is not None)


def _suits_alphazero(game: ResolvedEnv) -> bool:
    """A search would play on past `env.time_limit`."""
    supports = LEARNERS.choose({"name": "alphazero"}, "learner").cls.supports
    spec = game.source.spec
    if game.settings.time_limit or not spec.turn_based or any(map(supports.obstacle, spec.spaces.values())):
        return False
    try:
        searching.require_learnable(game, "alphazero", 1)
    except ConfigError:
        return False
    return True


def _suits_mmd(game: ResolvedEnv, tree: GameTree | None, is_constant_sum: bool) -> bool:
    """Whether the game is a few discrete decisions, as a card game is, and not control in real time."""
    spec = game.source.spec
    if any(spaces.actions.continuous_size for spaces in spec.spaces.values()):
        return False
    if spec.turn_based or tree or game.source.engine == "native":
        return True
    if not is_constant_sum or game.source.engine == "external":
        return False
    lengths = random_episodes(game.source, game.settings.time_limit, *_LENGTH_TRIAL).lengths
    return bool(lengths) and statistics.median(lengths) <= SHORT_EPISODE


def _expected_steps(stop: Stop, game: ResolvedEnv, tree: GameTree | None) -> float:
    if not (limits := stop.limits()).keys() - {"score"}:
        return Joint.default_stop["steps"]
    kind = defaults.kind_for_training(game, game.fastest(tree))
    envs, length, _ = defaults.ROLLOUTS[kind]
    steps_in = {
        "steps": 1,
        "episodes": STEPS_PER_EPISODE,
        "seconds": STEPS_PER_SECOND[kind],
        "iterations": envs * length,
    }
    return min(limit * steps_in[unit] for unit, limit in limits.items() if unit != "score")


def _regularised(game: ResolvedEnv, steps: float) -> SettingsDict:
    learner = {"name": "mmd", "normalize_values": True}
    return {"method": {"name": "joint"}, "learner": learner} | _model(game, MMD_WIDTHS, steps)


def _policy_gradient(name: str, game: ResolvedEnv, steps: float) -> SettingsDict:
    """PPO or MAPPO, with rates that fall over the budget."""
    lr = 1e-3 if defaults.has_grid(game.teams) else 3e-3
    rates = {"lr": {"start": lr, "end": lr / 100}, "entropy": {"start": 0.01, "end": 0.0}}
    learner = {"name": name, "normalize_values": True, **rates, **_discounting(game)}
    return {"method": {"name": "joint"}, "learner": learner} | _model(game, PPO_WIDTHS, steps)


def _league(config: Config, game: ResolvedEnv, steps: float) -> SettingsDict:
    """Most of the budget goes to the main agents' games together. Where steps are plentiful, each is used once."""
    method = {"name": "league", "self_play": 0.7, "forgotten": 0.05, "exploiter_pace": 0.1, "reset_to": "main"}
    settings: SettingsDict = {"method": method, "stop": config.settings.stop.limits() or dict(Joint.default_stop)}
    if not defaults.has_grid(game.teams):
        settings["model"] = {"activation": "relu"}
    if steps >= PLENTIFUL_STEPS:
        settings |= {
            "learner": {"epochs": 1, "minibatches": 16},
            "rollout": {"envs": 256, "length": 128, "batches": 16},
        }
    return settings


def _discounting(game: ResolvedEnv) -> SettingsDict:
    """Where every step pays and no action ends an episode early, rewards that lie far ahead are mostly noise."""
    if game.source.engine == "external":
        return {}
    _, lengths, density = random_episodes(game.source, game.settings.time_limit, *_LENGTH_TRIAL)
    if len(lengths) < 2 or len(set(lengths)) > 1 or density < 0.9:
        return {}
    gamma = float(np.clip(1 - 1 / (HORIZON_SHARE * lengths[0]), LOWEST_GAMMA, HIGHEST_GAMMA))
    return {"gamma": round(gamma, 3), "gae_lambda": 0.9}


def _model(game: ResolvedEnv, widths: Mapping[int, int], steps: float) -> SettingsDict:
    """A picture or a board keeps the usual convolutional network. Keys share a first layer, so the MLP is compiled."""
    width = max(width for least, width in widths.items() if steps >= least)
    return {} if defaults.has_grid(game.teams) else {"model": {"hidden": [width, width], "per_key": False}}
