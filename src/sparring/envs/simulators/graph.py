"""All the states of an environment, explored once, with those that play alike merged.

Stepping a Python environment is slow, and many of its histories lead to the same state. So each state is stepped once.
States from which all play looks the same become one node, and so do such outcomes of a draw. The graph is a simulator
again, which is fast to walk into a tree.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from random import Random

from sparring.envs.contract import EnvSpec
from sparring.envs.simulators.contract import (
    CHANCE,
    SIMULTANEOUS,
    TERMINAL,
    Details,
    Simulator,
    State,
    View,
    joint_index,
)
from sparring.envs.simulators.environment import EnvSimulator, Move, Reached
from sparring.envs.simulators.live_game import Position
from sparring.envs.simulators.trials import LeftoverCheck
from sparring.envs.trees.size import MAX_DEPTH, Endless, MemoryGuard, TooLarge

#: The exploration reports its progress, and checks its memory, after this many steps.
_REPORT_EVERY = 1024


@dataclasses.dataclass(slots=True, eq=False)
class Node:
    #: None where chance moves.
    position: Position | None
    children: Sequence[Node]
    probabilities: Sequence[float]
    #: The number of nodes in the tree that starts here.
    size: int


class Explorer:
    def __init__(self, simulator: EnvSimulator, max_nodes: float, on_progress: Callable[[int], object]) -> None:
        self._simulator, self._max_nodes, self._on_progress = simulator, max_nodes, on_progress
        self._nodes: dict[Hashable, Node] = {}
        self._parts: dict[Hashable, Hashable] = {}
        self._explored: dict[Hashable, Node | None] = {}
        self._guard, self._steps, self._leftovers = MemoryGuard(), 0, LeftoverCheck(simulator)

    def explore(self) -> Node:
        # Each generator yields the states that it needs explored, and is sent their nodes. Recursion is too shallow.
        stack, node = [self._after(self._simulator.initial_state())], None
        while stack:
            try:
                stack.append(self._from(stack[-1].send(node)))  # type: ignore[arg-type]
                node = None
            except StopIteration as done:
                stack.pop()
                node = done.value
            if len(stack) > MAX_DEPTH // 2:
                raise Endless
        # Classes and modules keep whatever any history did to them.
        self._leftovers.replay()
        assert node
        return node

    def _after(self, move: Move) -> Generator[Reached, Node, Node]:
        chances: dict[Node, float] = {}
        for probability, reached in self._simulator.outcomes(move):
            self._count_step()
            if any(reached.position.views):
                node = yield reached
            else:
                node = self._node(reached.position, ())
                self._leftovers.at_ending()
            chances[node] = chances.get(node, 0.0) + probability
        if len(chances) == 1:
            return node
        key = frozenset((node, f"{probability:.11e}") for node, probability in chances.items())
        return self._nodes.get(key) or self._add(key, None, tuple(chances), tuple(chances.values()))

    def _from(self, state: Reached) -> Generator[Reached, Node, Node]:
        identity = self._simulator.identity(state)
        key = identity and (identity, self._shared(state.position))
        if key in self._explored:
            # A state that is still being explored has led back to itself.
            if (node := self._explored[key]) is None:
                raise Endless
            return node
        if key:
            self._explored[key] = None
        children = []
        for move in self._simulator.children(state, SIMULTANEOUS, state.position.views):
            children.append((yield from self._after(move)))
        node = self._node(state.position, tuple(children))
        if key:
            self._explored[key] = node
        return node

    def _node(self, position: Position, children: tuple[Node, ...]) -> Node:
        if node := self._nodes.get((position, children)):
            return node
        position = self._shared(position)
        return self._add((position, children), position, children, ())

    def _shared(self, position: Position) -> Position:
        """Return an equal position that shares its parts with earlier ones, to save memory."""
        return Position._make(self._parts.setdefault(part, part) for part in position)

    def _add(
        self, key: Hashable, position: Position | None, children: Sequence[Node], probabilities: Sequence[float]
    ) -> Node:
        self._nodes[key] = node = Node(position, children, probabilities, 1 + sum(child.size for child in children))
        if node.size > self._max_nodes:
            raise TooLarge(self._max_nodes)
        return node

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > self._max_nodes:
            raise TooLarge(self._max_nodes)
        if self._steps % _REPORT_EVERY == 0:
            self._guard.check()
            self._on_progress(self._steps)


class GraphSimulator(Simulator):
    has_step_rewards = True

    def __init__(self, spec: EnvSpec, root: Node) -> None:
        self.spec, self._root = spec, root

    def initial_state(self) -> State:
        return self._root

    def turn(self, state: State) -> int:
        return CHANCE if state.position is None else SIMULTANEOUS if state.children else TERMINAL

    def view(self, state: State, player: int) -> View | None:
        return state.position.views[player]

    def child(self, state: State, turn: int, joint: Sequence[int]) -> State:
        return state.children[joint_index(state.position.views, joint)]

    def children(self, state: State, turn: int, views: Sequence[View | None]) -> Iterable[State]:
        return state.children

    def outcomes(self, state: State) -> Iterable[tuple[float, State]]:
        return zip(state.probabilities, state.children, strict=True)

    def sample(self, state: State, rng: Random) -> tuple[State, float]:
        return rng.choices(state.children, state.probabilities)[0], len(state.children)

    def returns(self, state: State) -> Sequence[float]:
        return state.position.returns

    def details(self, state: State) -> Details | None:
        return state.position.details
