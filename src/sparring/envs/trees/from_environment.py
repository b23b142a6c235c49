"""The steps from an ordinary environment to its tree. The quick ones that may rule a tree out come first."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

from sparring import progress
from sparring.envs.simulators import trials
from sparring.envs.simulators.copier import Uncopyable
from sparring.envs.simulators.draws import Draws, in_turn
from sparring.envs.simulators.environment import EnvSimulator, NewRead
from sparring.envs.simulators.graph import Explorer, GraphSimulator, Node
from sparring.envs.simulators.shuffles import PartialShuffler
from sparring.envs.trees.game_tree import GameTree
from sparring.envs.trees.size import Endless, TooLarge, estimate_nodes
from sparring.envs.trees.walk import walk
from sparring.errors import NoTree

#: A tree that is not required is not walked if a step takes more seconds than this. Most take a twentieth of it.
SLOWEST_STEP = 0.002
#: Every order of a shuffle is tried if the tree then has at most this many nodes, which takes a few seconds.
_CHEAP = 20_000
_IN_PLACE = (
    ", with every order of a NumPy array that it shuffles in place. Shuffle a list, or call permutation(), so that "
    "only the items that it reads are drawn"
)


class TooSlow(TooLarge):
    def __init__(self) -> None:
        NoTree.__init__(self, f"a step takes more than {1000 * SLOWEST_STEP:g} ms")


def plan(simulator: EnvSimulator, max_nodes: int, required: bool) -> float:
    """Choose the simulator's shuffler, and return an estimate of the number of nodes."""
    simulator.copies, simulator.shuffler = False, _unshuffled
    if not required and trials.seconds_per_step(simulator) > SLOWEST_STEP:
        raise TooSlow
    estimate_nodes(simulator, max_nodes)
    simulator.shuffler = in_turn
    trials.require_independent_episodes(simulator)
    if not (partial := simulator.partial_shuffler):
        return estimate_nodes(simulator, max_nodes)
    with contextlib.suppress(TooLarge):
        return estimate_nodes(simulator, min(_CHEAP, max_nodes))
    simulator.shuffler = partial
    while True:
        try:
            return estimate_nodes(simulator, max_nodes)
        except NewRead:
            continue
        except TooLarge:
            raise TooLarge(max_nodes, _IN_PLACE if partial.met_array else "") from None


def explore(simulator: EnvSimulator, size: float, max_nodes: int) -> GameTree:
    def root() -> Node:
        return Explorer(simulator, max_nodes, progress.reporter("Walking the game's tree", size)).explore()

    simulator.playout(0, 1)
    simulator.copies = simulator.may_copy and simulator.can_copy()
    try:
        graph = root()
    except Uncopyable:
        simulator.copies = False
        graph = root()
    tree = walk(GraphSimulator(simulator.spec, graph), max_nodes)
    return dataclasses.replace(tree, is_complete=simulator.game.with_extras)


def fall_back(simulator: EnvSimulator, obstacle: NoTree) -> bool:
    """Change the simulator to a way that may avoid the obstacle. Return False if there is none left."""
    partial, is_too_large = simulator.partial_shuffler, isinstance(obstacle, TooLarge)
    if isinstance(obstacle, trials.Leftover):
        return False
    if simulator.copies and not is_too_large:
        # Some of the game's state may lie where it is not copied.
        simulator.may_copy = False
    elif simulator.has_extras and simulator.game.with_extras and not isinstance(obstacle, Endless | TooSlow):
        # The global state may show the whole deck, and an info may hold a time.
        simulator.game.with_extras, simulator.may_copy = False, True
        simulator.partial_shuffler = PartialShuffler()
    elif partial and partial.has_hidden and not is_too_large:
        # A placeholder may have been given to code that cannot take it.
        simulator.partial_shuffler, simulator.may_copy = None, True
    else:
        return False
    return True


def _unshuffled(draws: Draws, items: Sequence[Any], count: int, holds_objects: bool) -> list[Any]:
    """A shuffler that counts as a single outcome, for a lower bound on the size of the tree."""
    return draws.uncounted().sample(items, count)
