"""Acting and tensor environments on a real CUDA device. These tests are skipped where there is none."""

import pytest
import torch
from device_play import assert_same, job_on, played, population, runner_for
from harness import rollout_spec_of
from tensor_games import TEAMS, Relay

from benchmarks.devices import recording_waits

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU here")


@pytest.mark.parametrize("model", ["mlp", "gru"])
@pytest.mark.parametrize(
    ("env", "options", "waits"),
    [
        ("mpe/simple_spread", {"time_limit": 3, "continuous_actions": True}, 1),
        ("mpe/simple_tag", {"time_limit": 3}, 1),
        (Relay, {"teams": TEAMS}, 1),
        # This one steps on the host.
        ("mpe/simple_adversary", {"time_limit": 3}, 4),
    ],
)
def test_a_population_plays_as_on_the_cpu(env, options, waits, model):
    rollout_spec = rollout_spec_of(env, envs=11, length=4, with_state=True, **options)
    policies, lineups = population(rollout_spec.teams, model={"name": model}, epsilon=0.1)
    on_cpu = runner_for(rollout_spec, policies, lineups)
    expected = [played(on_cpu) for _ in range(3)]
    with job_on("cuda:0"):
        runner = runner_for(rollout_spec, policies, lineups)
        for batch in expected:
            assert_same(played(runner), batch)
        with recording_waits() as waited:
            runner.collect({})
    assert len(waited) == waits
