import contextlib
import itertools
from pathlib import Path

import apis
import gymnasium
import numpy as np
import probes
import pytest
from harness import EXAMPLES, rollout_spec_of, seated, train, values_of

import sparring
from sparring.references import Reference


@pytest.mark.parametrize(
    ("env", "teams"),
    [
        ("gymnasium/CartPole-v1", {"agent": ["agent"]}),
        ("gymnasium/Pendulum", {"agent": ["agent"]}),
        ("gymnasium/Blackjack-v1", {"agent": ["agent"]}),
        ("pettingzoo/classic/rps", {"player_0": ["player_0"], "player_1": ["player_1"]}),
        ("pettingzoo/mpe/simple_speaker_listener", {"team": ["speaker_0", "listener_0"]}),
        (
            {"name": "pettingzoo/mpe/simple_adversary", "continuous_actions": True},
            {"adversary": ["adversary_0"], "agent": ["agent_0", "agent_1"]},
        ),
        ("openspiel/tiny_hanabi", {"player": ["player_0", "player_1"]}),
    ],
)
def test_an_environment_trains_by_name_with_its_declared_teams(env, teams):
    run = train(env=env, rollout={"envs": 2, "length": 16}, stop={"iterations": 2})
    assert {name: team["agents"] for name, team in run.config["teams"].items()} == teams
    assert run.summary["steps"] == 64
    assert len(values_of(run, "value_loss")) >= len(teams)


def test_an_environment_that_only_the_script_registered_reaches_the_workers():
    gymnasium.register("OnlyHere-v0", lambda: gymnasium.make("CartPole-v1").unwrapped, max_episode_steps=3)
    run = train(env="gymnasium/OnlyHere-v0", runtime="process", stop={"iterations": 1})
    assert run.summary["returns"] == {"agent": 3}


def test_numbers_in_info_become_metrics():
    class Scoring(probes.Endless):
        def step(self, action):
            *rest, _ = super().step(action)
            return *rest, {"goals": self.time, "won": True, "note": "text", "entropy": 42}

    run = train(env={"name": Scoring, "limit": 4}, score={"metric": "goals"}, stop={"iterations": 1})
    assert (values_of(run, "goals"), values_of(run, "won"), run.summary["score"]) == ([4], [1], 4)
    assert values_of(run, "entropy")[0] < 1 < values_of(run, "info_entropy")[0]


class Port(probes.Counting):
    """Only one copy at a time may have each index."""

    length = 2

    def __init__(self, index, fails_at=None):
        self.port, self.countdown = Path(f"port-{index}"), itertools.count(-(fails_at or 10**9))
        self.port.touch(exist_ok=False)
        Path(f"used-{index}").touch()

    def pay(self, actions):
        assert next(self.countdown), "the simulator crashed"
        return super().pay(actions)

    def close(self):
        self.port.unlink()


@pytest.mark.parametrize("runtime", ["inline", {"name": "process", "workers": 2}], ids=["inline", "process"])
@pytest.mark.parametrize("fails_at", [None, 100])
@pytest.mark.full_after(2)
def test_each_open_copy_has_a_unique_index_and_is_closed_whatever_ends_the_run(runtime, fails_at):
    settings = {
        "method": {"name": "psro", "response": 300, "games": 5},
        "rollout": {"envs": 3, "failures": 0},
        "stop": {"iterations": 1},
    }
    with pytest.raises(sparring.EnvError, match="the simulator crashed") if fails_at else contextlib.nullcontext():
        train(settings, env={"name": Port, "fails_at": fails_at}, runtime=runtime)
    assert {f"used-{index}" for index in range(3 if fails_at else 9)} <= {path.name for path in Path().iterdir()}
    assert not list(Path().glob("port-*"))


def test_copies_that_were_made_are_closed_when_the_next_cannot_be():
    Path("port-2").touch()
    with pytest.raises(sparring.EnvError, match="FileExistsError"):
        train(env=Port)
    assert [path.name for path in Path().glob("port-*")] == ["port-2"]


def test_a_vector_environment_comes_in_whole_objects():
    def make():
        return gymnasium.make_vec("CartPole-v1", 3)

    run = train(env=make, eval={"episodes": 4}, stop={"iterations": 1})
    assert (run.config["rollout"]["envs"], run.summary["evaluation_episodes"]) == (15, 4)
    for settings, message in (({"rollout.envs": 4}, "3 copies at a time"), ({"env.time_limit": 5}, "resets its own")):
        with pytest.raises(sparring.ConfigError, match=message):
            train(settings, env=make)


def test_a_batched_environment_is_given_its_time_limit():
    env = {"name": f"{EXAMPLES}/batched.py:Meet", "time_limit": 2, "size": 10**6}
    assert values_of(train(env=env, stop={"iterations": 1}), "episode_length") == [2]
    del env["time_limit"]
    assert sparring.evaluate("random", env=env)["lineups"][0]["length"]["mean"] == 30


def test_a_tuple_action_of_one_agent_is_not_taken_for_several():
    class Compound(probes.Single):
        observation_space = action_space = gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(2)] * 2)

        def observe(self):
            return 0, 1

        def play(self, action):
            return sum(action), True, False

    assert rollout_spec_of(Compound).source.spec.agents == ("agent",)


def test_an_rllib_environment_of_the_old_kind_needs_no_list_of_agents():
    class Old:
        observation_space, action_space = probes.UNIT, gymnasium.spaces.Discrete(2)

        def __init__(self, env_config):
            self.pay = env_config["pay"]

        def reset(self):
            self.time = 0
            return {0: [0.0]}

        def step(self, actions):
            self.time += 1
            return {self.time % 2: [1.0]}, dict.fromkeys(actions, self.pay), {"__all__": self.time == 3}, {}

    run = train(env={"name": Old, "pay": 2}, stop={"iterations": 1})
    assert (list(run.config["teams"]), run.summary["returns"]) == (["0", "1"], {"0": 4, "1": 2})


@pytest.mark.parametrize("evaluation", [None, {"episodes": 5}])
def test_a_number_in_info_is_scored_for_the_team_that_reports_it(evaluation):
    class Reporting(probes.Counting):
        def step(self, actions):
            infos = {"red": {"win_rate": 1, "shots": {"wide": np.array(3)}}, "blue": {"win_rate": 0}}
            return *super().step(actions)[:4], infos

    for team, metric, score in (("red", "info_win_rate", 1), ("blue", "info_win_rate", 0), ("blue", "shots.wide", 3)):
        run = train(env=Reporting, eval=evaluation, score={"metric": metric, "team": team}, stop={"iterations": 1})
        assert run.summary["score"] == score


@pytest.mark.parametrize(
    ("default", "options", "expected"),
    [
        (None, {}, None),
        (None, {"size": 2}, {"size": 2}),
        (None, {"config": "maps/b.yaml"}, "maps/b.yaml"),
        ({"size": 1, "fog": True}, {"size": 2}, {"size": 2, "fog": True}),
        (range(3), {}, range(3)),
    ],
)
def test_a_config_parameter_is_filled_only_where_it_is_a_dict(default, options, expected):
    def make(config=default):
        assert config == expected
        return probes.Noise()

    assert sparring.check({"name": make, **options})["ok"]


def test_an_environment_whose_seed_is_a_getter_as_smacs_is():
    class Stubborn(apis.Smac):
        def seed(self):
            return 7

        def reset(self):
            self.core.reset(self.seed())

    plan = apis.Plan({"agent_0": apis.Smac.only}, {"agent_0": range(2)}, [["agent_0"]] * 2, cut=False)
    assert sparring.check(lambda: Stubborn(plan))["ok"]


@pytest.mark.parametrize(
    "ending", [({"__all__": True}, {"red": {"TimeLimit.truncated": True}}), ({"__all__": False}, True, {})], ids=str
)
def test_other_ways_of_saying_that_time_is_up(ending):
    class Brief:
        agents, observation_space = ("red",), gymnasium.spaces.Dict(red=probes.UNIT)
        action_space = gymnasium.spaces.Discrete(2)

        def reset(self):
            return {"red": [0]}

        def step(self, actions):
            return {"red": [1]}, {"red": actions["red"]}, *ending

    assert seated(rollout_spec_of(Brief)).collect({})[0].frames.truncated[2:].all()


@pytest.mark.full
def test_one_agent_with_a_mask_beside_its_spaces_is_recognised():
    class Undeclared(probes.Masked):
        observation_space = gymnasium.spaces.Dict(observation=probes.UNIT)

    class Paired(probes.Single):
        observation_space = action_space = gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(9)] * 2)

        def reset(self, seed=None):
            return (0, 0), {"action_mask": [1] + [0] * 16 + [1]}

        def step(self, action):
            assert action == (0, 8)
            return (0, 0), 1, True, False, {}

    assert [(report["api"], report["ok"]) for report in map(sparring.check, (Undeclared, Paired))] == [
        ("Gymnasium, compiled", True),
        ("Gymnasium", True),
    ]


def test_a_batched_info_of_the_wrong_shape_is_named():
    class Miscounting(Reference.of(f"{EXAMPLES}/batched.py:Meet").load()):
        def step(self, actions, frame):
            super().step(actions, frame)
            frame.info["goals"] = np.zeros((len(frame.ended), 3))

    assert "frame.info['goals'] should be an array" in sparring.check(Miscounting)["errors"][0]
