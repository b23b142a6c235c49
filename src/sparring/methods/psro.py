"""Policy-space response oracles (Lanctot et al., 2017).

Each iteration trains a response for every team against the others' mixtures, adds the responses to the
populations, fills the new cells of the payoff table, and solves it for the next mixtures.

Departures from the paper, both options: a response starts from the last one with its outputs scaled down,
which keeps its features and frees its choices; and it joins the population both as it was trained and
made greedy.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import pydantic

from sparring import options
from sparring.errors import ConfigError, unknown
from sparring.methods.contract import Context, Method, Metric, Sides
from sparring.methods.jobs import NOTHING, Amount, Evaluation, Job, Outcome, Training
from sparring.methods.meta_game import MetaGame, fit_solver, require_table_fits
from sparring.options import option
from sparring.policies.lineups import Lineups

DEFAULT_RESPONSE_BATCHES = 32


class Response(options.Options):
    """The budget of one response. It ends with the first limit reached."""

    episodes: int | None = option(None, "Training episodes.", ge=1)
    steps: int | None = option(None, f"Training steps. With neither, {DEFAULT_RESPONSE_BATCHES} batches.", ge=1)


class Psro(Method):
    """Grow a population of best responses to its own equilibrium. An iteration is one growth."""

    class Options(options.Options):
        solver: Any = option(
            "auto", "nash, prd, uniform or your own. auto is nash for two teams with a constant sum, else prd."
        )
        response: Response = option(Response(), "The budget of each response: {episodes: N} or {steps: N}.")
        games: int = option(100, "Episodes for each cell of the payoff table, where it is simulated.", ge=1)
        symmetric: bool = option(False, "Keep one population, whose members play every side.", fixed=True)
        initial: Any = option(("random",), "The first members: strategies, or {team: strategies}.", fixed=True)
        warm_start: float | None = option(
            0.1, "A response starts from the last with its outputs scaled by this; null starts anew.", ge=0, le=1
        )
        add: Literal["both", "trained", "greedy"] = option("both", "How a response joins the population.")

        @pydantic.field_validator("response", mode="before")
        @classmethod
        def _episodes_by_default(cls, value: Any) -> Any:
            return {"episodes": value} if type(value) in (int, float) else value

    default_stop = {"iterations": 30}  # noqa: RUF012

    @classmethod
    def fit(cls, options: Options, sides: Sides) -> Options:
        sides.require_opponents("psro")
        if options.symmetric and (sides.asymmetry or len(sides.learning) < len(sides.teams)):
            reason = sides.asymmetry or "some teams are fixed"
            raise ConfigError(f"method.symmetric needs one policy to play every side, but {reason}.")
        for team in options.initial if isinstance(options.initial, dict) else ():
            if options.symmetric and team != sides.teams[0]:
                raise ConfigError("with method.symmetric there is one population, so 'method.initial' is a list.")
            if team not in sides.learning:
                raise unknown("learning team in method.initial:", team, sides.learning)
        require_table_fits([3 if options.add == "both" else 2] * len(sides.learning), ConfigError)
        response = options.response
        if response.episodes is None and response.steps is None:
            response = Response(steps=DEFAULT_RESPONSE_BATCHES * sides.batch_steps)
        return options.model_copy(update={"solver": fit_solver(options.solver, sides), "response": response})

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.game = MetaGame(context, options.symmetric)
        self.learners = context.sides.learning[:1] if options.symmetric else context.sides.learning
        #: How much each learner has trained on its current response.
        self.trained = dict.fromkeys(self.learners, NOTHING)
        #: The evaluations that have been committed since the table last grew.
        self.evaluated: list[str] = []

    def start(self) -> None:
        initial = self.options.initial
        for team in self.learners:
            self.context.roster.enlist(team, team)
            named = initial.get(team, "random") if isinstance(initial, dict) else initial
            strategies = named if isinstance(named, list | tuple) else [named]
            if not strategies:
                raise ConfigError(f"'method.initial' leaves team '{team}' with no member. Name one, such as random.")
            for strategy in strategies:
                self.game.add(team, list(self.context.admit(strategy, team)))

    def plan(self, iterations_left: float) -> Sequence[Job]:
        if missing := self._missing():
            return missing
        # A budget that was lowered on a resume may be spent already, and then one more batch ends it.
        learners = [learner for learner in self.learners if not self._left(learner).spent]
        if not learners:
            return [self._respond(self.learners[0], Amount(batches=1))]
        return [self._respond(learner, self._left(learner)) for learner in learners]

    def commit(self, outcomes: Sequence[Outcome]) -> Sequence[Metric]:
        for job, done in outcomes:
            if isinstance(job, Training):
                self.trained[job.lane] = self.trained[job.lane].plus(done)
            else:
                self.evaluated.append(job.name)
        if self.evaluated and not self._missing():
            return self._solve()
        if not self._missing() and all(self._left(learner).spent for learner in self.learners):
            self._grow()
        return []

    def lineups(self) -> Lineups:
        return Lineups.independent(self.game.mixtures())

    def members(self) -> Sequence[Sequence[str]]:
        return self.game.solved_members()

    def _missing(self) -> list[Evaluation]:
        return [job for job in self.game.missing(self.options.games) if job.name not in self.evaluated]

    def _left(self, learner: str) -> Amount:
        response = self.options.response
        return Amount(response.steps or math.inf, response.episodes or math.inf).minus(self.trained[learner])

    def _respond(self, learner: str, budget: Amount) -> Training:
        mixtures, teams = self.game.mixtures(), self.context.sides.teams
        sides = range(len(teams)) if self.options.symmetric else [teams.index(learner)]
        seatings = [Lineups.independent([*mixtures[:side], {learner: 1.0}, *mixtures[side + 1 :]]) for side in sides]
        return Training(learner, [learner], Lineups.blend(seatings), budget, team_reward=True)

    def _grow(self) -> None:
        roster = self.context.roster
        for learner in self.learners:
            policy = roster.policies[learner]
            forms = {"both": (False, True), "trained": (False,), "greedy": (True,)}[self.options.add]
            forms = (False,) if policy.greedy else forms
            self.game.add(learner, [roster.freeze(learner, self.iteration + 1, greedy) for greedy in forms])
            if self.options.warm_start is None:
                roster.reset(learner)
            else:
                roster.restart(learner, policy.softened(self.options.warm_start))
            self.trained[learner] = NOTHING

    def _solve(self) -> list[Metric]:
        self.iteration += all(self.game.solved_members())
        self.evaluated = []
        metrics = [Metric("meta_gap", self.game.solve(self.options.solver))]
        for team, members, mixture in zip(
            self.context.sides.teams, self.game.members, self.game.mixtures(), strict=True
        ):
            metrics += [Metric("members", len(members), team), Metric("support", len(mixture), team)]
        return metrics

    def state(self) -> dict[str, Any]:
        trained = [self.trained[learner] for learner in self.learners]
        return super().state() | {"game": self.game.state(), "trained": trained, "evaluated": self.evaluated}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.game.restore(state["game"])
        self.trained = {learner: Amount(*done) for learner, done in zip(self.learners, state["trained"], strict=True)}
        self.evaluated = state["evaluated"]
