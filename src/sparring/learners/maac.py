"""Multi-actor-attention-critic (Iqbal and Sha, 2019): a soft actor-critic whose critic attends to teammates.

Departures from the paper: it attends within the team; an actor maximises the exact mean over its own choices, which is
what the paper's sampled gradient and baseline estimate; continuous actions are drawn as in `sac`; inputs have no batch
normalisation; and the online actors choose the targets' actions. Targets have n steps, like agents share networks, and
there is no weight decay or penalty on attention.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any, ClassVar

import numpy as np

from sparring.experience.agent_set import AgentSet
from sparring.experience.joint_obs import JointObsBatch
from sparring.lazy import torch
from sparring.learners.modules.q_critics import JointActions, QCritic, continuous_part, expected_q
from sparring.learners.modules.trainable_net import TrainableMLP, WeightMode, critic_net
from sparring.learners.sac import SAC, SACOptions
from sparring.ops.devices import to_tensor
from sparring.options import option


class AttentionQ(QCritic):
    """An agent encodes its observation, and attends with that to its teammates' encoded observations and actions."""

    saved: ClassVar = {
        "obs_encoders": "selves",
        "obs_action_encoders": "messages",
        "query": "query",
        "key_and_value": "key_and_value",
        "q_heads": "outputs",
    }

    def __init__(self, agent_set: AgentSet, options: Any, rng: np.random.Generator) -> None:
        width, fused = options.attention_width, options.fused
        self._agent_set, self._heads = agent_set, math.gcd(options.heads, width)
        self._codecs = [network.spaces.actions for network in agent_set.networks]
        pairs = list(zip(agent_set.networks, self._codecs, strict=True))
        self.obs_encoders = [critic_net(network, codec.continuous_size, width, rng, fused) for network, codec in pairs]
        self.obs_action_encoders = [critic_net(network, codec.outputs, width, rng, fused) for network, codec in pairs]
        self.query = TrainableMLP([width, width], rng, fused)
        self.key_and_value = TrainableMLP([width, 2 * width], rng, fused)
        self.q_heads = [TrainableMLP([2 * width, width, max(1, codec.mask_size)], rng, fused) for codec in self._codecs]

    def rescale(self, scale: float, shift: float) -> None:
        for net in self.q_heads:
            net.rescale(scale, shift)

    def __call__(self, mode: WeightMode, joint_obs: JointObsBatch, actions: JointActions) -> torch.Tensor:
        evaluated, shape = [to_tensor(action) for action in actions.evaluated], (len(joint_obs.present), -1)
        encodings, messages = [], []
        for number, (codec, obs) in enumerate(zip(self._codecs, joint_obs.by_network, strict=True)):
            continuous = continuous_part(codec, evaluated[number])
            visible = actions.visible[number].reshape(-1, codec.outputs)
            encodings.append(self.obs_encoders[number](mode, obs.rows, extra=continuous).unflatten(0, shape))
            messages.append(self.obs_action_encoders[number](mode, obs.rows, [visible]).unflatten(0, shape))
        encoded = torch.cat(encodings, 1)
        features = torch.cat([encoded, self._attend(mode, encoded, torch.cat(messages, 1), joint_obs)], -1)
        parts = zip(self._codecs, self.q_heads, self._agent_set.spans, evaluated, strict=True)
        values = [expected_q(codec, net.apply(mode, features[:, span]), action) for codec, net, span, action in parts]
        return torch.cat(values, 1)

    def _attend(
        self, mode: WeightMode, encoded: torch.Tensor, messages: torch.Tensor, joint_obs: JointObsBatch
    ) -> torch.Tensor:
        """`[position, agent, width]`: each agent's multi-head attention over those of its teammates who act."""
        query, key, value = (
            projected.unflatten(-1, (self._heads, -1)).transpose(1, 2)
            for projected in (self.query.apply(mode, encoded), *self.key_and_value.apply(mode, messages).chunk(2, -1))
        )
        mask = to_tensor(joint_obs.present[:, None, None, :] & ~np.eye(self._agent_set.agents, dtype=bool))
        scores = query @ key.transpose(2, 3) / math.sqrt(key.shape[-1])
        weights = scores.masked_fill(~mask, -1e30).softmax(-1) * mask
        return (weights @ torch.nn.functional.leaky_relu(value)).transpose(1, 2).flatten(2)


class MAAC(SAC):
    """Soft actor-critic whose critic attends to each teammate, and so grows slowly with the team."""

    class Options(SACOptions, critics=1, tune_entropy=False, entropy=0.01, replay_ratio=8.0, gamma=0.95):
        usual_epsilon_steps = 20_000
        attention_width: int = option(
            32, "The width of the encodings that agents attend to.", ge=1, le=4096, fixed=True
        )
        heads: int = option(4, "The number of attention heads.", ge=1, fixed=True)

    supports = dataclasses.replace(SAC.supports, joint=True)

    def make_critic(self, agent_set: AgentSet, rng: np.random.Generator) -> QCritic:
        return AttentionQ(agent_set, self.options, rng)
