"""Ratings from who won: Elo, and a TrueSkill-style skill with its uncertainty. Players are numbered from 0."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping

import numpy as np

from sparring.games.newton import minimize
from sparring.games.tables import Floats

#: How one game ended: each side's player, and its place. The lower place is the better, and equal places draw.
Finish = tuple[tuple[int, int], ...]

_ELO_PER_LOGIT = 400 / math.log(10)
#: A precision, in logits, too small to narrow any interval that games support.
_VAGUE = 1e-2
#: Each round of `skills` takes in this many games for every one that it has taken in so far.
_GROWTH = 0.2


def wins_of(finishes: Mapping[Finish, float], players: int) -> Floats:
    """`[i, j]`: how often `i` finished ahead of `j`, with a draw as half, from how often each finish came."""
    wins = np.zeros((players, players))
    for finish, count in finishes.items():
        for (player, place), (other, other_place) in itertools.permutations(finish, 2):
            wins[player, other] += count * (player != other) * (1 + np.sign(other_place - place)) / 2
    return wins


def elo(wins: Floats) -> Floats:
    """The likeliest Bradley-Terry ratings, on the Elo scale and with mean 0.

    `wins[i, j]` is how many games `i` won against `j`, with a draw as half. Where some players never lost to the rest,
    or never beat them, no finite rating is likeliest, so they are granted one draw in all. Groups that never met each
    have mean 0.
    """
    from scipy.sparse.csgraph import connected_components
    from scipy.special import expit

    won: Floats = np.where(np.eye(len(wins)), 0, np.asarray(wins, np.float64))
    if not (np.isfinite(won).all() and won.min() >= 0):
        raise ValueError("wins should be counts of games: finite, and not negative.")
    _, league = connected_components(won > 0, connection="weak")
    _, tier = connected_components(won > 0, connection="strong")
    one_sided = (won + won.T) * (tier[:, None] != tier)
    of_tier = np.bincount(tier, one_sided.sum(axis=1))[tier]
    won = won + one_sided / np.maximum(np.maximum.outer(of_tier, of_tier), 1e-300) / 2
    won = won / (won.sum() or 1)
    games = won + won.T

    def loss(logits: Floats) -> float:
        return (won * np.logaddexp(0, logits - logits[:, None])).sum()

    def slopes(logits: Floats) -> tuple[Floats, Floats]:
        chance = expit(logits[:, None] - logits)
        information = games * chance * chance.T
        return (games * chance - won).sum(axis=1), np.diag(information.sum(axis=1)) - information

    logits = minimize(loss, slopes, np.zeros(len(won)), tolerance=1e-16)
    return _ELO_PER_LOGIT * (logits - (np.bincount(league, logits) / np.bincount(league))[league])


def expected_scores(ratings: Floats) -> Floats:
    """`[i, j]`: the share of the points that Elo ratings predict for `i` against `j`."""
    return (1 + np.tanh((ratings[:, None] - ratings) / _ELO_PER_LOGIT / 2)) / 2


def elo_covariance(wins: Floats, ratings: Floats) -> Floats:
    """`[i, j]`, from the curvature of the likelihood. Games show only differences of ratings, so ask only for those."""
    chance = expected_scores(ratings)
    information = np.where(np.eye(len(wins)), 0, wins + wins.T) * chance * chance.T
    curvature = np.diag(information.sum(axis=1) + _VAGUE) - information
    return _ELO_PER_LOGIT**2 * np.linalg.inv(curvature)


def skills(finishes: Mapping[Finish, float], players: int) -> tuple[Floats, Floats]:
    """Each player's mean and standard deviation under openskill's Plackett-Luce model, from 25 and 25/3.

    Rating one game after another would favour whoever's wins came last. So each round rates every kind of finish from
    the same beliefs, and adds up the evidence, weighted by a share of that finish's count. The players do not change
    between games, so their uncertainty neither drifts up nor is damped on its way down.
    """
    from openskill.models import PlackettLuce

    model = PlackettLuce(tau=0, gamma=lambda *_: 1.0)
    mean, precision = np.full(players, model.mu), np.full(players, model.sigma**-2)
    ordered = sorted((sorted(finish), count) for finish, count in finishes.items())
    games = np.zeros(players)
    for finish, count in ordered:
        games[list({player for player, _ in finish})] += count
    taken = 0.0
    while ordered and taken < 1:
        share = min(max(_GROWTH * taken, 1 / games.max()), 1 - taken)
        pull, gained = np.zeros((2, players))
        for finish, count in ordered:
            before = [[model.rating(float(mean[player]), float(precision[player] ** -0.5))] for player, _ in finish]
            after = model.rate(before, ranks=[float(place + 1) for _, place in finish])
            for (player, _), (rating,) in zip(finish, after, strict=True):
                pull[player] += count * share * (rating.mu - mean[player]) / rating.sigma**2
                gained[player] += count * share * (rating.sigma**-2 - precision[player])
        precision = precision + gained
        mean, taken = mean + pull / precision, taken + share
    return mean, precision**-0.5
