"""The steps from an ordinary environment to its tree. The quick ones that may rule a tree out come first."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from sparring import progress
from sparring.envs.simulators import shuffles, trials
from sparring.envs.simulators.copier import Uncopyable
from sparring.envs.simulators.draws import Draws, Shuffler, in_turn
from sparring.envs.simulators.environment import EnvSimulator
from sparring.envs.simulators.graph import Explorer, GraphSimulator, Node
from sparring.envs.trees.game_tree import GameTree
from sparring.envs.trees.size import MAX_DEPTH, Endless, TooLarge, estimate_nodes
from sparring.envs.trees.walk import walk
from sparring.errors import NoTree

#: A tree that is not required is not walked if a step takes more seconds than this. Most take a twentieth of it.
SLOWEST_STEP = 0.002
#: The positions of a shuffle are grouped after this many episodes, and again after more if the groups prove wrong.
_SHUFFLE_EPISODES = 40, 1000


class TooSlow(TooLarge):
    def __init__(self) -> None:
        NoTree.__init__(self, f"a step takes more than {1000 * SLOWEST_STEP:g} ms")


class Plan(NamedTuple):
    groups: dict[shuffles.Kind, shuffles.Groups]
    #: An estimate of the number of nodes, and the most that are allowed.
    size: float
    max_nodes: int


def plan(simulator: EnvSimulator, max_nodes: int, required: bool) -> Plan:
    simulator.copies, simulator.shuffler = False, _unshuffled
    if not required and trials.seconds_per_step(simulator) > SLOWEST_STEP:
        raise TooSlow
    unshuffled_size = estimate_nodes(simulator, max_nodes)
    simulator.shuffler = in_turn
    trials.require_independent_episodes(simulator)
    groups = _find_groups(simulator, _SHUFFLE_EPISODES[0], max_nodes)
    # Any shuffle that is too small to be grouped has few orders.
    return Plan(groups, estimate_nodes(simulator, max_nodes) if groups else unshuffled_size, max_nodes)


def explore(simulator: EnvSimulator, planned: Plan) -> GameTree:
    simulator.playout(0, 1)
    simulator.copies = simulator.may_copy and simulator.can_copy()
    try:
        root = _explore(simulator, planned)
    except Uncopyable:
        simulator.copies = False
        root = _explore(simulator, planned)
    tree = walk(GraphSimulator(simulator.spec, root), planned.max_nodes)
    return dataclasses.replace(tree, is_complete=simulator.game.with_extras)


def fall_back(simulator: EnvSimulator, obstacle: NoTree) -> bool:
    """Change the simulator to a way that may avoid the obstacle. Return False if there is none left."""
    if simulator.copies and not isinstance(obstacle, TooLarge):
        # Some of the game's state may lie where it is not copied.
        simulator.may_copy = False
    elif simulator.has_extras and simulator.game.with_extras and not isinstance(obstacle, Endless | TooSlow):
        # The global state may show the whole deck, and an info may hold a time.
        simulator.game.with_extras, simulator.may_copy = False, True
    else:
        return False
    return True


def _explore(simulator: EnvSimulator, planned: Plan) -> Node:
    """The groups of a shuffle come from samples. So the game is explored again, in other orders within the groups."""
    groups, size, max_nodes = planned
    for episodes in (*_SHUFFLE_EPISODES[1:], None):
        explorer = Explorer(
            simulator, max_nodes, progress.reporter("Walking the game's tree", size * (1 + bool(groups)))
        )
        simulator.shuffler = shuffles.grouped(groups)
        root = explorer.explore()
        simulator.shuffler = shuffles.grouped(groups, scrambled=True)
        if not groups or explorer.explore() is root:
            return root
        groups = _find_groups(simulator, episodes, max_nodes) if episodes else {}
        size = estimate_nodes(simulator, max_nodes)
    return Explorer(simulator, max_nodes, progress.reporter("Walking the game's tree", size)).explore()


def _find_groups(simulator: EnvSimulator, episodes: int, max_nodes: int) -> dict[shuffles.Kind, shuffles.Groups]:
    def play(seed: int, shuffler: Shuffler) -> object:
        simulator.shuffler = shuffler
        return trials.shown(simulator.playout(seed, MAX_DEPTH))

    groups = shuffles.find_groups(play, episodes, max_nodes)
    simulator.shuffler = shuffles.grouped(groups)
    return groups


def _unshuffled(draws: Draws, size: int, count: int) -> list[int]:
    """A shuffler that counts as a single outcome, for a lower bound on the size of the tree."""
    return draws.uncounted().sample(range(size), count)
