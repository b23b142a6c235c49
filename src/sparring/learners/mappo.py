"""Multi-agent PPO (Yu et al., 2022): PPO with a central critic.

The critic has the paper's agent-specific global state: the environment's state, and the agent's own observation.
Departures from the paper: values are neither normalised nor clipped, and the dead add no samples.
"""

from __future__ import annotations

import dataclasses

from sparring.learners.ppo import Ppo


class Mappo(Ppo):
    """PPO whose critic also sees the global state, or else the observations of all who act."""

    supports = dataclasses.replace(Ppo.supports, state=True)
