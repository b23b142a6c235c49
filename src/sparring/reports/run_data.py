"""Everything that a report knows about one run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sparring.ops.arrays import Floats
from sparring.policies.lineups import Mixture
from sparring.population.ledger import Ledger
from sparring.population.payoffs import Payoffs
from sparring.reports.curves import Curves

PLAIN_METHOD = "joint"


def algorithm_name(method: str, learners: Iterable[str]) -> str:
    """Return a name such as `psro with ppo`. The method `joint` adds nothing to its learners, so it is left out."""
    names = " and ".join(dict.fromkeys(learners))
    return names if method == PLAIN_METHOD else f"{method} with {names}"


def learners_of(settings: Mapping[str, Any]) -> list[str]:
    """Return the names of the learners that a run's teams use, from its recorded settings."""
    shared = settings["learner"]["name"]
    names = [team.get("learner", {}).get("name", shared) for team in settings.get("teams", {}).values()]
    return list(dict.fromkeys(name for name in names if name != "none")) or [shared]


class Member(NamedTuple):
    team: str
    origin: str


@dataclass(frozen=True)
class RunData:
    name: str
    #: The command that repeats the run.
    command: str
    settings: Mapping[str, Any]
    summary: Mapping[str, Any]
    versions: Mapping[str, str]
    curves: Curves
    #: The metrics that say how well it plays, with the most important first.
    main_metrics: Sequence[str]
    #: For each team, the strategy's mixture at some iterations, including the last.
    mixtures: Mapping[str, Mapping[int, Mixture]]
    #: How long the run spent on each activity.
    seconds: Mapping[str, float]
    #: The snapshots, oldest first, and then the learners. A comparison leaves this and the later fields empty.
    members: Mapping[str, Member] = field(default_factory=dict)
    learners: Sequence[str] = ()
    #: For each group of agents with equal spaces, its actions' names, and how often each member took each action.
    actions: Sequence[tuple[Sequence[str], Mapping[str, Floats]]] = ()
    ledger: Ledger | None = None
    payoffs: Payoffs | None = None
    balance: Mapping[str, Any] | None = None

    @property
    def algorithm(self) -> str:
        return algorithm_name(self.settings["method"]["name"], learners_of(self.settings))

    @property
    def last_mixtures(self) -> list[Mixture]:
        return [history[max(history)] for history in self.mixtures.values()]

    @property
    def current_members(self) -> set[str]:
        return {name for mixture in self.last_mixtures for name in mixture}
