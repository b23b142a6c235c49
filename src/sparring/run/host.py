"""A host runs jobs in one worker. It keeps the learners and the open episodes of its lanes between jobs."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sparring.envs.teams import Team
from sparring.experience.episodes import Episodes
from sparring.experience.rollout import Arena, Rollout, Terms
from sparring.learners.contract import Experience, Learner, mean_report, require_finite
from sparring.methods.jobs import NOTHING, Amount, Training
from sparring.ops import clock, threads
from sparring.ops.arrays import Floats
from sparring.ops.dice import seed_of
from sparring.options import Component
from sparring.policies.policy import Policy
from sparring.population.ledger import Rows
from sparring.run.crew import Crew
from sparring.run.messages import EvaluationResult, LaneSetup, LearnerOrder, MatchSet, Played, Shipment, TrainingResult
from sparring.run.tally import tally
from sparring.runtimes.contract import Hurry
from sparring.runtimes.cores import one_thread


class Host:
    def __init__(self, hurry: Hurry, arena: Arena, seed: int, runtime: Component, quiet: bool) -> None:
        self._hurry, self._arena, self._seed = hurry, arena, seed
        self._runtime = lambda: runtime.cls(runtime.options, hurry, lambda text: print(text, file=sys.stderr), quiet)
        self._learners: dict[str, Learner] = {}
        self._crews: dict[str, Crew] = {}
        self._cores: dict[str, int] = {}
        self._stock: dict[str | None, dict[str, Policy]] = {}
        self._evaluator: Rollout | None = None
        self._closing = contextlib.ExitStack()

    def ready(self) -> None:
        """Answering shows that the worker has started."""

    def train(
        self,
        job: Training,
        shipment: Shipment,
        orders: Mapping[str, LearnerOrder],
        lane: LaneSetup | None,
        medians: Floats | None,
        seconds: float,
    ) -> TrainingResult:
        late, left_out = self._deadline(seconds), clock.left_out()
        if lane:
            self._open_lane(job.lane, lane)
        crew = self._crews[job.lane]
        learners = {name: self._prepare(name, order) for name, order in orders.items()}
        policies = self._receive(job.lane, shipment) | {name: own.behaviour() for name, own in learners.items()}
        crew.seat(policies, job.lineups, self._terms(job, learners))

        done, finished = NOTHING, []
        reports: dict[str, list[Mapping[str, float]]] = {name: [] for name in learners}
        with one_thread(), threads.using(self._cores[job.lane]):
            while not job.budget.minus(done).spent and not (done.batches and late()):
                batch = crew.collect({name: learner.behaviour() for name, learner in learners.items()})
                if batch is None:
                    break
                trajectory, episodes = batch
                for name, learner in learners.items():
                    reports[name].append(learner.learn(Experience(trajectory, orders[name].source)))
                    require_finite(reports[name][-1], learner.policy, orders[name].learner.name, name)
                done = done.plus(Amount(trajectory.steps, len(episodes), 1))
                finished.append(episodes)
        return TrainingResult(
            done,
            {name: learner.policy.copy() for name, learner in learners.items()},
            {name: mean_report(own) for name, own in reports.items()},
            tally(Episodes.join(finished), list(policies), self._arena, medians) if done.episodes else None,
            {name: learner.steps for name, learner in learners.items()},
            crew.in_play(),
            clock.left_out() - left_out,
        )

    def evaluate(
        self, sets: Sequence[MatchSet], shipment: Shipment, first_copy: int, seconds: float
    ) -> EvaluationResult:
        late, left_out = self._deadline(seconds), clock.left_out()
        evaluator, policies = self._open_evaluator(first_copy), self._receive(None, shipment)
        played = []
        with one_thread():
            for lineups, games, seed, greedy, detailed in sets:
                names = lineups.names()
                seated = {name: policies[name].made_greedy() if name in greedy else policies[name] for name in names}
                episodes = evaluator.evaluate(seated, lineups, games, seed, late, drawn=detailed)
                if episodes is None:
                    break
                rows = Rows.of_episodes(episodes, self._arena.teams, self._arena.source.spec.constant_sum)
                played.append(Played(names, rows, int(episodes.length.sum()), episodes if detailed else None))
        return EvaluationResult(played, clock.left_out() - left_out)

    def save(self) -> dict[str, Any]:
        return {
            "learners": {name: learner.state() for name, learner in self._learners.items()},
            "lanes": {name: crew.save() for name, crew in self._crews.items()},
        }

    def save_learner(self, name: str) -> dict[str, Any]:
        return self._learners[name].state()

    def close(self) -> None:
        self._closing.close()

    def _terms(self, job: Training, learners: Mapping[str, Learner]) -> Terms:
        def is_together(number: int, team: Team) -> bool:
            """A side that no learner plays now may still hold an open episode of one."""
            able = {name: own for name, own in learners.items() if team in own.stage.sides}
            playing = [own for name, own in able.items() if name in job.lineups.marginal(number)]
            return any(own.supports.joint for own in playing or able.values())

        together = [team for number, team in enumerate(self._arena.teams) if is_together(number, team)]
        rewards = {name: own for name in learners if (own := getattr(learners[name].options, "reward", None))}
        return Terms(job.team_reward, together, rewards)

    def _deadline(self, seconds: float) -> Callable[[], bool]:
        end = clock.now() + seconds
        return lambda: self._hurry() or clock.now() >= end

    def _open_lane(self, name: str, lane: LaneSetup) -> None:
        self._cores[name] = lane.workers
        with clock.starting_up():
            arena = dataclasses.replace(self._arena, first_copy=lane.first_copy)
            self._crews[name] = Crew(arena, lane.seed, self._hurry, lane.workers, self._runtime)
            self._closing.callback(self._crews[name].close)
            if lane.saved:
                self._crews[name].restore(lane.saved)

    def _open_evaluator(self, first_copy: int) -> Rollout:
        if self._evaluator is None:
            arena = self._arena.for_evaluation(first_copy)
            with clock.starting_up():
                self._evaluator = Rollout(arena, range(arena.envs), 0, self._hurry)
            self._closing.callback(self._evaluator.close)
        return self._evaluator

    def _prepare(self, name: str, order: LearnerOrder) -> Learner:
        if order.stage:
            with clock.starting_up():
                self._learners[name] = order.learner.cls(
                    order.learner.options, order.policy, seed_of(self._seed, "learner", name), order.stage
                )
            if order.saved:
                self._learners[name].restore(order.saved)
        learner = self._learners[name]
        learner.options = order.learner.options
        if order.restart and order.policy:
            learner.restart(order.policy)
        return learner

    def _receive(self, lane: str | None, shipment: Shipment) -> dict[str, Policy]:
        held = self._stock.get(lane, {})
        self._stock[lane] = {name: shipment.new.get(name) or held[name] for name in shipment.names}
        return self._stock[lane]
