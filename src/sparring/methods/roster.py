"""A method's hold on its learners between rounds. The learners themselves live with the workers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from sparring.policies.files import policies_from_plain, policies_to_plain
from sparring.policies.policy import NetworkPolicy
from sparring.policies.trust import Trust
from sparring.population.snapshots import Snapshots

#: From a team, and the name of a random stream.
MakePolicy = Callable[[str, str], NetworkPolicy]


class Roster:
    def __init__(self, snapshots: Snapshots, first_policy: MakePolicy, fresh_policy: MakePolicy) -> None:
        """A team's learners start from `first_policy`, and `fresh_policy` gives untrained weights."""
        self._snapshots, self._first_policy, self._fresh_policy = snapshots, first_policy, fresh_policy
        #: The team whose settings each learner has.
        self.teams: dict[str, str] = {}
        #: Each learner's policy, as of the last round.
        self.policies: dict[str, NetworkPolicy] = {}
        #: Options in which a learner differs from its team's.
        self.tuning: dict[str, dict[str, Any]] = {}
        #: Learners that take up their entry in `policies` before their next job.
        self.restarting: set[str] = set()
        self._resets = 0

    def enlist(self, learner: str, team: str) -> None:
        self.teams[learner], self.tuning[learner] = team, {}
        self.policies[learner] = self._first_policy(team, learner)

    def freeze(self, learner: str, iteration: int, greedy: bool = False) -> str:
        """Add a learner's policy to the snapshots, and return its name there."""
        policy = self.policies[learner].made_greedy() if greedy else self.policies[learner]
        return self._snapshots.add(policy, self.teams[learner], "greedy" if greedy else "learned", iteration)

    def restart(self, learner: str, policy: NetworkPolicy) -> None:
        """Have a learner go on from `policy`: a snapshot, another learner's, or its own changed."""
        self.policies[learner] = policy
        self.restarting.add(learner)

    def reset(self, learner: str) -> None:
        """Have a learner start again, from untrained weights."""
        self._resets += 1
        self.restart(learner, self._fresh_policy(self.teams[learner], f"{learner}/{self._resets}"))

    def retune(self, learner: str, options: Mapping[str, Any]) -> None:
        self.tuning[learner] |= options

    def state(self) -> dict[str, Any]:
        learners = [[name, team, self.tuning[name], name in self.restarting] for name, team in self.teams.items()]
        return {"learners": learners, "resets": self._resets, **policies_to_plain(self.policies)}

    def restore(self, state: dict[str, Any], trust: Trust) -> None:
        policies = policies_from_plain(state, trust)
        for name, team, tuning, restarting in state["learners"]:
            policy = policies[name]
            assert isinstance(policy, NetworkPolicy)
            self.teams[name], self.tuning[name], self.policies[name] = team, tuning, policy
            if restarting:
                self.restarting.add(name)
        self._resets = state["resets"]
