"""Acting for a batch of environments, in which each may have a different line-up."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from sparring.envs.contract import EnvSpec
from sparring.envs.teams import Team
from sparring.ops.arrays import Ints
from sparring.policies.contract import Actor, ActorContext, LiveGames, Memories, Policy, StepView
from sparring.policies.device_actor import DeviceActor
from sparring.policies.network_policy import NetworkPolicy
from sparring.policies.search_actor import SearchActor
from sparring.policies.search_policy import SearchPolicy
from sparring.policies.user_policy import BUILT_IN_KINDS, require_legal


class LineupActor:
    """Acts for all the policies in play, through one actor for each kind of policy."""

    def __init__(self, spec: EnvSpec, teams: Sequence[Team], shards: Ints) -> None:
        self.memories = Memories(int(shards[-1]), len(spec.agents))
        self._context = ActorContext(spec, teams, shards, 0, self.memories, {})
        self._actors: dict[type[Policy], Actor] = {}
        #: The indices of the policies of each class that the user wrote.
        self._user_kinds: dict[type[Policy], list[int]] = {}

    def set_policies(self, policies: Sequence[Policy], live: LiveGames | None = None) -> None:
        by_kind: dict[type[Policy], dict[int, Policy]] = {}
        for index, policy in enumerate(policies):
            by_kind.setdefault(type(policy), {})[index] = policy
        context = self._context._replace(num_policies=len(policies), live=live)
        self._actors = {kind: kind.make_actor(members, context) for kind, members in by_kind.items()}
        self._user_kinds = {kind: list(by_kind[kind]) for kind in by_kind if kind not in BUILT_IN_KINDS.values()}

    def update(self, index: int, policy: Policy) -> None:
        """Replace a learner's policy with its newest version."""
        self._actors[type(policy)].update(index, policy)

    def device_actor(self) -> DeviceActor | None:
        """Return the actor that plays every policy on the job's device, or None if any policy acts on the host."""
        actor = self._actors.get(NetworkPolicy)
        return actor if isinstance(actor, DeviceActor) and actor.plays.all() else None

    @property
    def searches(self) -> bool:
        return SearchPolicy in self._actors

    def act(self, step: StepView, replace: Callable[[StepView], None] | None = None) -> None:
        """`replace` may overwrite some of the actions that the policies choose."""
        for actor in self._actors.values():
            actor.act(step)
        for kind, indices in self._user_kinds.items():
            assigned = step.frame.acting & np.isin(step.policy, indices)
            for group, actions, masks in zip(self._context.spec.groups, step.action, step.frame.mask, strict=True):
                rows = assigned[:, group.slots]
                require_legal(actions[rows], masks[rows], group.spaces, kind)
        if replace:
            replace(step)
            for actor in self._actors.values():
                actor.replace_actions(step)
        if isinstance(searching := self._actors.get(SearchPolicy), SearchActor):
            searching.observe(step)
