"""How large a tree may be, and finding out quickly whether a game's is larger."""

from __future__ import annotations

import math
from random import Random

import psutil

from sparring.envs.simulators.contract import CHANCE, PASS, TERMINAL, Simulator
from sparring.errors import NoTree
from sparring.machine import memory_limit

#: A game in which one line of play has more moves than this, chance's included, is taken to be endless.
MAX_DEPTH = 5000
#: A tree, its sequence form and a solver take about this many bytes for each node and player.
BYTES_PER_NODE = 64
#: They may take this share of the machine's memory.
MEMORY_SHARE = 0.5
#: An estimate rests on the first number of playouts, or on the second if it is near the limit.
_PLAYOUTS = 24, 1000


class TooLarge(NoTree):
    """The tree would have more nodes than are allowed."""

    def __init__(self, max_nodes: float, detail: str = "") -> None:
        super().__init__(f"its tree has more than {max_nodes:,.0f} nodes{detail}")


class Endless(NoTree):
    def __init__(self) -> None:
        super().__init__(f"play can go on for more than {MAX_DEPTH:,} moves. A limit on their number would end it")


def memory_budget() -> int:
    return int(MEMORY_SHARE * memory_limit())


def nodes_in_memory(players: int) -> int:
    """Return how many nodes of a game with that many players fit on this machine."""
    return min(memory_budget() // (BYTES_PER_NODE * max(2, players)), 2**31 - 2**24)


class MemoryGuard:
    """Ends a walk whose observations or states take far more memory than its number of nodes suggests."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        # The arrays that are made when the walk ends take as much again.
        self._most = self._process.memory_info().rss + memory_budget() // 2

    def check(self) -> None:
        if self._process.memory_info().rss > self._most:
            raise NoTree(f"its tree needs more than {memory_budget() / 1e9:,.1f} GB of memory")


def estimate_nodes(simulator: Simulator, max_nodes: float) -> float:
    """Estimate the size of the tree as Knuth (1975) does, and raise `TooLarge` if it is over `max_nodes`."""
    rng, total, played = Random(0), 0.0, 0
    for playouts in _PLAYOUTS:
        while played < playouts:
            total, played = total + _playout(simulator, rng, max_nodes * _PLAYOUTS[-1]), played + 1
            if total > max_nodes * max(_PLAYOUTS[0], played) * 30:
                raise TooLarge(max_nodes)
        if total / played < max_nodes / 30:
            break
    if total / played > max_nodes:
        raise TooLarge(max_nodes)
    return total / played


def _playout(simulator: Simulator, rng: Random, enough: float) -> float:
    """Count the nodes on a random path, each weighted by the product of the numbers of choices above it."""
    state, weight, total = simulator.initial_state(), 1.0, 1.0
    for _ in range(MAX_DEPTH):
        if total > enough or (turn := simulator.turn(state)) == TERMINAL:
            return total
        if turn == CHANCE:
            state, count = simulator.sample(state, rng)
        else:
            choices = [view.legal if view else (PASS,) for view in simulator.views(state, turn)]
            state, count = simulator.child(state, turn, [*map(rng.choice, choices)]), math.prod(map(len, choices))
        weight *= min(count, enough)
        # A chance move with one outcome is only a step of an environment that drew nothing.
        total += weight if count > 1 or turn != CHANCE else 0
    raise simulator.endless(state) or Endless
