"""The Learner contract. A learner turns trajectories into better weights for one team.

It never steps an environment, and never knows which method it serves.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sparring import options
from sparring.envs.contract import EnvSpec, Spaces
from sparring.envs.teams import Team
from sparring.errors import Error
from sparring.experience.decisions import Decisions, decisions
from sparring.experience.trajectory import Trajectory
from sparring.options import Component
from sparring.policies.network import Network
from sparring.policies.policy import NetworkPolicy, share_seats


@dataclass(frozen=True)
class Supports:
    discrete: bool = False
    continuous: bool = False
    #: Actions with several discrete parts, or with discrete parts and real numbers.
    compound: bool = False
    #: The user's own head.
    head: bool = False
    #: Whether it needs the environment's global state recorded.
    state: bool = False

    def obstacle(self, spaces: Spaces) -> str | None:
        """What the learner needs that an agent with these spaces lacks."""
        parts, reals = spaces.actions.parts, spaces.actions.reals
        if reals and not self.continuous:
            return "discrete actions"
        if parts and not self.discrete:
            return "continuous actions"
        if parts + bool(reals) > 1 and not self.compound:
            return "actions of a single part"
        return None


@dataclass(frozen=True)
class Experience:
    """A trajectory, and which of the policies in it is the learner's."""

    trajectory: Trajectory
    policy: str
    #: The teams that the policy may have played.
    sides: Sequence[Team]

    def decisions(self, network: Network, central: bool = False) -> Decisions:
        sides = ([team.slots[seat] for seat in network.seats] for team in self.sides)
        memory = None if network.is_plain and not central else network.model.memory
        return decisions(self.trajectory, self.policy, *sides, memory=memory, central=central)


class Learner(ABC):
    Options: ClassVar[type[options.Options]]
    supports: ClassVar[Supports]
    #: Whether like agents use one network, unless the user says otherwise.
    shares: ClassVar[bool] = True

    def __init__(self, options: Any, policy: NetworkPolicy, seed: int, spec: EnvSpec) -> None:
        #: May be replaced between batches.
        self.options = options
        #: What has been learned so far. Its arrays are live: a snapshot is a copy.
        self.policy = policy.copy()
        self.seed, self.spec = seed, spec
        #: Environment steps since the last restart, which schedules count.
        self.steps = 0

    @classmethod
    def initial_policy(cls, seats: Sequence[Spaces], model: Component, share: bool, seed: int) -> NetworkPolicy:
        """Untrained weights, whose outputs are close to zero."""
        rng = np.random.default_rng(seed)
        networks = [Network.initial(own, seats[own[0]], model, 0.01, rng) for own in share_seats(seats, share)]
        return NetworkPolicy(tuple(seats), tuple(networks))

    @classmethod
    def memory(cls, options: Any, seats: Sequence[Spaces], share: bool) -> int:
        """The bytes of experience that it keeps."""
        return 0

    def behaviour(self) -> NetworkPolicy:
        """The policy that gathers experience."""
        return self.policy

    @abstractmethod
    def learn(self, experience: Experience) -> Mapping[str, float]:
        """Improve on one batch, and return figures worth logging."""

    @abstractmethod
    def restart(self, policy: NetworkPolicy) -> None:
        """Go on from these weights, with a fresh optimiser and schedule, against opponents that may be new."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """All but the policy, as plain data and arrays."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None: ...


def mean_report(reports: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Each figure's mean over the reports that have it."""
    names = dict.fromkeys(name for report in reports for name in report)
    columns = {name: [report[name] for report in reports if name in report] for name in names}
    return {name: float(sum(values) / len(values)) for name, values in columns.items()}


def require_finite(report: Mapping[str, float], policy: NetworkPolicy, learner: str) -> None:
    with np.errstate(over="ignore"):
        size = sum(float(np.square(network.weights).sum()) for network in policy.networks)
    for name, value in {**report, "size of the weights": size}.items():
        if not math.isfinite(value):
            raise Error(
                f"the {name} of learner '{learner}' became {value}. Lower learner.lr, or scale down the rewards and "
                "observations (model.normalize=true)."
            )
