"""The roster lists a run's learners, and is how a method changes them between rounds.

It holds each learner's policy and options. The rest of a learner, such as its optimiser, lives in a job worker.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, Protocol

from sparring.options import Component
from sparring.policies.contract import Policy
from sparring.policies.files import deserialize_policies, serialize_policies
from sparring.policies.network_policy import NetworkPolicy
from sparring.policies.trust import Trust
from sparring.population.snapshots import Snapshots


class LearnerFactory(Protocol):
    """Makes what a team's learners need from the run's settings. `seed_label` picks the seed of untrained weights."""

    def first_policy(self, team: str, seed_label: str) -> NetworkPolicy: ...

    def untrained_policy(self, team: str, seed_label: str) -> NetworkPolicy: ...

    def component(self, team: str, tuning: Mapping[str, Any], is_average: bool) -> Component: ...


class Roster:
    """Other code reads its attributes, and changes them only through its methods."""

    def __init__(self, snapshots: Snapshots, factory: LearnerFactory) -> None:
        self._snapshots, self._factory = snapshots, factory
        #: The team whose settings each learner has.
        self.teams: dict[str, str] = {}
        #: Each learner's policy, as of the last round: a `NetworkPolicy`, or a `TablePolicy` once a solver has run.
        self.policies: dict[str, Any] = {}
        #: The options in which each learner differs from its team's settings.
        self.tuning: dict[str, dict[str, Any]] = {}
        #: For each average learner, the learner whose play it imitates.
        self.imitated: dict[str, str] = {}
        #: The learners that must load their entry in `policies` and reset their optimiser before their next job.
        self.restarting: set[str] = set()
        #: Each learner that has just become a copy, and its original.
        self._copies: dict[str, str] = {}
        #: Each new snapshot that plays exactly as its learner did, and that learner.
        self._frozen: dict[str, str] = {}
        self._resets = 0

    def enlist(self, learner: str, team: str) -> None:
        """Add a learner with a team's settings. It starts from that team's `policy`, or from untrained weights."""
        self.teams[learner], self.tuning[learner] = team, {}
        self.policies[learner] = self._factory.first_policy(team, learner)

    def enlist_average_learner(self, learner: str, imitated: str) -> None:
        """Add a learner whose policy becomes the average of all that `imitated` plays in the jobs that they share."""
        self.enlist(learner, self.teams[imitated])
        self.policies[learner] = dataclasses.replace(self.policies[learner], greedy=False, squash=0)
        self.imitated[learner] = imitated

    def freeze(self, learner: str, iteration: int, greedy: bool = False, origin: str | None = None) -> str:
        """Add a learner's policy to the snapshots, and return the snapshot's name."""
        policy = self.policies[learner].made_greedy() if greedy else self.policies[learner]
        origin = origin or ("greedy" if greedy else "learned")
        name = self._snapshots.add(policy, self.teams[learner], origin, iteration)
        if not greedy:
            self._frozen[name] = learner
        return name

    def restart(self, learner: str, policy: NetworkPolicy) -> None:
        """Have a learner continue from the weights of `policy`, with a new optimiser and new schedules."""
        if not self.is_tabular(learner):
            self.policies[learner] = dataclasses.replace(self.policies[learner], networks=policy.networks)
            self.restarting.add(learner)

    def warm_start(self, learner: str, source: str, keep: float) -> None:
        """Restart a learner from the weights of the learner `source`, with their output layers multiplied by `keep`."""
        if not self.is_tabular(learner):
            self.restart(learner, self.policies[source].with_scaled_head(keep))

    def is_tabular(self, learner: str) -> bool:
        """Whether a learner computes its policy afresh from the game, and so has no weights to go on from."""
        return bool(self._factory.component(self.teams[learner], {}, learner in self.imitated).cls.supports.tabular)

    def restart_from(self, learner: str, snapshot: str) -> None:
        """Restart a learner from a snapshot. It keeps its weights if the snapshot is a bot or has another model."""
        current, policy = self.policies[learner], self._snapshots[snapshot]
        if (
            not isinstance(policy, NetworkPolicy)
            or self.is_tabular(learner)
            or _architecture(policy) != _architecture(current)
        ):
            policy = current
        self.restart(learner, policy)

    def reset(self, learner: str) -> None:
        """Restart a learner from untrained weights."""
        self._resets += 1
        self.restart(learner, self._factory.untrained_policy(self.teams[learner], f"{learner}/{self._resets}"))

    def copy(self, learner: str, original: str) -> None:
        """Give a learner the weights, options, critic, optimiser and replay buffer of another of its team."""
        self.policies[learner], self.tuning[learner] = self.policies[original], dict(self.tuning[original])
        self._copies[learner] = self._copies.get(original, original)
        if original in self.restarting:
            self.restarting.add(learner)
        else:
            self.restarting.discard(learner)

    def retune(self, learner: str, options: Mapping[str, Any]) -> None:
        """Change some of a learner's options, from its next job on."""
        self.tuning[learner] |= options

    def component(self, learner: str, tuning: Mapping[str, Any] | None = None) -> Component:
        """Return a learner's class and options, as they would be with `tuning`. Invalid values raise `ConfigError`."""
        tuning = {**self.tuning[learner], **(tuning or {})}
        return self._factory.component(self.teams[learner], tuning, learner in self.imitated)

    def add_result(self, learners: Collection[str], policies: Mapping[str, Policy]) -> None:
        """Record the policies that a job has trained. Any restart of its learners has now taken place."""
        self.policies.update(policies)
        self.restarting.difference_update(learners)

    def take_changes(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return the copies and the snapshots that were made since the last call, each with its original."""
        changes, self._copies, self._frozen = (self._copies, self._frozen), {}, {}
        return changes

    def state(self) -> dict[str, Any]:
        learners = [
            [name, team, self.tuning[name], self.imitated.get(name), name in self.restarting]
            for name, team in self.teams.items()
        ]
        return {"learners": learners, "resets": self._resets, **serialize_policies(self.policies)}

    def restore(self, state: dict[str, Any], trust: Trust) -> None:
        policies = deserialize_policies(state, trust)
        for name, team, tuning, imitated, restarting in state["learners"]:
            self.teams[name], self.tuning[name], self.policies[name] = team, tuning, policies[name]
            if imitated:
                self.imitated[name] = imitated
            if restarting:
                self.restarting.add(name)
        self._resets = state["resets"]


def _architecture(policy: NetworkPolicy) -> list[Any]:
    return [(network.seats, network.model_choice, len(network.weights)) for network in policy.networks]
