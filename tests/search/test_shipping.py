"""What a game ships with: values, modifiers, levels, a served search, hints, openings and the report's balance."""

import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import probes
import pyspiel
import pytest
import search_games as games
from harness import train

import sparring
from sparring.client import Client, drive
from sparring.experiment import levels
from sparring.policies.searcher import Searcher

GAME = "openspiel/tic_tac_toe"
EMPTY = np.repeat([1.0, 0, 0], 9)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = {"method": {"name": "self_play"}, "stop": {"steps": 200_000}, "model": {"hidden": [32]}}
    return train(settings, env=GAME, out=tmp_path_factory.mktemp("tic_tac_toe"))


def probabilities(name):
    return sparring.load(name).player("player_0", 0).probabilities(EMPTY)


class Paid(probes.Single):
    def play(self, action):
        return 30.0, True, False


@pytest.mark.parametrize(
    "learner",
    [
        {"name": "ppo", "normalize_values": True},
        {"name": "ppo", "share_encoder": True},
        {"name": "dqn", "normalize_values": True, "warmup": 0},
    ],
    ids=["critic", "head", "q"],
)
@pytest.mark.full_after(1)
def test_a_value_is_in_the_units_of_the_rewards_in_a_run_an_export_and_onnx(learner):
    trained = train(env=Paid, learner=learner, rollout={"envs": 8, "length": 8}, stop={"iterations": 6})
    sparring.export(trained, "paid.safetensors"), sparring.export(trained, "paid.onnx")
    value = trained.strategy().player().value(probes.ONE)
    assert value == pytest.approx(30, abs=0.5)
    assert sparring.load("paid.safetensors+temperature=3").player().value(probes.ONE) == pytest.approx(value)
    session = onnxruntime.InferenceSession("paid.onnx")
    inputs = {"observation": np.float32([probes.ONE]), "legal": np.ones((1, Paid.action_space.n), np.float32)}
    assert session.run(["value"], inputs)[0].item() == pytest.approx(value, abs=1e-3)


def test_a_critic_that_learned_from_other_rewards_is_not_kept():
    trained = train(env=Paid, learner={"curiosity": 1}, rollout={"envs": 8, "length": 8}, stop={"iterations": 1})
    with pytest.raises(sparring.ConfigError, match="has no value network"):
        trained.strategy().player().value(probes.ONE)


def test_a_strategy_without_a_value_says_so():
    with pytest.raises(sparring.ConfigError, match=r"has no value network.*\+search"):
        sparring.load("leduc").player("player_0").value(np.zeros(30))


def test_greedy_and_temperature(run, kuhn_run):
    plain = probabilities(run.path)
    assert probabilities(f"{run.path}+greedy").tolist() == np.eye(9)[plain.argmax()].tolist()
    np.testing.assert_allclose(
        probabilities(f"{run.path}@last#player_0+temperature=0.5"), plain**2 / (plain**2).sum(), 1e-4
    )
    assert sparring.exploit(f"{kuhn_run.path}+greedy")["gains"] == sparring.exploit(kuhn_run, greedy=True)["gains"]


def test_a_path_that_exists_as_typed_wins(run):
    sparring.export(run, "a+greedy")
    np.testing.assert_array_equal(probabilities("a+greedy"), probabilities(run.path))
    assert probabilities("a+greedy+greedy").max() == 1


@pytest.mark.parametrize(
    ("suffix", "message"),
    [
        ("+serch=5", r"\+serch is not a modifier. Did you mean 'search'"),
        ("+search", r"as in \+search=200"),
        ("+search=0", "'search' is .*0"),
        ("+level=11", "'level' is .*11"),
        ("+temperature=hot", "'temperature' is 'hot'"),
        ("+greedy+greedy", "twice"),
    ],
)
def test_a_wrong_modifier_is_named(suffix, message):
    with pytest.raises(sparring.ConfigError, match=message):
        sparring.load(f"leduc{suffix}")


def test_a_batch_of_players_acts_as_single_ones_do(kuhn_run):
    strategy, seen = kuhn_run.strategy(), np.eye(11)[0] + np.eye(11)[2]
    singly = [strategy.player("player_0", seed).act(seen) for seed in range(60)]
    assert strategy.players("player_0", range(60)).act([seen] * 60) == singly
    with pytest.raises(sparring.ConfigError, match="`observations` has 1 entries, but should have one for each of 2"):
        strategy.players("player_0", 2).act([seen])


def test_levels_rise_evenly_and_are_calibrated_once(run, monkeypatch):
    shutil.copytree(run.path, "run")
    result = sparring.evaluate(*(f"run+level={level}" for level in (1, 4, 7, 10)), episodes=600)
    elo = {row["name"]: row["elo"] for row in result["tournament"]["ratings"]}
    steps = np.diff([elo[f"run+level={level}"] for level in (1, 4, 7, 10)])
    assert 0 < steps.max() < 2 * steps.min()
    monkeypatch.setattr(levels, "calibrate", None)
    sparring.export("run", "shipped.safetensors")
    np.testing.assert_array_equal(probabilities("shipped.safetensors+level=4"), probabilities("run+level=4"))
    np.testing.assert_array_equal(probabilities("run+level=10"), probabilities("run"))


def test_a_search_is_exported_watched_and_evaluated_against(run):
    sparring.export(f"{run.path}+search=2000", "searching.safetensors")
    assert sparring.watch("searching.safetensors")["episodes"][0]["returns"] == {"player_0": 0, "player_1": 0}
    with pytest.raises(sparring.ConfigError, match="ONNX cannot hold a search"):
        sparring.export("searching.safetensors", "searching.onnx")
    evaluation = {"against": ["random+search=100"], "episodes": 40}
    trained = train(env=GAME, eval=evaluation, score={"metric": "return"}, stop={"iterations": 1})
    assert trained.summary["score"] < -0.5
    assert sparring.resume(trained.path, stop={"iterations": 2}, quiet=True).summary["score"] < -0.5


def test_an_evaluation_searches_only_in_the_episodes_that_it_counts(monkeypatch):
    searched, decide = [], Searcher.decide

    def counting(searcher, roots, *rest):
        searched.append(len(roots.legal))
        return decide(searcher, roots, *rest)

    monkeypatch.setattr(Searcher, "decide", counting)
    (played,) = sparring.evaluate("random+search=2", env={"name": games.Race, "goal": 30}, episodes=16)["lineups"]
    assert sum(searched) == 16 * played["length"]["mean"]


def test_a_served_search_replays_the_history():
    state = games.after(pyspiel.load_game("tic_tac_toe").new_initial_state(), 0, 3, 1, 4)
    seen = {"player_0": state.observation_tensor(0)}
    with sparring.serve("random+search=300", env=GAME, port=0) as server, Client(server.url) as client:
        with client.start() as episode:
            for history, message in ((None, "is needed"), ([0, 0], "action 0 at index 1"), ([0, 3], "does not lead")):
                with pytest.raises(sparring.Error, match=f"history: .*{message}"):
                    episode.act(seen, history=history)
            assert episode.act(seen, history=state.history()) == {"player_0": 2}
        assert drive(GAME, server.url, episodes=1, seed=0) == [{"player_0": 0, "player_1": 0}]


@pytest.mark.parametrize(
    ("strategy", "settings", "pattern"),
    [
        ("random", {"env": games.Race}, r"Hint: 0\n +0  value \+1.00\n +1  value"),
        ("leduc", {}, r"value .* of the time"),
    ],
)
def test_play_gives_a_hint_and_the_value_of_each_move(strategy, settings, pattern, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("?\nq\n"))
    sparring.play(strategy, seat="player_0", seed=0, **settings)
    assert re.search(pattern, capsys.readouterr().out)


def test_every_line_up_gets_the_same_random_openings(run):
    name = f"{run.path}+greedy"
    assert sparring.evaluate(name, episodes=20)["lineups"][0]["distinct_games"] == 1
    first, second = sparring.evaluate(name, name, episodes=300, openings=2)["lineups"]
    assert first["distinct_games"] > 60
    assert (first["returns"], first["length"]) == (second["returns"], second["length"])


def test_the_report_shows_the_balance_of_the_game():
    trained = train(env={"name": games.Race, "goal": 4}, method="cfr", stop={"iterations": 200})
    balance = trained._population().history.balance
    assert balance["results"]["first"]["mean"] > 0.99
    assert (balance["results"]["draw"]["mean"], round(balance["length"]["mean"])) == (0, 3)
    assert balance["openings"][0][0][0] == 0
    assert json.dumps(balance)
    assert "commonest openings" in Path(trained.path, "report.html").read_text()
