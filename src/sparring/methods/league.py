"""League training (Vinyals et al., 2019).

- A main agent plays the main agents, the whole league by priority, and the past main agents and exploiters that it no
  longer beats. It is frozen into the league at every iteration, and goes on.
- A main exploiter plays the main agents as they are now; or their past, while it hardly ever wins.
- A league exploiter plays the whole league by priority.

An exploiter is frozen once it beats all of its targets, or has run out of patience. A main exploiter is then reset,
and a league exploiter sometimes. Departures from the paper: a main agent is frozen by the clock alone, and no policy is
conditioned on a statistic of human play.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from sparring.errors import ConfigError
from sparring.methods import solving
from sparring.methods.budgets import Period
from sparring.methods.contract import Context, Metric, Sides
from sparring.methods.jobs import Amount, Job, Outcome, Training
from sparring.methods.matchmaking import prioritized
from sparring.methods.meta_game import MetaGame
from sparring.methods.sided import ArchiveOptions, Sided
from sparring.methods.tabled import TableOptions
from sparring.options import option
from sparring.policies.lineups import Lineups, Mixture, evenly, thinned
from sparring.population.win_rates import WinRates

MAIN, MAIN_EXPLOITER, LEAGUE_EXPLOITER, FOUNDER = "main", "main_exploiter", "league_exploiter", "initial"
#: Below these win rates, a main agent has forgotten a past one, and a main exploiter turns to easier opponents.
FORGOTTEN, HOPELESS = 0.3, 0.1
#: How much of what is known of a win rate is kept at each iteration.
FADE = 0.9


class Lane(NamedTuple):
    """Its learners, one for each population, share their games."""

    role: str
    learners: Sequence[str]


class League(Sided):
    """Train main agents beside exploiters of their weaknesses. An iteration ends with a snapshot of each main agent."""

    class Options(ArchiveOptions, TableOptions):
        main_agents: int = option(1, "How many each team has.", ge=1, le=1024, fixed=True)
        main_exploiters: int = option(1, "How many each team has.", ge=0, le=1024, fixed=True)
        league_exploiters: int = option(1, "How many each team has.", ge=0, le=1024, fixed=True)
        exploiter_pace: float = option(0.5, "What an exploiter trains, as a share of what a main agent does.", gt=0)
        self_play: float = option(0.35, "The share of a main agent's games against the main agents.", ge=0, le=1)
        forgotten: float = option(
            0.15, "Its share against the past that beats it. The rest is by priority.", ge=0, le=1
        )
        priority: Literal["hard", "even", "uniform"] = option("hard", "By win rate x: (1-x)^2, x(1-x), or none.")
        freeze_above: float = option(0.7, "The win rate at which an exploiter is frozen.", ge=0, le=1)
        patience: int = option(8, "The iterations after which an exploiter is frozen in any case.", ge=1)
        reset_chance: float = option(0.25, "The chance that a frozen league exploiter is reset.", ge=0, le=1)
        reset_to: Literal["start", "main"] = option("start", "The weights that it began with, or the main agent's now.")
        solver: Any = option(
            None, "With one, the run stands for the solution of the league's payoff table, as in psro.", fixed=True
        )

    @classmethod
    def fit(cls, options: Options, sides: Sides) -> Options:
        if options.self_play + options.forgotten > 1:
            raise ConfigError("'method.self_play' and 'method.forgotten' are shares, and add up to more than 1.")
        fitted: League.Options = super().fit(options, sides)
        return fitted.model_copy(update={"solver": options.solver and solving.fit_solver(options.solver, sides)})

    @classmethod
    def learners_for_each_team(cls, options: Options) -> int:
        return options.main_agents + options.main_exploiters + options.league_exploiters

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        counts = options.main_agents, options.main_exploiters, options.league_exploiters
        self.lanes = {
            f"{role}_{number}": Lane(role, [f"{population}/{role}_{number}" for population in self.populations])
            for role, count in zip((MAIN, MAIN_EXPLOITER, LEAGUE_EXPLOITER), counts, strict=True)
            for number in range(count)
        }
        #: Each population's frozen members, and their roles.
        self.roles: dict[str, dict[str, str]] = {population: {} for population in self.populations}
        #: For each exploiter: the snapshot of its first weights, and the iteration at which it was last frozen.
        self.exploiters: dict[str, tuple[str, int]] = {}
        self.rates, self.game = WinRates(context.ledger), MetaGame(context, options.symmetric)

    def start(self) -> None:
        roster = self.context.roster
        for number, population in enumerate(self.populations):
            self._admit(population, self.founders(population), FOUNDER)
            for role, learners in self.lanes.values():
                roster.enlist(learner := learners[number], population)
                if role != MAIN:
                    self.exploiters[learner] = roster.freeze(learner, 0, origin="start"), 0

    def plan(self, iterations_left: float) -> Sequence[Job]:
        if self.options.solver and (missing := self.game.missing(self.options.games)):
            return missing
        return [
            Training(name, self.lanes[name].learners, self._matches(self.lanes[name]), left, team_reward=True)
            for name, left in self.period.left(self._budgets()).items()
        ]

    def commit(self, outcomes: Sequence[Outcome]) -> Sequence[Metric]:
        if self.game.take_in(outcomes):
            self.iteration += all(self.game.solved_members())
            return self.game.solve(self.options.solver)
        self.period.take_in(outcomes)
        self.rates.read(self.context.roster.teams)
        if not self.period.is_over(self._budgets()):
            return []
        metrics = [own for lane in self.lanes.values() for own in self._figures(lane)]
        # All are judged before any joins the league, since nobody has yet met the newcomers.
        due = [(learner, role) for role, own in self.lanes.values() for learner in own if self._is_due(learner, role)]
        for learner, role in due:
            self._freeze(learner, role)
        self.rates.fade(FADE)
        self.iteration, self.period = self.iteration + (not self.options.solver), Period()
        return metrics + [Metric("league_size", len(own), population) for population, own in self.roles.items()]

    def lineups(self) -> Lineups:
        if self.options.solver:
            return Lineups.independent(self.game.mixtures())
        return self.drawing({population: {self._mains(population)[0]: 1.0} for population in self.populations})

    def members(self) -> Sequence[Sequence[str]] | None:
        return self.game.solved_members() if self.options.solver else None

    def _budgets(self) -> dict[str, Amount]:
        paces = {name: 1 if lane.role == MAIN else self.options.exploiter_pace for name, lane in self.lanes.items()}
        return {name: self.options.period.amount(pace) for name, pace in paces.items()}

    def _matches(self, lane: Lane) -> Lineups:
        return Lineups.blend([self._matches_of(learner, lane.role) for learner in lane.learners])

    def _matches_of(self, learner: str, role: str) -> Lineups:
        dice = self.context.dice("opponents", learner, self.iteration, self.period.batches)
        by_rival = {
            rival: self._opponents(learner, role, rival) for rival in self.rivals(self.context.roster.teams[learner])
        }
        shares = self._shares(role)
        parts = [
            self.drawing({rival: thinned(own[kind], self.options.opponents, dice) for rival, own in by_rival.items()})
            for kind in range(len(shares))
        ]
        return self.facing(learner, Lineups.blend(parts, shares))

    def _shares(self, role: str) -> list[float]:
        own, forgotten = self.options.self_play, self.options.forgotten
        return [own, 1 - own - forgotten, forgotten] if role == MAIN else [1.0]

    def _opponents(self, learner: str, role: str, rival: str) -> list[Mixture]:
        """What a rival population fields against a learner, for each of its `_shares`."""
        mains, roles = evenly(self._mains(rival)), self.roles[rival]
        league = self._rates(learner, roles)
        if role == LEAGUE_EXPLOITER:
            return [prioritized(league, self.options.priority)]
        if role == MAIN_EXPLOITER:
            past = {member: rate for member, rate in league.items() if roles[member] == MAIN}
            if past and max(self._rates(learner, mains).values()) < HOPELESS:
                # A few games still meet the main agents, to tell when they have come within reach.
                return [
                    {name: 0.1 * p for name, p in mains.items()}
                    | {n: 0.9 * p for n, p in prioritized(past, "even").items()}
                ]
            return [mains]
        lost = {
            member: rate
            for member, rate in league.items()
            if rate < FORGOTTEN and roles[member] in (MAIN, MAIN_EXPLOITER)
        }
        return [mains, prioritized(league, self.options.priority), prioritized(lost, "hard") if lost else mains]

    def _is_due(self, learner: str, role: str) -> bool:
        if role == MAIN or self.iteration + 1 - self.exploiters[learner][1] >= self.options.patience:
            return True
        return min(self._targets(learner, role).values()) > self.options.freeze_above

    def _freeze(self, learner: str, role: str) -> None:
        """An exploiter may then be reset."""
        roster, iteration = self.context.roster, self.iteration + 1
        population = roster.teams[learner]
        self._admit(population, [roster.freeze(learner, iteration, origin=role)], role)
        if role == MAIN:
            return
        start, _ = self.exploiters[learner]
        self.exploiters[learner] = start, iteration
        if (
            role == MAIN_EXPLOITER
            or self.context.dice("reset", learner, iteration).random() < self.options.reset_chance
        ):
            self.rates.forget(learner)
            if self.options.reset_to == "start":
                roster.restart_from(learner, start)
            else:
                roster.restart(learner, roster.policies[self._mains(population)[0]])

    def _targets(self, learner: str, role: str) -> dict[str, float]:
        """A learner's win rates against those that it is there to beat."""
        rivals = self.rivals(self.context.roster.teams[learner])
        groups = [self._mains(rival) if role == MAIN_EXPLOITER else list(self.roles[rival]) for rival in rivals]
        return self._rates(learner, [name for group in groups or self.context.fixed.values() for name in group])

    def _figures(self, lane: Lane) -> Iterator[Metric]:
        for learner in lane.learners:
            population, rates = self.context.roster.teams[learner], self._targets(learner, lane.role).values()
            yield Metric("mean_win_rate", sum(rates) / len(rates), population, learner)
            yield Metric("worst_win_rate", min(rates), population, learner)
            against: dict[str, float] = {}
            for rival in (rivals := self.rivals(population)):
                for share, mixture in zip(
                    self._shares(lane.role), self._opponents(learner, lane.role, rival), strict=True
                ):
                    for name, chance in mixture.items():
                        kind = f"past_{self.roles[rival][name]}" if name in self.roles[rival] else MAIN
                        against[kind] = against.get(kind, 0) + share * chance / len(rivals)
            yield from (Metric(f"against_{kind}", share, population, learner) for kind, share in against.items())

    def _mains(self, population: str) -> list[str]:
        return [lane.learners[self.populations.index(population)] for lane in self.lanes.values() if lane.role == MAIN]

    def _rates(self, learner: str, opponents: Sequence[str] | Mapping[str, Any]) -> dict[str, float]:
        return {opponent: self.rates.rate(learner, opponent) for opponent in opponents}

    def _admit(self, population: str, members: Sequence[str], role: str) -> None:
        self.roles[population] |= dict.fromkeys(members, role)
        self.game.add(population, members)

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "roles": [list(own.items()) for own in self.roles.values()],
            "exploiters": list(self.exploiters.items()),
            "rates": self.rates.state(),
            "game": self.game.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.roles = dict(zip(self.populations, map(dict, state["roles"]), strict=True))
        self.exploiters = {learner: (start, frozen_at) for learner, (start, frozen_at) in state["exploiters"]}
        self.rates.restore(state["rates"])
        self.game.restore(state["game"])
