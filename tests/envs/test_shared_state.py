"""Copies of an environment that share state are kept apart, or refused."""

import random
import threading
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from harness import train, weights_of

import sparring
from sparring.envs.adapters import separate
from sparring.envs.catalog import open_env

BOARD = {}
MODULE_RNG = np.random.default_rng()


class Echo(gymnasium.Env):
    """Five steps, each of which pays 1 for repeating the bit that was shown. Its state is in `self.state`."""

    observation_space = action_space = spaces.Discrete(2)

    def __init__(self):
        self.state = {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state.update(time=0, bit=self.draw())
        return self.state["bit"], {}

    def draw(self):
        return int(self.np_random.integers(2))

    def step(self, action):
        reward = float(action == self.state["bit"])
        self.state.update(time=self.state["time"] + 1, bit=self.draw())
        return self.state["bit"], reward, self.state["time"] >= 5, False, {"seen": 1}


class InClass(Echo):
    state: ClassVar = {}

    def __init__(self):
        pass


class InModule(Echo):
    def __init__(self):
        self.state = BOARD


class UnseededInClass(InClass):
    def draw(self):
        return random.SystemRandom().randrange(2)


class InFile(Echo):
    def reset(self, **arguments):
        bit, info = super().reset(**arguments)
        Path("bit").write_text(str(bit))
        return bit, info

    def step(self, action):
        self.state["bit"] = int(Path("bit").read_text())
        result = super().step(action)
        Path("bit").write_text(str(result[0]))
        return result


class GlobalGenerator(Echo):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            random.seed(seed)
        return super().reset(seed=seed)

    def draw(self):
        return random.randrange(2)


class ModuleGenerator(Echo):
    def draw(self):
        return int(MODULE_RNG.integers(2))


class Unseeded(Echo):
    def draw(self):
        return random.SystemRandom().randrange(2)


class Counted(Echo):
    steps = 0

    def step(self, action):
        Counted.steps += 1
        return super().step(action)


def one_object():
    env = Echo()
    return lambda: env


def one_wrapped_object():
    env = Echo()
    return lambda: gymnasium.wrappers.TimeLimit(env, 50)


def echo(observation, legal):
    return observation


@pytest.mark.parametrize(
    "env",
    [
        one_object(),
        InClass,
        *(pytest.param(env, marks=pytest.mark.full) for env in (one_wrapped_object(), InModule, UnseededInClass)),
    ],
)
def test_copies_that_share_state_play_as_if_they_did_not(env):
    (lineup,) = sparring.evaluate(echo, env=env, episodes=3)["lineups"]
    assert (lineup["returns"]["agent"]["mean"], lineup["length"]["mean"]) == (5, 5)
    assert lineup["info"]["agent"]["seen"]["mean"] == 1


@pytest.mark.parametrize("env", [Echo, GlobalGenerator, ModuleGenerator, Unseeded, Counted])
def test_sharing_that_does_no_harm_is_left_alone(env):
    factory = open_env(env, {}).source
    assert separate.isolate_copies("echo", factory) is factory


@pytest.mark.full
def test_check_reports_shared_state():
    assert "returns the same object every time" in " ".join(sparring.check(one_object())["notes"])
    report = sparring.check(InModule)
    assert report["ok"]
    assert "share state: stepping one copy changed how another played" in report["warnings"][-1]


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["inline", "process"])
def test_a_game_whose_state_is_in_its_class_trains_to_the_same_weights_as_a_correct_one(runtime):
    settings = {"rollout.envs": 3, "stop.steps": 1000}
    sound = train(settings, env={"name": Echo, "compile": False})
    faulty = train(settings, env=InClass, runtime=runtime)
    assert weights_of(faulty.strategy()) == weights_of(sound.strategy())


def one_locked_object():
    env = Echo()
    env.lock = threading.Lock()
    return lambda: env


def one_object_in_a_vector():
    return gymnasium.vector.SyncVectorEnv([one_object()] * 2)


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (one_locked_object(), "cannot be sent to other processes"),
        (one_object_in_a_vector, "within one vector environment"),
        pytest.param(InFile, "even in separate processes", marks=pytest.mark.full),
    ],
)
def test_copies_that_cannot_be_kept_apart_are_refused(env, cause):
    assert cause in sparring.check(env)["errors"][0]
    for command in (lambda: sparring.start(env=env), lambda: sparring.evaluate("random", env=env)):
        with pytest.raises(sparring.EnvError, match=f"share state.*{cause}"):
            command()


def test_copies_that_cannot_be_kept_apart_are_refused_for_rendering_too():
    factory = separate.isolate_copies("echo", open_env(one_object_in_a_vector, {}).source)
    with pytest.raises(sparring.EnvError, match="within one vector environment"):
        factory.for_rendering(text=True).make(range(2), None)


def test_processes_that_started_are_closed_if_another_cannot_start(monkeypatch):
    closed = []

    class Process:
        def __init__(self, maker):
            (self.index,) = maker.args[1]
            if self.index == 1:
                raise sparring.EnvError("the port is taken")

        def close(self):
            closed.append(self.index)

    monkeypatch.setattr(separate, "SubprocessProxy", Process)
    factory = separate.SeparateEnvFactory(open_env(Echo, {}).source, "its copies share state")
    with pytest.raises(sparring.EnvError, match="the port is taken"):
        factory.make(range(4), None)
    assert {2, 3} <= set(closed)


def test_one_object_can_still_be_played_as_one_copy():
    (lineup,) = sparring.evaluate(echo, env=one_locked_object(), episodes=1)["lineups"]
    assert lineup["returns"]["agent"]["mean"] == 5


class CountInClass:
    """A batched game that counts its steps in its class, and whose episodes last seven of them."""

    spec = sparring.EnvSpec({"agent": sparring.Spaces(spaces.Box(0, 7, (1,)), spaces.Discrete(2))})
    time = 0

    def __init__(self, copies):
        pass

    def reset(self, seeds, frame):
        CountInClass.time = 0
        self.observe(frame)

    def step(self, actions, frame):
        frame.reward[:] = actions[0][..., 0] == self.time % 2
        CountInClass.time = (self.time + 1) % 7
        frame.terminated[:] = frame.ended[:] = self.time == 0
        self.observe(frame)

    def observe(self, frame):
        frame.observation[0][:] = self.time
        frame.acting[:] = frame.alive[:] = True

    def save(self):
        return {"time": self.time}

    def restore(self, state):
        CountInClass.time = state["time"]


@pytest.mark.full
def test_a_batched_game_that_shares_state_still_resumes_exactly():
    factory = open_env(CountInClass, {}).source
    assert separate.isolate_copies("count", factory) is not factory
    settings = {"env": CountInClass, "rollout": {"envs": 2, "length": 10, "batches": 1}}
    whole = train(**settings, stop={"steps": 80})
    half = train(**settings, stop={"steps": 40})
    resumed = sparring.resume(half.path, env=CountInClass, stop={"steps": 80}, quiet=True)
    assert weights_of(resumed.strategy()) == weights_of(whole.strategy())
