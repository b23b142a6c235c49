"""A competitive run with no exact NashConv is rated against random play and its own past."""

import probes
import pytest
from harness import train, values_of, weights_of

import sparring


class Higher(probes.Parallel):
    """1 beats 0."""

    def pay(self, actions):
        return {"red": float(actions["red"] - actions["blue"]), "blue": float(actions["blue"] - actions["red"])}


class Spoiled(Higher):
    """While `spoiled` is set, 0 beats 1."""

    spoiled = False

    def pay(self, actions):
        return {agent: -paid if Spoiled.spoiled else paid for agent, paid in super().pay(actions).items()}


def settings(env, steps=20_000):
    rollout = {"envs": 16, "length": 32, "batches": 1}
    return {"env": {"name": env, "compile": False}, "rollout": rollout, "learner.lr": 0.003, "stop": {"steps": steps}}


def test_the_rating_rises_leads_the_output_and_costs_a_twentieth_more_steps(capsys):
    run = train(settings(Higher), quiet=False)
    ratings = values_of(run, "elo")
    # Always playing 1 takes three quarters of the points from random play, which is 191 Elo.
    assert ratings[0] < ratings[-1] == run.summary["elo"] == pytest.approx(191, abs=60)
    assert 0.04 < run.summary["evaluation_episodes"] / run.summary["episodes"] < 0.07
    assert "Elo +" in capsys.readouterr().err
    report = (run.path / "report.html").read_text()
    assert report.index("Elo rating") < report.index("episode length")
    assert weights_of(run.strategy("best")) == weights_of(run.strategy())


def test_a_strategy_is_rated_by_its_own_gain_and_not_by_the_harm_that_it_does():
    class Gift(probes.Parallel):
        """Playing 1 earns 1, and gives the other 10."""

        def pay(self, actions):
            return {"red": actions["red"] + 10 * actions["blue"], "blue": actions["blue"] + 10 * actions["red"]}

    run = train(settings(Gift), rating_share=1, teams="each")
    assert run.summary["elo"] > 0
    assert run.summary["best_by"] is None
    assert run.strategy("best").player("red").probabilities(probes.ONE)[1] > 0.9


def test_rating_has_no_effect_on_training():
    rated, unrated = (train(settings(Higher, 4000), rating_share=share) for share in (0.2, 0))
    assert weights_of(rated.strategy()) == weights_of(unrated.strategy())
    assert len(values_of(rated, "elo")) > 1
    assert "elo" not in unrated.summary


@pytest.mark.parametrize("env", ["openspiel/kuhn_poker", probes.Roles, probes.Noise])
def test_a_run_with_an_exact_figure_or_no_rivals_is_not_rated(env):
    assert not values_of(train(env=env, stop={"steps": 4096}), "elo")


def test_a_resumed_run_has_the_ratings_of_one_that_never_stopped():
    both = settings("mpe/simple_push", 8192) | {"env": "mpe/simple_push", "rating_share": 1}
    whole, paused = train(both), train(both, callback=lambda progress: progress.steps < 4000)
    assert 0 < len(values_of(paused, "elo")) < len(values_of(whole, "elo"))
    assert values_of(sparring.resume(paused.path, quiet=True), "elo") == values_of(whole, "elo")


def test_a_run_that_collapses_says_so_and_keeps_its_earlier_strategy_as_best(capsys, monkeypatch):
    """After a while the rewards are reversed in training, but never in the games of a rating."""
    with sparring.start(settings(Spoiled, 30_000), rating_share=0.2, runtime="inline") as run:
        rate = run._driver._rate

        def rate_in_the_true_game(seconds):
            with monkeypatch.context() as patch:
                patch.setattr(Spoiled, "spoiled", False)
                return rate(seconds)

        run._driver._rate = rate_in_the_true_game
        for progress in run:
            monkeypatch.setattr(Spoiled, "spoiled", progress.steps > 6000)
    best, last = (sparring.load(f"{run.path}@{name}", trust=True).player("red") for name in ("best", "last"))
    assert best.probabilities(probes.ONE)[1] > 0.8 > 0.2 > last.probabilities(probes.ONE)[1]
    assert "has collapsed" in capsys.readouterr().err
