"""The gradients of the built-in losses on plain MLPs, computed by fused kernels and without torch.

Each learner's own file defines its loss. These are second implementations, which tests hold to autograd's gradients.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sparring.experience.agent_set import AgentSet
from sparring.experience.joint_obs import JointObsBatch
from sparring.learners.modules.action_log_probs import ActionLogProbs
from sparring.learners.modules.q_critics import JointActions, LocalQ, sample_actions
from sparring.learners.modules.trainable_net import TrainableNet, WeightMode
from sparring.ops.arrays import Floats
from sparring.ops.kernels import fused_off_policy, fused_ppo
from sparring.ops.kernels.surrogate import Samples, Surrogate
from sparring.ops.kernels.surrogate import SurrogateTerms as SurrogateTerms
from sparring.replay.replay_buffer import Transitions


def can_fuse(parts: Sequence[object], nets: Iterable[TrainableNet]) -> bool:
    """Whether a kernel computes the very loss that these parts define, on these networks.

    Each part's exact class must set `has_kernel`. The flag is never inherited, because a subclass may have changed
    the loss, or any method that feeds it. Only the on-policy losses, which have `kernel_terms`, are also compiled for a
    recurrent network.
    """
    unrolls = all(hasattr(part, "kernel_terms") for part in parts)
    are_compiled = all(net.is_compiled or (unrolls and net.fused and net.model.recurrent_mlp) for net in nets)
    return all(vars(type(part)).get("has_kernel") for part in parts) and are_compiled


def surrogate_gradient(
    scorer: ActionLogProbs, advantages: Floats, minibatch: fused_ppo.Minibatch, terms: SurrogateTerms
) -> tuple[Floats, dict[str, float]]:
    net, batch, edges = scorer.net, scorer.batch, scorer.net.model.spaces.actions.head.edges
    samples = Samples(*batch.rows[:2], scorer.actions, batch.log_prob, advantages)
    loss = Surrogate(edges, net.weights[net.model.size :], Samples._make(map(np.ascontiguousarray, samples)), terms)
    if net.model.mlp:
        gradient = fused_ppo.actor_gradient(net.model.mlp, net.weights, net.scaling(), loss, minibatch)
    else:
        assert net.model.recurrent_mlp
        windows = batch.rows.memory, scorer.starts, minibatch
        gradient = net.model.recurrent_mlp.gradient(net.weights, net.scaling(), loss, *windows)
    names = ("policy_loss", "entropy", "kl", "clipped") if terms.clip < math.inf else ("policy_loss", "entropy", "kl")
    return gradient, dict(zip(names, loss.metrics.tolist(), strict=False))


def next_q(net: TrainableNet, joint_obs: JointObsBatch, double: bool) -> Floats:
    """`[batch, 1]`: the target network's output for a single agent's greedy action."""
    rows = joint_obs.by_network[0].rows
    target_q, _ = net.forward(WeightMode.TARGET, rows.observations, rows.memory)
    selecting_q = net.forward(WeightMode.DETACHED, rows.observations, rows.memory)[0] if double else target_q
    return fused_off_policy.best_values(selecting_q, target_q, rows.masks)[:, None]


def huber_gradient(net: TrainableNet, sample: Transitions, targets: Floats) -> tuple[Floats, Floats, float]:
    """The gradient of a single agent's Huber loss, the values `[batch, 1]` of its actions, and the loss."""
    rows = sample.obs.by_network[0].rows
    outputs, activations = net.forward(WeightMode.ONLINE, rows.observations, rows.memory, keep=True)
    grads, q, loss = fused_off_policy.huber_grads(outputs, sample.actions[0].ravel(), targets, sample.weight)
    return net.backward(activations, grads)[0], q, loss


class _ActorPass(NamedTuple):
    """One actor's forward pass. A row is one agent at one position."""

    outputs: Floats  # [row, output]
    activations: Floats
    actions: Floats  # [row, output]: each choice's probability, and then the continuous actions
    log_probs: Floats  # [row, choice]
    entropy: Floats  # [row]


class _CriticPass(NamedTuple):
    outputs: Floats  # [row, output]
    activations: Floats
    shares: Floats  # [row, output]: each output's share in the value
    values: Floats  # [row]


class FusedActorCritic:
    """The losses of DDPG, or of SAC if it is `soft`, where no mixer joins the agents' values."""

    def __init__(
        self, agent_set: AgentSet, actors: Sequence[TrainableNet], critics: Sequence[LocalQ], soft: bool
    ) -> None:
        self._agent_set, self._actors, self._critics, self._soft = agent_set, actors, critics, soft
        self._codecs = [network.spaces.actions for network in agent_set.networks]

    def next_q(
        self, joint_obs: JointObsBatch, others: Floats, noises: Sequence[Floats], rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """The lowest of the target critics' outputs, and the actors' entropies. Both are `[position, agent]`."""
        actor_passes = self._act(WeightMode.DETACHED if self._soft else WeightMode.TARGET, joint_obs, noises)
        actions = [actor.actions for actor in actor_passes]
        joint_actions = JointActions(actions, sample_actions(self._agent_set, actions, rng), others)
        critic_passes = self._evaluate(WeightMode.TARGET, self._critics, joint_obs, joint_actions, False)
        lowest = [np.minimum.reduce([critic.values for critic in passes]) for passes in critic_passes]
        return self._by_agent(lowest), self._by_agent([actor.entropy for actor in actor_passes])

    def critic_gradients(
        self, joint_obs: JointObsBatch, taken: JointActions, targets: Floats, weights: Floats
    ) -> tuple[list[Floats], Floats, float]:
        """Each critic network's gradient, the first critic's outputs, and the loss."""
        critic_passes = self._evaluate(WeightMode.ONLINE, self._critics, joint_obs, taken, True)
        gradients, loss = [], 0.0
        for index, critic in enumerate(self._critics):
            for net, span, passes in zip(critic.nets, self._agent_set.spans, critic_passes, strict=True):
                _, activations, shares, values = passes[index]
                errors = values - targets[:, span].ravel()
                grads = errors * weights[:, span].ravel()
                gradients.append(net.backward(activations, grads[:, None] * shares)[0])
                loss += 0.5 * float(grads @ errors)
        return gradients, self._by_agent([passes[0].values for passes in critic_passes]), loss

    def actor_gradients(
        self,
        joint_obs: JointObsBatch,
        taken: JointActions,
        weights: Floats,
        noises: Sequence[Floats],
        temperatures: Floats,
        output_penalty: float,
        rng: np.random.Generator,
    ) -> tuple[list[Floats], Floats, dict[str, float]]:
        """Each actor's gradient, the entropies, and metrics. `temperatures[agent]` are in the critics' units."""
        actor_passes = self._act(WeightMode.ONLINE, joint_obs, noises)
        actions, critics = [actor.actions for actor in actor_passes], self._critics if self._soft else self._critics[:1]
        visible = sample_actions(self._agent_set, actions, rng) if self._soft else taken.visible
        keep = any(codec.continuous_size for codec in self._codecs)
        joint_actions = JointActions(actions, visible, taken.others)
        critic_passes = self._evaluate(WeightMode.DETACHED, critics, joint_obs, joint_actions, keep)
        gradients, loss = [], 0.0
        for number, (net, actor) in enumerate(zip(self._actors, actor_passes, strict=True)):
            codec, span = self._codecs[number], self._agent_set.spans[number]
            row_weights = weights[:, span].ravel()
            values = np.array([critic.values for critic in critic_passes[number]])
            lowest, action_grads = values.argmin(axis=0), np.zeros_like(actor.actions)
            for index, (outputs, activations, shares, _) in enumerate(critic_passes[number]):
                value_grads = (-row_weights * (lowest == index))[:, None]
                if codec.parts:
                    action_grads[:, : codec.mask_size] += value_grads / codec.parts * outputs
                if codec.continuous_size:
                    critic_net, size = critics[index].nets[number], codec.continuous_size
                    _, input_grads = critic_net.backward(activations, value_grads * shares, False, size)
                    action_grads[:, codec.mask_size :] += input_grads

            entropy_grads, log_std = -row_weights * temperatures[span.start], net.weights[net.model.size :]
            output_grads, log_std_grads = fused_off_policy.act_backward(
                codec.head, actor.actions, actor.log_probs, log_std, noises[number], action_grads, entropy_grads
            )
            penalties = (row_weights * (output_penalty / codec.outputs))[:, None] * actor.outputs
            gradients.append(net.backward(actor.activations, output_grads + 2 * penalties)[0])
            gradients[-1][net.model.size :] = log_std_grads
            regularization = np.vdot(penalties, actor.outputs) + entropy_grads @ actor.entropy
            loss += float(regularization - row_weights @ values.min(axis=0))
        return gradients, self._by_agent([actor.entropy for actor in actor_passes]), {"policy_loss": loss}

    def _act(self, mode: WeightMode, joint_obs: JointObsBatch, noises: Sequence[Floats]) -> list[_ActorPass]:
        passes = []
        for net, codec, obs, noise in zip(self._actors, self._codecs, joint_obs.by_network, noises, strict=True):
            rows, log_std = obs.rows, net.weights[net.model.size :]
            outputs, activations = net.forward(mode, rows.observations, rows.memory, mode is WeightMode.ONLINE)
            actions, log_probs, entropy = fused_off_policy.act(
                codec.head, outputs, rows.masks, log_std, noise, self._soft
            )
            if codec.continuous_size:
                actions[obs.at < 0, codec.mask_size :] = 0
            passes.append(_ActorPass(outputs, activations, actions, log_probs, entropy))
        return passes

    def _evaluate(
        self, mode: WeightMode, critics: Sequence[LocalQ], joint_obs: JointObsBatch, actions: JointActions, keep: bool
    ) -> list[list[_CriticPass]]:
        """`[network][critic]`. All critics have seen the same batches, so their normalised inputs are the same."""
        passes: list[list[_CriticPass]] = [[] for _ in self._codecs]
        for number, context in enumerate(critics[0].contexts(joint_obs, actions)):
            codec, observations = self._codecs[number], joint_obs.by_network[number].rows.observations
            evaluated = actions.evaluated[number].reshape(-1, codec.outputs)
            choices, continuous = np.split(evaluated, [codec.mask_size], axis=1)
            context_only = context and not codec.continuous_size
            inputs = context[0] if context_only else np.concatenate([*context, continuous], axis=1)
            shares = choices / codec.parts if codec.parts else np.ones((len(inputs), 1), np.float32)
            for critic in critics:
                outputs, activations = critic.nets[number].forward(mode, observations, inputs, keep)
                passes[number].append(_CriticPass(outputs, activations, shares, np.einsum("ro,ro->r", outputs, shares)))
        return passes

    def _by_agent(self, by_network: list[Floats]) -> Floats:
        sizes = self._agent_set.sizes
        return np.concatenate([rows.reshape(-1, size) for rows, size in zip(by_network, sizes, strict=True)], axis=1)
