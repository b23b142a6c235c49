import pytest
from conformance import conforms

from sparring.envs.catalog import open_env
from sparring.envs.suites import mamujoco


def test_it_conforms():
    conforms("mamujoco/HalfCheetah-2x3", {"agent": 2})


@pytest.mark.parametrize("name", [*mamujoco.names(), "ManySegmentSwimmer-3x2"])
def test_each_robot_is_one_team_with_a_state(name):
    spec = open_env(f"mamujoco/{name}", {}).source.spec
    assert len(spec.teams) == 1 < len(spec.agents)
    assert spec.state_size > 0
