"""Ratings from who won: Elo, and a TrueSkill-style skill with its uncertainty. Players are numbered from 0."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from sparring.games.newton import minimize
from sparring.games.tables import Floats, Ints

#: How one game ended: each side's player, and its place. The lower place is the better, and equal places draw.
Finish = tuple[tuple[int, int], ...]

ELO_PER_LOGIT = 400 / math.log(10)
#: A prior precision, in logits. It is too small to narrow any interval that the games support.
_PRIOR_PRECISION = 1e-2
#: How much more it costs to place two tiers too close than too far apart, in each stage of the fit.
_PENALTIES = (1e2, 1e4, 1e6)
#: The usual scale of skills: the prior's mean and standard deviation, and that of a performance about the skill.
_PRIOR_MEAN, _PRIOR_SIGMA, _PERFORMANCE_SIGMA = 25.0, 25 / 3, 25 / 6
#: Each round of `skills` adds this many games for every one that it has added so far.
_GROWTH = 0.2


def wins_of(finishes: Mapping[Finish, float], players: int) -> Floats:
    """`[i, j]`: how often `i` finished ahead of `j`, with a draw as half, given the count of each finish."""
    wins = np.zeros((players, players))
    for finish, count in finishes.items():
        for (player, place), (other, other_place) in itertools.permutations(finish, 2):
            wins[player, other] += count * (player != other) * (1 + np.sign(other_place - place)) / 2
    return wins


def elo(wins: Floats) -> Floats:
    """The maximum-likelihood Bradley-Terry ratings, on the Elo scale and with mean 0.

    `wins[i, j]` is how many games `i` won against `j`, with a draw as half. Players who all beat each other, directly
    or through others, form a tier, and only the games within it decide their differences. Between two tiers one side
    won every game, so no finite gap is likeliest, and one drawn game is added. Groups that never met each have mean 0.
    """
    from scipy.sparse.csgraph import connected_components

    won: Floats = np.where(np.eye(len(wins)), 0, np.asarray(wins, np.float64))
    if not (np.isfinite(won).all() and won.min() >= 0):
        raise ValueError("wins should be counts of games: finite, and not negative.")
    _, group = connected_components(won > 0, connection="weak")
    _, tier = connected_components(won > 0, connection="strong")
    within = tier[:, None] == tier
    logits = _centred(_bradley_terry(won * within), tier)
    if (won * ~within).any():
        logits += _place_tiers(*_gaps_between_tiers(won * ~within, logits, tier), tier.max() + 1)[tier]
    return ELO_PER_LOGIT * _centred(logits, group)


def _bradley_terry(won: Floats) -> Floats:
    """The maximum-likelihood logits, which must be finite."""
    from scipy.special import expit

    won = won / (won.sum() or 1)
    games = won + won.T

    def loss(logits: Floats) -> float:
        return (won * np.logaddexp(0, logits - logits[:, None])).sum()

    def derivatives(logits: Floats) -> tuple[Floats, Floats]:
        probability = expit(logits[:, None] - logits)
        information = games * probability * probability.T
        return (games * probability - won).sum(axis=1), np.diag(information.sum(axis=1)) - information

    return minimize(loss, derivatives, np.zeros(len(won)), tolerance=1e-16)


def _gaps_between_tiers(won: Floats, logits: Floats, tier: Ints) -> tuple[Ints, Ints, Floats]:
    """For each two tiers that met: the upper, the lower, and the likeliest gap if one more game had been drawn."""
    from scipy.special import expit

    winner, loser = np.nonzero(won)
    pairs, pair = np.unique(tier[winner] * len(tier) + tier[loser], return_inverse=True)
    counts, lead = won[winner, loser], logits[winner] - logits[loser]
    games = np.bincount(pair, counts)
    # The lower tier's expected points fall as the gap grows, so bisection finds where they are the draw's share.
    low, high = (np.log(2 * games + 1) - bound for bound in (lead.max(), lead.min()))
    while (high - low).max() > 1e-10:
        middle = (low + high) / 2
        is_too_small = np.bincount(pair, counts * expit(-lead - middle[pair])) > games / (2 * games + 2)
        low, high = np.where(is_too_small, middle, low), np.where(is_too_small, high, middle)
    return pairs // len(tier), pairs % len(tier), low


def _place_tiers(upper: Ints, lower: Ints, gaps: Floats, tiers: int) -> Floats:
    """The tiers' logits: none closer than their gap, and otherwise as near to it as can be, by least squares.

    Winning every game shows that a gap is at least so large, and not that it is no larger. So a third tier can push
    two apart, if it lies between them, but cannot draw them together.
    """

    def residuals(levels: Floats, penalty: float) -> tuple[Floats, Floats]:
        excess = levels[upper] - levels[lower] - gaps
        return excess, np.where(excess < 0, penalty, 1.0)

    def loss(levels: Floats, penalty: float) -> float:
        excess, weight = residuals(levels, penalty)
        return (weight * excess**2).mean() / 2

    def derivatives(levels: Floats, penalty: float) -> tuple[Floats, Floats]:
        excess, weight = residuals(levels, penalty)
        links = np.zeros((tiers, tiers))
        links[upper, lower] = links[lower, upper] = weight
        gradient = np.bincount(upper, weight * excess, tiers) - np.bincount(lower, weight * excess, tiers)
        return gradient / len(gaps), (np.diag(links.sum(axis=1)) - links) / len(gaps)

    levels: Floats = np.zeros(tiers)
    for penalty in _PENALTIES:
        levels = minimize(partial(loss, penalty=penalty), partial(derivatives, penalty=penalty), levels, 1e-12)
    return levels


def _centred(values: Floats, labels: Ints) -> Floats:
    """Subtract from each value the mean of those that share its label."""
    return values - (np.bincount(labels, values) / np.bincount(labels))[labels]


def expected_scores(ratings: Floats) -> Floats:
    """`[i, j]`: the share of the points that Elo ratings predict for `i` against `j`."""
    return (1 + np.tanh((ratings[:, None] - ratings) / ELO_PER_LOGIT / 2)) / 2


def elo_covariance(wins: Floats, ratings: Floats) -> Floats:
    """The covariance `[i, j]`, from the likelihood's curvature. Only that of a difference of ratings is meaningful."""
    probability = expected_scores(ratings)
    information = np.where(np.eye(len(wins)), 0, wins + wins.T) * probability * probability.T
    curvature = np.diag(information.sum(axis=1) + _PRIOR_PRECISION) - information
    return ELO_PER_LOGIT**2 * np.linalg.inv(curvature)


def skills(finishes: Mapping[Finish, float], players: int) -> tuple[Floats, Floats]:
    """Each player's mean and standard deviation under the Plackett-Luce model, with a prior of 25 and 25/3.

    Rating one game after another would favour whoever's wins came last. So each round rates every kind of finish from
    the same beliefs, and adds up the evidence, weighted by a share of that finish's count. The players do not change
    between games, so their uncertainty neither drifts up nor is damped on its way down.
    """
    mean, precision = np.full(players, _PRIOR_MEAN), np.full(players, _PRIOR_SIGMA**-2)
    ordered = sorted((len(finish), sorted(finish), count) for finish, count in finishes.items())
    games = np.zeros(players)
    for _, finish, count in ordered:
        games[list({player for player, _ in finish})] += count
    batches = []  # for each number of sides: players [finish, side], places [finish, side], counts [finish, 1]
    for _, same_size in itertools.groupby(ordered, key=lambda entry: entry[0]):
        _, sides, counts = zip(*same_size, strict=True)
        batches.append((*np.moveaxis(np.array(sides), -1, 0), np.array(counts)[:, None]))
    share_done = 0.0
    while ordered and share_done < 1:
        share = min(max(_GROWTH * share_done, 1 / games.max()), 1 - share_done)
        weighted_shift, added_precision = np.zeros((2, players))
        for player_ids, places, weights in batches:
            player_ids = player_ids.astype(np.int64)
            shift, variance = _plackett_luce(mean[player_ids], 1 / precision[player_ids], places)
            np.add.at(weighted_shift, player_ids, weights * share * shift / variance)
            np.add.at(added_precision, player_ids, weights * share * (1 / variance - precision[player_ids]))
        precision = precision + added_precision
        mean, share_done = mean + weighted_shift / precision, share_done + share
    return mean, precision**-0.5


def _plackett_luce(mean: Floats, variance: Floats, places: Ints) -> tuple[Floats, Floats]:
    """Each side's change of mean and its new variance after one game, for many games at once, as `[game, side]`.

    This is algorithm 4 of Weng and Lin (2011), with a damping factor of 1.
    """
    scale = np.sqrt((variance + _PERFORMANCE_SIGMA**2).sum(axis=1, keepdims=True))
    strength = np.exp((mean - mean.max(axis=1, keepdims=True)) / scale)
    # [game, side, other]: whether the side was still in the running for the other's place.
    in_running = places[:, :, None] >= places[:, None, :]
    tied = (places[:, :, None] == places[:, None, :]).sum(axis=1)
    contending = in_running * strength[:, :, None]
    probability = contending / contending.sum(axis=1, keepdims=True)
    surprise = 1 / tied - (probability / tied[:, None, :]).sum(axis=2)
    information = (probability * (1 - probability) / tied[:, None, :]).sum(axis=2)
    return variance / scale * surprise, variance * (1 - variance / scale**2 * information)
