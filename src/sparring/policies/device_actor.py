"""How networks act in a job on a GPU. Their weights stay there, and all the members of a population act together."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparring.errors import Error
from sparring.lazy import torch
from sparring.ops import devices
from sparring.ops.arrays import Array, Bools
from sparring.ops.seeding import named_seed
from sparring.ops.tensor_sampling import streams_needed
from sparring.ops.tensor_seeding import split
from sparring.policies.contract import Actor, ActorContext, StepView
from sparring.policies.device_stack import DeviceStack, GroupStep, run_blank_row
from sparring.policies.models import Model
from sparring.policies.network import Network
from sparring.policies.network_actors import Assignment, NetworkActor, assign_networks

if TYPE_CHECKING:
    from sparring.policies.network_policy import NetworkPolicy

#: Arrays that are uploaded together begin at multiples of this many bytes, as vectorised kernels prefer.
_ALIGNMENT = 16
#: For each device, whether each of the users' models that were tried can run there.
_verdicts: dict[str, weakref.WeakKeyDictionary[Model, bool]] = {}


class TensorStep(NamedTuple):
    """One step of a batch of environments, on the device. Acting writes the last three."""

    observation: Sequence[torch.Tensor]  # for each group, [env, agent, feature]
    mask: Sequence[torch.Tensor]  # for each group, [env, agent, choice]
    acting: torch.Tensor  # [env, agent]
    policy: torch.Tensor  # [env, agent], int64
    step_seed: torch.Tensor  # [env], int64
    memory: torch.Tensor  # [env, agent, size]: each agent's recurrent state
    action: Sequence[torch.Tensor]  # for each group, [env, agent, size]
    log_prob: torch.Tensor  # [env, agent]


class DeviceActor(Actor):
    def __init__(self, policies: Mapping[int, NetworkPolicy], context: ActorContext) -> None:
        self._context, self._groups = context, context.spec.groups
        self.device = torch.empty(0, device=devices.current()).device
        on_host = {index: policy for index, policy in policies.items() if not _acts_on_device(policy)}
        self._host_actor = NetworkActor(on_host, context) if on_host else None
        self._policies = {index: policy for index, policy in policies.items() if index not in on_host}
        #: [policy]: whether it acts on the device.
        self.plays = np.isin(np.arange(context.num_policies), list(self._policies))
        self._streams = max(streams_needed(group.spaces.actions.head) for group in self._groups)
        self._build_stacks()

    def update(self, index: int, policy: NetworkPolicy) -> None:
        if self._host_actor and not self.plays[index]:
            self._host_actor.update(index, policy)
            return
        previous, self._policies[index] = self._policies[index], policy
        if (policy.greedy, policy.squash) != (previous.greedy, previous.squash):
            self._build_stacks()
        for _, stack in self._stacks:
            stack.load(index, policy)

    def act_on_device(self, step: TensorStep, may_act: Bools, seed: int) -> None:
        """Act without waiting. Only the policies in `may_act[policy]` can be acting. Users' heads draw from `seed`."""
        streams = split(split(step.step_seed, step.acting.shape[1]), self._streams)
        for index, (group, stack) in enumerate(self._stacks):
            slots = self._groups[group].slots
            acting, policy, seeds, memory, log_prob = (
                column if len(self._groups) == 1 else column[:, slots]
                for column in (step.acting, step.policy, streams, step.memory, step.log_prob)
            )
            group_step = GroupStep(
                step.observation[group], step.mask[group], acting, policy, seeds, memory, step.action[group], log_prob
            )
            stack.act(group_step, may_act, named_seed(seed, index))

    def act(self, step: StepView) -> None:
        """Act for environments on the host, with one upload and one wait."""
        if self._host_actor:
            with devices.using(devices.CPU):
                self._host_actor.act(step)
        frame, memories, groups = step.frame, self._context.memories, len(self._groups)
        memories.reset_finished(step)
        if not (selected := frame.acting & self.plays[step.policy]).any():
            return
        step.features[selected] = np.nan
        flags = selected, step.policy.astype(np.int64), step.step_seed.view(np.int64)
        acting, policy, step_seed, memory, log_prob, *rows = _upload_together(
            [*flags, memories.values, step.log_prob, *frame.observation, *frame.mask, *step.action]
        )
        observation, mask, action = rows[:groups], rows[groups:-groups], rows[-groups:]
        self.act_on_device(
            TensorStep(observation, mask, acting, policy, step_seed, memory, action, log_prob),
            np.bincount(step.policy[selected], minlength=len(self.plays)) > 0,
            int(np.bitwise_xor.reduce(step.step_seed)),
        )
        results = [log_prob, memory, *action]
        packed = devices.to_host(devices.to_array(torch.cat([result.flatten() for result in results])))
        parts = np.split(packed, np.cumsum([result.numel() for result in results[:-1]]))
        if size := min(step.memory.shape[-1], memories.values.shape[-1]):
            states = memories.values, parts[1].reshape(memories.values.shape)
            step.memory[selected, :, :size] = np.stack([state[selected, :size] for state in states], axis=1)
        for target, part in zip([step.log_prob, memories.values, *step.action], parts, strict=True):
            target[...] = part.reshape(target.shape)

    def _build_stacks(self) -> None:
        """Networks share a stack if they serve one group, and have one model and one way of sampling."""
        context = self._context
        by_kind: dict[tuple[Any, ...], list[Assignment]] = {}
        for group, network, assignment in assign_networks(self._policies, context):
            policy = self._policies[assignment.policy_index]
            kind = group, network.model_choice, len(network.seats), policy.greedy, policy.squash
            by_kind.setdefault(kind, []).append(assignment)
            context.memories.make_room(network.model.memory)
        self._stacks: list[tuple[int, DeviceStack]] = []
        for (group, *_), members in by_kind.items():
            first = self._policies[members[0].policy_index]
            stack = DeviceStack(members, first, context.num_policies, self._groups[group])
            for index in dict.fromkeys(member.policy_index for member in members):
                stack.load(index, self._policies[index])
            self._stacks.append((group, stack))


def _acts_on_device(policy: NetworkPolicy) -> bool:
    """A table looks its rows up on the host, and a user's module may hold a tensor that does not move with it."""
    if policy.networks[0].model.needs_tree:
        return False
    # A learner whose weights are on the device has already run there.
    return not policy.code() or all(
        devices.is_on_device(network.weights) or _runs_on_device(network) for network in policy.networks
    )


def _runs_on_device(network: Network) -> bool:
    """Try each model once on each device."""
    verdicts = _verdicts.setdefault(devices.current(), weakref.WeakKeyDictionary())
    if network.model not in verdicts:
        try:
            run_blank_row(network)
        except (RuntimeError, Error):
            verdicts[network.model] = False
    return verdicts.setdefault(network.model, True)


def _upload_together(arrays: Sequence[Array]) -> list[torch.Tensor]:
    """Copy arrays of any types to the current device, in one transfer."""
    starts = np.cumsum([0, *(-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in arrays)]).tolist()
    spans = [slice(start, start + array.nbytes) for start, array in zip(starts, arrays, strict=False)]
    packed = np.empty(starts[-1], np.uint8)
    for array, span in zip(arrays, spans, strict=True):
        packed[span].view(array.dtype)[:] = array.ravel()
    uploaded = devices.on_device(packed)
    return [
        devices.to_tensor(uploaded[span].view(array.dtype).reshape(array.shape))
        for array, span in zip(arrays, spans, strict=True)
    ]
