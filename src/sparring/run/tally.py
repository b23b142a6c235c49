"""A training job's episodes, summed up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sparring.experience.episodes import Episodes
from sparring.experience.rollout import Arena
from sparring.ops.arrays import Array
from sparring.population.ledger import Rows
from sparring.run.scores import Total


class Tally(NamedTuple):
    names: Sequence[str]
    #: For the ledger. Their line-ups index `names`.
    rows: Rows
    #: Each agent's return.
    agents: Mapping[str, Total]
    #: The episodes' length, and the numbers in their `info`.
    figures: Mapping[str, Total]

    def team_return(self, team: int, policy: str | None = None) -> Total:
        """Over the episodes in which `policy` played that team, or over all."""
        chosen = slice(None) if policy is None else self.rows.lineup[:, team] == self.names.index(policy)
        return Total(float(self.rows.sums[chosen, team].sum()), int(self.rows.games[chosen].sum()))


def tally(episodes: Episodes, names: Sequence[str], arena: Arena) -> Tally:
    spec = arena.source.spec
    rows = Rows.of_episodes(episodes, arena.teams, spec.constant_sum)
    agents = _totals(dict(zip(spec.agents, episodes.returns.T, strict=True)))
    info = {info_metric(name): values for name, values in episodes.info.items()}
    return Tally(names, rows, agents, _totals({"episode_length": episodes.length} | info))


def info_metric(key: str) -> str:
    """The metric for a number in `info`. The run's own figures keep their names."""
    return f"info_{key}" if key in ("return", "episode_length", "nash_conv") else key


def _totals(columns: Mapping[str, Array]) -> dict[str, Total]:
    known = {name: values[np.isfinite(values)] for name, values in columns.items()}
    return {name: Total(float(values.sum()), len(values)) for name, values in known.items() if len(values)}
