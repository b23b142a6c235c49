"""Factored multi-agent centralised policy gradients (Peng et al., 2021).

Each agent's utility sees only its own observation and action, a monotonic mixer joins them, and the actors maximise the
team's value together. Departures from the paper: a discrete choice is valued by its mean utility, and not through a
Gumbel-softmax; targets have n steps, and are not TD(λ); and the departures of `ddpg` apply.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from sparring.experience.agent_set import AgentSet
from sparring.learners.ddpg import DDPG, DDPGOptions
from sparring.learners.modules.q_critics import LocalQ, QCritic
from sparring.learners.qmix import MixerOptions, QMixer


class FACMAC(DDPG):
    """DDPG for a team, whose value is a monotonic mix of its agents' utilities."""

    class Options(MixerOptions, DDPGOptions, replay_ratio=16.0, gamma=0.95):
        usual_epsilon_steps = 20_000

    supports = dataclasses.replace(DDPG.supports, state=True, joint=True, pools=True)

    def make_critic(self, agent_set: AgentSet, rng: np.random.Generator) -> QCritic:
        fused = self.options.fused
        return LocalQ(agent_set, rng, fused, QMixer(agent_set, self.options.mixer_width, rng, fused))
