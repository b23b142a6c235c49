"""League training (Vinyals et al., 2019).

- A main agent plays the main agents, the whole league by priority, and the past main agents and exploiters that it no
  longer beats. It is frozen into the league at every iteration, and keeps training.
- A main exploiter plays the current main agents, or their snapshots while it hardly ever wins.
- A league exploiter plays the whole league by priority.

`matchmaking.py` has those rules. An exploiter is frozen once it beats all of its targets, or after `patience`
iterations. A main exploiter is then always reset, and a league exploiter with probability `reset_chance`.

By default the run's strategy is the main agents or a mixture of members, whichever `shortlist.py` finds less
exploitable.

Departures from the paper: a main agent is frozen on a fixed schedule, and no policy is conditioned on a statistic of
human play.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from sparring.errors import ConfigError
from sparring.methods import matchmaking
from sparring.methods.contract import MethodContext, Metric, Sides
from sparring.methods.jobs import Amount, Job, JobOutcome, Training
from sparring.methods.matchmaking import LEAGUE_EXPLOITER, MAIN, MAIN_EXPLOITER, MatchmakingOptions
from sparring.methods.meta_game import MetaGame, TableOptions
from sparring.methods.meta_solvers import fit_solver
from sparring.methods.shortlist import LEAST_EXPLOITABLE, MOST_TEAMS, Shortlist
from sparring.methods.sided import ArchiveOptions, Sided
from sparring.options import option
from sparring.policies.lineups import Lineups, Mixture, evenly, subsample
from sparring.population.win_rates import WinRates

#: The counts behind the win rates are multiplied by this at each iteration, so that recent games count most.
WIN_RATE_DECAY = 0.9


class RoleLearners(NamedTuple):
    """The learners of one lane. They have the same role, and there is one for each population."""

    role: str
    learners: Sequence[str]


class League(Sided):
    """Train main agents beside exploiters of their weaknesses. An iteration ends with a snapshot of each main agent."""

    class Options(ArchiveOptions, MatchmakingOptions, TableOptions):
        main_agents: int = option(1, "How many main agents each team has.", ge=1, le=1024, fixed=True)
        main_exploiters: int = option(1, "How many main exploiters each team has.", ge=0, le=1024, fixed=True)
        league_exploiters: int = option(1, "How many league exploiters each team has.", ge=0, le=1024, fixed=True)
        exploiter_pace: float = option(0.5, "How much an exploiter trains, relative to a main agent.", gt=0)
        freeze_above: float = option(0.7, "The win rate at which an exploiter is frozen.", ge=0, le=1)
        patience: int = option(8, "The iterations after which an exploiter is frozen in any case.", ge=1)
        reset_chance: float = option(0.25, "The chance that a frozen league exploiter is reset.", ge=0, le=1)
        reset_to: Literal["start", "main"] = option("start", "Reset to the first weights, or the main agent's.")
        solver: Any = option(
            LEAST_EXPLOITABLE,
            "The run's strategy: the main agent or a mixture, whichever is less exploitable; null for the main agent; "
            "or a solver's solution of the whole league's payoff table, as in psro.",
        )

    meets_itself = True

    @classmethod
    def fit(cls, options: Options, sides: Sides) -> Options:
        if options.self_play + options.forgotten > 1:
            raise ConfigError("'method.self_play' and 'method.forgotten' are shares, and add up to more than 1.")
        options = super().fit(options, sides)
        if str(options.solver).lower() == LEAST_EXPLOITABLE:
            return options.model_copy(update={"solver": LEAST_EXPLOITABLE if len(sides.teams) <= MOST_TEAMS else None})
        return options.model_copy(update={"solver": options.solver and fit_solver(options.solver, sides)})

    @classmethod
    def learners_for_each_team(cls, options: Options) -> int:
        return options.main_agents + options.main_exploiters + options.league_exploiters

    def __init__(self, options: Options, context: MethodContext) -> None:
        super().__init__(options, context)
        counts = options.main_agents, options.main_exploiters, options.league_exploiters
        self.lanes = {
            f"{role}_{number}": RoleLearners(role, [f"{population}/{role}_{number}" for population in self.populations])
            for role, count in zip((MAIN, MAIN_EXPLOITER, LEAGUE_EXPLOITER), counts, strict=True)
            for number in range(count)
        }
        #: Each population's frozen members, and their roles.
        self.roles: dict[str, dict[str, str]] = {population: {} for population in self.populations}
        #: For each exploiter: the snapshot of its first weights, and the iteration at which it was last frozen.
        self.exploiters: dict[str, tuple[str, int]] = {}
        self.win_rates, self.meta_game = WinRates(context.ledger), MetaGame(context, options.symmetric)
        #: The mean return in the last period, of each learner that was not frozen at its end.
        self._last_returns: dict[str, float] = {}
        self._keeps_table = bool(options.solver)
        self._shortlist = Shortlist(context, self.meta_game) if options.solver == LEAST_EXPLOITABLE else None

    def start(self) -> None:
        roster = self.context.roster
        for index, population in enumerate(self.populations):
            self._add_members(population, self.initial_members(population), "initial")
            for role, learners in self.lanes.values():
                learner = learners[index]
                roster.enlist(learner, population)
                if role != MAIN:
                    self.exploiters[learner] = roster.freeze(learner, 0, origin="start"), 0

    def retune(self, options: Options) -> None:
        if bool(options.solver) != self._keeps_table:
            change = "lose its" if self._keeps_table else "gain a"
            raise ConfigError(f"a league cannot {change} 'method.solver' once it has begun. Start a new run.")
        if (options.solver == LEAST_EXPLOITABLE) != bool(self._shortlist):
            raise ConfigError(
                f"'method.solver' cannot change to or from {LEAST_EXPLOITABLE} once a league has begun, since that "
                "keeps only part of the table. Start a new run."
            )
        super().retune(options)

    def require_room(self) -> None:
        if self.options.solver and not self._shortlist:
            self.meta_game.require_room(self.options.solver)

    def plan(self, iterations_left: float) -> Sequence[Job]:
        games = self._shortlist.games if self._shortlist else self.options.games
        if self.options.solver and (evaluations := self.meta_game.missing_payoffs(games)):
            return evaluations
        jobs = []
        for lane, budget in self.remaining_budgets().items():
            role, learners = self.lanes[lane]
            lineups = Lineups.blend([self._training_lineups(learner, role) for learner in learners])
            jobs.append(Training(lane, learners, lineups, budget, team_reward=True))
        return jobs

    def commit(self, outcomes: Sequence[JobOutcome]) -> Sequence[Metric]:
        if self.meta_game.add_result(outcomes):
            if self._shortlist or self.meta_game.has_grown():
                self.iteration += 1
            return self._shortlist.solve() if self._shortlist else self.meta_game.solve(self.options.solver)
        self.win_rates.read(self.context.roster.teams)
        return super().commit(outcomes)

    def end_period(self) -> list[Metric]:
        roles = {learner: role for role, learners in self.lanes.values() for learner in learners}
        metrics = [metric for learner, role in roles.items() for metric in self._metrics(learner, role)]
        # Every decision is made before any snapshot joins, since there are no win rates against a new one yet.
        freezing = [learner for learner, role in roles.items() if self._should_freeze(learner, role)]
        frozen = {learner: self._freeze(learner, roles[learner]) for learner in freezing}
        self._last_returns = {name: mean for name, mean in self._mean_returns().items() if name not in frozen}
        self.win_rates.decay(WIN_RATE_DECAY)
        table_grows = self._keeps_table
        if self._shortlist:
            mains = {population: frozen[self._main_agents(population)[0]] for population in self.populations}
            table_grows = self._shortlist.admit(mains, self.period.episodes, self.options.games)
        # If the table grows, the iteration ends only once it has been solved.
        if not table_grows:
            self.iteration += 1
        return metrics + [Metric("league_size", len(members), name) for name, members in self.roles.items()]

    @property
    def _plays_mixture(self) -> bool:
        return self._shortlist.prefers_mixture if self._shortlist else self._keeps_table

    def lineups(self) -> Lineups:
        if self._plays_mixture:
            return Lineups.independent(self.meta_game.mixtures())
        return self.drawing({population: {self._main_agents(population)[0]: 1.0} for population in self.populations})

    def members(self) -> Sequence[Sequence[str]] | None:
        return solved if all(solved := self.meta_game.solved_members()) or self._plays_mixture else None

    def budgets(self) -> dict[str, Amount]:
        paces = {name: 1 if lane.role == MAIN else self.options.exploiter_pace for name, lane in self.lanes.items()}
        return {name: self.options.period.amount(pace) for name, pace in paces.items()}

    def budget_of(self, learner: str, run_steps: float) -> Amount:
        options = self.options
        if learner in self.exploiters:
            return options.period.amount(options.exploiter_pace * options.patience)
        exploiters = options.main_exploiters + options.league_exploiters
        return Amount(run_steps / (options.main_agents + options.exploiter_pace * exploiters))

    def _training_lineups(self, learner: str, role: str) -> Lineups:
        rng = self.context.dice("opponents", learner, self.iteration, self.period.batches)
        by_rival, shares = self._opponents(learner, role), matchmaking.shares(role, self.options)
        parts = [
            self.drawing({rival: subsample(by_rival[rival][kind], self.options.opponents, rng) for rival in by_rival})
            for kind in range(len(shares))
        ]
        return self.facing(learner, Lineups.blend(parts, shares))

    def _opponents(self, learner: str, role: str) -> dict[str, list[Mixture]]:
        rate = functools.partial(self.win_rates.rate, learner)
        return {
            rival: matchmaking.opponents(role, self.options, self._targets(role, rival), self.roles[rival], rate)
            for rival in self.rivals(self.context.roster.teams[learner])
        }

    def _targets(self, role: str, rival: str) -> Mixture:
        """Return the rival's main agents. A main exploiter targets the table's solution instead, if that is better."""
        if role == MAIN_EXPLOITER and (self._shortlist.table_prefers_mixture if self._shortlist else self._keeps_table):
            return self.meta_game.mixtures()[self.side_populations.index(rival)]
        return evenly(self._main_agents(rival))

    def _should_freeze(self, learner: str, role: str) -> bool:
        if role == MAIN or self.iteration + 1 - self.exploiters[learner][1] >= self.options.patience:
            return True
        # No response beats every member of an equilibrium, so it is frozen once it has stopped improving.
        plays_shortlist = role == MAIN_EXPLOITER and self._shortlist and self._shortlist.table_prefers_mixture
        if plays_shortlist and self._mean_returns().get(learner, math.inf) <= self._last_returns.get(
            learner, -math.inf
        ):
            return True
        return min(self._target_win_rates(learner, role)) > self.options.freeze_above

    def _mean_returns(self) -> dict[str, float]:
        return {learner: total.mean for learner, total in self.period.returns.items() if total.mean is not None}

    def _freeze(self, learner: str, role: str) -> str:
        """Add a learner's snapshot to the league, and return its name. An exploiter may then be reset."""
        roster = self.context.roster
        snapshot = roster.freeze(learner, self.iteration + 1, origin=role)
        self._add_members(roster.teams[learner], [snapshot], role)
        if role != MAIN:
            self._renew_exploiter(learner, role)
        return snapshot

    def _renew_exploiter(self, learner: str, role: str) -> None:
        roster, iteration = self.context.roster, self.iteration + 1
        population = roster.teams[learner]
        start, _ = self.exploiters[learner]
        self.exploiters[learner] = start, iteration
        rng = self.context.dice("reset", learner, iteration)
        if role == LEAGUE_EXPLOITER and rng.random() >= self.options.reset_chance:
            return
        self.win_rates.forget(learner)
        if self.options.reset_to == "start":
            roster.restart_from(learner, start)
        else:
            roster.restart(learner, roster.policies[self._main_agents(population)[0]])

    def _target_win_rates(self, learner: str, role: str) -> list[float]:
        """Return a learner's win rate against each opponent that its role is meant to beat."""
        rivals = self.rivals(self.context.roster.teams[learner])
        groups = [self._targets(role, rival) if role == MAIN_EXPLOITER else self.roles[rival] for rival in rivals]
        return [self.win_rates.rate(learner, name) for group in groups or self.context.fixed.values() for name in group]

    def _metrics(self, learner: str, role: str) -> Iterator[Metric]:
        rates, by_rival = self._target_win_rates(learner, role), self._opponents(learner, role)
        metrics = defaultdict(float, mean_win_rate=sum(rates) / len(rates), worst_win_rate=min(rates))
        for rival, mixtures in by_rival.items():
            for share, mixture in zip(matchmaking.shares(role, self.options), mixtures, strict=True):
                for name, weight in mixture.items():
                    kind = f"past_{self.roles[rival][name]}" if name in self.roles[rival] else MAIN
                    metrics[f"against_{kind}"] += share * weight / len(by_rival)
        for name, value in metrics.items():
            yield Metric(name, value, self.context.roster.teams[learner], learner)

    def _main_agents(self, population: str) -> list[str]:
        return [lane.learners[self.populations.index(population)] for lane in self.lanes.values() if lane.role == MAIN]

    def _add_members(self, population: str, members: Sequence[str], role: str) -> None:
        self.roles[population] |= dict.fromkeys(members, role)
        (self._shortlist.offer if self._shortlist else self.meta_game.add)(population, members)

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "roles": [list(roles.items()) for roles in self.roles.values()],
            "exploiters": list(self.exploiters.items()),
            "rates": self.win_rates.state(),
            "game": self.meta_game.state(),
            "last_returns": list(self._last_returns.items()),
            "keeps_table": self._keeps_table,
            "shortlist": self._shortlist and self._shortlist.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.roles = dict(zip(self.populations, map(dict, state["roles"]), strict=True))
        self.exploiters = {learner: (start, frozen_at) for learner, (start, frozen_at) in state["exploiters"]}
        self.win_rates.restore(state["rates"])
        self.meta_game.restore(state["game"])
        self._last_returns = dict(state.get("last_returns", ()))
        self._keeps_table, self._shortlist = state["keeps_table"], None
        if state.get("shortlist"):
            self._shortlist = Shortlist(self.context, self.meta_game)
            self._shortlist.restore(state["shortlist"])
