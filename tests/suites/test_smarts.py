import pytest
from conformance import conforms
from driving import comes_and_goes

from sparring.envs.suites import smarts


def test_it_conforms():
    conforms("smarts/intersection", {"car": 2}, "copo", steps=6, num_agents=2)


@pytest.mark.parametrize("name", smarts.names())
def test_cars_that_keep_their_lanes_arrive_and_others_come(name):
    road = smarts.SmartsRoad(name, smarts.SmartsOptions(num_agents=2))
    assert "success" in comes_and_goes(road, lambda _: smarts.ACTIONS.index("keep_lane"), 180)
