"""Every command plays in the teams that play reveals, and settings that name a team keep working."""

import numpy as np
import pytest
from harness import train
from team_games import Late, Matching, Partnerships, Rivals, Unlocked, UnlockedPartners, rock

import sparring

BRIEF = {"stop": {"steps": 1000}}


def teams_of(run):
    return {name: team["agents"] for name, team in run.config["teams"].items()}


def probabilities_of(strategy, agent):
    return strategy.player(agent, seed=0).probabilities(0)


def test_always_rock_is_exploitable_whatever_the_players_are_called():
    result = sparring.exploit(rock, env=Rivals, stop={"steps": 16_000}, runtime="inline", quiet=True)
    assert result["nash_conv"] == pytest.approx(2, abs=0.1)
    assert list(result["gains"]) == ["player1", "player2"]


def test_what_is_set_for_a_team_that_is_split_holds_for_its_parts():
    settings = {"env": Rivals, "teams.player.learner": "a2c", "score.team": "player", "out": "run", "resume": "auto"}
    run = train(BRIEF | settings)
    teams = run.config["teams"]
    assert {name: team["learner"]["name"] for name, team in teams.items()} == {"player1": "a2c", "player2": "a2c"}
    assert run.config["score"]["team"] == "player1"
    resumed = train(settings, stop={"steps": 2000})
    assert resumed.summary["steps"] >= 2000
    assert resumed.config["teams"] == teams
    assert set(run.strategy().team("player").act({"player1": 0, "player2": 0})) == {"player1", "player2"}
    (lineup,) = sparring.evaluate(env=Rivals, teams={"player": rock})["lineups"]
    assert lineup["draws"]["mean"] == 1


def test_a_team_that_play_shows_can_be_named_and_a_wrong_name_is_refused():
    run = train(BRIEF, env=Partnerships, teams={"team_1": {"learner": "none", "policy": "random"}})
    assert teams_of(run) == {"team_0": ["seat_0", "seat_2"], "team_1": ["seat_1", "seat_3"]}
    assert run.config["teams"]["team_1"]["policy"] == "random"
    for command in (
        lambda teams: train(BRIEF, env=Partnerships, teams=teams),
        lambda teams: sparring.check(Partnerships, teams=teams),
    ):
        with pytest.raises(sparring.ConfigError, match="unknown team 'team_7'"):
            command({"team_7": {"learner": "a2c"}})


def test_one_agent_of_a_joined_team_can_be_replaced_or_taken():
    run = train(env=Matching, stop={"steps": 8000}, **{"learner.lr": 0.01})
    assert teams_of(run) == {"team": ["row", "column"]}
    agreed = int(probabilities_of(run.strategy(), "row").argmax())
    for move, earned in ((agreed, 1), ((agreed + 1) % 3, 0)):
        result = sparring.evaluate(run, teams={"column": lambda *_, move=move: move}, greedy=True)
        assert result["lineups"][0]["agent_returns"]["row"]["mean"] == earned
    alone = sparring.load(f"{run.path}#column")
    assert alone.agents == ["column"]
    np.testing.assert_array_equal(probabilities_of(alone, "column"), probabilities_of(run.strategy(), "column"))


def test_a_method_that_needs_opponents_keeps_them():
    with sparring.start(env=Matching, method="jpsro", runtime="inline", quiet=True) as run:
        assert list(teams_of(run)) == ["row", "column"]


def test_a_run_keeps_the_teams_that_it_was_trained_in_but_is_exploited_in_the_true_ones():
    run = train(BRIEF, env=Rivals, teams="one")
    together = {"player": ["player1", "player2"]}
    assert teams_of(sparring.resume(run.path, stop={"steps": 2000}, quiet=True)) == together
    assert list(sparring.evaluate(run.path, trust=True)["lineups"][0]["returns"]) == ["player"]
    settings = {"stop": {"steps": 2000}, "runtime": "inline", "quiet": True, "trust": True}
    assert list(sparring.exploit(run.path, **settings)["gains"]) == ["player1", "player2"]
    assert list(sparring.exploit(run.path, teams="one", **settings)["gains"]) == ["player"]


def test_strategies_that_were_trained_in_other_teams_meet():
    apart, paired = train(BRIEF, env=Partnerships, teams="each"), train(BRIEF, env=Partnerships)
    for first, second, sides in ((paired, apart, 2), (apart, paired, 4)):
        result = sparring.evaluate(first, second, episodes=4)
        assert {len(lineup["teams"]) for lineup in result["lineups"]} == {sides}


LONG = {"rollout": {"envs": 2, "length": 250}, "out": "run"}


def test_training_goes_on_in_the_teams_that_it_shows_even_after_a_resume(capsys):
    train(LONG, env=Unlocked, stop={"steps": 500}, quiet=False)
    assert "'player' is untested" in capsys.readouterr().err
    run = sparring.resume("run", stop={"steps": 4000}, quiet=True)
    assert "are rivals" in "".join(capsys.readouterr())
    stored, earlier = sparring.open("run"), sparring.open("run/earlier-teams")
    assert teams_of(run) == teams_of(stored) == {"player1": ["player1"], "player2": ["player2"]}
    assert (stored.summary["steps"], stored.summary["best_by"]) == (4000, None)
    assert (teams_of(earlier), earlier.summary["steps"]) == ({"player": ["player1", "player2"]}, 3000)
    assert sparring.resume("run", stop={"steps": 4500}, quiet=True).summary["steps"] == 4500


def test_partners_that_training_shows_are_joined_with_their_weights():
    with sparring.start(LONG, env=UnlockedPartners, stop={"steps": 9000}, runtime="inline", quiet=True) as run:
        next(progress for progress in run if list(teams_of(run)) == ["team"])
        earlier = sparring.load("run/earlier-teams")
        for agent in ("row", "column"):
            np.testing.assert_array_equal(probabilities_of(run.strategy(), agent), probabilities_of(earlier, agent))


def test_a_strategy_can_show_the_rivals_that_random_play_cannot():
    result = sparring.evaluate(rock, env=Late, episodes=40)
    assert list(result["lineups"][0]["wins"]) == ["player1", "player2"]
    result = sparring.exploit(rock, env=Late, stop={"steps": 2000}, episodes=20, runtime="inline", quiet=True)
    assert list(result["gains"]) == ["player1", "player2"]


@pytest.mark.full
def test_exploit_measures_the_teams_that_its_training_shows():
    result = sparring.exploit(
        "random", env=Unlocked, rollout=LONG["rollout"], stop={"steps": 5000}, runtime="inline", quiet=True
    )
    assert list(result["gains"]) == ["player1", "player2"]
    assert "are rivals" in result["notes"][0]
