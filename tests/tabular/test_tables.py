"""A table is a strategy like any other."""

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from harness import EXAMPLES, command, train
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import sparring
from sparring.ops.sorted_rows import find_rows, sort_distinct

KUHN = "openspiel/kuhn_poker"
JACK_FIRST = np.eye(11, dtype=np.float32)[[0, 2]].sum(axis=0)


class Repeat:
    """Shows a bit, and then nothing for two steps. The last move must be the sum of the bit and the second move.

    The opponent guesses the second move, so that has to be drawn at random and remembered.
    """

    num_players, num_actions = 2, 2

    def __init__(self):
        self.moves = []

    def current_player(self):
        return (-1, 0, 0, 0, 1)[len(self.moves)]

    def legal_actions(self):
        return [0, 1]

    def chance_outcomes(self):
        return [(0, 0.5), (1, 0.5)]

    def apply_action(self, action):
        self.moves.append(action)

    def is_terminal(self):
        return len(self.moves) == 5

    def returns(self):
        bit, _, second, last, guess = self.moves
        value = (last == bit ^ second) - (guess == second)
        return [value, -value]

    def observation(self, player):
        return [self.moves[0] + 1 if len(self.moves) == 1 else 0]


@pytest.fixture(scope="module")
def kuhn(tmp_path_factory):
    return train(env=KUHN, method="cfr", out=tmp_path_factory.mktemp("kuhn"))


@pytest.fixture(scope="module")
def repeat(tmp_path_factory):
    return train(env=Repeat, method="cfr", out=tmp_path_factory.mktemp("repeat"))


@given(
    arrays(np.float32, (12, 3), elements=st.sampled_from([0.0, -0.0, 1, 2, 255]) | st.floats(width=32, allow_nan=False))
)
def test_every_row_is_found_and_no_other(rows):
    table, index = sort_distinct(rows[:8])
    np.testing.assert_array_equal(table[index], rows[:8])
    expected = [next((k for k, known in enumerate(table) if (known == row).all()), -1) for row in rows]
    assert find_rows(table, rows).tolist() == expected


def test_an_unknown_observation_is_an_error(kuhn):
    with pytest.raises(sparring.EnvError, match="the table has no row for the observation"):
        kuhn.strategy().player("player_0").act(np.ones(11))


def test_a_player_keeps_its_place_where_observations_forget(repeat):
    assert repeat.summary["returns"]["player_0"] == pytest.approx(0.5, abs=1e-3)
    strategy, seconds = sparring.load(repeat.path), set()
    for seed in range(20):
        player, bit = strategy.player("player_0", seed=seed), seed % 2
        _, second, last = (player.act([seen]) for seen in (bit + 1, 0, 0))
        assert last == bit ^ second
        seconds.add(second)
    assert seconds == {0, 1}
    with pytest.raises(sparring.EnvError, match="make a new one for each"):
        player.act([0])
    (played,) = sparring.evaluate(repeat, env=Repeat, episodes=2000)["lineups"]
    assert played["returns"]["player_0"]["mean"] == pytest.approx(0.5, abs=0.05)


def test_it_is_exported_reported_and_served(kuhn):
    sparring.export(kuhn, "kuhn.safetensors")
    assert sparring.exploit("kuhn.safetensors")["nash_conv"] == kuhn.summary["nash_conv"]
    assert sparring.exploit("kuhn.safetensors", greedy=True)["nash_conv"] > 0.1
    assert "NashConv" in (kuhn.path / "report.html").read_text()
    with sparring.serve(kuhn, port=0) as server:
        assert sparring.client.drive(KUHN, server.url, episodes=5)


def test_it_joins_a_league_in_other_processes(kuhn):
    method = {"name": "league", "initial": [str(kuhn.path), "random"], "period": {"steps": 4096}}
    run = train(env=KUHN, method=method, stop={"iterations": 2}, runtime={"name": "process", "workers": 2})
    assert type(run.strategy("player_0:0").policies["player_0:0"]).__name__ == "TablePolicy"
    fixed = train(env=KUHN, teams={"player_1": {"learner": "none", "policy": kuhn}}, stop={"steps": 200_000})
    assert -0.12 < fixed.summary["returns"]["player_0"] < -1 / 18 + 1e-3


def run_onnx(path, **inputs):
    session = onnxruntime.InferenceSession(path)
    feeds = {
        name: np.array(value, np.int64 if name in ("agent", "member") else np.float32) for name, value in inputs.items()
    }
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))


def test_onnx_has_the_tables_probabilities_and_refuses_what_it_does_not_know():
    run = train(env=KUHN, method="psro", learner="exact", stop={"iterations": 8})
    (described,) = sparring.export(run, "kuhn.onnx", agent="player_0")["agents"]
    assert len(described["members"]) > 1
    for number, (_, member) in enumerate(run.strategy().mixture("player_0")):
        outputs = run_onnx("kuhn.onnx", observation=[JACK_FIRST], legal=[[1, 1]], member=[number])
        np.testing.assert_allclose(outputs["probabilities"][0], member.player("player_0").probabilities(JACK_FIRST))
    with pytest.raises(Exception, match="out of data bounds"):
        run_onnx("kuhn.onnx", observation=[np.ones(11)], legal=[[1, 1]], member=[number])


def test_onnx_keeps_its_place(repeat):
    assert list(sparring.export(repeat, "repeat.onnx", agent="player_0")["inputs"])[2:] == ["memory", "last_action"]
    bits, played = np.arange(40) % 2, []
    inputs = {"legal": np.ones((40, 2)), "memory": np.zeros((40, 1)), "last_action": np.zeros((40, 1))}
    for seen in (bits + 1, 0 * bits, 0 * bits):
        outputs = run_onnx("repeat.onnx", observation=seen[:, None], **inputs)
        inputs |= {"memory": outputs["next_memory"], "last_action": outputs["sampled_action"]}
        played.append(outputs["sampled_action"][:, 0].astype(int))
    np.testing.assert_array_equal(played[2], bits ^ played[1])


class Pair:
    """Wins if the two parts of its action are equal, and differ from the opponent's guess."""

    possible_agents = ("hider", "seeker")

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.MultiDiscrete([2, 2]) if agent == "hider" else spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        (first, second), self.agents = actions["hider"], []
        value = -1 if first != second else float(first != actions["seeker"])
        return dict.fromkeys(actions, 0), {"hider": value, "seeker": -value}, dict.fromkeys(actions, True), {}, {}


def test_the_parts_of_an_action_are_drawn_together():
    run = train(env=Pair, method="cfr")
    assert run.summary["nash_conv"] < 1e-3
    actions = [tuple(run.strategy().player("hider", seed=seed).act(0)) for seed in range(20)]
    assert set(actions) == {(0, 0), (1, 1)}
    np.testing.assert_allclose(run.strategy().player("hider").probabilities(0), 0.5, atol=1e-2)


@pytest.mark.full
def test_one_command_distils_it_into_a_network(kuhn):
    done = command("distill", kuhn.path, "net.safetensors", "--updates", 1000)
    assert done.returncode == 0, done.stderr
    assert sparring.load("net.safetensors").policies["player_0"].networks[0].model.mlp
    nash_conv = sparring.exploit("net.safetensors")["nash_conv"]
    assert nash_conv < 0.005
    assert f"{nash_conv:.6f}, exact" in done.stdout


def test_a_mixture_is_distilled_into_one_member(kuhn_run):
    result = sparring.distill(kuhn_run, "net.safetensors", updates=1000, quiet=True)
    assert result["nash_conv"] == pytest.approx(result["source_nash_conv"], abs=0.005)


@pytest.mark.full
def test_a_table_with_memory_is_distilled_into_a_network_with_memory():
    class Recall(Repeat):
        def returns(self):
            return [self.moves[3] == self.moves[0], 0]

    result = sparring.distill(train(env=Recall, method="cfr"), "net.safetensors", env=Recall, updates=300, quiet=True)
    assert (result["model"], result["nash_conv"] < 0.01) == ("gru", True)


@pytest.mark.parametrize(("learner", "steps"), [("ppo", 100_000), ("dqn", 50_000)])
@pytest.mark.full
def test_a_learner_that_plays_can_have_a_table(learner, steps):
    nim = f"{EXAMPLES}/nim.py"
    teams = {"second": {"learner": "none", "policy": f"{nim}:perfect"}}
    run = train(env=f"{nim}:Nim", model="table", learner=learner, teams=teams, stop={"steps": steps // 2})
    run = sparring.resume(run.path, stop={"steps": steps}, quiet=True, trust=True)
    player = sparring.load(f"{run.path}#first").player()
    assert [player.act({"observation": heap, "action_mask": [1, 1, 1]}, greedy=True) for heap in (10, 7, 3)] == [
        2,
        3,
        3,
    ]
    with pytest.raises(sparring.EnvError, match="no row for the observation"):
        player.act({"observation": 10, "action_mask": [0, 1, 1]})
    sparring.export(f"{run.path}#first", "nim.onnx")
    assert run_onnx("nim.onnx", observation=[[*np.eye(11)[10], 1, 1, 1]], legal=[[1, 1, 1]])["action"] == 1
