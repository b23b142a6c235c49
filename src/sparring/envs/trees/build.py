"""Making a game's tree: sizing it up, walking it or loading it from the cache, and holding it against real play."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable

from sparring import clock, progress
from sparring.envs.contract import EnvFactory
from sparring.envs.simulators import trials
from sparring.envs.simulators.contract import Simulator
from sparring.envs.simulators.environment import EnvSimulator
from sparring.envs.trees import from_environment
from sparring.envs.trees.cache import CachedTree
from sparring.envs.trees.game_tree import GameTree
from sparring.envs.trees.size import estimate_nodes, nodes_in_memory
from sparring.envs.trees.verify import Disagrees, verify
from sparring.envs.trees.walk import walk
from sparring.errors import NoTree

#: A tree that would only make training faster is walked if it has at most this many nodes, by the game's engine.
#: That takes a minute or two, the first time.
QUICK_NODES = {"native": 5_000_000, "python": 1_000_000}


def build_tree(factory: EnvFactory, required: bool) -> GameTree:
    """Return the game's tree, or raise `NoTree`. One that is `required` may be as large as memory allows."""
    max_nodes = nodes_in_memory(len(factory.spec.agents))
    max_nodes = max_nodes if required else min(max_nodes, QUICK_NODES.get(factory.engine, 0))
    with clock.starting_up(), contextlib.closing(factory.simulator()) as simulator:
        if not isinstance(simulator, EnvSimulator):
            with simulator.running():
                size = estimate_nodes(simulator, max_nodes)
            return _cached(factory, simulator, functools.partial(_walk, simulator, size, max_nodes))

        while True:
            try:
                with simulator.running():
                    plan = from_environment.plan(simulator, max_nodes, required)
                return _cached(factory, simulator, functools.partial(from_environment.explore, simulator, plan))
            except NoTree as obstacle:
                if not from_environment.fall_back(simulator, obstacle):
                    raise


def open_for_sampling(factory: EnvFactory) -> Simulator:
    """Return a simulator of a game that may be too large to walk, or raise `NoTree`."""
    if isinstance(simulator := factory.simulator(), EnvSimulator):
        with simulator.running():
            trials.require_independent_episodes(simulator)
    return simulator


def _walk(simulator: Simulator, size: float, max_nodes: int) -> GameTree:
    return walk(simulator, max_nodes, progress.reporter("Walking the game's tree", size))


def _cached(factory: EnvFactory, simulator: Simulator, make: Callable[[], GameTree]) -> GameTree:
    identity = factory.identity()
    cache = CachedTree(None if identity is None else identity.encode() + simulator.digest())
    if tree := cache.load(factory.spec):
        with contextlib.suppress(Disagrees):
            verify(tree, factory)
            return tree
    with simulator.running():
        tree = make()
    if simulator.needs_verifying:
        verify(tree, factory)
    # The game's identity does not cover a file that it reads as it plays.
    if not simulator.reads_files:
        cache.save(tree)
    return tree
