"""The bookkeeping of episodes: drawing each one's line-up, adding up its returns, and logging its end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparring.ops.arrays import Array, Bools, Floats, Ints, Seeds
from sparring.ops.jit import inner_kernel
from sparring.ops.seeding import fold_in, pick, uniform
from sparring.policies.lineups import Lineups

#: How an episode stopped: by the game's rules, at a time limit (the game's or the user's), or at an evaluation's cap.
TERMINATED, TRUNCATED, CAPPED = range(3)


@dataclass(frozen=True)
class Episodes:
    """Finished episodes, in the order of their ends."""

    time: Ints  # [episode]: the row of its batch at which it ended
    length: Ints  # [episode]
    lineup: Ints  # [episode, team]: indices into the policies in play
    returns: Floats  # [episode, agent]; NaN for an agent that never appeared and earned nothing
    outcome: Floats  # [episode, agent]; NaN unless the game declares one
    info: dict[str, Floats]  # {name: [episode, agent]}; NaN where it was not reported
    ending: Ints | None = None  # [episode]: how it stopped. None means that all are `TERMINATED`.
    #: [episode, 4], only in an evaluation: the index of its copy, its position among that copy's episodes, a
    #: fingerprint of its first observations, and a fingerprint of all its play.
    trace: Ints | None = None
    #: [episode, 1 + move], only in an evaluation of a turn-based game: who moved first, and the first actions.
    opening: Ints | None = None

    def __len__(self) -> int:
        return len(self.time)

    def stopped(self, ending: int) -> Bools:
        """Return `[episode]`: whether each one stopped in that way."""
        return np.full(len(self), ending == TERMINATED) if self.ending is None else self.ending == ending

    def select(self, chosen: Bools) -> Episodes:
        columns = {name: column[chosen] for name, column in self._columns().items()}
        return Episodes(**columns, info={name: column[chosen] for name, column in self.info.items()})

    def _columns(self) -> dict[str, Array]:
        return {name: column for name, column in vars(self).items() if isinstance(column, np.ndarray)}

    def team_info(self, slots: Sequence[int]) -> dict[str, Floats]:
        """Return each `info` metric as `[episode]`: its mean over these agents, or over all if these lack it."""
        means = {}
        for name, values in self.info.items():
            team_mean = _finite_mean(values[:, list(slots)])
            means[name] = np.where(np.isnan(team_mean), _finite_mean(values), team_mean)
        return means

    @classmethod
    def join(cls, parts: Sequence[Episodes], by_time: bool = False) -> Episodes:
        """Concatenate the parts. With `by_time`, they are shares of one batch, and are merged in order of time."""
        if len(parts) == 1:
            return parts[0]
        time = np.concatenate([part.time for part in parts])
        order = np.argsort(time, kind="stable") if by_time else slice(None)
        columns = parts[0]._columns()
        info = {
            name: np.concatenate([part.info.get(name, np.full(part.returns.shape, np.nan)) for part in parts])[order]
            for name in sorted({name for part in parts for name in part.info})
        }
        joined = {name: np.concatenate([getattr(part, name) for part in parts])[order] for name in columns}
        return cls(info=info, **joined)


def _finite_mean(values: Floats) -> Floats:
    finite = np.isfinite(values)
    return np.where(finite, values, 0).sum(axis=1) / np.where(finite.any(axis=1), finite.sum(axis=1), np.nan)


class LineupTable(NamedTuple):
    """`Lineups` as arrays for a kernel.

    Component c's mixture for team k is the entries from `starts[c * teams + k]` up to the next start.
    """

    components: Floats  # [component]: the cumulative probabilities
    starts: Ints  # [component * teams + 1]
    policy: Ints  # [entry]
    cumulative: Floats  # [entry]: the cumulative probabilities within a mixture
    #: If not 0, only this many episodes count: of each component if they are played `in_turn`, or else in all.
    games: int = 0
    in_turn: bool = False

    @classmethod
    def of(cls, lineups: Lineups, policies: Sequence[str]) -> LineupTable:
        index = {name: position for position, name in enumerate(policies)}
        mixtures = [mixture for _, by_team in lineups.components for mixture in by_team]
        return cls(
            _cumulative([weight for weight, _ in lineups.components]),
            np.cumsum([0, *map(len, mixtures)]),
            np.array([index[name] for mixture in mixtures for name in mixture], np.int64),
            np.concatenate([_cumulative(list(mixture.values())) for mixture in mixtures]),
        )


def _cumulative(weights: list[float]) -> Floats:
    sums = np.cumsum(weights, dtype=np.float64)
    return sums / sums[-1]


class OpenEpisodes(NamedTuple):
    """The episode that each copy is in."""

    seed: Seeds  # [env]: the seed of the copy
    episode_count: Ints  # [env]: how many episodes it has begun
    step_seed: Seeds  # [env]: the seed of the coming step
    length: Ints  # [env]
    lineup: Ints  # [env, team]
    returns: Floats  # [env, agent]
    took_part: Bools  # [env, agent]: the agent has been alive or has been rewarded
    is_counted: Bools  # [env]: false for the extra episodes that an evaluation plays while it waits for the rest
    total_begun: Ints  # [1]: episodes begun in all copies

    @classmethod
    def allocate(cls, envs: int, teams: int, agents: int) -> OpenEpisodes:
        return cls(
            np.zeros(envs, np.uint64),
            np.zeros(envs, np.int64),
            np.zeros(envs, np.uint64),
            np.zeros(envs, np.int64),
            np.zeros((envs, teams), np.int32),
            np.zeros((envs, agents)),
            np.zeros((envs, agents), bool),
            np.ones(envs, bool),
            np.zeros(1, np.int64),
        )

    def saved_arrays(self) -> dict[str, Array]:
        """Return the arrays by their keys in a checkpoint."""
        return {
            "open.seed": self.seed,
            "open.number": self.episode_count,
            "open.dice": self.step_seed,
            "open.length": self.length,
            "open.lineup": self.lineup,
            "open.returns": self.returns,
            "open.came": self.took_part,
            "open.counts": self.is_counted,
            "open.begun": self.total_begun,
        }


class EpisodeLog(NamedTuple):
    """Preallocated columns for the episodes that end in one batch."""

    used: Ints  # [1]
    time: Ints
    env: Ints
    length: Ints
    lineup: Ints
    returns: Floats

    @classmethod
    def allocate(cls, capacity: int, teams: int, agents: int) -> EpisodeLog:
        time, env, length = np.zeros((3, capacity), np.int64)
        lineup, returns = np.zeros((capacity, teams), np.int32), np.zeros((capacity, agents))
        return cls(np.zeros(1, np.int64), time, env, length, lineup, returns)


@inner_kernel
def record_step(
    episodes: OpenEpisodes, log: EpisodeLog, time: int, reward: Floats, alive: Bools, ended: Bools, skipped: Bools
) -> None:
    """Add a step to the open episodes, and log those that it ends. `alive` is from before the step."""
    count = log.used[0]
    for env in range(len(ended)):
        episodes.length[env] += not skipped[env]
        for agent in range(reward.shape[1]):
            episodes.returns[env, agent] += reward[env, agent]
            episodes.took_part[env, agent] |= alive[env, agent] | (reward[env, agent] != 0)
        if not skipped[env]:
            episodes.step_seed[env] = fold_in(episodes.step_seed[env], -2)
        if ended[env] and episodes.is_counted[env]:
            log.time[count], log.env[count], log.length[count] = time, env, episodes.length[env]
            for team in range(log.lineup.shape[1]):
                log.lineup[count, team] = episodes.lineup[env, team]
            for agent in range(reward.shape[1]):
                log.returns[count, agent] = episodes.returns[env, agent] if episodes.took_part[env, agent] else np.nan
            count += 1
    log.used[0] = count


@inner_kernel
def begin(
    episodes: OpenEpisodes, table: LineupTable, ended: Bools, aborted: Bools, team_of: Ints, policy: Ints
) -> None:
    """Open the next episode where one is over, and write who plays each slot into `policy[env, agent]`.

    A lost episode is played again with its line-up, so that an evaluation still gets all of its games.
    """
    teams, components = episodes.lineup.shape[1], len(table.components)
    for env in range(len(ended)):
        if ended[env] or aborted[env]:
            seed = fold_in(episodes.seed[env], episodes.episode_count[env])
            episodes.episode_count[env] += 1
            episodes.step_seed[env], episodes.length[env] = fold_in(seed, 0), 0
            for agent in range(len(team_of)):
                episodes.returns[env, agent], episodes.took_part[env, agent] = 0, False
            if ended[env]:
                if table.in_turn:
                    component = episodes.total_begun[0] // table.games
                    episodes.is_counted[env] = component < components
                    component = min(component, components - 1)
                else:
                    episodes.is_counted[env] = table.games == 0 or episodes.total_begun[0] < table.games
                    component = pick(table.components, 0, components, uniform(seed, 1))
                episodes.total_begun[0] += 1
                for team in range(teams):
                    first, end = table.starts[component * teams + team], table.starts[component * teams + team + 1]
                    entry = pick(table.cumulative, first, end, uniform(seed, 2 + team))
                    episodes.lineup[env, team] = table.policy[entry]
        for agent in range(len(team_of)):
            policy[env, agent] = episodes.lineup[env, team_of[agent]]
