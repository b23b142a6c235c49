"""An episode that was cut is no draw, and a game that was replayed is one game."""

import json

import numpy as np
import probes
import pytest
from harness import train, values_of
from probes import always_0, always_1
from reading import Written

import sparring
from sparring.cli import text
from sparring.experience import evaluation
from sparring.experience.episodes import TERMINATED, TRUNCATED, Episodes
from sparring.population.ledger import Ledger, MatchRows
from sparring.population.replays import independent_games
from sparring.population.win_rates import WinRates

QUICK = {"runtime": "inline", "quiet": True}
NO_ESTIMATE = {"mean": None, "low": None, "high": None}


@pytest.fixture
def low_cap(monkeypatch):
    monkeypatch.setattr(evaluation, "SAFETY_CAP", 200)
    monkeypatch.setattr(evaluation, "SHORTER_CAP", 50)


class Marathon(probes.Parallel):
    """Red wins at the last step."""

    def __init__(self, length=10**9):
        self.length = length

    def pay(self, actions):
        return {"red": float(self.time == self.length), "blue": -float(self.time == self.length)}


class Stalling(Marathon):
    """Red wins in two steps, unless blue's first action is 1. Then the game never ends."""

    def step(self, actions):
        if self.time == 0:
            self.length = 10**9 if actions["blue"] else 2
        return super().step(actions)


class Lottery(probes.Parallel):
    """The environment's generator picks the winner. `seeding` says when it is seeded."""

    def __init__(self, seeding="reset"):
        self.seeding, self.rng = seeding, np.random.default_rng(0)

    def reset(self, seed=None, options=None):
        self.seed = self.seed if seed is None else seed
        if self.seeding == "every episode" or (self.seeding == "reset" and seed is not None):
            self.rng = np.random.default_rng(self.seed)
        return super().reset()

    def pay(self, actions):
        return {"red": (value := self.rng.normal()), "blue": -value}


def only_lineup(*strategies, **settings):
    result = sparring.evaluate(*strategies, **settings)
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    return result["lineups"][0], text.evaluation(result)


@pytest.mark.full
def test_a_long_game_gets_its_result():
    result, _ = only_lineup("random", env={"name": Marathon, "length": 10_500}, episodes=1)
    assert (result["wins"]["red"]["mean"], result["cut"], result["length"]["mean"]) == (1, 0, 10_500)


def test_an_endless_game_has_no_result_and_no_return(low_cap):
    result, printed = only_lineup("random", env=Marathon, episodes=40)
    assert (result["episodes"], result["cut"], result["unfinished"]) == (40, 40, 40)
    assert result["returns"]["red"] == NO_ESTIMATE
    assert (result["draws"]["mean"], result["wins"]["red"]["high"]) == (0, pytest.approx(1))
    assert result["length"]["mean"] < 200
    assert "40 of 40 episodes were cut" in printed
    assert only_lineup("random", env=probes.Endless, episodes=1)[0]["returns"]["agent"] == NO_ESTIMATE


def test_cut_episodes_do_not_inflate_a_share_or_narrow_an_interval(low_cap):
    result, _ = only_lineup("random", env=Stalling, episodes=40)
    assert 10 < result["cut"] < 30
    assert result["wins"]["red"]["mean"] == 1 - result["cut"] / 40
    assert result["returns"]["red"] == NO_ESTIMATE | {"mean": 1}


def test_a_time_limit_keeps_returns_and_is_no_draw_unless_it_is_how_the_game_is_decided():
    result, printed = only_lineup("random", env={"name": Marathon, "time_limit": 5}, episodes=10)
    assert (result["cut"], result["unfinished"], result["draws"]["mean"], result["returns"]["red"]["mean"]) == (
        10,
        0,
        0,
        0,
    )
    assert "cut by a time limit" in printed
    result, _ = only_lineup("random", env={"name": probes.Endless, "limit": 7}, episodes=10)
    assert (result["cut"], result["returns"]["agent"]["mean"]) == (0, 7)
    result, _ = only_lineup("random", env={"name": probes.Counting, "time_limit": 1}, episodes=50)
    assert result["cut"] == 0
    assert 0.3 < result["draws"]["mean"] < 0.7


@pytest.mark.full
def test_a_tournament_rates_only_the_games_that_have_a_result(low_cap):
    result = sparring.evaluate(always_0, always_1, env=Stalling, episodes=3)
    tables = result["tournament"]
    assert (tables["cut"][0][1], tables["games"][0][1], tables["draws"][0][1]) == (3, 6, 0)
    assert tables["win_rates"][1][0]["low"] < 0.5 < tables["win_rates"][1][0]["mean"]
    assert tables["ratings"][0]["nash_weight"] is None
    assert "Episodes that were cut" in text.evaluation(result)

    result = sparring.evaluate(always_0, always_1, env=Marathon, episodes=1, csv="ratings.csv")
    assert result["tournament"]["win_rates"][0][1]["mean"] is None
    assert [row["elo"] for row in result["tournament"]["ratings"]] == [None, None]
    assert "none" in text.evaluation(result)


@pytest.mark.full
def test_exploit_claims_no_gain_from_unfinished_episodes(low_cap):
    result = sparring.exploit("random", env=Marathon, episodes=2, stop={"steps": 1}, **QUICK)
    assert (result["nash_conv"], result["lower_bound"], result["cut"]) == (None, False, 6)
    assert "6 of 6 episodes were cut" in text.exploit(result)


def test_a_payoff_cell_with_no_result_is_marked_and_the_run_goes_on(low_cap):
    method = {"name": "psro", "games": 2, "response": {"steps": 8}}
    run = train(env=Marathon, method=method, rollout={"envs": 2, "length": 4}, stop={"iterations": 1})
    assert np.isnan(run.payoffs().values).all()
    assert (run.payoffs().cut == 2).all()
    figures = Written(run).figures
    assert "throughput" in figures
    assert not [title for title in figures if title.startswith("payoffs")]


def test_an_evaluation_during_training_calls_no_cut_return_a_return(low_cap):
    run = train(env=probes.Endless, eval={"episodes": 2}, rollout={"envs": 2, "length": 4}, stop={"steps": 8})
    assert not values_of(run, "eval_return")
    assert (values_of(run, "eval_partial_return"), values_of(run, "eval_cut_episodes")) == ([200], [2])


def test_a_recording_keeps_cut_episodes_apart(low_cap):
    result = sparring.record("random", "demos.npz", env=probes.Endless, episodes=18)
    assert (result["cut"], result["returns"]["agent"]) == (18, NO_ESTIMATE)
    episode = next(array for name, array in np.load("demos.npz").items() if name.endswith("episode"))
    assert np.bincount(episode).tolist() == [256] * 16 + [64] * 2


def test_a_leagues_win_rates_leave_cut_games_out():
    returns, ending = np.array([[1.0, -1], [0, 0], [0, 0]]), np.array([TERMINATED, TRUNCATED, TERMINATED])
    episodes = Episodes(*np.ones((2, 3), int), np.array([[0, 1]] * 3), returns, returns * np.nan, {}, ending)
    teams = [probes.Team(name, (name,), (slot,), ()) for slot, name in enumerate("ab")]
    rates = WinRates(ledger := Ledger(2))
    ledger.add(0, ["a", "b"], MatchRows.of_episodes(episodes, teams, True))
    rates.read(["a", "b"])
    assert rates.wins(["a", "b"]).tolist() == [[0, 1.5], [0.5, 0]]


def test_one_game_replayed_has_no_interval():
    result, printed = only_lineup(always_1, env=probes.Counting)
    assert (result["distinct_games"], result["independent_games"]) == (1, 1)
    assert result["returns"]["red"] == NO_ESTIMATE | {"mean": 10}
    assert result["wins"]["red"] == NO_ESTIMATE | {"mean": 1}
    assert "replay of the same game" in printed


def test_replays_move_no_interval_and_no_rating_of_a_tournament():
    once, often = (sparring.evaluate(always_0, always_1, env=probes.BiasedRps, episodes=n) for n in (1, 200))
    for key in ("win_rates", "ratings"):
        assert often["tournament"][key] == once["tournament"][key]


@pytest.mark.parametrize("player", [always_0, "random"])
@pytest.mark.parametrize(("seeding", "games"), [("reset", 160), ("constructor", 10), ("every episode", 16)])
def test_an_environment_that_ignores_its_seed_gives_few_games(player, seeding, games):
    result, printed = only_lineup(player, env={"name": Lottery, "seeding": seeding}, episodes=160)
    returns = result["returns"]["red"]
    assert result["independent_games"] == games
    assert (returns["high"] - returns["low"] > 0.5) == ("ignore the seed" in printed) == (games < 160)


@pytest.mark.parametrize(
    ("player", "env"),
    [("random", probes.BiasedRps), ("random", "openspiel/kuhn_poker"), (always_1, "openspiel/kuhn_poker")],
)
def test_a_game_of_chance_with_few_outcomes_keeps_its_narrow_interval(player, env):
    result, _ = only_lineup(player, env=env, episodes=400)
    assert result["distinct_games"] <= 30 < result["independent_games"] == 400
    assert all(share["high"] - share["low"] < 0.11 for share in result["wins"].values())


@pytest.mark.parametrize("count", [17, 20, 32, 100])
@pytest.mark.parametrize("probabilities", [[0.5, 0.5], [0.9, 0.1], [0.25] * 4])
def test_independent_games_are_seldom_taken_for_replays(count, probabilities):
    rng, number, mistakes = np.random.default_rng(0), np.arange(count), 0
    for play in rng.choice(len(probabilities), (200, count), p=probabilities):
        trace = np.column_stack([number % 16, number // 16, play, play])
        episodes = Episodes(number, number, number, play[:, None] * 1.0, play, {}, trace=trace)
        mistakes += 1 < independent_games(episodes) < count
    assert mistakes <= 2


def test_exploit_gives_no_interval_for_a_replayed_game():
    result = sparring.exploit(always_0, env=probes.BiasedRps, train=True, episodes=20, stop={"steps": 1}, **QUICK)
    assert result["interval"] == [None, None]
    assert "replay of the same game" in text.exploit(result)


def test_the_payoff_of_a_replayed_game_has_no_standard_error():
    method, learner = {"name": "psro", "games": 4, "response": {"steps": 8}}, {"name": "dqn", "replay_size": 300}
    env = {"name": probes.BiasedRps, "compile": False}
    run = train(env=env, method=method, learner=learner, stop={"iterations": 1})
    assert np.isnan(run.payoffs().errors[:, -1, -1]).all()
    assert np.isfinite(run.payoffs().values).all()
