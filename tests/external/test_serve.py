"""Serving a strategy, and the protocol's guards, which a training run shares."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import probes
import pytest
from gymnasium import spaces
from harness import PATIENCE, launch, train
from hypothesis import given, settings
from hypothesis import strategies as st
from outside import send

import sparring
from sparring import client
from sparring.envs.contract import EnvSpec, Spaces
from sparring.envs.external import messages
from sparring.envs.external.description import Description

OBSERVATION = {"image": np.zeros((6, 6, 3), int).tolist(), "near": [0] * 6, "kind": 1, "action_mask": [0, 1, 1]}
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.integers(0, 2) | st.text(st.characters(), max_size=3),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from([*OBSERVATION, "type", "x"]), inner),
)


@pytest.fixture(scope="module")
def rich():
    with sparring.serve("random", env=probes.Rich, port=0) as server:
        yield server.url, sparring.load("random", env=probes.Rich).agents[0]


def started(url, **start):
    return f"/v1/episodes/{send(url, '/v1/episodes', start)[1]['episode']}"


def test_it_keeps_each_episodes_memory_and_a_retry_does_not_advance_it():
    run = train(env="gymnasium/Pendulum-v1", model="gru", rollout={"envs": 2, "length": 8}, stop={"iterations": 1})
    observations = np.random.default_rng(0).normal(size=(4, 2, 3))
    players = [run.strategy().player(seed=seed) for seed in (1, 2)]
    with sparring.serve(run, port=0) as server:
        episodes = [started(server.url, seed=seed) for seed in (1, 2)]
        for step, pair in enumerate(observations):
            for path, player, observation in zip(episodes, players, pair, strict=True):
                report = {"step": step, "observations": {"agent": observation.tolist()}}
                answers = [send(server.url, f"{path}/act", report) for _ in range(2)]
                assert answers == [(200, {"actions": {"agent": player.act(observation).tolist()}})] * 2


def test_an_episode_keeps_its_drawn_member():
    method = {"name": "fsp", "initial": [probes.always_0, probes.always_1], "response": {"steps": 8}}
    run = train(env=probes.BiasedRps, method=method, rollout={"envs": 2, "length": 2}, stop={"iterations": 1})
    with sparring.serve(run.strategy(), port=0) as server, client.Client(server.url) as connection:
        episodes = [connection.start(seed=seed, greedy=True) for seed in range(20)]
        played = np.array([[episode.act({"red": probes.ONE})["red"] for episode in episodes] for _ in range(3)])
    assert (played == played[0]).all()
    assert {0, 1} <= {*played[0]}


def test_a_strategy_that_fails_stops_its_client():
    def broken(observation, legal):
        raise KeyError("plan")

    with sparring.serve(broken, env=probes.Noise, port=0) as server, pytest.raises(sparring.Error, match="KeyError"):
        client.drive(probes.Noise, server.url, episodes=1)


@pytest.mark.parametrize("game", ["openspiel/leduc_poker", probes.Dying, probes.Rich, "mpe/simple_speaker_listener"])
@pytest.mark.full_after(2)
def test_drive_plays_any_environment(game):
    with sparring.serve("random", env=game, port=0) as server:
        returns = client.drive(game, server.url, episodes=3, seed=0)
        assert returns == client.drive(game, server.url, episodes=3, seed=0)
    assert len(returns) == 3


def test_a_multi_discrete_space_with_several_axes_is_served():
    class Board(probes.Single):
        observation_space = action_space = spaces.MultiDiscrete([[2, 3], [4, 5]])

        def observe(self):
            return np.array([[1, 2], [3, 4]])

        def play(self, action):
            return float((action == self.observe()).all()), True, False

    with sparring.serve(lambda observation, legal: observation, env=Board, port=0) as server:
        assert client.drive(Board, server.url, episodes=1) == [{"agent": 1}]


def test_drive_takes_an_environment_object_and_leaves_it_open():
    env, closed = probes.Noise(), []
    env.close = lambda: closed.append(True)
    with sparring.serve(probes.always_1, env=probes.Noise, port=0) as server:
        assert client.drive(env, server.url, episodes=2) == [{"agent": 5}] * 2
    assert not closed


@pytest.mark.parametrize(
    ("change", "status", "field"),
    [
        ({"near": [0] * 5}, 422, "observations.{}"),
        ({"near": [float("nan")] * 6}, 422, "observations.{}"),
        ({"near": [1e39] * 6}, 422, "observations.{}"),
        ({"image": [256] * 108}, 422, "observations.{}"),
        ({"image": np.zeros((3, 6, 6), int).tolist()}, 422, "observations.{}"),
        ({"kind": 3}, 422, "observations.{}"),
        ({"action_mask": [0, 0, 0]}, 422, "observations.{}"),
        ({"observations": {"nobody": OBSERVATION}}, 422, "observations.nobody"),
        ({"observations": {}}, 422, "observations"),
        ({"rewards": {"someone": float("nan")}}, 422, "rewards.someone"),
        ({"reward": {}}, 422, "reward"),
        ({"step": 1}, 409, "step"),
    ],
)
def test_a_fault_is_refused_by_its_field_and_the_episode_goes_on(rich, change, status, field):
    url, agent = rich
    path, good = f"{started(url)}/act", {"step": 0, "observations": {agent: OBSERVATION}}
    bad = good | ({"observations": {agent: OBSERVATION | change}} if change.keys() <= OBSERVATION.keys() else change)
    actual, problem = send(url, path, bad)
    assert (actual, problem["field"]) == (status, field.format(agent))
    assert send(url, path, good)[1]["actions"][agent] in (1, 2)


@pytest.mark.parametrize("spelling", [None, "NaN"])
def test_a_nan_that_a_writer_has_spelled_otherwise_is_named(rich, spelling):
    url, agent = rich
    report = {"step": 0, "observations": {agent: OBSERVATION | {"near": [0, 0, spelling, 0, 0, 0]}}}
    assert f"holds {json.dumps(spelling)}, which is no number" in send(url, f"{started(url)}/act", report)[1]["error"]


def test_null_is_a_field_left_out_and_a_number_will_do_for_a_name(rich):
    url, agent = rich
    assert (path := started(url, episode=7, game=None, greedy=None)) == "/v1/episodes/7"
    unset = dict.fromkeys(["masks", "state", "rewards", "terminated", "truncated", "timed_out", "info"])
    assert send(url, f"{path}/act", {"step": 0, "observations": {agent: OBSERVATION}, **unset})[0] == 200
    assert send(url, f"{path}/end", {"step": 1, "observations": None, **unset})[0] == 200


def test_a_new_report_with_the_old_step_is_no_retry(rich):
    url, agent = rich
    path, first = f"{started(url)}/act", {"step": 0, "observations": {agent: OBSERVATION}}
    answer = send(url, path, first)
    status, problem = send(url, path, {"step": 0, "observations": {agent: OBSERVATION | {"kind": 0}}})
    assert (status, problem["field"]) == (409, "step")
    assert send(url, path, first) == answer


def test_a_game_may_list_an_observations_keys_in_any_order(rich):
    url, agent = rich
    game = send(url, "/v1", method="GET")[1]["game"]
    observation = game["agents"][agent]["observation"]
    observation["spaces"] = dict(reversed(observation["spaces"].items()))
    assert send(url, "/v1/episodes", {"game": game})[0] == 200
    observation["spaces"]["kind"]["n"] += 1
    assert send(url, "/v1/episodes", {"game": game})[0] == 409


@settings(max_examples=150)
@given(st.data())
def test_no_value_in_any_field_gives_a_server_error(rich, data):
    url, agent = rich
    path, part = started(url), data.draw(st.sampled_from([*OBSERVATION, None]))
    observation = OBSERVATION | {part: data.draw(JSON)} if part else data.draw(JSON)
    fields = data.draw(
        st.dictionaries(
            st.sampled_from(["masks", "rewards", "info"]), JSON.map(lambda value: {agent: value}), max_size=1
        )
    )
    for route in ("act", "end"):
        assert send(url, f"{path}/{route}", {"step": 0, "observations": {agent: observation}, **fields})[0] < 500


def test_requests_from_its_openapi_description_never_give_a_server_error(rich):
    url, _ = rich
    started(url, episode="first")
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/v1/openapi.json", "--url", url]
    command += ["--checks=not_a_server_error", "--max-examples=15", "--seed=0", "--phases=examples,fuzzing"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stdout
    assert "Tested: 5" in result.stdout


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"\xff\xfe{", 400),
        (b"[" * 100_000, 400),
        (b"[]", 422),
        (b'{"\\ud800": 1}', 422),
        (b" " * (2**24 + 1), 413),
    ],
    ids=range(6),
)
def test_a_body_that_is_not_a_message_is_refused(rich, body, status):
    assert send(rich[0], "/v1/episodes", body)[0] == status


def test_another_game_or_version_is_refused(rich):
    with pytest.raises(client.Refused, match=r"game\.agents: lacks"):
        client.drive("gymnasium/CartPole-v1", rich[0], episodes=1)
    for path in ("/v2/episodes", "/v1/episodes/"):
        assert "speaks version 1" in send(rich[0], path)[1]["error"]


def test_open_episodes_are_limited_and_silent_ones_make_room(monkeypatch):
    monkeypatch.setattr(messages, "MAX_OPEN_EPISODES", 2)
    with sparring.serve("random", env=probes.Noise, port=0, timeout=1) as server:
        began, (first, _) = time.monotonic(), (started(server.url) for _ in range(2))
        assert send(server.url, "/v1/episodes")[0] == 429 or time.monotonic() - began > 1
        with client.Client(server.url) as connection:
            connection.start()
        assert time.monotonic() - began > 1
        assert "silent for 1 s" in send(server.url, f"{first}/end", {"step": 0})[1]["error"]
        assert send(server.url, "/v1/episodes", {"episode": first.rpartition("/")[2]})[0] == 410


def test_a_token_is_needed_beyond_loopback_and_for_web_pages(rich, monkeypatch):
    monkeypatch.delenv("SPARRING_TOKEN", raising=False)
    with pytest.raises(sparring.ConfigError, match="needs a token"):
        sparring.serve("random", env=probes.Noise, host="0.0.0.0", port=0)
    assert send(rich[0], "/v1/episodes", Origin="http://127.0.0.1")[0] == 403
    with sparring.serve("random", env=probes.Noise, port=0, token="sesame") as server:
        assert {send(server.url, "/v1", method="GET", Authorization=bad)[0] for bad in ("", "Bearer sesam")} == {401}
        assert client.drive(probes.Noise, server.url, episodes=1, token="sesame")


def test_a_token_may_hold_any_letters_and_a_files_line_ending(monkeypatch):
    monkeypatch.setenv("SPARRING_TOKEN", "sésame, откройся\r\n")
    with sparring.serve("random", env=probes.Noise, port=0) as server:
        assert client.drive(probes.Noise, server.url, episodes=1)
        assert send(server.url, "/v1", method="GET")[0] == 401


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-np.inf, np.array([[1.5, np.inf]]), dtype=np.float64),
        spaces.Box(0, 255, (2, 2), np.uint8),
        spaces.Box(0, 1, ()),
        spaces.Dict([("z", spaces.Discrete(3, start=-1)), ("a", spaces.Tuple([spaces.MultiBinary([2, 2])]))]),
        spaces.MultiDiscrete([2, 3], start=[1, 0]),
    ],
    ids=str,
)
def test_a_space_comes_through_json_whole(space):
    text = messages.to_json(Description.of(EnvSpec({"a": Spaces(space, space)})).model_dump())
    parsed = Description.model_validate(json.loads(text, parse_constant=pytest.fail)).spec().spaces["a"]
    assert (parsed.observation, parsed) == (space, Spaces(space, space))


def test_the_command_prints_its_address_and_ends_on_ctrl_c(kuhn_run):
    server = launch("serve", kuhn_run.path, "--port", "0")
    try:
        assert client.drive("openspiel/kuhn_poker", server.stdout.readline().strip(), episodes=1)
        server.send_signal(signal.SIGINT)
        assert server.wait(PATIENCE) == 130
    finally:
        server.kill()


def test_a_misspelt_option_is_named():
    with pytest.raises(sparring.ConfigError, match=r"unknown key 'prot'.*port"):
        sparring.serve("leduc", prot=0)
