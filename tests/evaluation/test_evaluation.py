"""`eval`, as a command and during training."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import probes
import pytest
import scipy.stats
from harness import EXAMPLES, PROBES, command, train, values_of, weights_of
from hypothesis import given
from hypothesis import strategies as st

import sparring
from sparring.population.results import mean_of, share_of

ZERO, ONE = f"{PROBES}:always_0", f"{PROBES}:always_1"


@given(st.lists(st.integers(-5, 5), min_size=2).filter(lambda values: len(set(values)) > 1))
def test_the_intervals_are_students_and_wilsons(values):
    values = np.array(values)
    student = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    wilson = scipy.stats.binomtest((values > 0).sum(), len(values)).proportion_ci(method="wilson")
    for estimate, expected in ((mean_of(values), student), (share_of(values > 0), wilson)):
        assert (estimate["low"], estimate["high"]) == pytest.approx(tuple(expected), abs=1e-9)


def test_the_mean_is_the_games_value_for_that_line_up():
    (lineup,) = sparring.evaluate("random", env="openspiel/kuhn_poker", episodes=5000)["lineups"]
    value = lineup["returns"]["player_0"]
    assert lineup["episodes"] == 5000
    assert value["low"] < 0.125 < value["high"] < value["low"] + 0.1
    assert lineup["wins"]["player_0"]["mean"] + lineup["wins"]["player_1"]["mean"] == pytest.approx(1)


@pytest.mark.full
def test_several_strategies_are_seated_in_every_way_and_a_team_can_be_fixed():
    def played(*words):
        result = command("eval", *words, f"env={PROBES}:Counting", "--episodes", "3", "--json")
        return [(lineup["teams"], lineup["returns"]["red"]["mean"]) for lineup in json.loads(result.stdout)["lineups"]]

    assert played(ZERO, ONE) == [({"red": ZERO, "blue": ONE}, 10), ({"red": ONE, "blue": ZERO}, 0)]
    assert played(ZERO, ONE, "--team", "red=random") == [
        ({"red": "random", "blue": bot}, n) for bot, n in ((ZERO, 0), (ONE, 10))
    ]
    text = command("eval", "random", "--team", f"blue={ONE}", f"env={PROBES}:Counting").stdout
    assert "95% confidence" in text
    assert "100.0% (96.3% to 100.0%)" in text


def test_two_runs_with_members_of_one_name_are_kept_apart():
    class Contrary(probes.Counting):
        def pay(self, actions):
            return {"red": 0, "blue": actions["blue"]}

    settings = {"learner": {"lr": 0.01, "gamma": 0}, "stop": {"iterations": 2}}
    low, high = (train(settings, env=env) for env in (probes.Counting, Contrary))
    lineups = sparring.evaluate(low, high, greedy=True, episodes=4)["lineups"]
    assert [lineup["returns"]["red"]["mean"] for lineup in lineups] == [10, 0]


def test_a_seed_repeats_and_info_is_reported():
    settings = {"env": f"{EXAMPLES}/couriers.py:Couriers", "episodes": 20}
    first, again, other = (sparring.evaluate("random", seed=seed, **settings)["lineups"][0] for seed in (1, 1, 2))
    assert first == again != other
    assert 15 < first["info"]["courier"]["deliveries"]["mean"] < 30
    assert "wins" not in first


def test_a_runs_environment_is_imported_only_with_trust_or_when_given_again():
    Path("game.py").write_text(f"open('imported', 'w').close()\n{PROBES.read_text()}")
    run = train(env={"name": "game.py:Endless", "limit": 7}, stop={"iterations": 1})
    Path("imported").unlink()
    for name in [name for name in sys.modules if name.startswith("game_")]:
        del sys.modules[name]
    with pytest.raises(sparring.ConfigError, match=r"names the env .*--trust"):
        sparring.evaluate(run.path)
    assert not Path("imported").exists()
    Path("game.py").rename("moved.py")
    for way in ({"trust": True}, {"env": "moved.py:Endless"}, {"env": probes.Endless}):
        assert sparring.evaluate(run.path, episodes=2, **way)["lineups"][0]["length"]["mean"] == 7
    assert sparring.evaluate(run.path, episodes=2, env=probes.Noise)["lineups"][0]["length"]["mean"] == 5


@pytest.mark.parametrize(
    ("names", "settings", "message"),
    [
        ([], {}, "name a strategy"),
        ([], {"teams": {"red": "random"}, "env": probes.Counting}, "no strategy plays team 'blue'"),
        (["random"], {"teams": {"rde": "random"}, "env": probes.Counting}, "Did you mean 'red'?"),
        (["random"], {"episodes": 0}, "'episodes' is 0"),
        (["random"], {"learner": "ppo"}, "unknown key 'learner'"),
        (["random"], {}, "belongs to no game"),
        (["builtin"], {"env": probes.Counting}, "no built-in bot"),
    ],
)
def test_a_bad_request_is_refused(names, settings, message):
    with pytest.raises(sparring.ConfigError, match=re.escape(message)):
        sparring.evaluate(*names, **settings)


def test_a_strategy_for_other_spaces_is_refused_with_what_differs(kuhn_run):
    for use in (sparring.evaluate, sparring.load):
        with pytest.raises(sparring.ConfigError, match=r"observes Box\(11,\).*observes Box\(30,\)"):
            use(kuhn_run.path, env="openspiel/leduc_poker")


def steps_of(run, metric):
    return [steps for steps, name in zip(run.metrics["steps"], run.metrics["metric"], strict=True) if name == metric]


def test_evaluations_come_when_due_and_at_the_end_and_change_no_weight():
    settings = {"env": "openspiel/kuhn_poker", "rollout": {"envs": 10, "length": 10}, "stop": {"steps": 1000}}
    run = train(settings, eval={"every": 300, "episodes": 7})
    assert sorted(set(steps_of(run, "eval_return"))) == [300, 600, 900, 1000]
    assert (run.summary["steps"], run.summary["evaluation_episodes"]) == (1000, 28)
    assert weights_of(run.strategy()) == weights_of(train(settings).strategy())


def test_the_score_and_the_best_strategy_come_from_the_evaluations():
    class ScoredByAction(probes.Single):
        """Its score is how often action 1 is taken, which training makes rarer."""

        def step(self, action):
            return probes.ONE, -float(action), True, False, {"ones": action}

    run = train(
        env=ScoredByAction, eval={"every": 1, "episodes": 300}, score={"metric": "ones"}, stop={"iterations": 4}
    )
    scores = values_of(run, "eval_ones")
    assert scores[0] == max(scores) > scores[-1] == run.summary["score"]
    assert weights_of(sparring.load(f"{run.path}@best")) == weights_of(
        train(env=ScoredByAction, stop={"iterations": 1}).strategy()
    )


def test_a_run_stops_when_it_beats_an_opponent_and_resumes_without_it():
    nim = f"{EXAMPLES}/nim.py"
    sparring.export("random", "rival.safetensors", env=f"{nim}:Nim")
    settings = {
        "eval": {"every": 2000, "episodes": 10, "greedy": True, "against": [f"{nim}:perfect", "rival.safetensors"]}
    }
    run = train(settings, env=f"{nim}:Nim", score={"metric": "win_rate"}, stop={"score": 1, "steps": 100_000})
    assert run.summary["stopped_by"] == "score"
    Path("rival.safetensors").unlink()
    run = sparring.resume(run.path, stop={"steps": run.summary["steps"] + 1}, quiet=True)
    rows = zip(*(run.metrics[name] for name in ("metric", "team", "member", "value")), strict=True)
    last = {(team, Path(member).name): value for metric, team, member, value in rows if metric == "eval_win_rate"}
    assert len(last) == 4
    assert last["second", "nim.py:perfect"] == 0
