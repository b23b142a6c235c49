"""A lower bound on NashConv, for any game: train a response for each team, and measure its gain on fresh episodes."""

from __future__ import annotations

import dataclasses
import math
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring.config import layers
from sparring.config.config import Config, RolloutSettings
from sparring.config.layers import SettingsDict
from sparring.envs.contract import EnvFactory
from sparring.envs.teams import Team
from sparring.evaluation.match_runner import MatchRunner
from sparring.experience.episodes import CAPPED, Episodes
from sparring.experiment import defaults
from sparring.experiment.resolved_env import ResolvedEnv
from sparring.experiment.strategy_lookup import in_teams, lineups_for
from sparring.ops.arrays import Floats
from sparring.ops.seeding import named_seed
from sparring.policies.central_policy import CentralPolicy
from sparring.policies.contract import Policy
from sparring.policies.lineups import Lineups, Mixture
from sparring.policies.network_policy import NetworkPolicy, as_trainable
from sparring.policies.search_policy import SearchPolicy
from sparring.policies.strategy import Strategy
from sparring.population import notes
from sparring.population.ledger import team_returns
from sparring.population.replays import independent_games
from sparring.population.results import CONFIDENCE, Estimate, mean_of
from sparring.training import launch
from sparring.training.live import game_of

#: The settings keys that `exploit` passes on to the training, besides those of `EvalSetup`.
KEYS = ("learner", "rollout", "runtime", "device", "stop", "checkpoint", "seed", "out")
#: The default number of training batches for each team, by the kind of environment.
BATCHES = {"keyed": 1000, "compiled": 1000, "native": 250, "python": 100, "external": 25}
#: By default a line-up plays this share of the number of episodes that a response trained on, within these limits.
EPISODE_SHARE, MIN_EPISODES, MAX_EPISODES = 0.2, 200, 200_000
#: A learner that searches trains on this many batches, and is tested with this many simulations. With a search on
#: either side, a line-up plays at most this many episodes by default.
SEARCH_BATCHES, SEARCH_SIMULATIONS, SEARCH_EPISODES = 16, 100, 400
#: The share of episodes in which a weakened copy plays badly.
WEAK_SHARE = 0.25

#: Episodes in which nobody deviates, each with the indices of the teams that they are the baseline of.
Baselines = Sequence[tuple[Episodes, Sequence[int]]]


class Trial(NamedTuple):
    """How the trained responses are tested. None stands for the default."""

    episodes: int | None
    #: The number of simulations with which a response searches. By default only a learner that searches does.
    simulations: int | None


def with_teams_retested(strategy: Strategy, label: str, game: ResolvedEnv) -> ResolvedEnv:
    """Test guessed teams again with the strategy playing, since random play may not reveal a wrong guess."""
    lineups = lineups_for(strategy, game.teams, label)
    policies = {name: strategy.policies[name] for name in lineups.names()}
    with MatchRunner(game, game.source, MIN_EPISODES) as runner:
        played = runner.play(policies, lineups, MIN_EPISODES, named_seed(0, "exploit", "teams"))
    return game.retested(played.returns)


def lower_bound(
    strategy: Strategy,
    label: str,
    game: ResolvedEnv,
    settings: SettingsDict,
    trial: Trial,
    quiet: bool,
    trust: bool,
) -> dict[str, Any]:
    """`settings` describe the game and the training. The training run is kept only if they have an `out`.

    Finding no gain means something only if the same training can find one. So it is then run against a weakened copy.
    """
    lineups_for(strategy, game.teams, label)  # refuses a strategy that does not fit, before any training
    result = _trained_gains(strategy, label, game, settings, trial, quiet, trust)
    if _shows_gain(result):
        return result | {"inconclusive": False, "control": None}
    settings = {key: value for key, value in settings.items() if key != "out"}
    control = _trained_gains(strategy, label, game, settings, trial, quiet, trust, is_control=True)
    if is_inconclusive := not _shows_gain(control):
        note = (
            "This is inconclusive. Training found no gain, but it found none against a deliberately weakened copy "
            "either, so it says nothing about the strategy. Train for longer, or with another learner."
        )
    else:
        note = f"Training found no gain. The same training did find {control['nash_conv']:.4g} against a weakened copy."
    summary = {key: control[key] for key in ("nash_conv", "interval")}
    return result | {"inconclusive": is_inconclusive, "control": summary, "notes": [*result["notes"], note]}


def _weakened(strategy: Strategy, label: str, game: ResolvedEnv) -> Strategy:
    """Return a copy in which each team, in some episodes, always takes its first legal action or stays still."""
    lineups = lineups_for(strategy, game.teams, label)
    names = [f"weakened/{team.name}" for team in game.teams]
    policies = {name: strategy.policies[name] for name in lineups.names()}
    for name, team in zip(names, game.teams, strict=True):
        policies[name] = dataclasses.replace(NetworkPolicy.uniform(team.seats), greedy=True, epsilon=0.0)

    def blend(mixture: Mixture, name: str) -> Mixture:
        return {member: weight * (1 - WEAK_SHARE) for member, weight in mixture.items()} | {name: WEAK_SHARE}

    components = tuple((weight, tuple(map(blend, mixtures, names))) for weight, mixtures in lineups.components)
    return dataclasses.replace(strategy, teams=game.division, lineups=Lineups(components), policies=policies)


def _shows_gain(result: Mapping[str, Any]) -> bool:
    """A result without an interval comes from games that are replayed or cut, and shows a gain if it is above 0."""
    low = result["interval"][0]
    return (result["nash_conv"] or 0 if low is None else low) > 1e-9


def _trained_gains(
    strategy: Strategy,
    label: str,
    game: ResolvedEnv,
    settings: SettingsDict,
    trial: Trial,
    quiet: bool,
    trust: bool,
    is_control: bool = False,
) -> dict[str, Any]:
    """A control trains against a weakened copy, and counts only what a response gains over its own untrained self."""
    source = game.fastest(game.trees.tree())
    settings = layers.merge(_default_settings(strategy, game, source, settings), settings)
    strategy = _weakened(strategy, label, game) if is_control else strategy
    settings["method"] = {"name": "sparring.methods.exploiting:Exploiting", "target": strategy}
    with tempfile.TemporaryDirectory() as folder:
        run = launch.begin({"out": folder} | settings, quiet, trust, scratch="out" not in settings, game=game)
        untrained = dict(run.strategy().policies)
        run.finish()
        # Training may have shown that the guessed teams were wrong, so the game is taken from the run.
        summary, trained, game = run.summary, run.strategy(), game_of(run)
        responses = {
            index: trained.policies[team.name] for index, team in enumerate(game.teams) if team.name in trained.policies
        }

    simulations = trial.simulations or (SEARCH_SIMULATIONS if _learner_searches(settings) else None)
    most = SEARCH_EPISODES if simulations or strategy.searching() else MAX_EPISODES
    episodes = trial.episodes or int(np.clip(EPISODE_SHARE * summary["episodes"] / len(responses), MIN_EPISODES, most))
    with MatchRunner(game, source, episodes) as runner:
        target = _Target(in_teams(strategy, game), label, game.teams, runner, run.config["seed"])
        baselines: Baselines
        if is_control:
            starts = {index: untrained.get(game.teams[index].name, policy) for index, policy in responses.items()}
            baselines = [
                (target.play_best(start, index, episodes, "start"), [index]) for index, start in starts.items()
            ]
        else:
            baselines = [(target.play(None, 0, episodes, "baseline"), list(responses))]
        deviations = {
            index: target.play_best(response, index, episodes, "gain", simulations)
            for index, response in responses.items()
        }
    total = _total_gain(deviations, baselines, game.teams)
    gains = {game.teams[n].name: _total_gain({n: deviations[n]}, baselines, game.teams) for n in deviations}
    played = [*(episodes for episodes, _ in baselines), *deviations.values()]
    cut = sum(int(part.stopped(CAPPED).sum()) for part in played)
    return {
        "env": game.name,
        "exact": False,
        "lower_bound": not cut,
        "nash_conv": total["mean"],
        "interval": [total["low"], total["high"]],
        "confidence": CONFIDENCE,
        "exploitability": total["mean"] and total["mean"] / len(game.teams),
        "gains": gains,
        "episodes": episodes,
        "cut": cut,
        "notes": game.notes_on_teams() + notes.on_the_cap(played) + notes.on_replays(played, greedy=False),
        "training": {
            "learner": run.config["learner"]["name"],
            "steps": summary["steps"],
            "seconds": summary["seconds"],
        },
    }


def _default_settings(strategy: Strategy, game: ResolvedEnv, source: EnvFactory, user: SettingsDict) -> SettingsDict:
    """PPO starts with a high entropy bonus, to find the weakness, and ends with none, to exploit it fully.

    Against a Leduc strategy, tanh layers found half of the exact gain, and ReLU layers nine tenths.
    """
    kind, searches = defaults.kind_for_training(game, source), _learner_searches(user)
    rollout = defaults.fit_rollout(RolloutSettings(), source, uses_torch=False, kind=kind, searches=searches)
    assert rollout.envs and rollout.length  # noqa: PT018
    stop = Config.of(user).settings.stop.limits()
    stop = stop or {
        "steps": (SEARCH_BATCHES if searches else BATCHES[kind]) * rollout.envs * rollout.length * len(game.teams)
    }
    rates = {"lr": {"start": 3e-3, "end": 1e-4}, "entropy": {"start": 0.1, "end": 0.0}}
    learner = {"name": "ppo", "normalize_values": True, **rates}
    # The responses never meet each other, so a rating of their games together would mean nothing.
    settings: SettingsDict = {"stop": stop, "score": {"metric": "return"}, "rating_share": 0, "learner": learner}
    if "model" in user or any(team.keys() - {"agents"} for team in user["teams"].values()):
        return settings
    teams = None if "name" in user.get("learner", {}) else _warm_starts(strategy, game)
    return settings | ({"teams": teams} if teams else {"model": {"activation": "relu"}})


def _learner_searches(settings: SettingsDict) -> bool:
    learner = Config.of({key: settings[key] for key in ("env", "learner") if key in settings}).learner
    return bool(learner and learner.cls.supports.search)


def _warm_starts(strategy: Strategy, game: ResolvedEnv) -> SettingsDict | None:
    """Return team settings that start each response from the strategy's weights, or None if some team has no weights.

    A response that starts from random weights may never catch up with a strong strategy.
    """
    teams, lineups = {}, lineups_for(strategy, game.teams, "")
    for index, team in enumerate(game.teams):
        mixture = lineups.marginal(index)
        policy = as_trainable(strategy.policies[max(mixture, key=mixture.__getitem__)])
        if not policy or isinstance(policy, CentralPolicy):
            return None
        teams[team.name] = {"policy": strategy, "share": len(policy.networks) < len(policy.seats)}
    return teams


class _Target:
    """Plays the strategy under test, with one team replaced by a response."""

    def __init__(self, strategy: Strategy, label: str, teams: Sequence[Team], runner: MatchRunner, seed: int) -> None:
        self._teams, self._runner, self._seed = teams, runner, seed
        lineups = lineups_for(strategy, teams, label)
        # The prefix keeps a member that is named "response" apart from the response.
        self._lineups = lineups.renamed([{name: f"target/{name}" for name in lineups.names()}] * len(teams))
        self._policies = {f"target/{name}": strategy.policies[name] for name in lineups.names()}

    def play(self, response: Policy | None, team_index: int, episodes: int, *seed_labels: Any) -> Episodes:
        """With no `response`, the strategy plays every team."""
        policies, lineups = self._policies, self._lineups
        if response is not None:
            policies, lineups = policies | {"response": response}, lineups.with_team(team_index, {"response": 1.0})
        return self._runner.play(policies, lineups, episodes, named_seed(self._seed, "exploit", *seed_labels))

    def play_best(
        self, response: Policy, team_index: int, episodes: int, label: str, simulations: int | None = None
    ) -> Episodes:
        """Play the best of the response, its greedy form, its search, and no deviation. Separate episodes choose."""

        def score(candidate: Policy | None) -> tuple[float, float]:
            """Unfinished episodes show no gain, so the candidate with the fewest of them comes first."""
            played = self.play(candidate, team_index, math.ceil(episodes / 2), "choice", team_index)
            return -played.stopped(CAPPED).sum(), _summed_returns(played, self._teams, [team_index]).mean()

        searching = [SearchPolicy.of(response, simulations)] if simulations else []
        best = max((response, response.made_greedy(), *searching, None), key=score)
        return self.play(best, team_index, episodes, label, team_index)


def _total_gain(deviations: Mapping[int, Episodes], baselines: Baselines, teams: Sequence[Team]) -> Estimate:
    """Sum the teams' gains. A team's gain is its mean return when it deviates, minus that in its baseline."""
    terms = [(1, played, [index]) for index, played in deviations.items()]
    terms += [(-1, played, own) for played, served in baselines if (own := [n for n in served if n in deviations])]
    mean, squared_half_width = 0.0, 0.0
    for sign, played, team_indices in terms:
        finished = ~played.stopped(CAPPED)
        if not finished.any():
            return dict.fromkeys(("mean", "low", "high"))
        returns = _summed_returns(played, teams, team_indices)[finished]
        mean += sign * float(returns.mean())
        # Each term has Student's interval, which is wide if it has few independent games. The terms are independent.
        estimate = mean_of(returns, independent_games(played) if finished.all() else 0)
        low, high = estimate["low"], estimate["high"]
        squared_half_width += math.nan if low is None or high is None else ((high - low) / 2) ** 2
    if math.isnan(half_width := math.sqrt(squared_half_width)):
        return {"mean": mean, "low": None, "high": None}
    return {"mean": mean, "low": mean - half_width, "high": mean + half_width}


def _summed_returns(played: Episodes, teams: Sequence[Team], team_indices: list[int]) -> Floats:
    """Return the sum of those teams' returns, as `[episode]`."""
    return team_returns(played, teams)[team_indices].sum(axis=0)
