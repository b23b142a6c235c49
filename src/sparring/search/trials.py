"""Testing a game by random play. Play can refute what a game declares, and can never prove it."""

from __future__ import annotations

import functools

import numpy as np

from sparring.envs.forward_models.contract import Positions
from sparring.envs.simulators.contract import TERMINAL
from sparring.envs.symmetries import Symmetry
from sparring.ops.arrays import Floats, Ints, Seeds
from sparring.ops.seeding import fold_each, sample_rows, seeds_of
from sparring.search.game import SearchGame

#: At most this many pairs of states are played on side by side, for at most this many moves.
_PAIRS, _MOVES = 32, 60
#: This is below 1, since the games that are held out may have features that the fitted ones never show.
_LEAST_ACCURACY = 0.9


@functools.lru_cache(maxsize=1)
def is_repeatable(game: SearchGame) -> bool:
    """Whether the same state, actions and seeds always give the same play."""
    plies, _ = game.sample
    if not plies:
        return True
    starts = plies[0].positions.take(np.arange(len(plies[0].games))[:_PAIRS])
    return _play_alike(game, starts, starts)


@functools.lru_cache(maxsize=1)
def hides_something(game: SearchGame) -> bool:
    """Whether play goes on differently from two states that the mover's observations and actions cannot tell apart."""
    plies, endings = game.sample
    known, keys = np.zeros((len(endings), len(game.spec.agents)), np.uint64), []
    for games, positions, actions in plies:
        keys.append(fold_each(known[games, positions.mover] ^ positions.views(), positions.mover))
        known[games, positions.mover] = fold_each(keys[-1], actions)
    if not plies:
        return False
    everything = Positions.join([ply.positions for ply in plies])
    first, second = _pairs(np.concatenate(keys))
    return not _play_alike(game, everything.take(first), everything.take(second))


def one_network_suffices(game: SearchGame) -> bool:
    """Whether play shows that an observation means the same to every team that gets it, or tells who is to move."""
    plies, _ = game.sample
    if len(plies) < 3 or any(team.seats != game.teams[0].seats for team in game.teams):
        return False
    everything, games = Positions.join([ply.positions for ply in plies]), np.concatenate([ply.games for ply in plies])
    seen, teams = everything.observation.copy(), game.movers(everything)
    # A mask changes with the mover in any view, so it is left out.
    for path, _, span in game.teams[0].seats[0].observations.leaves:
        seen[:, span] *= path[-1:] != ("action_mask",)
    views = everything._replace(observation=seen, legal=np.zeros_like(everything.legal)).views()
    first, second = _pairs(fold_each(views, game.seat_of[everything.mover]), teams)
    if len(first):
        one, other = everything.take(first), everything.take(second)
        return np.array_equal(one.legal, other.legal) and _play_alike(game, one, other)
    return _turns_with_the_mover(seen, teams, games) or _shows_the_mover(seen, teams, games)


def _turns_with_the_mover(seen: Floats, teams: Ints, games: Ints) -> bool:
    """A view from the mover's side changes more in one turn than in two. A view from a fixed side changes less."""
    order = np.argsort(games, kind="stable")
    seen, teams, games = seen[order], teams[order], games[order]
    rows = np.flatnonzero((games[:-2] == games[2:]) & (teams[:-2] == teams[2:]) & (teams[:-2] != teams[1:-1]))
    return bool(np.abs(seen[rows + 1] - seen[rows]).sum() > np.abs(seen[rows + 2] - seen[rows]).sum())


def _shows_the_mover(seen: Floats, teams: Ints, games: Ints) -> bool:
    """Whether a linear function that is fitted to most of the games tells the mover's team in the others."""
    features, is_held_out = np.column_stack([seen, np.ones(len(seen))]), games % 4 == 0
    weights, *_ = np.linalg.lstsq(features[~is_held_out], np.eye(teams.max() + 1)[teams[~is_held_out]])
    return bool(np.mean((features[is_held_out] @ weights).argmax(axis=1) == teams[is_held_out]) >= _LEAST_ACCURACY)


def pays_without_end(game: SearchGame) -> bool:
    """Whether rewards come during play, and no sampled game ends."""
    plies, endings = game.sample
    return bool(np.isnan(endings).all()) and any(ply.positions.rewards.any() for ply in plies)


def breaks(game: SearchGame, symmetry: Symmetry) -> bool:
    """Whether a game and its image go on differently. Only the images that occur in the sample can be tried."""
    plies, _ = game.sample
    everything = Positions.join([ply.positions for ply in plies])
    views, images = fold_each(everything.views(), everything.mover), _image(everything, symmetry)
    _, first, second = np.intersect1d(fold_each(images.views(), images.mover), views, return_indices=True)
    return not _play_alike(game, everything.take(first[:_PAIRS]), everything.take(second[:_PAIRS]), symmetry)


def _pairs(keys: Seeds, groups: Ints | None = None) -> tuple[Ints, Ints]:
    """Pair rows with the first that has their key, and if `groups` is given, another group."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    partners, groups = first[inverse], np.arange(len(keys)) if groups is None else groups
    later = np.flatnonzero(groups != groups[partners])
    later = later[np.unique(np.linspace(0, len(later) - 1, min(_PAIRS, len(later)), dtype=int))]
    return partners[later], later


def _image(positions: Positions, symmetry: Symmetry) -> Positions:
    observation, legal = positions.observation[:, symmetry.observation], positions.legal[:, symmetry.action]
    return positions._replace(observation=observation, legal=legal)


def _play_alike(game: SearchGame, one: Positions, other: Positions, symmetry: Symmetry | None = None) -> bool:
    """Make the same moves and draws in both. Turns and rewards are compared as the first mover's team has them."""
    seeds, teams = seeds_of(1, range(len(one.mover))), [game.movers(one), game.movers(other)]
    with game.running() as model:
        for _ in range(_MOVES):
            if not len(seeds):
                break
            actions, seeds = sample_rows(other.legal, seeds), fold_each(seeds, 0)
            one = model.step(one.states, np.take(symmetry.action, actions) if symmetry else actions, seeds)
            other, rows, shown = model.step(other.states, actions, seeds), np.arange(len(seeds)), []
            for positions, team in zip((_image(one, symmetry) if symmetry else one, other), teams, strict=True):
                rewards = game.team_rewards(positions.rewards)[rows, team]
                shown.append([positions.views(), game.movers(positions) == team, rewards.round(6)])
            # The same draws need not give the image of an outcome.
            counts = ~(one.is_random | other.is_random) if symmetry else np.ones(len(rows), bool)
            if any((a != b)[counts].any() for a, b in zip(*shown, strict=True)):
                return False
            going = counts & (one.mover != TERMINAL)
            one, other, seeds, teams = one.take(going), other.take(going), seeds[going], [t[going] for t in teams]
    return True
