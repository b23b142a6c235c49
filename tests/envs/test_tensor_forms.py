"""The tensor forms of the particle environments, held to the compiled ports step by step."""

import numpy as np
import pytest
from device_play import assert_same
from devices import STAND_IN, stand_in  # noqa: F401

from sparring.envs.catalog import open_env
from sparring.envs.contract import Frame
from sparring.ops import devices
from sparring.ops.seeding import seeds_of

pytestmark = pytest.mark.usefixtures("stand_in")
COPIES = 200


def opened(name, **options):
    source = open_env(f"mpe/{name}", options).source
    with devices.using(STAND_IN):
        tensor_form = source.make(range(COPIES), 8)
    return source.spec, source.make(range(COPIES), 8), tensor_form


def stepped(env, spec, actions, on_device):
    frame = Frame.allocate(spec, (COPIES,), with_state=True)
    if on_device:
        with devices.using(STAND_IN):
            tensors = frame.map(devices.to_tensor)
            env.step_tensors(list(map(devices.to_tensor, actions)), tensors)
        frame = devices.to_host(tensors.map(devices.to_array))
    else:
        env.step(actions, frame)
    for final in (*frame.final_observation, frame.final_state):
        final[~frame.ended] = 0
    return frame.arrays()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("simple_spread", {}),
        pytest.param("simple_spread", {"N": 1, "terminate_on_success": True}, marks=pytest.mark.full),
        pytest.param("simple_spread", {"N": 5, "continuous_actions": True, "local_ratio": 0.2}, marks=pytest.mark.full),
        pytest.param("simple_spread", {"curriculum": True, "max_cycles": 3}, marks=pytest.mark.full),
        pytest.param("simple_tag", {}, marks=pytest.mark.full),
        ("simple_tag", {"terminate_on_success": True, "continuous_actions": True}),
        pytest.param(
            "simple_tag",
            {"num_good": 2, "num_adversaries": 2, "num_obstacles": 0, "curriculum": True},
            marks=pytest.mark.full,
        ),
    ],
)
def test_it_plays_as_the_port_does_also_with_steps_on_the_host_in_between(name, options):
    spec, port, tensor_form = opened(name, **options)
    for env in (port, tensor_form):
        env.reset(seeds_of(3, range(COPIES)), Frame.allocate(spec, (COPIES,)))
    rng, terminated, rewards = np.random.default_rng(0), 0, set()
    # Each agent keeps to one action, so that it reaches its top speed and leaves the field.
    actions = [
        group.spaces.actions.sample(np.ones((COPIES, group.size, group.spaces.actions.mask_size), bool), rng)
        for group in spec.groups
    ]
    for time in range(20):
        expected = stepped(port, spec, actions, on_device=False)
        assert_same(stepped(tensor_form, spec, actions, on_device=time not in (10, 11)), expected, tolerance=1e-6)
        terminated, rewards = terminated + expected["terminated"].sum(), rewards | {*expected["reward"].ravel()}
    assert bool(terminated) == options.get("terminate_on_success", False)
    assert len(rewards) > 100
    saved, expected = tensor_form.save(), port.save()
    assert_same(saved | {"world": saved["world"][:, :4]}, expected | {"world": expected["world"][:, :4]}, 1e-9)


@pytest.mark.parametrize(("name", "options"), [("simple_push", {}), ("simple_spread", {"radius": 0.5})])
def test_other_scenarios_and_limited_sight_stay_on_the_host(name, options):
    assert opened(name, **options)[2].tensor_device is None
