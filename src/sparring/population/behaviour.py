"""How a policy plays at every information set of a game, exactly as it would in an episode."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator

import numpy as np

from sparring.envs.simulators.copier import Copier
from sparring.envs.simulators.draws import NoDraws
from sparring.envs.simulators.guards import OutsideReads
from sparring.envs.simulators.inspection import places_in, require_self_contained
from sparring.envs.simulators.interception import intercepting
from sparring.envs.trees.info_sets import ExactGame, InfoSets
from sparring.errors import Error, NoTree
from sparring.ops.arrays import Floats, Ints
from sparring.policies.bot_policy import BotPolicy
from sparring.policies.contract import Policy
from sparring.policies.network_policy import NetworkPolicy
from sparring.policies.table_policy import TablePolicy

#: A policy is given at most this many observations at once.
_CHUNK = 2**15


def behaviour_of(policy: Policy, seat: int, game: ExactGame, player: int) -> Floats | None:
    """Return the probability of each sequence's last action, or None if the policy's play cannot be known exactly.

    Where the policy's own actions never lead, the probabilities may be left at 0.
    """
    if type(policy) is TablePolicy or (type(policy) is NetworkPolicy and not policy.has_probabilities):
        return _with_memory(policy, seat, game, player) if is_known(policy) else None
    if type(policy) is BotPolicy:
        return _of_bot(policy, seat, game, player)
    return _without_memory(policy, seat, game, player) if is_known(policy) else None


def is_known(policy: Policy) -> bool:
    """Whether a policy states the probabilities that it plays by. A bot's can only be found by trying it."""
    if isinstance(policy, NetworkPolicy):
        # The user's head gives no probabilities for an action of several parts.
        is_opaque = any(network.model.has_head and network.spaces.actions.size > 1 for network in policy.networks)
        return not is_opaque and (type(policy) is NetworkPolicy or policy.has_probabilities)
    return type(policy) is TablePolicy or policy.has_probabilities


def _without_memory(policy: Policy, seat: int, game: ExactGame, player: int) -> Floats:
    info_sets, codec = game.info_sets[player], policy.seats[seat].actions
    behaviour = np.zeros(info_sets.count)
    for chunk in _chunks(np.arange(len(info_sets.keys))):
        keys, rows = np.unique(info_sets.keys[chunk], return_inverse=True)
        probabilities = codec.joint(policy.played_probabilities(seat, *game.views(player, keys)))
        sequences, owners = info_sets.sequences_of(chunk)
        behaviour[sequences] = probabilities[rows[owners], info_sets.actions[sequences]]
    # Probabilities in float32 do not quite sum to 1.
    return info_sets.behaviour(behaviour)


def _with_memory(policy: TablePolicy | NetworkPolicy, seat: int, game: ExactGame, player: int) -> Floats:
    """Go through the player's first decisions, then its second, and so on, each with the memory that the last left."""
    info_sets = game.info_sets[player]
    behaviour, memory, rows = np.zeros(info_sets.count), None, np.zeros(len(info_sets.keys), np.int64)
    for level in _reached_levels(info_sets, behaviour):
        memories = []
        for chunk in _chunks(level):
            parents = info_sets.parents[chunk]
            before = None if memory is None else memory[rows[info_sets.info_set[parents]]]
            views = game.views(player, info_sets.keys[chunk])
            probabilities, after = policy.advance(seat, *views, before, info_sets.actions[parents])
            sequences, owners = info_sets.sequences_of(chunk)
            behaviour[sequences] = probabilities[owners, info_sets.actions[sequences]]
            memories.append(after)
        memory, rows[level] = np.concatenate(memories), np.arange(len(level))
    return info_sets.behaviour(behaviour)


def _of_bot(policy: BotPolicy, seat: int, game: ExactGame, player: int) -> Floats | None:
    """A bot must draw no random number, and must act alike, and change nothing, when it is asked in another order."""
    bot, fingerprint = policy.bot.load(), Copier([], []).fingerprint

    def attempt(order: int) -> tuple[Floats, list[bytes]]:
        behaviour = _try_bot(policy, seat, game, player, inspect.isclass(bot), order)
        held = [place.value for place in places_in(bot) if place.assign and not callable(place.value)]
        return behaviour, [fingerprint(value) for value in held]

    try:
        require_self_contained(places := places_in(bot))
        with intercepting(places, OutsideReads()):
            (behaviour, held), (again, held_again) = attempt(1), attempt(-1)
    except (NoTree, Error):
        return None
    return behaviour if np.array_equal(behaviour, again) and held == held_again else None


def _try_bot(policy: BotPolicy, seat: int, game: ExactGame, player: int, has_memory: bool, order: int) -> Floats:
    info_sets, codec = game.info_sets[player], policy.seats[seat].actions
    behaviour, draws = np.zeros(info_sets.count), NoDraws("the bot draws random numbers")
    for level in _reached_levels(info_sets, behaviour):
        for info_set in level[::order].tolist():
            path, actor = [info_set], draws.run(functools.partial(policy.make_seat_actor, seat))
            while has_memory and info_sets.parents[path[0]]:
                path.insert(0, info_sets.info_set[info_sets.parents[path[0]]])
            for observation, mask in zip(*game.views(player, info_sets.keys[path]), strict=True):
                action = draws.run(functools.partial(actor.act, observation, mask, False, 0))
            sequences = slice(*info_sets.starts[info_set : info_set + 2])
            behaviour[sequences] = (codec.combination_rows(info_sets.actions[sequences]) == action).all(axis=1)
    return behaviour


def _reached_levels(info_sets: InfoSets, behaviour: Floats) -> Iterator[Ints]:
    """Yield the information sets that the player may reach at each of its decisions, as `behaviour` is filled in."""
    behaviour[0] = 1
    for level in info_sets.levels:
        if len(reached := level[behaviour[info_sets.parents[level]] > 0]):
            yield reached


def _chunks(indices: Ints) -> Iterator[Ints]:
    return (indices[first : first + _CHUNK] for first in range(0, len(indices), _CHUNK))
