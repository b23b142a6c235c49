"""The default score, the strategy that it calls best, and the returns that a run reports."""

from pathlib import Path

import numpy as np
import probes
import pytest
from harness import train, values_of, weights_of

import sparring

SMALL = {"rollout": {"envs": 16, "length": 4}, "model": {"hidden": [8]}, "stop": {"iterations": 1}}
RPS = {"name": probes.BiasedRps, "compile": False}
FIXED = {"learner": "none", "policy": "random"}


@pytest.mark.parametrize(
    ("settings", "metric", "best_by"),
    [
        ({"env": "openspiel/tiny_hanabi"}, "return", "return"),
        ({"env": "openspiel/catch"}, "return", "return"),
        ({"env": "openspiel/kuhn_poker"}, "nash_conv", "nash_conv"),
        ({"env": "openspiel/kuhn_poker", "teams": {"player_1": FIXED}}, "return", "return"),
        ({"env": probes.BiasedRps}, "nash_conv", "nash_conv"),
        ({"env": RPS}, "return", None),
        ({"env": RPS, "eval": {"episodes": 2}}, "return", None),
        ({"env": RPS, "eval": {"episodes": 2, "against": "random"}}, "return", "return"),
        ({"env": RPS, "teams": {"blue": FIXED}}, "return", "return"),
        ({"env": RPS, "score": {"metric": "return"}}, "return", "return"),
    ],
)
@pytest.mark.full_after(4)
def test_the_default_score_fits_the_game_and_is_kept_on_a_resume(settings, metric, best_by):
    run = train(SMALL, **settings)
    for stage in (run, sparring.resume(run.path, stop={"iterations": 2}, quiet=True)):
        assert (stage.config["score"]["metric"], stage.summary["best_by"]) == (metric, best_by)


def is_best_the_latest(path):
    return weights_of(sparring.load(f"{path}@best")) == weights_of(sparring.load(path))


def test_a_return_against_opponents_that_learn_picks_no_best(capsys):
    settings = SMALL | {"env": RPS, "stop": {"iterations": 12}}
    assert not is_best_the_latest(train(settings, score={"metric": "return"}).path)
    assert is_best_the_latest(train(settings, rating_share=0, quiet=False).path)
    assert "@best is the latest strategy" in capsys.readouterr().err


@pytest.mark.parametrize(("env", "metric"), [(probes.BiasedRps, "return"), ("openspiel/tiny_hanabi", "nash_conv")])
def test_a_run_that_recorded_the_old_default_stops_picking_by_it(env, metric):
    train(SMALL, env=env, score={"metric": metric}, out="run")
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("  picks_best: true\n", ""))
    run = sparring.resume("run", stop={"iterations": 6}, quiet=True)
    assert (run.config["score"]["metric"], run.summary["best_by"]) == (metric, None)
    assert is_best_the_latest("run")


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "openspiel/catch", "learner": {"name": "dqn", "warmup": 10, "batch_size": 8}},
        {"env": "openspiel/tiny_hanabi"},
        {"env": "openspiel/tiny_hanabi", "teams": "each", "method": {"name": "fsp", "response": {"steps": 64}}},
    ],
)
def test_where_the_tree_fits_the_returns_are_those_of_the_strategy_and_not_of_its_training(settings):
    run = train(SMALL, **settings, stop={"iterations": 3})
    final = sparring.evaluate(run, episodes=5000)["lineups"][0]["agent_returns"]["player_0"]
    tolerance = 2 * (final["high"] - final["mean"])
    assert run.summary["returns"]["player_0"] == run.summary["score"] == pytest.approx(final["mean"], abs=tolerance)
    assert sparring.resume(run.path, quiet=True).summary == run.summary


def test_a_run_on_a_tree_stops_at_the_best_possible_return():
    run = train(env=probes.Masked, stop={"score": 1, "steps": 200_000})
    assert (run.summary["stopped_by"], run.summary["score"]) == ("score", 1)


def test_a_target_that_is_set_in_mid_run_is_reached_too():
    with sparring.start(env=probes.Masked, stop={"steps": 200_000}, runtime="inline", quiet=True) as run:
        next(iter(run))
        run.set("stop.score", 1)
        run.finish()
    assert (run.summary["stopped_by"], run.summary["score"]) == ("score", 1)


def test_the_tree_of_a_tiny_python_game_keeps_its_batches():
    on_tree, in_python = (
        train(env={"name": probes.Cue, "compile": compile}, stop={"steps": 1}) for compile in (True, False)
    )
    assert on_tree.summary["steps"] == in_python.summary["steps"]


def test_a_short_run_has_a_curve_and_reports_the_return_of_its_final_policy():
    # A time limit leaves the game without a tree, so the return comes from training.
    run = train(
        env={"name": "openspiel/catch", "time_limit": 100},
        rollout={"envs": 512, "length": 8, "batches": 64},
        stop={"steps": 100_000},
    )
    final = sparring.evaluate(run, episodes=2000)["lineups"][0]["agent_returns"]["player_0"]["mean"]
    assert run.summary["returns"]["player_0"] == run.summary["score"] == pytest.approx(final, abs=0.1)
    curve = values_of(run, "return")
    assert len(curve) > 10
    assert curve[0] < -0.4
    assert curve[-1] == pytest.approx(final, abs=0.15)


def test_where_teams_train_apart_each_agents_return_is_that_of_its_own_learner():
    method = {"name": "psro", "response": {"steps": 512}, "games": 10}
    run = train(env=probes.BiasedRps, method=method, rollout={"envs": 32, "length": 4}, stop={"iterations": 1})
    rows = list(zip(*(run.metrics[name] for name in ("metric", "team", "value")), strict=True))
    last_returns = {team: value for metric, team, value in rows if metric == "return"}
    assert sum(last_returns.values()) != pytest.approx(0)
    assert list(run.summary["returns"].values()) == pytest.approx(list(last_returns.values()))


def test_the_curve_of_a_long_run_has_few_more_points_than_rounds_and_its_axes_never_go_back():
    rollout, rounds = {"envs": 4, "length": 4, "batches": 8}, []
    settings = {"method": {"name": "fsp", "response": {"steps": 640}}, "learner": {"epochs": 1, "minibatches": 1}}
    run = train(
        SMALL | settings, env="openspiel/kuhn_poker", rollout=rollout, stop={"iterations": 6}, callback=rounds.append
    )
    assert len(rounds) < len(values_of(run, "return", "player_0")) < len(rounds) + 50
    rows = Path(run.path, "metrics.csv").read_text().splitlines()[1:]
    axes = np.array([row.split(",")[:4] for row in rows], float)
    assert (np.diff(axes, axis=0) >= 0).all()
    assert axes[-1, 0] == run.summary["steps"]
