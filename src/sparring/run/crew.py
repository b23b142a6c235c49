"""The rollout of one lane, spread over several workers where the environment is costly."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

from sparring.envs import checker
from sparring.experience.episodes import Episodes
from sparring.experience.rollout import Arena, Rollout, Terms
from sparring.experience.trajectory import Trajectory
from sparring.ops import clock
from sparring.policies.lineups import Lineups
from sparring.policies.policy import NetworkPolicy, Policy
from sparring.runtimes.contract import Call, Hurry, Runtime

#: Sending a batch between processes pays once playing it takes this long, at no less than this for a step.
COSTLY_BATCH_SECONDS = 0.02
COSTLY_STEP_SECONDS = 1e-4


class Crew:
    """Every copy has its own random streams, so how they are split changes the speed and nothing else."""

    def __init__(self, arena: Arena, seed: int, hurry: Hurry, workers: int, runtime: Callable[[], Runtime]) -> None:
        """This process plays the first share of the copies, and up to `workers - 1` others play the rest."""
        edges = arena.shard_edges().tolist()
        shares = min(workers, len(edges) - 1)
        shares = shares if shares > 1 and _is_costly(arena) else 1
        own, *others = (
            range(*ends) for ends in pairwise(edges[(len(edges) - 1) * n // shares] for n in range(shares + 1))
        )
        self._runtime = runtime()
        self._helpers = [self._runtime.spawn(_make_rollout, arena, copies, seed) for copies in others]
        try:
            self._own = Rollout(arena, own, seed, hurry)
        except BaseException:
            self._runtime.close()
            raise
        self._warm = False

    def in_play(self) -> list[str]:
        return list(dict.fromkeys(name for names in self._everywhere("in_play") for name in names))

    def seat(self, policies: Mapping[str, Policy], lineups: Lineups, terms: Terms) -> None:
        if not self._warm:
            with clock.starting_up():
                self._warm = bool(self._everywhere("in_play"))
        self._everywhere("seat", policies, lineups, terms)

    def collect(self, updates: Mapping[str, NetworkPolicy]) -> tuple[Trajectory, Episodes] | None:
        parts = self._everywhere("collect", updates)
        if None in parts:
            return None
        trajectories, episodes = zip(*parts, strict=True)
        return Trajectory.join(trajectories), Episodes.join(episodes, by_time=True)

    def save(self) -> dict[str, Any] | None:
        return None if self._helpers else self._own.save()

    def restore(self, state: dict[str, Any]) -> None:
        self._own.restore(state)

    def close(self) -> None:
        try:
            self._own.close()
        finally:
            self._runtime.close()

    def _everywhere(self, method: str, *arguments: Any) -> list[Any]:
        wait = self._runtime.submit([Call(helper, method, arguments) for helper in self._helpers])
        return [getattr(self._own, method)(*arguments), *wait()]


def _make_rollout(hurry: Hurry, arena: Arena, copies: range, seed: int) -> Rollout:
    return Rollout(arena, copies, seed, hurry)


def _is_costly(arena: Arena) -> bool:
    if arena.source.engine != "python":
        return False
    step = checker.step_seconds(arena.source, arena.time_limit, arena.first_copy)
    return step > COSTLY_STEP_SECONDS and step * arena.envs * arena.length > COSTLY_BATCH_SECONDS
