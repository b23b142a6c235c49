"""The steps from an ordinary environment to its tree. The quick ones that may rule a tree out come first."""

from __future__ import annotations

import contextlib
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
_SHUFFLE_EPISODES = 100, 2000
#: This many steps take a few seconds. Every order of a shuffle is tried if that takes no more, and groups are tested in
#: other orders until it has.
_CHEAP, _MOST_SCRAMBLES = 60_000, 32
_ACTIVITY = "Walking the game's tree"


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
    estimate_nodes(simulator, max_nodes)
    simulator.shuffler = in_turn
    trials.require_independent_episodes(simulator)
    with contextlib.suppress(TooLarge):
        return Plan({}, estimate_nodes(simulator, min(_CHEAP, max_nodes)), max_nodes)
    groups = _find_groups(simulator, _SHUFFLE_EPISODES[0], max_nodes)
    simulator.shuffler = shuffles.grouped(groups)
    return Plan(groups, estimate_nodes(simulator, max_nodes), max_nodes)


def explore(simulator: EnvSimulator, planned: Plan) -> GameTree:
    simulator.shuffler = shuffles.grouped(planned.groups)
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
        if not groups:
            break
        explorer = Explorer(simulator, max_nodes, progress.reporter(_ACTIVITY, 2 * size))
        roots = set()
        for scramble in range(_MOST_SCRAMBLES):
            simulator.shuffler = shuffles.grouped(groups, scramble)
            roots.add(explorer.explore())
            if len(roots) > 1 or (scramble and explorer.steps > _CHEAP):
                break
        if len(roots) == 1:
            return roots.pop()
        groups = _find_groups(simulator, episodes, max_nodes) if episodes else {}
        simulator.shuffler = shuffles.grouped(groups)
        size = estimate_nodes(simulator, max_nodes)
    return Explorer(simulator, max_nodes, progress.reporter(_ACTIVITY, size)).explore()


def _find_groups(simulator: EnvSimulator, episodes: int, max_nodes: int) -> dict[shuffles.Kind, shuffles.Groups]:
    def play(seed: int, shuffler: Shuffler) -> object:
        simulator.shuffler = shuffler
        return trials.shown(simulator.playout(seed, MAX_DEPTH))

    return shuffles.find_groups(play, episodes, max_nodes)


def _unshuffled(draws: Draws, size: int, count: int) -> list[int]:
    """A shuffler that counts as a single outcome, for a lower bound on the size of the tree."""
    return draws.uncounted().sample(range(size), count)
