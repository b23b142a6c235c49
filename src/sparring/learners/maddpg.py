"""Multi-agent DDPG (Lowe et al., 2017): each agent's critic sees the state, and what everyone does.

That includes the other teams, whose next actions are inferred. Departures from the paper: like agents share an actor
and a critic unless `share` is false; a discrete choice is valued by its exact mean, and not through a Gumbel-softmax;
and the departures of `ddpg` apply. In a turn-based game, no other team's action is seen.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparring.experience.agent_set import AgentSet
from sparring.learners.base.actor_critic import ActorCritic, ActorCriticOptions
from sparring.learners.contract import LearnerContext
from sparring.learners.ddpg import DDPG, DDPGOptions
from sparring.learners.modules.q_critics import CentralQ, QCritic
from sparring.options import option
from sparring.policies.network import Network


class CentralCriticOptions(ActorCriticOptions, replay_ratio=16.0, gamma=0.95):
    usual_epsilon_steps = 20_000
    sees_others: bool = option(True, "Let the critic also see the other teams' actions.", fixed=True)


class CentralCriticMixin(ActorCritic):
    supports = dataclasses.replace(ActorCritic.supports, state=True, joint=True)

    @classmethod
    def agent_sets(cls, options: Any, networks: Sequence[Network], context: LearnerContext) -> list[AgentSet]:
        # In a turn-based game, no other team acts at the same moment.
        sees = options.sees_others and not context.spec.turn_based
        return [
            dataclasses.replace(agent_set, sees_others=sees)
            for agent_set in super().agent_sets(options, networks, context)
        ]

    def make_critic(self, agent_set: AgentSet, rng: np.random.Generator) -> QCritic:
        return CentralQ(agent_set, rng, self.options.fused)


class MADDPG(CentralCriticMixin, DDPG):
    """DDPG with a central critic for each agent, in cooperative, competitive or mixed games."""

    class Options(CentralCriticOptions, DDPGOptions):
        pass
