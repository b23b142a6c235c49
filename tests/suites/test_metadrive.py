import contextlib
import functools
import types

import numpy as np
import pytest
from conformance import conforms
from driving import comes_and_goes, drive
from manual.running import test_the_manuals_examples_run  # noqa: F401

import sparring
from benchmarks.controllers import metadrive_driver
from sparring.envs.adapters.subprocess_proxy import SubprocessProxy
from sparring.envs.catalog import open_env
from sparring.envs.suites import metadrive


def test_it_conforms():
    conforms("metadrive/roundabout", {"car": 3}, "copo", num_agents=3)


@pytest.mark.parametrize("name", metadrive.names())
def test_cars_come_and_go_in_each_scenario(name):
    road = metadrive.MetaDriveRoad(name, {"num_agents": 4, "delay_done": 1})
    assert comes_and_goes(road, lambda _: np.float32([0.3, 1]), 80) & {"off_road", "crash"}


def test_cars_that_keep_their_lanes_arrive_and_others_come():
    road = metadrive.MetaDriveRoad("roundabout", {"num_agents": 2})
    with contextlib.closing(road):
        history = drive(road, lambda car: metadrive_driver(car.observation, None), seed=1, steps=330)
    arrivals = [cars for cars in history if any(car.ending == "success" for car in cars.values())]
    assert any(len(cars) == 3 for cars in arrivals), "a new car should enter in the step in which one arrives"


def test_an_episode_with_crashes_repeats_in_another_process():
    def play(road):
        return drive(road, lambda _: np.float32([0, 1]), seed=1, steps=80)

    make = functools.partial(metadrive.MetaDriveRoad, "intersection", {"num_agents": 12})
    with contextlib.closing(make()) as road:
        play(road)
        here = play(road)
    with contextlib.closing(SubprocessProxy(make)) as proxy:
        remote = types.SimpleNamespace(**{name: functools.partial(proxy.call, name) for name in ("reset", "step")})
        np.testing.assert_equal(play(remote), here)
    assert "crash" in {car.ending for cars in here for car in cars.values()}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"use_render": True}, "assets"), ({"num_agents": -1}, "above 0"), ({"horizn": 5}, "env.horizn.*horizon")],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(sparring.ConfigError, match=message):
        open_env("metadrive/roundabout", options)
