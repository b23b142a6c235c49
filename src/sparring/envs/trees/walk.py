"""Walking every history of a simulator once, into flat arrays. Nothing here knows any particular game.

Checkpoints of a run on a tree hold the numbers of its nodes, so the order of the walk must not change.
"""

from __future__ import annotations

import itertools
import operator
from array import array
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from sparring.envs.simulators.contract import CHANCE, FORCED, TERMINAL, Details, Simulator, State, View
from sparring.envs.trees.game_tree import GameTree, Nodes, Steps, Views
from sparring.envs.trees.size import MAX_DEPTH, Endless, MemoryGuard, TooLarge

#: The walk reports its progress, and checks its memory, each time it has found this many more nodes.
REPORT_EVERY = 4096

Returns = tuple[float, ...]


def walk(simulator: Simulator, max_nodes: float, on_progress: Callable[[int], object] = bool) -> GameTree:
    """`on_progress` is called now and then with the number of nodes so far."""
    return _Walk(simulator).run(max_nodes, on_progress)


class _Walk:
    def __init__(self, simulator: Simulator) -> None:
        self.simulator, self.spec = simulator, simulator.spec
        self.groups = [self.spec.group_of(player) for player in range(len(self.spec.agents))]
        self.nothing: Returns = (0.0,) * len(self.groups)
        #: The numbers that have been given to distinct views, information and steps.
        self.keys: dict[tuple[int, View], int] = {}
        self.known: dict[tuple[int, Hashable], int] = {}
        self.steps: dict[tuple[Returns, bool, Details | None], int] = {(self.nothing, False, None): 0}
        #: Each node's step.
        self.step = array("i", [0])
        #: For each node that has children: its number, its first child, how many it has, and whether chance moves.
        self.parents = array("i")
        #: For each player at each decision: the node, the player, its key and its information.
        self.decisions = array("i")
        #: The children of chance nodes, and their cumulative probabilities.
        self.drawn, self.cumulative = array("i"), array("d")
        #: The nodes to visit: (number, state, turn, depth, the returns that were paid, or None before the first move).
        self.pending: list[tuple[int, State, int, int, Returns | None]] = []

    def run(self, max_nodes: float, on_progress: Callable[[int], object]) -> GameTree:
        root, guard, reported = self.simulator.initial_state(), MemoryGuard(), 0
        self.pending.append((0, root, self.simulator.turn(root), 0, None))
        while self.pending:
            self._visit(*self.pending.pop())
            if len(self.step) > max_nodes:
                raise TooLarge(max_nodes)
            if len(self.step) > reported + REPORT_EVERY:
                guard.check()
                on_progress(reported := len(self.step))
        return self._assemble()

    def _visit(self, node: int, state: State, turn: int, depth: int, paid: Returns | None) -> None:
        """Record a node that has children, and add them."""
        if depth > MAX_DEPTH:
            raise self.simulator.endless(state) or Endless
        simulator, first = self.simulator, len(self.step)
        children: Iterable[State]
        if turn == CHANCE:
            probabilities, children = zip(*simulator.outcomes(state), strict=True)
            self.drawn.extend(range(first, first + len(probabilities)))
            self.cumulative.extend(itertools.accumulate(probabilities))
        elif turn == TERMINAL:
            # Nobody has moved, and an episode needs a step in which to pay its returns.
            self._add_decision(node, 0, View(bytes(4 * self.spec.groups[0].spaces.observations.size), (FORCED,)), None)
            children, paid = [state], self.nothing
        else:
            views = simulator.views(state, turn)
            for player, view in enumerate(views):
                if view:
                    self._add_decision(node, player, view, simulator.information(state, player))
            # What a game pays before its first move is reported with the next step.
            returns = tuple(simulator.returns(state)) if paid and simulator.has_step_rewards else self.nothing
            self.step[node] = self._step(returns, paid or self.nothing, False, simulator.details(state))
            children, paid = simulator.children(state, turn, views), returns

        for child in children:
            if (next_turn := simulator.turn(child)) == TERMINAL and paid:
                self.step.append(self._step(tuple(simulator.returns(child)), paid, True, simulator.details(child)))
            else:
                self.pending.append((len(self.step), child, next_turn, depth + 1, paid))
                self.step.append(0)
        self.parents.extend((node, first, len(self.step) - first, turn == CHANCE))

    def _add_decision(self, node: int, player: int, view: View, information: Hashable) -> None:
        key = self._key(player, view)
        self.decisions.extend((node, player, key, self.known.setdefault((key, information), len(self.known))))

    def _key(self, player: int, view: View) -> int:
        return self.keys.setdefault((self.groups[player], view), len(self.keys))

    def _step(self, returns: Returns, paid: Returns, ended: bool, details: Details | None) -> int:
        rewards = returns if paid is self.nothing else tuple(map(operator.sub, returns, paid))
        return self.steps.setdefault((rewards, ended, details), len(self.steps))

    def _assemble(self) -> GameTree:
        size, players = len(self.step), len(self.groups)
        first_child, child_count = np.zeros((2, size), np.int32)
        is_chance, cumulative = np.zeros(size, bool), np.ones(size)
        node, first_child_of, count_of, is_chance_of = np.asarray(self.parents).reshape(-1, 4).T
        first_child[node], child_count[node], is_chance[node] = first_child_of, count_of, is_chance_of
        cumulative[np.asarray(self.drawn)] = self.cumulative
        key, information = np.full((2, size, players), -1, np.int32)
        node, player, key_of, information_of = np.asarray(self.decisions).reshape(-1, 4).T
        key[node, player], information[node, player] = key_of, information_of
        nodes = Nodes(first_child, child_count, is_chance, cumulative, key, np.array(self.step))
        # The steps come first, since the last views of players that leave add to the keys.
        steps, info_names = self._steps()
        return GameTree(self.spec, nodes, self._views(), steps, info_names, information)

    def _steps(self) -> tuple[Steps, list[str]]:
        rewards, ended, all_details = zip(*self.steps, strict=True)
        shape = len(rewards), len(self.groups)
        names = list(dict.fromkeys(name for details in filter(None, all_details) for name, _, _ in details.info))
        terminated = np.repeat(np.array(ended)[:, None], shape[1], axis=1)
        steps = Steps(
            reward=np.array(rewards, np.float64),
            alive=~terminated,
            terminated=terminated,
            truncated=np.zeros(shape, bool),
            final_key=np.full(shape, -1, np.int32),
            state=np.zeros((shape[0], self.spec.state_size), np.float32),
            info=np.full((shape[0], len(names), shape[1]), np.nan),
        )
        for row, details in enumerate(all_details):
            if details:
                steps.alive[row], steps.terminated[row], steps.truncated[row] = details[:3]
                steps.final_key[row] = [self._key(k, view) if view else -1 for k, view in enumerate(details.final)]
                steps.state[row] = np.frombuffer(details.state, np.float32) if details.state else 0
                for name, player, value in details.info:
                    steps.info[row, names.index(name), player] = value
        return steps, names

    def _views(self) -> Views:
        spaces = [group.spaces for group in self.spec.groups]
        width = max(each.observations.size for each in spaces)
        rows = bytearray().join(view.observation.ljust(4 * width, b"\0") for _, view in self.keys)
        mask = np.zeros((len(self.keys), max(each.actions.mask_size for each in spaces)), bool)
        columns: dict[tuple[int, tuple[int, ...]], Any] = {}
        for key, (group, (_, legal)) in enumerate(self.keys):
            if (group, legal) not in columns:
                columns[group, legal] = np.unique(spaces[group].actions.combinations[list(legal)])
            mask[key, columns[group, legal]] = True
        return Views(np.frombuffer(rows, np.float32).reshape(len(self.keys), width), mask)
