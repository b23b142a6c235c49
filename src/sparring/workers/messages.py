"""The messages between the driver and a job worker."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from sparring.experience.episodes import Episodes
from sparring.experience.frequencies import Counts
from sparring.learners.contract import LearnerContext
from sparring.methods.jobs import Amount
from sparring.ops.arrays import Floats
from sparring.options import Component
from sparring.policies.contract import Policy
from sparring.policies.lineups import Lineups
from sparring.policies.network_policy import NetworkPolicy
from sparring.population.ledger import MatchRows
from sparring.workers.episode_stats import EpisodeStats, Segment

#: A state that can go into a checkpoint: built-in types and arrays.
Saved = dict[str, Any]


class PolicyDelta(NamedTuple):
    """A job's policies. A job worker keeps those of each lane's last job, so only the `new` ones are sent."""

    names: Sequence[str]
    new: Mapping[str, Policy]

    def added_to(self, cached: Mapping[str, Policy]) -> dict[str, Policy]:
        return {name: self.new[name] if name in self.new else cached[name] for name in self.names}


class LearnerInit(NamedTuple):
    """What a job worker needs to build a learner that it does not have yet, or that has become a copy of another."""

    context: LearnerContext
    device: str
    precision: str
    #: The learner's state after the last round that it took part in, if there was one.
    state: Saved | None
    stores: Saved


class LearnerRequest(NamedTuple):
    learner: Component
    #: The learner's policy, if the learner is to be built or restarted.
    policy: NetworkPolicy | None
    restart: bool
    init: LearnerInit | None
    #: The policy whose play it learns from. That is the learner's policy, unless it averages another learner's.
    source: str
    #: For a learner that reads snapshots, those that it has not been sent yet.
    snapshots: Mapping[str, Policy]


class LaneRequest(NamedTuple):
    #: The seed for any episodes that have to begin anew.
    seed: int
    workers: int
    first_env: int
    #: The lane's open episodes, if the lane is new to this job worker and they could be saved.
    saved: Saved | None
    #: How many batches the lane has trained on so far in the run.
    batches: float


class RecoveredFault(NamedTuple):
    #: The run's counter that this fault adds to.
    counter: Literal["dropped_episodes", "cut_episodes", "lost_workers"]
    text: str


class ResumeState(NamedTuple):
    """Everything that another job worker needs to continue after a job, except for the learners' stores."""

    learners: Mapping[str, Saved]
    lane: Saved | None
    #: The policies in the lane's open episodes.
    in_play: Sequence[str]
    has_stores: bool


class TrainingResult(NamedTuple):
    done: Amount
    policies: Mapping[str, NetworkPolicy]
    #: The statistics of the whole job, or None if no episode ended.
    stats: EpisodeStats | None
    #: The job's batches, grouped into points of the run's learning curves.
    segments: Sequence[Segment]
    #: The statistics of each of the job's last batches, oldest first.
    latest: Sequence[EpisodeStats]
    #: [team, episode]: the returns for the running medians, if the game needs those and an episode ended.
    team_returns: Floats | None
    #: Each learner's step count, which its schedules follow.
    steps: Mapping[str, int]
    resume_state: ResumeState
    faults: Sequence[RecoveredFault]
    startup_seconds: float
    #: The seconds spent in `playing` and in `learning`.
    seconds: Mapping[str, float]
    #: How often each action was taken in the job's last batch.
    counts: Sequence[Counts]


class MatchSet(NamedTuple):
    """A share of an evaluation, in which each component of `lineups` is played `games` times."""

    lineups: Lineups
    games: int
    seed: int
    #: The policies that take their likeliest actions.
    greedy: Collection[str] = ()
    #: If true, `games` line-ups are drawn in all, and every episode is returned along with the sums.
    detailed: bool = False


class MatchResults(NamedTuple):
    """Rows for the ledger, whose line-ups index `names`."""

    names: Sequence[str]
    rows: MatchRows
    steps: int
    episodes: Episodes | None = None


class EvaluationResult(NamedTuple):
    #: The results of each set. There are fewer if the evaluation was cut short.
    played: Sequence[MatchResults]
    faults: Sequence[RecoveredFault]
    startup_seconds: float
