"""The Method contract. A method decides what to train against what, and what to evaluate.

It knows no learner, environment or runtime, and its state is plain data. The contract is provisional.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sparring import options
from sparring.errors import ConfigError
from sparring.methods.jobs import Amount, Job, JobOutcome
from sparring.methods.roster import Roster
from sparring.policies.lineups import Lineups, Mixture
from sparring.population.ledger import Ledger
from sparring.tabular.game import TabularGame


@dataclass(frozen=True)
class Sides:
    """All that a method is told about the game."""

    #: The teams' names, in the order of a line-up.
    teams: Sequence[str]
    #: The teams that have a learner. The others stay fixed at their `policy`.
    learning: Sequence[str]
    #: Whether the teams' returns always have the same sum, or None if the game does not say.
    constant_sum: bool | None
    #: Why one policy cannot play every side, or None if it can.
    asymmetry: str | None
    #: The number of agents in all teams.
    agents: int
    #: The number of environment steps in one batch.
    batch_steps: int
    #: The method's name, for its error messages.
    method: str
    #: Whether all agents are known to get the same return.
    cooperative: bool = False
    #: About how many training steps the run will take. It is infinite if `stop` leaves that to the method, and None
    #: until the run has measured it. `fit` is then called again.
    budget_steps: float | None = math.inf
    #: The number of distinct observations in the game's tree, or None if it has no tree in memory.
    observations: int | None = None
    #: Whether that tree shows that nothing is hidden. Only methods that train responses are told.
    perfect_information: bool = False

    def require_symmetry(self) -> None:
        if self.asymmetry or len(self.learning) < len(self.teams):
            reason = self.asymmetry or "some teams are fixed"
            raise ConfigError(f"method.symmetric needs one policy to play every side, but {reason}.")

    def require_opponents(self) -> None:
        if len(self.teams) > 1:
            return
        fix = (
            "To make each agent a team, add teams=each. To name the sides, add a line such as "
            'teams=\'{red: {agents: "red_*"}, blue: {agents: "blue_*"}}\'.'
            if self.agents > 1
            else "It has a single agent, so use method=joint."
        )
        raise ConfigError(
            f"method '{self.method}' needs opponents, but the game has one team, '{self.teams[0]}'. {fix}"
        )


@dataclass(frozen=True)
class MethodContext:
    """What a method may use of the run, as `self.context`."""

    sides: Sides
    roster: Roster
    #: The record of every match so far.
    ledger: Ledger
    #: For each team that does not learn, the mixture of snapshots that it plays.
    fixed: Mapping[str, Mixture]
    #: `admit(strategy, team)` adds a named strategy's members for one team to the snapshots, and returns their mixture.
    admit: Callable[[Any, str], Mixture]
    #: `admit_whole(strategy)` does the same for every team, and keeps any correlation between them.
    admit_whole: Callable[[Any], Lineups]
    #: `dice(*path)` returns a new random generator, whose seed depends only on the run's seed and on `path`.
    dice: Callable[..., np.random.Generator]
    #: The game's tree and simulator, for a method that plans `Solving` jobs.
    game: TabularGame


class Metric(NamedTuple):
    """One row of `metrics.csv`. The driver adds the step at which it was measured."""

    #: The metric's name.
    metric: str
    value: float
    #: The team that it describes, or "" for the whole run.
    team: str = ""
    #: The learner or snapshot that it describes, or "" for the whole team.
    member: str = ""


class Method(ABC):
    """The base class of every method, which decides who trains against whom.

    The driver calls `start` once. In each round it then calls `plan`, runs the jobs, and passes their outcomes to
    `commit`. A method reads its settings from `self.options`, and reaches the run through `self.context`.
    """

    #: The method's settings, which the user gives as `method.NAME`.
    Options: ClassVar[type[options.Options]]
    #: The name to show in the run's heading, if it is not the method's name in the settings.
    title: ClassVar[str] = ""
    #: The limits that end a run whose settings give no `stop`, such as `{"iterations": 30}`.
    default_stop: ClassVar[Mapping[str, float]]
    #: Whether its learners mostly play themselves and their past. In turn-based games they then explore more.
    meets_itself: ClassVar[bool] = False
    #: Whether `commit` waits for the rest of a round that was cut short. Set it if a plan depends on outcomes,
    #: because stopping and resuming would otherwise change the plan.
    needs_whole_rounds: ClassVar[bool] = False
    #: Whether all that it asks of a learner is a best response to fixed opponents, so that `learner=exact` can serve.
    trains_responses: ClassVar[bool] = False
    #: Whether its sides are partners. Each agent is then a team by default, so that seats can be filled apart.
    pairs_partners: ClassVar[bool] = False
    #: The learner that it always uses, if the user cannot choose one.
    learner: ClassVar[str | None] = None

    def __init__(self, options: Any, context: MethodContext) -> None:
        self.options, self.context = options, context
        #: The number of completed iterations. Each method defines what one is, and `stop.iterations` counts them.
        self.iteration = 0

    @classmethod
    def fit(cls, options: Any, sides: Sides) -> Any:
        """Return the options with those that depend on the game filled in. Raise `ConfigError` to refuse the game."""
        return options

    @classmethod
    def stop_for(cls, options: Any) -> Mapping[str, float]:
        """Return the limits of a run with these options and no `stop`. By default they are `default_stop`."""
        return cls.default_stop

    @classmethod
    def needs_tree(cls, options: Any) -> bool:
        """Whether it cannot run without the game's whole tree."""
        return False

    @classmethod
    def learners_for_each_team(cls, options: Any) -> int:
        """Return how many learners each team will have, so that a run too large for memory is refused at the start."""
        return 1

    @abstractmethod
    def start(self) -> None:
        """Add the learners of a new run, with `context.roster.enlist`. A resumed run calls `restore` instead."""

    @abstractmethod
    def plan(self, iterations_left: float) -> Sequence[Job]:
        """Return the jobs of the next round. It must return the same jobs each time until `commit` is called."""

    @abstractmethod
    def commit(self, outcomes: Sequence[JobOutcome]) -> Sequence[Metric]:
        """Take in the outcomes of the jobs that ran, advance `iteration` if one is complete, and return metrics.

        The jobs' matches are already in the ledger, and their trained policies are in the roster.
        """

    @abstractmethod
    def lineups(self) -> Lineups:
        """Return the run's current strategy. This is what is scored, evaluated and saved as `last`."""

    def budget_of(self, learner: str, run_steps: float) -> Amount:
        """Return how long a learner trains between restarts, in a run of that many steps. Its schedules follow this.

        By default the teams' learners train together, and a team's learners divide the run's steps equally.
        """
        teams = list(self.context.roster.teams.values())
        return Amount(steps=run_steps / teams.count(self.context.roster.teams[learner]))

    def notes(self) -> Sequence[str]:
        """Return any sentences that the user should read when the run begins."""
        return []

    def require_room(self) -> None:  # noqa: B027
        """Raise an error if the method has outgrown a limit. It is called between rounds, so the run is saved first."""

    def retune(self, options: Any) -> None:
        """Continue with new options. It is called when the user sets one during the run, and after a resume."""
        self.options = options

    def members(self) -> Sequence[Sequence[str]] | None:
        """Return each team's members in the payoff table, or None if the method keeps no table."""
        return None

    def state(self) -> dict[str, Any]:
        """Return what a checkpoint must hold, as plain data and arrays. A subclass adds its keys to these."""
        return {"iteration": self.iteration}

    def restore(self, state: dict[str, Any]) -> None:
        """Continue from what `state` returned."""
        self.iteration = state["iteration"]
