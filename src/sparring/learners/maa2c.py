"""Multi-agent A2C (Papoudakis et al., 2021): A2C with a central critic.

Departures from the paper: the critic sees the agent's own observation beside the state; it has no target network, since
its targets are fixed for a batch; and the departures of `a2c` apply. Each agent learns from its own reward, and values
are normalised where the paper normalises rewards.
"""

import dataclasses

from sparring.learners.a2c import A2C


class MAA2C(A2C):
    """A2C whose critic also sees the global state, or else the observations of all who act."""

    supports = dataclasses.replace(A2C.supports, state=True)
    prefers_shared_encoder = False
