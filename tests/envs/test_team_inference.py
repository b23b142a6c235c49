"""Teams that nobody declared are inferred from the returns of play."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from team_games import Late, Matching, Partnerships, Rivals, Table, won

import sparring
from sparring.config.config import EnvSettings
from sparring.envs.team_inference import Guess
from sparring.experiment.resolved_env import ResolvedEnv


def game(agents, pay):
    return type("Game", (Table,), {"possible_agents": tuple(agents.split()), "pay": pay})


def opened(env, division=None, **patterns):
    return ResolvedEnv.open(EnvSettings.of({"name": env}), division, patterns).tested()


def teams_of(*arguments, **patterns):
    return {team.name: " ".join(team.agents) for team in opened(*arguments, **patterns).teams}


APART = {"p1": "p1", "p2": "p2"}
DILEMMA = {(0, 0): (3, 3), (0, 1): (0, 5), (1, 0): (5, 0), (1, 1): (1, 1)}


@pytest.mark.parametrize(
    ("env", "teams"),
    [
        (Rivals, {"player1": "player1", "player2": "player2"}),
        (game("p1 p2", lambda _, a, b: (float(a > b), float(a <= b))), APART),
        (game("p1 p2", lambda _, a, b: (max(won(a, b), 0), max(won(b, a), 0))), APART),
        (game("p1 p2", lambda self, a, b: np.array([won(a, b), won(b, a)]) - self.rng.random() / 10), APART),
        (game("p1 p2", lambda _, a, b: DILEMMA[int(a > 0), int(b > 0)]), APART),
        (game("p1 p2 p3", lambda _, *moves: np.array(moves) - np.mean(moves)), APART | {"p3": "p3"}),
        (game("p1 p2 p3", lambda _, a, b, c: (won(a, b), won(b, a), won(b, a))), {"p1": "p1", "team_0": "p2 p3"}),
        (Partnerships, {"team_0": "seat_0 seat_2", "team_1": "seat_1 seat_3"}),
        (Matching, {"team": "row column"}),
        (game("p1 p2", lambda _, a, b: (a == b, a == b)), {"p": "p1 p2"}),
        (game("p1 p2", lambda _, a, b: (a, b)), {"p": "p1 p2"}),
        (game("north south", lambda _, a, b: (a, b)), {"north": "north", "south": "south"}),
        (
            game("red_0 red_1 blue_0 blue_1", lambda _, a, b, c, d: (a - c, b - d, c - a, d - b)),
            {"red": "red_0 red_1", "blue": "blue_0 blue_1"},
        ),
    ],
)
def test_rivals_are_split_and_partners_are_joined_whatever_their_names(env, teams):
    assert teams_of(env) == teams


def test_check_says_what_play_has_shown():
    assert "rivals, since their returns vary and cancel" in " ".join(sparring.check(Rivals)["notes"])
    assert "vary and are equal" in " ".join(opened(Matching).notes())


@pytest.mark.parametrize(
    ("env", "teams"),
    [
        (Late, {"player": "player1 player2"}),
        (game("p1 p2", lambda *_: (1, -1)), {"p": "p1 p2"}),
        (game("north south", lambda *_: (1, 1)), {"north": "north", "south": "south"}),
    ],
)
@pytest.mark.full_after(1)
def test_constant_returns_leave_the_guess_and_call_it_untested(env, teams):
    assert teams_of(env) == teams
    assert "untested" in " ".join(opened(env).notes())


def test_rivals_are_found_in_a_game_that_never_ends(monkeypatch):
    class Endless(Rivals):
        def step(self, actions):
            observations, rewards, *_ = super().step(actions)
            return observations, rewards, {"__all__": False}, {"__all__": False}, {}

    monkeypatch.setattr("sparring.envs.team_inference.MAX_STEPS", 200)
    assert list(teams_of(Endless)) == ["player1", "player2"]


def test_declared_teams_stand():
    assert teams_of(Rivals, "one") == {"player": "player1 player2"}
    assert teams_of(Rivals, both=["player*"]) == {"both": "player1 player2"}
    assert teams_of(Matching, "each") == {"row": "row", "column": "column"}
    assert teams_of(Matching, row=None) == {"row": "row", "column": "column"}


@given(st.integers(0, 2**32), st.integers(2, 6), st.integers(10, 300), st.floats(0.02, 0.5))
def test_independent_returns_never_change_a_team(seed, count, episodes, rate):
    agents = [f"agent_{number}" for number in range(count)]
    rng = np.random.default_rng(seed)
    returns = (rng.random((episodes, count)) < rate) * rng.random((episodes, count))
    for teams in ({"agent": agents}, {agent: [agent] for agent in agents}):
        assert Guess(agents, teams, list(teams), list(teams)).corrected(returns).teams == teams
