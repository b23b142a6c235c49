"""Testing a game by random play. Play can refute what a game declares, and can never prove it."""

from __future__ import annotations

import numpy as np

from sparring.envs.forward_models.contract import Positions
from sparring.envs.simulators.contract import TERMINAL
from sparring.envs.symmetries import Symmetry
from sparring.ops.arrays import Ints, Seeds
from sparring.ops.seeding import fold_each, sample_rows, seeds_of
from sparring.search.game import SearchGame

#: At most this many pairs of states are played on side by side, for at most this many moves.
_PAIRS, _MOVES = 32, 60


def is_repeatable(game: SearchGame) -> bool:
    """Whether the same state, actions and seeds always give the same play."""
    plies, _ = game.sample
    if not plies:
        return True
    starts = plies[0].positions.take(np.arange(len(plies[0].games))[:8])
    return _play_alike(game, starts, starts)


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


def sides_look_alike(game: SearchGame) -> bool:
    """Whether one network can play every team, since an observation means the same to whichever team gets it."""
    plies, _ = game.sample
    if not plies or any(team.seats != game.teams[0].seats for team in game.teams):
        return False
    everything = Positions.join([ply.positions for ply in plies])
    first, second = _pairs(fold_each(everything.views(), game.seat_of[everything.mover]), game.movers(everything))
    return _play_alike(game, everything.take(first), everything.take(second))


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
