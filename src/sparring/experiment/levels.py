"""The levels of a strategy: how much to weaken it for each, so that the steps between them are about even in Elo."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence

import numpy as np

from sparring import progress
from sparring.errors import ConfigError
from sparring.experience.env_runner import EnvRunner, RolloutSpec
from sparring.experiment import searching
from sparring.experiment.modifiers import LEVELS, with_each_policy
from sparring.experiment.resolved_env import ResolvedEnv
from sparring.ops.arrays import Floats
from sparring.ops.seeding import named_seed
from sparring.policies.lineups import Lineups
from sparring.policies.strategy import Strategy
from sparring.policies.tempering import weakened
from sparring.population.ledger import team_returns
from sparring.runtimes.cores import one_thread

#: The games that each two neighbouring levels play on each side, in each round. A search plays a share of them.
_GAMES, _SEARCH_SHARE = (100, 200, 400), 0.15


def at_level(strategy: Strategy, amounts: Sequence[float], level: int) -> Strategy:
    return with_each_policy(strategy, lambda policy: weakened(policy, amounts[level - 1]))


def calibrate(strategy: Strategy, game: ResolvedEnv) -> list[float]:
    """Return the amount by which each level is weakened, from 1 for uniform play to 0 for the strategy itself.

    In each round, neighbouring levels play each other, and the amounts are moved to where their ratings are even.
    """
    if strategy.teams != game.division:
        raise ConfigError("+level is calibrated by playing the strategy against itself, so it needs all of its teams.")
    share = _SEARCH_SHARE if searching.searching_members(strategy) else 1
    rounds, source = [round(games * share) for games in _GAMES], game.fastest(game.trees.tree())
    spec = RolloutSpec(
        source, game.teams, source.round_num_envs(rounds[0]), 16, game.settings.time_limit
    ).for_evaluation()
    report, grid = progress.reporter("Calibrating the levels", sum(rounds)), np.linspace(1, 0, 1001)
    amounts, pooled = np.linspace(1, 0, LEVELS), np.zeros(len(grid))
    with contextlib.closing(EnvRunner(spec, range(spec.envs), 0)) as runner, one_thread():
        for number, games in enumerate(rounds):
            levels = [searching.for_rollouts(at_level(strategy, list(amounts), n + 1), game) for n in range(LEVELS)]
            gaps: list[float] = []
            for weaker, stronger in itertools.pairwise(levels):
                gaps.append(_gap(runner, game, stronger, weaker, games, named_seed("levels", number, len(gaps))))
                report(sum(rounds[:number]) + games * len(gaps) / (LEVELS - 1))
            pooled += games * np.interp(-grid, -amounts, np.cumsum([0, *gaps]))
            amounts = np.interp(np.linspace(0, pooled[-1], LEVELS), pooled, grid)
    return [1.0, *amounts[1:-1].round(4).tolist(), 0.0]


def _gap(runner: EnvRunner, game: ResolvedEnv, stronger: Strategy, weaker: Strategy, games: int, seed: int) -> float:
    """Return the logit of the stronger one's share of the points, which are in proportion to the returns."""
    returns: list[Floats] = []
    for side, (one, rest) in itertools.product(range(len(game.teams)), [(stronger, weaker), (weaker, stronger)]):
        # With two teams, the second side's games are the first's.
        if side and len(game.teams) == 2:
            break
        own = {f"own/{name}": weight for name, weight in one.lineups.marginal(side).items()}
        policies = {name: rest.policies[name] for name in rest.lineups.names()}
        policies |= {name: one.policies[name.removeprefix("own/")] for name in own}
        lineups: Lineups = rest.lineups.with_team(side, own)
        played = runner.evaluate(policies, lineups, games, named_seed(seed, side), lambda: False, drawn=True)
        assert played
        returns.append(team_returns(played, game.teams)[side])
    lead = np.mean(returns[::2]) - np.mean(returns[1::2])
    points = np.clip(0.5 + lead / (2 * (np.ptp(returns) or 1)), 0.5 + 0.1 / games, 1 - 0.25 / games)
    return float(np.log(points / (1 - points)))
