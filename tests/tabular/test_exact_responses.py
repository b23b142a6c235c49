"""The learner exact, and NashConv between teams, for bots and for strategies with memory."""

import functools
import itertools
import random

import numpy as np
import pytest
import scipy.stats
from harness import EXAMPLES, train, tree_of, values_of
from hypothesis import given
from hypothesis import strategies as st
from random_games import Rules

import sparring
from sparring.population import exact_evaluator

KUHN, DUOS = "openspiel/kuhn_poker", f"{EXAMPLES}/duos.py:Duos"


@pytest.mark.parametrize(
    ("method", "iterations", "bound"),
    [("psro", 12, 1e-6), ("p2sro", 12, 1e-6), ("jpsro", 12, 1e-4), ("fsp", 100, 0.05)],
)
def test_each_method_converges_with_exact_responses(method, iterations, bound):
    run = train(env=KUHN, method=method, learner="exact", stop={"iterations": iterations // 2})
    summary = sparring.resume(run.path, stop={"iterations": iterations}, quiet=True).summary
    assert (summary["steps"], summary["iterations"]) == (0, iterations)
    assert summary["nash_conv"] < bound


def test_one_table_serves_both_sides_of_a_symmetric_population():
    run = train(
        env="openspiel/matrix_rps",
        method={"name": "psro", "symmetric": True, "initial": always_0},
        learner="exact",
        stop={"iterations": 3},
    )
    assert values_of(run, "nash_conv")[0] == 2
    assert run.summary["nash_conv"] < 1e-9


def test_one_team_may_respond_exactly_while_another_learns():
    teams = {"player_0": {"learner": "exact"}}
    run = train(env=KUHN, method={"name": "psro", "response": 20_000}, teams=teams, stop={"iterations": 6})
    assert run.summary["steps"] > 0
    assert run.summary["nash_conv"] < 0.15


def always_0(observation, legal):
    return 0


def test_a_team_deviates_together():
    result = sparring.exploit(always_0, env=DUOS)
    assert (result["exact"], result["nash_conv"], result["unilateral_gain"]) == (True, 2, 0)
    assert result["gains"] == {"red": 1, "blue": 1}


def test_double_oracle_solves_the_team_game():
    run = train(env=DUOS, method="psro", learner="exact", stop={"iterations": 6})
    assert values_of(run, "nash_conv")[0] > 1
    assert run.summary["score"] == run.summary["nash_conv"] < 1e-9
    assert values_of(run, "unilateral_gain")
    with pytest.raises(sparring.ConfigError, match="cannot be unilateral_gain"):
        train(env=DUOS, score={"metric": "unilateral_gain"})


def test_where_plans_cannot_be_enumerated_the_bound_is_trained(monkeypatch):
    monkeypatch.setattr(exact_evaluator.SequenceForm, "response_cost", lambda *_: np.inf)
    run = train(env=DUOS, stop={"iterations": 1})
    assert ("nash_conv" in run.summary, run.config["score"]["metric"]) == (False, "return")
    result = sparring.exploit(always_0, env=DUOS, stop={"steps": 8000}, episodes=400, runtime="inline", quiet=True)
    assert (result["exact"], result["unilateral_gain"]) == (False, 0)
    assert 0 < result["nash_conv"] <= 2
    with pytest.raises(sparring.ConfigError, match="too many plans between them"):
        train(env=DUOS, method="psro", learner="exact")


def pure_plans(sequences):
    for choices in itertools.product(*map(range, sequences.counts)):
        yield sequences.plan(1.0 * np.isin(np.arange(sequences.count), sequences.starts[:-1] + choices))


@given(st.integers(0, 2**32))
def test_a_teams_response_is_the_best_of_its_pure_plans(seed):
    form = relay_form()
    stakes = np.random.default_rng(seed).normal(size=form.endings.shape[1])
    value, behaviours = form.team_response([0, 1, 2]).solve(stakes)
    reaches = [
        np.unique([plan[ends] for plan in pure_plans(sets)], axis=0)
        for sets, ends in zip(form.players, form.endings, strict=True)
    ]
    assert value == pytest.approx(np.einsum("ae,be,ce,e->abc", *reaches, stakes).max())
    plans = [sets.plan(behaviour) for sets, behaviour in zip(form.players, behaviours, strict=True)]
    assert stakes @ form.mixed_reach([0, 1, 2], [(1.0, plans)]) == pytest.approx(value)


class Relay(Rules):
    """Chance deals a bit, and then three players move, the first one twice. Each sees only the move before its own."""

    num_players, num_actions = 3, 2

    def __init__(self):
        self.moves = []

    def current_player(self):
        return (-1, 0, 1, 2, 0)[len(self.moves)]

    def legal_actions(self):
        return [0, 1]

    def chance_outcomes(self):
        return [(0, 0.5), (1, 0.5)]

    def apply_action(self, action):
        self.moves.append(action)

    def is_terminal(self):
        return len(self.moves) == 5

    def returns(self):
        return [self.moves[3] == self.moves[0]] * 3

    def observation(self, player):
        return [self.moves[-1]]


@functools.cache
def relay_form():
    return tree_of(Relay).form


def test_each_partner_sees_only_its_own_observations():
    """The bit reaches the third player only if the first two pass it on, which no one of them can bring about."""
    result = sparring.exploit(always_0, env=Relay, teams="one")
    assert (result["nash_conv"], result["unilateral_gain"]) == (0.5, 0)


class Alternating:
    """A bot with memory, which passes and then bets."""

    def __init__(self):
        self.moves = 0

    def __call__(self, observation, legal):
        self.moves += 1
        return int(self.moves > 1)


def test_a_deterministic_bot_is_judged_exactly():
    assert sparring.exploit(always_0, env=KUHN)["nash_conv"] == pytest.approx(2)

    def pass_then_call(observation, legal):
        return int(observation[5:].sum() == 2)

    result = sparring.exploit(Alternating, env=KUHN)
    assert result["exact"]
    assert result["nash_conv"] == sparring.exploit(pass_then_call, env=KUHN)["nash_conv"] != 2


CALLS = []


@pytest.mark.parametrize(
    "bot",
    [
        lambda observation, legal: int(random.random() < 1e-9),
        lambda observation, legal: int(np.random.default_rng().integers(10**9) == 0),
        lambda observation, legal: scipy.stats.bernoulli.rvs(1e-9),
        lambda observation, legal: CALLS.append(1) or int(len(CALLS) > 10**6),
    ],
)
@pytest.mark.full_after(2)
def test_a_bot_that_may_act_otherwise_is_not_called_exact(bot):
    result = sparring.exploit(bot, env=KUHN, stop={"steps": 10_000}, episodes=200, runtime="inline", quiet=True)
    assert not result["exact"]
    assert "a bot is not deterministic" in result["notes"][-1]


def test_a_run_with_memory_has_the_nash_conv_of_its_play():
    run = train(env=KUHN, model="gru", rollout={"envs": 64, "batches": 2}, stop={"iterations": 2})
    exact = sparring.exploit(run)
    assert exact["nash_conv"] == pytest.approx(run.summary["nash_conv"])
    (played,) = sparring.evaluate(run, episodes=4000)["lineups"]
    assert exact["returns"]["player_0"] == pytest.approx(played["returns"]["player_0"]["mean"], abs=0.08)


@pytest.mark.parametrize(("learner", "inconclusive"), [({"lr": 0.01}, False), ({"lr": 1e-12}, True)])
def test_finding_nothing_is_inconclusive_unless_a_weakened_copy_is_exploited(learner, inconclusive):
    settings = {"learner": learner, "stop": {"steps": 200_000}, "runtime": "inline", "quiet": True}
    result = sparring.exploit(
        train(env=KUHN, method="cfr") if inconclusive else "random",
        env=KUHN if inconclusive else "openspiel/matrix_rps",
        episodes=4000,
        **settings,
    )
    assert result["interval"][0] <= 0
    assert result["inconclusive"] == inconclusive
    assert ("This is inconclusive" in result["notes"][-1]) == inconclusive
    assert (result["control"]["interval"][0] > 0) != inconclusive
