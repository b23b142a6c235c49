"""Exact NashConv for a game with compiled rules whose histories are too many to store, but whose information sets fit.

A strategy is evaluated once at each information set. One walk of all the histories, on every core, then adds each
ending's value to the last sequence of each player, and the best responses follow from those sums.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from random import Random
from typing import Any, NamedTuple

import numpy as np

from sparring import progress
from sparring.envs.contract import EnvSpec
from sparring.envs.simulators.compiled_rules import CompiledRules, CompiledState
from sparring.envs.simulators.contract import CHANCE, TERMINAL
from sparring.envs.simulators.rules import RulesState
from sparring.envs.trees.discovery import CODE, COUNT, PARENT, START, Discovered, code_of, discover
from sparring.envs.trees.info_sets import InfoSets
from sparring.envs.trees.size import MAX_DEPTH, Endless, memory_budget
from sparring.errors import EnvError
from sparring.games.sequence_form import Components, Teams, mixed_plan
from sparring.machine import usable_cores
from sparring.ops.arrays import Array, Bools, Floats, Ints
from sparring.ops.jit import inner_kernel

#: The game's functions. `CompiledRules.specialized` gives it a value.
rules: Any = None

#: A game with more histories than this is not walked. On two cores that many take about half an hour.
MAX_HISTORIES = 2e11
#: The walk is divided into parts of about this many histories, and each part into about this many subtrees.
_PART, _SUBTREES = 5e7, 64
_TOO_DEEP, _UNKNOWN = 1, 2
_BROKEN_PROMISE = (
    "two states that {} says are alike have different observations or legal actions. position_size must cover all "
    "that decides further play, and observation_code must tell apart all that the player can see."
)


class _Forest(NamedTuple):
    """All the players' information sets and sequences, numbered one player after another."""

    roots: Ints  # [player]: its empty sequence
    first_info_set: Ints  # [sequence]
    actions: Ints  # [sequence]
    codes: Ints  # [information set]
    spans: Ints  # [information set, 3]: its parent, its first sequence, and the one after its last


class _Stack(NamedTuple):
    """The history that is being walked, by depth."""

    states: Ints  # [depth, number]
    sequences: Ints  # [depth, player]
    reach: Floats  # [depth, player]: the probability that chance and the other players come here
    cursor: Ints  # [depth, 3]: whose turn it is, the next sequence or outcome to try, and the one after the last
    share: Floats  # [depth]: the product of the numbers of choices so far
    outcomes: Ints  # [depth, outcome]
    probabilities: Floats  # [depth, outcome]


class StreamedGame:
    def __init__(self, game: CompiledRules, spec: EnvSpec, histories: float) -> None:
        """`histories` is an estimate of their number."""
        self.spec, self._game, self._histories = spec, game, histories

    @cached_property
    def info_sets(self) -> Sequence[InfoSets]:
        tables = (found.info_sets for found in self._discovered)
        return [
            InfoSets(table[:, PARENT], table[:, COUNT], np.arange(len(table), dtype=np.int32), found.actions)
            for table, found in zip(tables, self._discovered, strict=True)
        ]

    def views(self, player: int, keys: Ints) -> tuple[Array, Bools]:
        game = self._game
        observations = np.zeros((len(keys), game.observation_size), np.float32)
        masks = np.zeros((len(keys), game.num_actions), bool)
        states, listed = self._discovered[player].states[keys], np.empty(game.width, np.int64)
        game.specialized(_write_views)(states, player, listed, observations, masks)
        return observations, masks

    def gains(self, teams: Teams, components: Components) -> Floats:
        """Each team must be a single player."""
        players, roots = [player for (player,) in teams], self._forest.roots
        values, expected = np.zeros(len(self._forest.actions)), np.zeros(len(roots))
        for probability, mixtures in components:
            plans = [mixed_plan(mixtures[players.index(player)]) for player in range(len(roots))]
            behaviour = np.concatenate([sets.behaviour(plan) for sets, plan in zip(self.info_sets, plans, strict=True)])
            walked = probability * self._sequence_values(behaviour)
            values += walked
            expected += np.add.reduceat(walked * np.concatenate(plans), roots)
        best = [sets.best_values(row)[0] for sets, row in zip(self.info_sets, np.split(values, roots[1:]), strict=True)]
        return np.maximum(best - expected, 0)[players]

    @cached_property
    def _discovered(self) -> list[Discovered]:
        game, players = self._game, range(self._game.num_players)
        # Evaluating a strategy takes several times the memory of the information sets themselves.
        max_bytes = memory_budget() // (2 * len(players))
        with ThreadPoolExecutor(usable_cores()) as pool:
            found = list(pool.map(lambda player: discover(game, player, max_bytes), players))
        _require_true_codes(game, found)
        return found

    @cached_property
    def _forest(self) -> _Forest:
        found = self._discovered
        roots = np.cumsum([0, *(len(player.actions) for player in found[:-1])])
        firsts = np.cumsum([0, *(len(player.info_sets) for player in found[:-1])])
        spans = [player.info_sets[:, [PARENT, START, START]].astype(np.uint32) for player in found]
        for span, player, root in zip(spans, found, roots, strict=True):
            span += np.uint32(root)
            span[:, 2] += player.info_sets[:, COUNT].astype(np.uint32)
        return _Forest(
            roots,
            np.concatenate([p.first_info_set + first for p, first in zip(found, firsts, strict=True)]).astype(
                np.uint32
            ),
            np.concatenate([player.actions for player in found]),
            # A last row that follows no sequence ends every search.
            np.concatenate([*(player.info_sets[:, CODE] for player in found), [0]]),
            np.concatenate([*spans, np.full((1, 3), 2**32 - 1, np.uint32)]),
        )

    def _sequence_values(self, behaviour: Floats) -> Floats:
        """Return what ending on each sequence is worth to its player, when the others play `behaviour[sequence]`."""
        game, forest, local = self._game, self._forest, threading.local()
        walk, parts, sums = game.specialized(_walk), 1 + int(self._histories / _PART), list[Floats]()
        working = np.empty(game.observation_size * (not game.has_codes), np.float32)

        def walk_part(part: int) -> int:
            if not hasattr(local, "values"):
                local.values, local.stack = np.zeros(len(behaviour)), _new_stack(game)
                sums.append(local.values)
            buffers = local.stack, np.empty(game.num_players), working.copy()
            return walk(game.initial, forest, behaviour, local.values, part, parts, parts * _SUBTREES, *buffers)

        report = progress.reporter(f"Walking about {self._histories:.1e} histories", parts)
        pool = ThreadPoolExecutor(max(1, min(usable_cores(), memory_budget() // (4 * behaviour.nbytes))))
        try:
            for done, status in enumerate(pool.map(walk_part, range(parts)), 1):
                if status:
                    raise Endless if status == _TOO_DEEP else EnvError(_BROKEN_PROMISE.format("position_size"))
                report(done)
        finally:
            pool.shutdown(cancel_futures=True)
        return np.asarray(sum(sums[1:], start=sums[0]))


def _new_stack(game: CompiledRules) -> _Stack:
    depths, players = MAX_DEPTH + 2, game.num_players
    return _Stack(
        np.empty((depths, len(game.initial)), np.int64),
        np.empty((depths, players), np.uint32),
        np.empty((depths, players)),
        np.empty((depths, 3), np.int64),
        np.empty(depths),
        np.empty((depths, game.width), np.int64),
        np.empty((depths, game.width)),
    )


def _require_true_codes(game: CompiledRules, found: Sequence[Discovered], decisions: int = 10_000) -> None:
    """Play at random, and check that each decision looks like the state that stands for its information set."""
    rng, working = Random(0), np.empty(game.observation_size * (not game.has_codes), np.float32)
    while decisions > 0:
        state, sequences = RulesState(CompiledState(game)), [0] * game.num_players
        decisions -= 1
        while (player := state.play_chance(rng)) != TERMINAL:
            table, states, actions, first_info_set = found[player]
            info_set, code = (
                first_info_set[sequences[player]],
                game.specialized(code_of)(state.rules.state, player, working),
            )
            while (
                info_set < len(table) and table[info_set, PARENT] == sequences[player] and table[info_set, CODE] != code
            ):
                info_set += 1
            if info_set == len(table) or table[info_set, PARENT] != sequences[player]:
                raise EnvError(f"{state.where()}, {_BROKEN_PROMISE.format('position_size')}")
            known, legal = RulesState(CompiledState(game, states[info_set])), state.legal_actions(player, player)
            if (
                known.legal_actions(player, player) != legal
                or (known.observation(player) != state.observation(player)).any()
            ):
                raise EnvError(f"{state.where()}, {_BROKEN_PROMISE.format('observation_code')}")
            sequences[player] = table[info_set, START] + rng.randrange(len(legal))
            state.apply(player, int(actions[sequences[player]]))
            decisions -= 1


@inner_kernel
def _write_views(states: Ints, player: int, listed: Ints, observations: Floats, masks: Bools) -> None:
    for row in range(len(states)):
        rules.observation(states[row], player, observations[row])
        for index in range(rules.legal_actions(states[row], listed)):
            masks[row, listed[index]] = True


@inner_kernel
def _walk(
    initial: Ints,
    forest: _Forest,
    behaviour: Floats,
    values: Floats,
    part: int,
    parts: int,
    split: int,
    stack: _Stack,
    returns: Floats,
    observation: Floats,
) -> int:
    """Add the endings of one part to `values`. Return 0, or the code of a fault.

    A subtree begins where `share` first reaches `split`, or at an ending before that. The parts take them in turn.
    """
    states, sequences, reach, cursor, share, outcomes, probabilities = stack
    for index in range(rules.state_size):
        states[0, index] = initial[index]
    for player in range(rules.num_players):
        sequences[0, player], reach[0, player] = forest.roots[player], 1
    share[0], depth, subtrees, is_above = 1, 0, 0, True
    while True:
        # Enter the state at `depth`. If it has moves to try, stay there, and else go back to its parent.
        state, total = states[depth], 0.0
        turn = rules.current_player(state)
        for player in range(rules.num_players):
            total += reach[depth, player]
        is_wanted = total > 0
        if is_above and (share[depth] >= split or turn == TERMINAL):
            subtrees += 1
            is_wanted &= subtrees % parts == part
        if not is_wanted:
            depth -= 1
        elif turn == TERMINAL:
            for player in range(rules.num_players):
                returns[player] = 0
            rules.returns(state, returns)
            for player in range(rules.num_players):
                values[sequences[depth, player]] += reach[depth, player] * returns[player]
            depth -= 1
        elif depth == len(share) - 1:
            return _TOO_DEEP
        elif turn == CHANCE:
            count = rules.chance_outcomes(state, outcomes[depth], probabilities[depth])
            cursor[depth, 0], cursor[depth, 1], cursor[depth, 2], share[depth + 1] = (
                turn,
                0,
                count,
                share[depth] * count,
            )
        else:
            parent, code = sequences[depth, turn], code_of(state, turn, observation)
            info_set = np.int64(forest.first_info_set[parent])
            while forest.codes[info_set] != code and forest.spans[info_set, 0] == parent:
                info_set += 1
            if forest.spans[info_set, 0] != parent:
                return _UNKNOWN
            first, end = forest.spans[info_set, 1], forest.spans[info_set, 2]
            cursor[depth, 0], cursor[depth, 1], cursor[depth, 2] = turn, first, end
            share[depth + 1] = share[depth] * (end - first)

        while depth >= 0 and cursor[depth, 1] == cursor[depth, 2]:
            depth -= 1
        if depth < 0:
            return 0

        # Make the next move from the state at `depth`.
        mover, move, is_above = cursor[depth, 0], cursor[depth, 1], share[depth] < split
        cursor[depth, 1] += 1
        if mover == CHANCE:
            action, probability = outcomes[depth, move], probabilities[depth, move]
        else:
            action, probability = np.int64(forest.actions[move]), behaviour[move]
        for index in range(rules.state_size):
            states[depth + 1, index] = states[depth, index]
        rules.apply_action(states[depth + 1], action)
        for player in range(rules.num_players):
            sequences[depth + 1, player] = move if player == mover else sequences[depth, player]
            reach[depth + 1, player] = reach[depth, player] * (1.0 if player == mover else probability)
        depth += 1
