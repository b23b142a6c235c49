"""What passes between the driver and a host."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sparring.experience.episodes import Episodes
from sparring.learners.contract import Stage
from sparring.methods.jobs import Amount
from sparring.options import Component
from sparring.policies.lineups import Lineups
from sparring.policies.policy import NetworkPolicy, Policy
from sparring.population.ledger import Rows
from sparring.run.tally import Tally


class Shipment(NamedTuple):
    """A job's policies. A host keeps those of each lane's last job, so that they need not be sent again."""

    names: Sequence[str]
    new: Mapping[str, Policy]


class LearnerOrder(NamedTuple):
    learner: Component
    #: Its policy, if it is new to this host or is to restart.
    policy: NetworkPolicy | None
    restart: bool
    #: Its state, from a checkpoint or from the learner that it copies.
    saved: dict[str, Any] | None
    #: If it is to be made: it is new to this host, or has become a copy of another.
    stage: Stage | None
    #: The policy whose play it learns from: its own, unless it is a follower.
    source: str


class LaneSetup(NamedTuple):
    seed: int
    workers: int
    first_copy: int
    #: Its open episodes, from a checkpoint.
    saved: dict[str, Any] | None


class TrainingResult(NamedTuple):
    done: Amount
    policies: Mapping[str, NetworkPolicy]
    figures: Mapping[str, Mapping[str, float]]  # for each learner
    #: None if no episode ended.
    tally: Tally | None
    #: Where each learner's schedules stand.
    steps: Mapping[str, int]
    #: The policies in the lane's open episodes.
    in_play: Sequence[str]
    startup_seconds: float


class MatchSet(NamedTuple):
    """A share of an evaluation: each component of `lineups`, `games` times."""

    lineups: Lineups
    games: int
    seed: int
    #: The policies that take their likeliest actions.
    greedy: Collection[str] = ()
    #: Whether it is a sample: `games` line-ups are drawn in all, and each episode is wanted, not only the sums.
    detailed: bool = False


class Played(NamedTuple):
    """Rows for the ledger, whose line-ups index `names`."""

    names: Sequence[str]
    rows: Rows
    steps: int
    episodes: Episodes | None = None


class EvaluationResult(NamedTuple):
    #: One for each set, or fewer if it was cut short.
    played: Sequence[Played]
    startup_seconds: float
