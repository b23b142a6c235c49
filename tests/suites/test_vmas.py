import numpy as np
import pytest
import torch
import vmas
from conformance import conforms
from device_play import assert_same, job_on, played, population, runner_for
from devices import STAND_IN, stand_in  # noqa: F401
from footage import frames_of
from harness import rollout_spec_of

import sparring
from sparring.envs.catalog import open_env
from sparring.envs.suites.vmas import names


@pytest.mark.parametrize(
    ("name", "teams"), [("navigation", {"agent": 4}), ("simple_tag", {"adversary": 3, "agent": 1})]
)
def test_it_conforms(name, teams):
    conforms(f"vmas/{name}", teams)


@pytest.mark.parametrize("name", names())
def test_each_scenario_steps_and_is_drawn(name):
    (lineup,) = sparring.evaluate("random", env={"name": f"vmas/{name}", "time_limit": 2}, episodes=2)["lineups"]
    assert 1 <= lineup["length"]["mean"] <= 2
    sparring.watch("random", "film.gif", env=f"vmas/{name}", steps=1)
    assert np.ptp(frames_of("film.gif")[0]) > 100


def test_it_plays_as_the_original_and_a_copy_that_ends_early_waits_for_the_rest():
    source = open_env("vmas/balance", {}).source
    ours, original = source.make(range(8), 60), vmas.make_env("balance", 8, seed=0)
    frame, rng, playing = sparring.Frame.allocate(source.spec, (8,)), np.random.default_rng(0), np.ones(8, bool)
    ours.reset(np.full(8, 3, np.uint64), frame)
    original.reset(seed=3)
    skipped = 0
    while playing.any():
        actions = rng.uniform(-1, 1, (8, 3, 2)).astype(np.float32)
        actions[:4, 0] = 0, 1
        frame.clear()
        ours.step([actions], frame)
        observations, rewards, done, _ = original.step(list(torch.tensor(actions).unbind(1)))
        np.testing.assert_equal(frame.reward, np.stack(rewards, 1) * playing[:, None] + 0)
        np.testing.assert_equal(frame.terminated[:, 0], done.numpy() & playing)
        np.testing.assert_equal(frame.skipped, ~playing)
        playing, skipped = playing & ~frame.ended, skipped + frame.skipped.sum()
        written = frame.observation[0] if playing.any() else frame.final_observation[0]
        np.testing.assert_equal(written, np.stack(observations, 1))
    assert skipped
    assert frame.acting.all()


def test_it_plays_on_the_jobs_device_and_the_adapter_waits_once_in_a_step(stand_in):  # noqa: F811
    rollout_spec = rollout_spec_of("vmas/navigation", envs=5, length=4, time_limit=3)
    policies, lineups = population(rollout_spec.teams, 1)
    on_cpu = runner_for(rollout_spec, policies, lineups)
    with job_on(STAND_IN):
        runner = runner_for(rollout_spec, policies, lineups)
        batch = played(runner)
        stand_in.waits.clear()
        runner.collect({})
    assert_same(batch, played(on_cpu))
    ours = [line.partition(":")[0] for line in stand_in.waits if line.startswith(("vmas.py", "device_", "batched"))]
    assert ours == ["vmas.py"] * 4 + ["device_rollout.py"]


def test_there_is_one_time_limit():
    with pytest.raises(sparring.ConfigError, match=r"env\.time_limit"):
        sparring.evaluate("random", env={"name": "vmas/balance", "max_steps": 12})


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU here")
def test_it_steps_on_a_gpu_and_a_seed_repeats():
    env = {"name": "vmas/navigation", "device": "cuda", "time_limit": 5}
    one, other = (sparring.evaluate("random", env=env, episodes=600)["lineups"] for _ in range(2))
    assert one == other
    assert one[0]["length"]["mean"] == 5
    sparring.watch("random", "film.gif", env=env, steps=1)
    assert np.ptp(frames_of("film.gif")[0]) > 100
