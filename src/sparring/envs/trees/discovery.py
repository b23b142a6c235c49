"""Finding one player's information sets in a game with compiled rules, without visiting every history.

The search follows the player's own sequences. With each it carries the states that the player cannot tell apart, and
of those that have the same position it keeps one.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sparring.envs.simulators.compiled_rules import CompiledRules
from sparring.envs.simulators.contract import CHANCE, TERMINAL
from sparring.errors import NoTree
from sparring.ops.arrays import Floats, Ints
from sparring.ops.jit import inlined, inner_kernel

#: The game's functions. `CompiledRules.specialized` gives it a value.
rules: Any = None

#: The columns of an information set's row.
PARENT, CODE, START, COUNT = range(4)
#: The columns of a task: the first of the states at an information set, a sequence that ends there, and the first free
#: row of the pool.
_HEAD, _SEQUENCE, _TOP = range(3)
_POOL_FULL, _TOO_MANY = -1, -2


class Discovered(NamedTuple):
    """One player's information sets. Those that follow one sequence are contiguous."""

    info_sets: Ints  # [information set, column]
    states: Ints  # [information set, number]: one of its states
    actions: Ints  # [sequence]
    first_info_set: Ints  # [sequence]: the first that follows it


class _Pool(NamedTuple):
    """The states of the sequences that are being searched. It is used as a stack."""

    states: Ints  # [row, number]
    following: Ints  # [row]: the next state at the same information set, or -1
    table: Ints  # [slot, 2]: a hash table of the current sequence's positions, as that sequence and a row
    tasks: Ints  # [task, column]
    heads: Ints  # [new information set]: its first state


def discover(game: CompiledRules, player: int, max_bytes: int) -> Discovered:
    search, size = game.specialized(_search), len(game.initial)
    # These arrays take memory only as far as they are filled.
    capacity = max_bytes // (8 * size + 32 + 8 * game.num_actions)
    found = Discovered(
        np.empty((capacity, 4), np.int64),
        np.empty((capacity, size), np.int64),
        *np.empty((2, min(capacity * game.num_actions, 2**31 - 1)), np.int32),
    )
    buffers = (
        np.empty(game.width, np.int64),
        np.empty(game.width),
        np.empty(game.observation_size * (not game.has_codes), np.float32),
    )
    rows, count = 2**12, _POOL_FULL
    while count == _POOL_FULL and (rows := 4 * rows) * (8 * size + 72) < max_bytes:
        states, following, heads = np.empty((rows, size), np.int64), *np.empty((2, rows), np.int64)
        pool = _Pool(states, following, np.full((2 * rows, 2), -1), np.empty((rows, 3), np.int64), heads)
        count = search(game.initial, player, game.position_size, found, pool, *buffers)
    if count < 0:
        raise NoTree(f"its information sets need more than {max_bytes * game.num_players / 1e9:,.1f} GB of memory")
    sequences = 1 + int(found.info_sets[:count, COUNT].sum())
    return Discovered(
        found.info_sets[:count], found.states[:count], found.actions[:sequences], found.first_info_set[:sequences]
    )


@inlined
def code_of(state: Ints, player: int, observation: Floats) -> Any:
    """Identify what the player sees. The rules' own code is used if `observation`, the working space, is empty."""
    if not len(observation):
        return rules.observation_code(state, player)
    observation[:] = 0
    rules.observation(state, player, observation)
    code = np.uint64(0)
    for word in observation.view(np.uint32):
        code = ((code ^ (code >> np.uint64(29))) + np.uint64(word) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(code)


@inner_kernel
def _search(
    initial: Ints,
    player: int,
    position_size: int,
    found: Discovered,
    pool: _Pool,
    listed: Ints,
    probabilities: Floats,
    observation: Floats,
) -> int:
    """Return the number of information sets, or a negative number if there is no room for them."""
    states, tasks, info_sets = pool.states, pool.tasks, found.info_sets
    num_info_sets, num_sequences, num_tasks = 0, 1, 1
    for index in range(rules.state_size):
        states[0, index] = initial[index]
    pool.following[0], found.actions[0] = -1, 0
    tasks[0, _HEAD], tasks[0, _SEQUENCE], tasks[0, _TOP] = 0, 0, 1
    while num_tasks:
        num_tasks -= 1
        row, sequence, top = tasks[num_tasks, _HEAD], tasks[num_tasks, _SEQUENCE], tasks[num_tasks, _TOP]
        first_new, visit = num_info_sets, top
        found.first_info_set[sequence] = first_new
        while row >= 0 and top < len(states):
            top = _add_child(pool, top, row, found.actions[sequence], sequence > 0, sequence, position_size)
            row = pool.following[row]

        # Let chance and the others move in every way, until it is the player's turn again.
        while visit < top:
            state = states[visit]
            turn = rules.current_player(state)
            if top + len(listed) > len(states) or num_tasks + len(listed) > len(tasks):
                return _POOL_FULL
            if turn == player:
                code, info_set = code_of(state, player, observation), first_new
                while info_set < num_info_sets and info_sets[info_set, CODE] != code:
                    info_set += 1
                if info_set == num_info_sets:
                    count = rules.legal_actions(state, listed)
                    if info_set == len(info_sets) or num_sequences + count > len(found.actions):
                        return _TOO_MANY
                    new = info_sets[info_set]
                    new[PARENT], new[CODE], new[START], new[COUNT] = sequence, code, num_sequences, count
                    for index in range(rules.state_size):
                        found.states[info_set, index] = state[index]
                    for index in range(count):
                        found.actions[num_sequences + index] = listed[index]
                    pool.heads[info_set - first_new] = -1
                    num_info_sets, num_sequences = num_info_sets + 1, num_sequences + count
                pool.following[visit], pool.heads[info_set - first_new] = pool.heads[info_set - first_new], visit
            elif turn != TERMINAL:
                is_chance = turn == CHANCE
                count = (
                    rules.chance_outcomes(state, listed, probabilities)
                    if is_chance
                    else rules.legal_actions(state, listed)
                )
                for index in range(count):
                    if not is_chance or probabilities[index] > 0:
                        top = _add_child(pool, top, visit, listed[index], True, sequence, position_size)
            visit += 1

        for info_set in range(num_info_sets - 1, first_new - 1, -1):
            if num_tasks + info_sets[info_set, COUNT] > len(tasks):
                return _POOL_FULL
            for index in range(info_sets[info_set, COUNT] - 1, -1, -1):
                task = tasks[num_tasks]
                task[_HEAD], task[_SEQUENCE], task[_TOP] = (
                    pool.heads[info_set - first_new],
                    info_sets[info_set, START] + index,
                    top,
                )
                num_tasks += 1
    return num_info_sets


@inlined
def _add_child(pool: _Pool, top: int, parent: int, action: int, moves: bool, sequence: int, position_size: int) -> int:
    """Put a copy of a state at `top`, after `action` if it `moves`. Return the next free row.

    The row is not kept if this sequence already has its position.
    """
    states, table, code = pool.states, pool.table, np.uint64(0)
    for index in range(rules.state_size):
        states[top, index] = states[parent, index]
    if moves:
        rules.apply_action(states[top], np.int64(action))
    for index in range(position_size):
        code = ((code ^ (code >> np.uint64(29))) + np.uint64(states[top, index])) * np.uint64(0x9E3779B97F4A7C15)
    slot = np.int64(code >> np.uint64(32)) & (len(table) - 1)
    while table[slot, 0] == sequence:
        differences = 0
        for index in range(position_size):
            differences += states[top, index] != states[table[slot, 1], index]
        if not differences:
            return top
        slot = (slot + 1) & (len(table) - 1)
    table[slot, 0], table[slot, 1] = sequence, top
    return top + 1
