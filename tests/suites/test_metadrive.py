import numpy as np
import pytest
from conformance import conforms
from driving import comes_and_goes
from manual.running import test_the_manuals_examples_run  # noqa: F401

import sparring
from sparring.envs.catalog import open_env
from sparring.envs.suites import metadrive


def test_it_conforms():
    conforms("metadrive/roundabout", {"car": 3}, "copo", repeats=False, num_agents=3)


@pytest.mark.parametrize("name", metadrive.names())
def test_cars_come_and_go_in_each_scenario(name):
    road = metadrive.MetaDriveRoad(name, {"num_agents": 4, "delay_done": 1})
    assert comes_and_goes(road, lambda _: np.float32([0.3, 1]), 80) & {"off_road", "crash"}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"use_render": True}, "assets"), ({"num_agents": -1}, "above 0"), ({"horizn": 5}, "env.horizn.*horizon")],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(sparring.ConfigError, match=message):
        open_env("metadrive/roundabout", options)
