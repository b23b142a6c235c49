import numpy as np
import probes
from harness import arena_of, seated
from hypothesis import given
from hypothesis import strategies as st

from sparring.experience.decisions import decisions
from sparring.experience.replay import Replay


class Odometer(probes.Single):
    """Each observation is a new number, and the reward is the observation before."""

    total = 0

    def observe(self):
        self.total += 1
        return probes.ONE * self.total

    def play(self, action):
        return self.total, False, self.time == 4


@given(st.integers(5, 60), st.integers(1, 30), st.integers(1, 8))
def test_no_transition_outlives_its_observations(capacity, length, batches):
    arena = arena_of(Odometer, envs=1, length=length)
    rollout, replay = seated(arena), Replay(arena.teams[0].seats[0], capacity)
    for _ in range(batches):
        replay.add(decisions(rollout.collect({})[0], "agent", [0]), gamma=0.5, steps=1)
    restored = Replay(arena.teams[0].seats[0], capacity)
    restored.restore(replay.state())
    if length < capacity / 2:
        assert len(restored) >= min(length * batches, capacity // 4)
    if len(restored):
        sample = restored.sample(200, np.random.default_rng(0))
        seen, landing = (restored.rows.take(at).observations[:, 0] for at in (sample.seen, sample.landing))
        np.testing.assert_array_equal(sample.reward, seen)
        np.testing.assert_array_equal(landing, seen + 1)
        assert (sample.discount == 0.5).all()
