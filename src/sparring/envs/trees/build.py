"""Making a game's tree: sizing it up, walking it or loading it from the cache, and holding it against real play."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from sparring import clock, progress
from sparring.envs.contract import EnvFactory
from sparring.envs.simulators import trials
from sparring.envs.simulators.contract import Simulator
from sparring.envs.simulators.environment import EnvSimulator, NewRead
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
                    size = from_environment.plan(simulator, max_nodes, required)
                explore = functools.partial(from_environment.explore, simulator, size, max_nodes)
                return _cached(factory, simulator, explore)
            except NewRead:
                continue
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
        _require_distinct_numbers(tree)
        verify(tree, factory)
    if simulator.reads.live:
        return dataclasses.replace(tree, is_complete=False)
    if not simulator.reads.settings:
        cache.save(tree)
    return tree


def _require_distinct_numbers(tree: GameTree) -> None:
    """Observations are float32, which would merge information sets that differ in a large whole number."""
    if np.abs(values := tree.distinct_views.observation).max(initial=0, where=np.isfinite(values)) >= 2**24:
        raise NoTree(
            f"its observations hold numbers of {2**24:,} or more, which float32 cannot tell apart. Split them into "
            "smaller ones"
        )
