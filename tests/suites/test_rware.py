import gymnasium
from conformance import conforms

from sparring.envs.suites import rware


def test_it_conforms():
    conforms("rware/rware-tiny-4ag-v2", {"agent": 4})


def test_its_limit_is_a_truncation():
    env = rware.Warehouse("rware-tiny-2ag-v2", max_steps=3)
    env.reset(0)
    assert [env.step([0, 0])[2:4] for _ in range(3)] == [(False, False), (False, False), (False, True)]
    assert {*rware.names()} <= gymnasium.registry.keys()
