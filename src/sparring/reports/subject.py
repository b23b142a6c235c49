"""All that a report is told of one run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sparring.ops.arrays import Floats
from sparring.policies.lineups import Mixture
from sparring.population.ledger import Ledger
from sparring.population.payoffs import Payoffs
from sparring.reports.curves import Curves


class Member(NamedTuple):
    team: str
    origin: str


class Actions(NamedTuple):
    """Of one group of like agents."""

    names: Sequence[str]
    counts: Mapping[str, Floats]  # for each member, [name]


@dataclass(frozen=True)
class Subject:
    name: str
    #: The command that repeats it.
    command: str
    settings: Mapping[str, Any]
    settings_text: str
    summary: Mapping[str, Any]
    versions: Mapping[str, str]
    curves: Curves
    #: The metrics that say how well it plays, the chief one first.
    headlines: Sequence[str]
    #: For each team, what the run stood for at some iterations. The last is the latest.
    mixtures: Mapping[str, Mapping[int, Mixture]]
    #: Of the run's clock, by what they were spent on.
    seconds: Mapping[str, float]
    #: The snapshots, oldest first, and then the learners. A comparison needs none of what follows.
    members: Mapping[str, Member] = field(default_factory=dict)
    learners: Sequence[str] = ()
    actions: Sequence[Actions] = ()
    ledger: Ledger | None = None
    payoffs: Payoffs | None = None

    @property
    def latest(self) -> list[Mixture]:
        """Each team's mixture now."""
        return [own[max(own)] for own in self.mixtures.values()]

    @property
    def leading(self) -> set[str]:
        return {name for mixture in self.latest for name in mixture}
