"""The plain policy gradient: REINFORCE with a baseline (Williams, 1992), on the rewards still to come.

A return is the sum of the rewards received, and the baseline is a learned value. Departures from the paper: where a
batch or a time limit cuts an episode, the baseline stands in for the rest of it; and the updates are those of `a2c`,
with its entropy bonus.
"""

from sparring.learners.a2c import A2C, A2COptions


class PG(A2C):
    """REINFORCE with a learned baseline."""

    class Options(A2COptions, gae_lambda=1.0):
        pass

    prefers_shared_encoder = False
