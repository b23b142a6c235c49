"""Masks and privileged state, in the forms in which other libraries' games give them."""

import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from harness import rollout_spec_of, seated, train

import sparring
from sparring.client import Client, drive
from sparring.envs.catalog import open_env
from sparring.envs.contract import Spaces
from sparring.envs.external.description import Description
from sparring.envs.external.messages import Report, RequestError
from sparring.envs.external.reader import Reader
from sparring.envs.masks import find_mask

UNIT, FLAGS = spaces.Box(-9, 9, (1,)), spaces.MultiBinary(3)
RELEASED = Path(__file__).parents[1] / "formats" / "1" / "peek"


def only(action):
    return np.arange(3) == action


class Clock(gymnasium.Env):
    """The one legal action is the time, modulo 3. Subclasses say so in different ways."""

    observation_space, action_space = UNIT, spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.time = 0
        return self.show()

    def step(self, action):
        assert action == self.time % 3, "an illegal action was played"
        self.time += 1
        observation, info = self.show()
        return observation, 1.0, False, self.time == 4, info

    def show(self):
        return np.float32([self.time]), {}


class Method(Clock):
    def action_masks(self):
        return only(self.time % 3).tolist()


def in_observation(content, key, declared=True):
    class Game(Clock):
        observation_space = spaces.Dict({content: UNIT, key: FLAGS}) if declared else UNIT

        def show(self):
            return {content: [self.time], key: only(self.time % 3)}, {}

    return Game


def in_info(key, form=only):
    class Game(Clock):
        def show(self):
            return [self.time], {key: form(self.time % 3)}

    return Game


class StableBaselinesVector:
    """The shape of Stable-Baselines3's SubprocVecEnv, with two copies."""

    num_envs, observation_space, action_space = 2, UNIT, Clock.action_space

    def __init__(self, game=Method):
        self._games, self.reset_infos = [game(), game()], [{}, {}]

    def has_attr(self, name):
        return hasattr(self._games[0], name)

    def env_method(self, name, indices):
        return [getattr(self._games[index], name)() for index in indices]

    def reset(self):
        observations, self.reset_infos = map(list, zip(*(game.reset() for game in self._games), strict=True))
        return np.array(observations)

    def step(self, actions):
        rows = []
        for index, game in enumerate(self._games):
            observation, reward, _, done, info = game.step(actions[index])
            if done:
                info |= {"TimeLimit.truncated": True, "terminal_observation": observation}
                observation, self.reset_infos[index] = game.reset()
            rows.append((observation, reward, done, info))
        *arrays, infos = zip(*rows, strict=True)
        return *map(np.array, arrays), list(infos)


def vector(kind, game, mode):
    return lambda: kind([game, game], autoreset_mode=mode)


SINGLE = {
    "method": (Method, "action_masks()"),
    "wrapped": (lambda: gymnasium.wrappers.TimeLimit(Method(), 9), "action_masks()"),
    "rllib": (in_observation("observations", "action_mask"), "observation['action_mask']"),
    "rllib parametric": (in_observation("cart", "valid_avail_actions_mask"), "observation['valid_avail_actions_mask']"),
    "avail_actions": (in_observation("obs", "avail_actions"), "observation['avail_actions']"),
    "tianshou": (in_observation("obs", "mask"), "observation['mask']"),
    "tianshou undeclared": (in_observation("obs", "mask", declared=False), "observation['mask']"),
    "pettingzoo undeclared": (in_observation("observation", "action_mask", False), "observation['action_mask']"),
    "info": (in_info("action_masks"), "info['action_masks']"),
    "legal moves": (in_info("legal_moves", lambda action: [action]), "info['legal_moves']"),
    "stable-baselines3": (StableBaselinesVector, "action_masks()"),
    "stable-baselines3 info": (lambda: StableBaselinesVector(in_info("action_mask")), "info['action_mask']"),
    **{
        f"{kind.__name__} {mode}": (vector(kind, Method, mode), "action_masks()")
        for kind in (SyncVectorEnv, AsyncVectorEnv)
        for mode in ("NextStep", "SameStep", "Disabled")
    },
}


def frames_of(env, **shape):
    return seated(rollout_spec_of(env, **{"envs": 2, "length": 12, **shape})).collect({})[0].frames


@pytest.mark.parametrize(("env", "place"), SINGLE.values(), ids=SINGLE)
def test_one_agents_mask_is_honoured_wherever_it_comes_from(env, place):
    frames = frames_of(env)
    assert not frames.aborted.any()
    assert frames.truncated.sum() >= 4
    assert (frames.mask[0][frames.acting].sum(axis=-1) == 1).all()
    assert open_env(env, {}).source.notes == [f"Action masks come from {place}."]


class Pair:
    """Two agents, for whom the legal action is their number plus the time, modulo 3."""

    observation_space, action_space = UNIT, spaces.Discrete(3)
    agents = (0, 1)

    def reset(self, seed=None):
        self.time = 0
        return {0: [0], 1: [0]}, self.infos()

    def step(self, actions):
        assert all(self.legal(agent)[action] for agent, action in actions.items()), "an illegal action was played"
        self.time += 1
        return {0: [0], 1: [0]}, {0: 0, 1: 0}, {"__all__": self.time == 4}, {}, self.infos()

    def legal(self, agent):
        return only((agent + self.time) % 3)

    def infos(self):
        return {}


class TuplePair(Pair):
    observation_space, action_space = spaces.Tuple([UNIT] * 2), spaces.Tuple([spaces.Discrete(3)] * 2)

    def reset(self, seed=None):
        return ([0], [0]), super().reset()[1]

    def step(self, actions):
        return ([0], [0]), [0, 0], super().step(dict(enumerate(actions)))[2]["__all__"], False, self.infos()


@pytest.mark.parametrize("base", [Pair, TuplePair])
@pytest.mark.parametrize(
    "methods",
    [
        {"action_masks": Pair.legal},
        {"action_masks": lambda self: {0: self.legal(0), 1: self.legal(1)}},
        {"action_masks": lambda self: np.stack([self.legal(0), self.legal(1)])},
        {"action_masks": lambda self: np.concatenate([self.legal(0), self.legal(1)])},
        {"infos": lambda self: {"avail_actions": {0: self.legal(0), 1: self.legal(1)}}},
    ],
    ids=["by agent", "dict", "rows", "joined", "shared info"],
)
def test_several_agents_masks_are_honoured_in_each_layout(base, methods):
    frames = frames_of(type("Game", (base,), methods))
    assert (frames.ended.sum(), frames.aborted.sum()) == (6, 0)
    assert (frames.mask[0][frames.acting].sum(axis=-1) == 1).all()


@pytest.mark.parametrize(
    ("observation", "info"),
    [
        ({"entities": [1, 2, 3], "mask": [1, 0, 0]}, {}),
        ({"obs": [0], "mask": [1, 0]}, {}),
        ({"obs": [0], "mask": [0.5, 0, 1]}, {}),
        ({"cart": [0], "avail_actions": np.eye(3)}, {}),
        ([0], {"legal_moves": 2}),
        ([0], {"legal_moves": ["e2e4"]}),
        ([0], {"legal_moves": []}),
        ([0], {"mask": [1, 0, 0]}),
    ],
    ids=str,
)
def test_what_only_has_a_masks_name_is_no_mask(observation, info):
    assert find_mask(Spaces(UNIT, spaces.Discrete(3)).actions, observation, info) is None


def test_action_mask_comes_before_the_method_and_the_method_before_other_keys():
    class Named(in_observation("obs", "action_mask")):
        def action_masks(self):
            raise AssertionError("it should not be asked")

    class Padded(Method):
        observation_space = spaces.Dict(obs=UNIT, mask=FLAGS)

        def show(self):
            return {"obs": [0], "mask": [1, 1, 0]}, {}

    for frames in map(frames_of, (Named, Padded)):
        assert (frames.ended.sum(), frames.aborted.sum()) == (6, 0)
        assert (frames.mask[0][frames.acting].sum(axis=-1) == 1).all()
    with sparring.serve("random", env=Padded, port=0) as server:
        assert drive(Padded, server.url, episodes=2) == [{"agent": 4}] * 2


@pytest.mark.parametrize("key", ["action_mask", "mask"])
@pytest.mark.parametrize(("given", "expected"), [(None, 0), ([0, 0, 1], 2)])
@pytest.mark.full_after(1)
def test_python_and_http_have_one_order_of_masks(key, given, expected):
    strategy = train(env=in_observation("obs", key), stop={"steps": 1}).strategy()
    observation = {"obs": [0], key: [1, 0, 0]}
    assert strategy.player().act(observation, given) == expected
    with sparring.serve(strategy, port=0) as server, Client(server.url) as client, client.start() as episode:
        assert episode.act({"agent": observation}, given and {"agent": given}) == {"agent": expected}


def test_a_final_mask_that_allows_nothing_does_not_end_the_bootstrap():
    class Stops(Method):
        def action_masks(self):
            return only(self.time % 3) & (self.time < 4)

    frames = frames_of(Stops)
    assert frames.final_mask[0][frames.truncated].all(axis=-1).tolist() == [True] * 6


PEEK = f"{Path(__file__).parent}/peek.py:Peek"
WHOLE = {"obs": [1], "state": [1, -1]}


def test_marllibs_state_is_the_global_state_and_no_actor_sees_it():
    rollout_spec = rollout_spec_of(PEEK, with_state=True)
    frames = seated(rollout_spec).collect({})[0].frames
    assert frames.observation[0].shape[-1] == 1
    np.testing.assert_array_equal(frames.state[1:, :, 0], frames.observation[0][1:, :, 0, 0])
    assert set(frames.state[1:, :, 1].flat) == {-1, 1}
    assert "kept from the actors" in rollout_spec.source.notes[0]


def test_a_state_key_stays_where_the_game_is_not_in_marllibs_layout_or_the_user_says_so():
    class Alone(Clock):
        observation_space = spaces.Dict(obs=UNIT, state=UNIT)

    for env, options, size in ((Alone, {}, 2), (PEEK, {"actors_see_state": True}, 3)):
        spec = open_env(env, options).source.spec
        assert (spec.groups[0].spaces.observations.size, spec.state_size) == (size, 0)


def test_players_take_the_whole_observation_and_ignore_its_state():
    run = train(env=PEEK, learner="mappo", stop={"iterations": 1})
    player = run.strategy().player("agent_0")
    np.testing.assert_array_equal(player.probabilities(WHOLE), player.probabilities({"obs": [1], "state": [-1, 1]}))
    with sparring.serve(run, port=0) as server:
        assert len(drive(PEEK, server.url, episodes=2)) == 2
    assert sparring.resume(run.path, stop={"iterations": 2}, quiet=True).summary["iterations"] == 2


def test_a_released_run_keeps_the_state_that_its_actors_were_trained_on():
    shutil.copytree(RELEASED, "run")
    for _ in range(2):
        returns = sparring.evaluate("run", env=PEEK, episodes=200)["lineups"][0]["agent_returns"]
        assert returns["agent_0"]["mean"] > 0.8
        steps = sparring.open("run").summary["steps"]
        run = sparring.resume("run", env=PEEK, stop={"steps": steps + 1}, quiet=True)
        assert run.summary["steps"] > steps
    with sparring.serve("run", port=0) as server:
        assert np.mean([episode["agent_0"] for episode in drive(PEEK, server.url, episodes=20, seed=0)]) > 0.7


def test_a_client_that_sends_marllibs_layout_gives_the_run_its_global_state():
    whole = open_env(PEEK, {"actors_see_state": True}).source.spec
    spec = open_env("external", {"agents": Description.of(whole).model_dump()["agents"]}).source.spec
    timestep = Reader(spec).read(Report(step=0, observations={"agent_0": WHOLE}))
    assert (list(timestep.observations["agent_0"]), timestep.state) == (["obs"], [1, -1])
    for faulty in ({"obs": [1]}, {"obs": [1], "state": [1]}, {"obs": [1], "state": [1, 1e30]}):
        with pytest.raises(RequestError, match="'state'"):
            Reader(spec).read(Report(step=0, observations={"agent_0": faulty}))
