import numpy as np
import probes
import pytest
from harness import train, values_of
from hypothesis import given
from hypothesis import strategies as st

import sparring
from sparring.games.tables import nash_gap, symmetrize
from sparring.methods import shortlist
from sparring.methods.matchmaking import PRIORITIES, MatchmakingOptions, opponents, prioritized
from sparring.policies.lineups import normalized, subsample


def league(env=probes.BiasedRps, iterations=3, learner=None, callback=None, **options):
    method = {"name": "league", "period": {"steps": 512}, "symmetric": True, **options}
    shape, stop = {"envs": 16, "length": 8, "batches": 8}, {"iterations": iterations}
    return train(env=env, method=method, learner=learner or {}, rollout=shape, stop=stop, callback=callback)


def frozen(run, role):
    return [entry["iteration"] for entry in sparring.list(run.path)["snapshots"] if entry["origin"] == role]


class Higher(probes.Parallel):
    """1 beats 0."""

    def pay(self, actions):
        return {"red": float(actions["red"] - actions["blue"]), "blue": float(actions["blue"] - actions["red"])}


def test_priorities_follow_the_win_rate():
    rates = {"strong": 0.2, "equal": 0.5, "beaten": 1.0}
    assert prioritized(rates, "hard") == pytest.approx({"strong": 0.64 / 0.89, "equal": 0.25 / 0.89})
    assert prioritized(rates, "even") == pytest.approx({"strong": 0.16 / 0.41, "equal": 0.25 / 0.41})


@pytest.mark.parametrize("priority", PRIORITIES)
def test_opponents_that_are_all_beaten_are_still_a_distribution(priority):
    assert prioritized({"a": 1.0, "b": 1.0}, priority) == {"a": 0.5, "b": 0.5}


@given(st.lists(st.floats(0.001, 1), min_size=1, max_size=40), st.integers(1, 10), st.integers(0, 99))
def test_subsampling_keeps_each_members_share_to_within_one_draw(weights, most, seed):
    mixture = normalized({str(number): weight for number, weight in enumerate(weights)})
    sample = subsample(mixture, most, np.random.default_rng(seed))
    assert len(sample) <= most
    assert sum(sample.values()) == pytest.approx(1)
    assert all(abs(sample.get(name, 0) - share) < 1 / most + 1e-9 for name, share in mixture.items())


def test_each_role_meets_the_opponents_of_that_role():
    run = league(iterations=1, main_agents=2, main_exploiters=2, solver=None)
    ledger = run._driver.ledger
    names, rows, games = list(ledger.names), ledger.rows(), {}
    for job, lineup, count in zip(ledger.state()["columns"]["job"], rows.lineup, rows.games, strict=True):
        pair = frozenset(names[number].rpartition("/")[2] for number in lineup)
        games.setdefault(job, {})[pair] = games.get(job, {}).get(pair, 0) + count
    main, _, exploiter, _, league_exploiter = games.values()
    assert main[frozenset({"main_0", "red:0"})] / 512 == pytest.approx(0.5, abs=0.07)
    assert main[frozenset({"main_0"})] / 512 == pytest.approx(0.25, abs=0.07)
    assert set(exploiter) == {frozenset({"main_exploiter_0", other}) for other in ("main_0", "main_1")}
    assert league_exploiter == {frozenset({"league_exploiter_0", "red:0"}): 256}
    assert run.strategy().lineups.names() == ["red/main_0"]


def test_an_exploiter_that_cannot_win_is_frozen_when_its_patience_ends():
    run = league(Higher, 4, patience=2, freeze_above=1)
    assert frozen(run, "main") == [1, 2, 3, 4]
    assert frozen(run, "main_exploiter") == frozen(run, "league_exploiter") == [2, 4]


@pytest.mark.parametrize("chance", [0, 1])
def test_an_exploiter_that_wins_is_frozen_at_once_and_reset_by_its_rule(chance):
    run = league(Higher, 1, {"lr": 0.03}, initial=[probes.always_0], patience=9, reset_chance=chance, exploiter_pace=2)
    assert frozen(run, "league_exploiter") == [1]
    method, roster = run._driver.method, run._driver._roster
    start = run._driver.snapshots[method.exploiters["red/league_exploiter_0"][0]]
    is_reset = np.array_equal(roster.policies["red/league_exploiter_0"].networks[0].weights, start.networks[0].weights)
    assert is_reset == bool(chance)


def test_it_starts_from_a_cloned_policy_and_exploiters_go_back_to_it():
    sparring.record(probes.always_0, "demos.npz", episodes=20, env=Higher)
    clone = train(env=Higher, learner={"name": "bc", "demos": "demos.npz"}, stop={"iterations": 1})
    method = {"name": "league", "period": {"steps": 64}, "patience": 1, "initial": [clone.path, "random"]}
    teams = {team: {"policy": clone.path} for team in ("red", "blue")}
    run = train(env=Higher, method=method, teams=teams, rollout={"length": 4}, stop={"iterations": 1})
    cloned = clone.strategy().policies["red"].networks[0].weights
    assert np.array_equal(run._driver._roster.policies["red/main_exploiter_0"].networks[0].weights, cloned)
    assert run.strategy().player("red").probabilities(probes.ONE)[0] > 0.9
    assert values_of(run, "league_size", "red") == [2 + 3]


def test_where_returns_do_not_cancel_a_side_wins_by_beating_its_running_median():
    class Hunt(probes.Parallel):
        """Blue never scores above red."""

        def pay(self, actions):
            return {"red": 10.0 + 2 * actions["red"] + np.random.default_rng(self.count()).random(), "blue": -1.0}

        def count(self):
            self.played = getattr(self, "played", 0) + 1
            return self.played

    run = league(Hunt, 2, {"lr": 0.03}, symmetric=False, main_exploiters=0, league_exploiters=0)
    # Red improves, so it mostly beats how it used to play. By the higher return it would always win.
    _, second = values_of(run, "mean_win_rate", "red")
    assert 0.6 < second < 0.95


def test_with_a_solver_it_plays_the_equilibrium_of_its_members():
    run = league(iterations=2, solver="nash", games=10)
    assert run.payoffs().shape == (2, 3, 3)
    table, mixture = run.payoffs(), run.strategy().lineups.marginal(0)
    weights = np.array([mixture.get(member, 0) for member in table.members[0]])
    assert weights.sum() == pytest.approx(1)
    assert nash_gap(symmetrize(table.values), [weights, weights]) < 1e-6


def test_shares_that_add_up_to_too_much_are_refused():
    with pytest.raises(sparring.ConfigError, match="add up to more than 1"):
        league(self_play=0.9)


def test_self_play_meets_the_latest_snapshots_for_its_share_of_games():
    method = {"name": "self_play", "symmetric": True, "period": {"steps": 1024}, "past": 0.25, "window": 2}
    ledger = train(env=Higher, method=method, stop={"iterations": 4})._driver.ledger
    rows, names = ledger.rows(), np.array(list(ledger.names))
    last = (jobs := ledger.state()["columns"]["job"]) == jobs[-1]
    # Only episodes that were already open hold an older one.
    assert rows.games[last & ~np.isin(names[rows.lineup], ["red", "red:2", "red:3"]).all(axis=1)].sum() <= 16
    assert {"red:2", "red:3"} <= set(names[rows.lineup[last]].ravel())
    assert rows.games[last & (names[rows.lineup] != "red").any(axis=1)].sum() / 1024 == pytest.approx(0.25, abs=0.05)


def test_a_main_agent_returns_to_what_it_has_forgotten_and_a_hopeless_exploiter_to_the_past():
    members = {"old": "main", "older": "main", "trick": "main_exploiter", "stray": "league_exploiter"}
    rate = {"old": 0.5, "older": 1.0, "trick": 0.2, "stray": 0.1, "now": 0.05}.get
    assert opponents("main", MatchmakingOptions(), {"now": 1.0}, members, rate)[2] == {"trick": 1}
    (easier,) = opponents("main_exploiter", MatchmakingOptions(), {"now": 1.0}, members, rate)
    assert easier == pytest.approx({"now": 0.1, "old": 0.9})


def test_a_job_loads_only_the_snapshots_that_it_plays(monkeypatch):
    monkeypatch.setattr("sparring.population.snapshots._BUNDLE_BYTES", 1)
    first = league(iterations=1, initial=["random"] * 60, opponents=2, main_exploiters=0, league_exploiters=0)
    run = sparring.resume(first.path, stop={"iterations": 2}, quiet=True)
    assert 0 < run._driver.snapshots._bundle.cache_info().misses <= 8


def test_by_default_it_stands_for_a_mixture_in_a_cyclic_game_and_for_its_main_agent_otherwise():
    bots = [lambda observation, legal, move=move: move for move in range(3)]
    cyclic, alone = (league(learner={"lr": 0.03}, initial=bots, **more) for more in ({}, {"solver": None}))
    assert len(cyclic.strategy().mixture("red")) > 1
    assert cyclic.summary["nash_conv"] < alone.summary["nash_conv"] / 2
    assert alone.strategy().lineups.names() == ["red/main_0"]
    assert league(Higher, main_exploiters=0, league_exploiters=0).strategy().lineups.names() == ["red/main_0"]


def test_the_default_table_stays_small_and_takes_a_small_share_of_the_episodes():
    run = league({"name": probes.BiasedRps, "compile": False}, 30, patience=1)
    assert len(frozen(run, "main")) == 30
    assert 2 < run.payoffs().shape[1] <= shortlist.SIZE
    # A twentieth goes to the rating.
    assert run.summary["evaluation_episodes"] < (shortlist.SHARE + 0.07) * run.summary["episodes"]


def test_the_default_solver_cannot_be_exchanged_for_one_that_needs_the_whole_table():
    with pytest.raises(sparring.ConfigError, match="cannot change to or from least_exploitable"):
        sparring.resume(league(iterations=1).path, method={"solver": "nash"}, stop={"iterations": 2}, quiet=True)


@pytest.mark.parametrize(("before", "after", "change"), [(None, "nash", "gain"), ("nash", None, "lose")])
def test_a_league_cannot_gain_or_lose_a_solver(before, after, change):
    method = {"name": "league", "solver": before}
    with sparring.start(env=probes.BiasedRps, method=method, runtime="inline", quiet=True) as run:
        with pytest.raises(sparring.ConfigError, match=f"cannot {change}"):
            run.set("method.solver", after)
        assert run.config["method"]["solver"] == before
    with pytest.raises(sparring.ConfigError, match=f"cannot {change}"):
        sparring.resume(run.path, method={"solver": after}, quiet=True)
