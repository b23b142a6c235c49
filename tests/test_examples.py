"""Each example runs by the command in its docstring, and learns."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from harness import EXAMPLES, command, train

import sparring


@pytest.fixture(autouse=True)
def _beside_the_examples():
    Path("examples").symlink_to(EXAMPLES)


def run_as_documented(name, *more):
    line = re.search(r"^ *sparring (train .*)", (EXAMPLES / f"{name}.py").read_text(), re.MULTILINE)[1]
    result = command(*shlex.split(line), *more, "out=run")
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr


def first_lineup(*names, **settings):
    return sparring.evaluate(*names, trust=True, **settings)["lineups"][0]


@pytest.mark.full
def test_psro_on_two_against_two_beats_its_first_member():
    run_as_documented("hill", "stop.iterations=1", "method.games=20")
    assert first_lineup("run", teams={"blue": "run@blue:0"})["wins"]["red"]["mean"] > 0.75


@pytest.mark.full
def test_nim_is_solved():
    run_as_documented("nim")
    assert first_lineup("run", teams={"second": "examples/nim.py:perfect"}, greedy=True)["wins"]["first"]["mean"] == 1


@pytest.mark.parametrize(
    ("name", "times"),
    [
        pytest.param("couriers", 1.2, marks=pytest.mark.full),
        pytest.param("encoder", 4, marks=pytest.mark.full),
        pytest.param("pointer", 3, marks=pytest.mark.full),
        ("batched", 1.5),
        pytest.param("tensors", 1.5, marks=pytest.mark.full),
    ],
)
def test_an_example_beats_random_play(name, times):
    run_as_documented(name)
    ours, random = (
        next(iter(lineup["returns"].values())) for lineup in sparring.evaluate("run", "random", trust=True)["lineups"]
    )
    assert ours["mean"] > times * random["mean"]


@pytest.mark.full
def test_a_trained_strategy_plays_in_the_users_own_loop():
    run_as_documented("own_loop")
    printed = subprocess.run(
        [sys.executable, "examples/own_loop.py", "run"], capture_output=True, text=True, check=True
    ).stdout
    scores = [float(score) for score in re.findall(r"red scores (\S+)", printed)]
    assert len(scores) == 5
    assert sum(scores) > 0


def test_a_learner_from_outside_the_package_learns_in_a_worker_and_resumes():
    run_as_documented("learner", "stop.steps=6000")
    assert sparring.resume("run", stop={"steps": 15_000}, runtime="inline", quiet=True).summary["score"] > 60


def test_a_method_from_outside_the_package_takes_turns_and_resumes():
    method = {"name": "examples/method.py:TakingTurns", "batches": 1}
    train(env="openspiel/kuhn_poker", method=method, stop={"iterations": 1}, out="run")
    sparring.resume("run", stop={"iterations": 3}, quiet=True)
    assert [snapshot["team"] for snapshot in sparring.list("run")["snapshots"]] == ["player_0", "player_1", "player_0"]
