"""Multi-agent PPO (Yu et al., 2022): PPO with a central critic.

The critic has the paper's agent-specific global state: the environment's state, and the agent's own observation.
Departures from the paper: the value loss is the squared error, neither clipped nor Huber's. Unless a method asks for
the team's reward, each agent learns from its own reward, and dead agents add no samples. With `share_encoder`, the
critic reads the policy's features in place of the observation.
"""

import dataclasses

from sparring.learners.ppo import PPO, PPOOptions


class MAPPO(PPO):
    """PPO whose critic also sees the global state, or else the observations of all who act."""

    class Options(PPOOptions, normalize_values=True):
        pass

    supports = dataclasses.replace(PPO.supports, state=True)
    prefers_shared_encoder = False
