"""Critics that value actions.

A critic has one output for each of its agent's discrete choices, and takes its continuous actions as inputs. So the
value of a stochastic choice is an exact mean, and an actor's gradient needs no relaxed sample. An action with several
discrete parts is valued as the mean over its parts.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sparring.envs.actions import ActionCodec
from sparring.experience.agent_set import AgentSet
from sparring.experience.joint import JointSteps
from sparring.experience.joint_obs import JointObsBatch
from sparring.lazy import torch
from sparring.learners.modules.central_input import CentralInput
from sparring.learners.modules.checkpointable import Checkpointable
from sparring.learners.modules.mixer import Mixer
from sparring.learners.modules.trainable_net import WeightMode, critic_net
from sparring.ops.arrays import Floats
from sparring.ops.devices import is_on_device, to_tensor
from sparring.ops.distributions import sample_parts
from sparring.ops.kernels.fused_off_policy import one_hot_sample


class JointActions(NamedTuple):
    """Each network's actions are `[position, agent, output]`: each choice's probability, then the continuous ones."""

    #: The actions that each agent's own critic evaluates, as arrays or as tensors that may need a gradient.
    evaluated: Sequence[Any]
    #: The actions that its teammates' critics see.
    visible: Sequence[Floats]
    others: Floats  # [position, feature]: the other teams' actions

    @classmethod
    def taken(
        cls, agent_set: AgentSet, joint_obs: JointObsBatch, actions: Sequence[Floats], others: Floats
    ) -> JointActions:
        """Encode the actions that were recorded."""
        encoded = []
        for network, span, recorded in zip(agent_set.networks, agent_set.spans, actions, strict=True):
            encoded.append(network.spaces.actions.features(recorded))
            encoded[-1][..., network.spaces.actions.mask_size :] *= joint_obs.present[:, span, None]
        return cls(encoded, encoded, others)


class QCritic(Checkpointable):
    """The critic of an off-policy actor-critic. The learner's `make_critic` returns one."""

    def on_batch(self, steps: JointSteps) -> None:
        """Update any statistics with a new batch."""

    def rescale(self, scale: float, shift: float) -> None:
        """Change some weights, so that the values are multiplied by `scale` and then raised by `shift`."""
        raise NotImplementedError

    def __call__(self, mode: WeightMode, joint_obs: JointObsBatch, actions: JointActions) -> torch.Tensor:
        """The values `[position, agent]`, or `[position, 1]` for a team."""
        raise NotImplementedError


class LocalQ(QCritic):
    """Values each agent's action from its own observation. A mixer may join those values into the team's."""

    saved: ClassVar = {"mixer": "mixer", "nets": "functions"}
    has_kernel = True

    def __init__(self, agent_set: AgentSet, rng: np.random.Generator, fused: bool, mixer: Mixer | None = None) -> None:
        self._agent_set, self.mixer, self.nets = agent_set, mixer or Mixer(), []
        for network, agents in zip(agent_set.networks, agent_set.sizes, strict=True):
            codec = network.spaces.actions
            inputs = self._context_size(agents) + codec.continuous_size
            self.nets.append(critic_net(network, inputs, max(1, codec.mask_size), rng, fused))

    def on_batch(self, steps: JointSteps) -> None:
        self.mixer.on_batch(steps)

    def rescale(self, scale: float, shift: float) -> None:
        self.mixer.rescale(scale, shift, self.nets)

    def __call__(self, mode: WeightMode, joint_obs: JointObsBatch, actions: JointActions) -> torch.Tensor:
        values = []
        for number, context in enumerate(self.contexts(joint_obs, actions)):
            codec, action = self._agent_set.networks[number].spaces.actions, to_tensor(actions.evaluated[number])
            outputs = self.nets[number](
                mode, joint_obs.by_network[number].rows, context, continuous_part(codec, action)
            )
            values.append(expected_q(codec, outputs, action))
        return self.mixer(mode, torch.cat(values, 1), joint_obs)

    def _context_size(self, agents: int) -> int:
        return 0

    def contexts(self, joint_obs: JointObsBatch, actions: JointActions) -> Sequence[Sequence[Floats]]:
        """For each network, the `[row, feature]` inputs of its critic besides the agent's observation and action."""
        return [()] * len(self.nets)


class CentralQ(LocalQ):
    """Also sees the state and everyone else's actions (Lowe et al., 2017; Foerster et al., 2018)."""

    saved: ClassVar = {"central_input": "overview"}
    has_kernel = True

    def __init__(self, agent_set: AgentSet, rng: np.random.Generator, fused: bool) -> None:
        self.central_input = CentralInput(agent_set)
        super().__init__(agent_set, rng, fused)
        widths = np.repeat([network.spaces.actions.outputs for network in agent_set.networks], agent_set.sizes)
        #: [feature]: the agent that each feature of the team's actions belongs to.
        self._agent_of = np.repeat(np.arange(agent_set.agents), widths)

    def on_batch(self, steps: JointSteps) -> None:
        self.central_input.on_batch(steps)

    def _context_size(self, agents: int) -> int:
        return self.central_input.size + self._agent_set.others_size + self._agent_set.action_size + agents

    def contexts(self, joint_obs: JointObsBatch, actions: JointActions) -> Sequence[Sequence[Floats]]:
        count, agent_of, contexts = len(joint_obs.present), self._agent_of, []
        team = np.concatenate([action.reshape(count, -1) for action in actions.visible], axis=1)
        common = np.concatenate(
            [self.central_input(joint_obs), actions.others, team * joint_obs.present[:, agent_of]], axis=1
        )
        # Unscaled, so many inputs would outweigh the agent's own observation, which says most about its choices.
        common /= math.sqrt(common.shape[1])
        for span, agents in zip(self._agent_set.spans, self._agent_set.sizes, strict=True):
            context = np.empty((count, agents, common.shape[1] + agents), np.float32, like=common)
            context[..., :-agents], context[..., -agents:] = common[:, None], np.eye(agents)
            # An agent's own action is masked out, since it picks the critic's output or is a separate input.
            context[..., -agents - len(agent_of) : -agents] *= agent_of != np.arange(span.start, span.stop)[:, None]
            contexts.append([context.reshape(count * agents, -1)])
        return contexts


def sample_actions(agent_set: AgentSet, actions: Sequence[Floats], rng: np.random.Generator) -> list[Floats]:
    """Replace the probabilities in each network's actions with a one-hot sample."""
    samples = []
    for network, action in zip(agent_set.networks, actions, strict=True):
        codec, rows = network.spaces.actions, action.reshape(-1, action.shape[-1])
        uniforms = rng.random((len(rows), codec.parts))
        if is_on_device(rows):
            one_hot = rows.copy()
            one_hot[:, : codec.mask_size] = 0
            np.put_along_axis(one_hot, sample_parts(codec.head.edges, rows, uniforms), 1, axis=1)
        else:
            one_hot = one_hot_sample(codec.head.edges, rows, uniforms)
        samples.append(one_hot.reshape(action.shape))
    return samples


def continuous_part(codec: ActionCodec, actions: torch.Tensor) -> torch.Tensor | None:
    """`[row, size]`: the part of one network's actions that a critic takes as input, if there is one."""
    return actions[..., codec.mask_size :].flatten(0, 1) if codec.continuous_size else None


def expected_q(codec: ActionCodec, outputs: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    """`[position, agent]`: the mean of a critic's outputs under the probabilities in one network's actions."""
    outputs = outputs.reshape(*actions.shape[:2], -1)
    if not codec.parts:
        return outputs[..., 0]
    total = (outputs * (actions[..., : codec.mask_size] if codec.continuous_size else actions)).sum(-1)
    return total / codec.parts if codec.parts > 1 else total
