"""Playing finished strategies against each other."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sparring.envs.teams import Team
from sparring.errors import ConfigError, unknown
from sparring.experience.rollout import Arena, Rollout
from sparring.experience.trajectory import Trajectory
from sparring.ops.dice import seed_of
from sparring.options import Options, option
from sparring.policies.lineups import Lineups, Mixture
from sparring.policies.policy import Policy
from sparring.policies.strategy import Strategy
from sparring.population.results import CONFIDENCE, results
from sparring.run import defaults
from sparring.run.config import RolloutSettings, parse_teams
from sparring.run.layers import DIVISION, Layer
from sparring.run.naming import label_of, policies_for
from sparring.run.venue import Venue
from sparring.runtimes.cores import one_thread

MOST_LINEUPS = 1000

Watch = Callable[[Trajectory], object]


class Play(Options):
    episodes: int = option(100, "Episodes for each line-up.", ge=1)
    greedy: bool = option(False, "Every network takes its likeliest action.")
    seed: int = option(0, "All randomness derives from it.", ge=0)


class _Side(NamedTuple):
    """One strategy's part for one team."""

    entrant: int
    label: str
    mixture: Mixture
    policies: Mapping[str, Policy]


class Matches:
    """All is checked when this is made, and nothing is played before `play`."""

    def __init__(self, names: Sequence[Any], given: Layer, play: Play, trusting: bool) -> None:
        given = given | {"teams": _spelt_out(given.get("teams", {}))}
        pinned = {team: own.policy for team, own in parse_teams(given)[1].items() if own.policy is not None}
        if not names and not pinned:
            raise ConfigError("name a strategy to play, such as a run's folder.")
        everyone = [*names, *pinned.values()]
        venue = Venue(everyone, given, trusting)
        entrants = list(enumerate(zip(map(label_of, everyone), venue.strategies(), strict=True)))
        self.game, self._play = venue.game(), play
        teams = {team.name: team for team in self.game.teams}
        for team in pinned.keys() - teams.keys():
            raise unknown("team", team, teams)

        held = {
            team: _side(*entrant, teams[team]) for team, entrant in zip(pinned, entrants[len(names) :], strict=True)
        }
        #: The teams that `names` play.
        self.free = [team for name, team in teams.items() if name not in held]
        seatings = _seatings(entrants[: len(names)], self.free)
        self._lineups = [[(held | seating)[team] for team in teams] for seating in seatings]

    def play(self, watch: Watch = id) -> dict[str, Any]:
        """`watch` sees every batch."""
        game, play = self.game, self._play
        shape = defaults.fit_rollout(RolloutSettings(), game.source, uses_torch=False)
        assert shape.envs and shape.length  # noqa: PT018
        envs = game.source.whole_grains(min(shape.envs, play.episodes))
        arena = Arena(game.source, game.teams, envs, shape.length, game.settings.time_limit).for_evaluation()
        with contextlib.closing(Rollout(arena, range(arena.envs), 0)) as rollout, one_thread():
            lineups = [self._play_lineup(rollout, sides, watch) for sides in self._lineups]
        return {"env": game.name, "greedy": play.greedy, "confidence": CONFIDENCE, "lineups": lineups}

    def _play_lineup(self, rollout: Rollout, sides: Sequence[_Side], watch: Watch) -> dict[str, Any]:
        game, play = self.game, self._play
        policies = {
            name: own.made_greedy() if play.greedy else own for side in sides for name, own in side.policies.items()
        }
        lineups = Lineups.independent(side.mixture for side in sides)
        # Every line-up gets the same chance events, which makes their differences less noisy.
        episodes = rollout.evaluate(
            policies, lineups, play.episodes, seed_of(play.seed, "eval"), late=bool, watch=watch
        )
        assert episodes
        labels = {team.name: side.label for team, side in zip(game.teams, sides, strict=True)}
        return {"teams": labels} | results(episodes, game.source.spec, game.teams)


def _spelt_out(teams: Layer) -> Layer:
    """`{red: STRATEGY}` is short for `{red: {policy: STRATEGY}}`."""
    return {name: own if name == DIVISION or isinstance(own, dict) else {"policy": own} for name, own in teams.items()}


def _side(number: int, entrant: tuple[str, Strategy], team: Team) -> _Side:
    label, strategy = entrant
    mixture, policies = policies_for(strategy, team, label)
    # Two runs have members of one name.
    renamed = {name: f"{number}/{name}" for name in mixture}
    return _Side(
        number, label, {renamed[n]: p for n, p in mixture.items()}, {renamed[n]: p for n, p in policies.items()}
    )


def _seatings(entrants: Sequence[tuple[int, tuple[str, Strategy]]], free: Sequence[Team]) -> list[dict[str, _Side]]:
    """Every way to give the free teams to strategies that fit them. Among several, none plays only itself."""
    if free and not entrants:
        raise ConfigError(f"no strategy plays team '{free[0].name}'. Name one, as in --team {free[0].name}=random.")
    fitting: dict[str, list[_Side]] = {team.name: [] for team in free}
    refusals: dict[tuple[int, str], ConfigError] = {}
    for (number, entrant), team in itertools.product(entrants, free):
        try:
            fitting[team.name].append(_side(number, entrant, team))
        except ConfigError as error:
            refusals[number, team.name] = error
    for (number, name), refusal in refusals.items():
        if not fitting[name] or all((number, team.name) in refusals for team in free):
            raise refusal
    seatings = [
        dict(zip(fitting, sides, strict=True))
        for sides in itertools.islice(itertools.product(*fitting.values()), MOST_LINEUPS + len(entrants) + 1)
        if min(len(entrants), len(free)) < 2 or len({side.entrant for side in sides}) > 1
    ]
    if len(seatings) > MOST_LINEUPS:
        raise ConfigError(f"these strategies make over {MOST_LINEUPS:,} line-ups. Fix some teams with --team.")
    return seatings
