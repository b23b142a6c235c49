"""Holding a tree against real play, before anything is called exact.

The real environment plays at random with its own generators. Chance's moves are hidden, so the check follows the set
of nodes that fit all that the episode has shown. Every step must fit some node, and must come about as often as the
tree says.
"""

from __future__ import annotations

import contextlib
import functools
from collections import Counter
from collections.abc import Sequence

import numpy as np
import scipy.special

from sparring.envs.contract import EnvFactory, EnvSpec, Frame
from sparring.envs.trees.env import Moves, NodeWriter
from sparring.envs.trees.game_tree import GameTree
from sparring.errors import EnvError, NoTree
from sparring.games.sequences import ranges
from sparring.ops.arrays import Floats, Ints
from sparring.ops.seeding import seeds_of

COPIES, STEPS = 8, 400
#: The check ends early once it has looked at this many nodes, which happens only if chance has very many outcomes.
MAX_NODES = 300_000
#: A right tree is refused about this often.
FALSE_ALARM = 1e-7


class Disagrees(NoTree):
    def __init__(self, how: str) -> None:
        super().__init__(
            f"real play disagrees with its tree: {how}. Each episode must depend only on its moves and on draws from "
            "NumPy's or Python's generators, and all copies must be the same game"
        )


def verify(tree: GameTree, factory: EnvFactory) -> None:
    """Raise `Disagrees` unless the environments of `factory` play as `tree` does."""
    spec, rng, predictor = factory.spec, np.random.default_rng(0), _Predictor(tree)
    frame = Frame.allocate(spec, (COPIES,), with_state=tree.is_complete)
    try:
        with contextlib.closing(factory.make(range(COPIES), None)) as env:
            env.reset(seeds_of(0, range(COPIES)), frame)
            beliefs = [predictor.root.given(predictor.decision(frame, copy)) for copy in range(COPIES)]
            for _ in range(STEPS):
                actions = [g.spaces.actions.sample(mask, rng) for g, mask in zip(spec.groups, frame.mask, strict=True)]
                actions = [rows * frame.acting[:, g.slots, None] for g, rows in zip(spec.groups, actions, strict=True)]
                frame.clear()
                env.step(actions, frame)
                for copy, belief in enumerate(beliefs):
                    belief = belief.after([rows[copy] for rows in actions]).given(predictor.step(frame, copy))
                    beliefs[copy] = (
                        predictor.root.given(predictor.decision(frame, copy)) if frame.ended[copy] else belief
                    )
                if predictor.nodes_seen > MAX_NODES:
                    break
    except EnvError as error:
        raise NoTree(f"its real play failed: {error}") from error
    _require_frequencies(predictor.forecasts)


class _Predictor:
    """Turns frames into bytes that are equal if they show the same, and makes such frames from the tree."""

    def __init__(self, tree: GameTree) -> None:
        self.tree, self.moves, self._writer = tree, Moves(tree), NodeWriter(tree)
        self.forecasts: list[_Forecast] = []
        self.nodes_seen = 0
        self.root = _Forecast(self, np.zeros(1, np.int32), np.ones(1), is_start=True)

    def decision(self, frame: Frame, copy: int) -> bytes:
        spec, acting = self.tree.spec, frame.acting[copy]
        views = _rows(spec, acting, copy, frame.observation, frame.mask)
        return b"".join([acting.tobytes(), frame.alive[copy].tobytes(), frame.state[copy].tobytes(), *views])

    def step(self, frame: Frame, copy: int) -> bytes:
        parts = [frame.reward[copy] + 0, frame.terminated[copy], frame.truncated[copy]]
        final = _rows(self.tree.spec, frame.truncated[copy], copy, frame.final_observation, frame.final_mask)
        events = b"".join([*(part.tobytes() for part in parts), *final])
        if not frame.ended[copy]:
            return events + self.decision(frame, copy)
        info = {name: rows[copy].tolist() for name, rows in frame.info.items() if not np.isnan(rows[copy]).all()}
        return events + frame.final_state[copy].tobytes() + repr(sorted(info.items()) * self.tree.is_complete).encode()

    def shown_at(self, nodes: Ints, is_start: bool) -> list[bytes]:
        self.nodes_seen += len(nodes)
        frame, queue = Frame.allocate(self.tree.spec, (len(nodes),), self.tree.is_complete), np.empty(len(nodes), int)
        self._writer.write_events(nodes, frame, queue)
        self._writer.write_decisions(nodes, frame, queue)
        return [(self.decision if is_start else self.step)(frame, copy) for copy in range(len(nodes))]


class _Forecast:
    """What the next frame may show, and the nodes that would then remain."""

    def __init__(self, predictor: _Predictor, nodes: Ints, weights: Floats, is_start: bool = False) -> None:
        tree = predictor.tree.nodes
        while (drawing := tree.is_chance[nodes]).any():
            first = tree.first_child[nodes[drawing]]
            children, parent = ranges(first, tree.child_count[nodes[drawing]])
            chances = tree.cumulative[children] - tree.cumulative[children - 1] * (children > first[parent])
            nodes = np.append(nodes[~drawing], children).astype(np.int32)
            weights = np.append(weights[~drawing], weights[drawing][parent] * chances)
        alike: dict[bytes, list[int]] = {}
        for index, row in enumerate(np.column_stack([tree.key[nodes], tree.step[nodes]])):
            alike.setdefault(row.tobytes(), []).append(index)
        shown = predictor.shown_at(nodes[[indices[0] for indices in alike.values()]], is_start)
        fitting: dict[bytes, list[int]] = {}
        for frame, indices in zip(shown, alike.values(), strict=True):
            fitting.setdefault(frame, []).extend(indices)
        self.beliefs = {frame: _Belief(predictor, nodes[fit], weights[fit]) for frame, fit in fitting.items()}
        self.counts, self._is_start = Counter[bytes](), is_start
        predictor.forecasts.append(self)
        predictor.nodes_seen += len(nodes)

    def given(self, shown: bytes) -> _Belief:
        if shown not in self.beliefs:
            raise Disagrees(f"{'a reset' if self._is_start else 'a step'} gave something that the tree does not hold")
        self.counts[shown] += 1
        return self.beliefs[shown]


class _Belief:
    """The nodes that fit all that an episode has shown."""

    def __init__(self, predictor: _Predictor, nodes: Ints, weights: Floats) -> None:
        self._predictor, self._nodes, self._weights = predictor, nodes, weights
        self._forecasts: dict[bytes, _Forecast] = {}

    @functools.cached_property
    def probability(self) -> float:
        """The probability of the last frame, given the frames before it."""
        return float(self._weights.sum())

    def after(self, actions: Sequence[Floats]) -> _Forecast:
        if (joint := b"".join(rows.tobytes() for rows in actions)) not in self._forecasts:
            nodes = self._nodes.copy()
            repeated = [np.repeat(rows[None], len(nodes), axis=0) for rows in actions]
            self._predictor.moves.apply(nodes, repeated, np.empty(len(nodes), np.int64))
            self._forecasts[joint] = _Forecast(self._predictor, nodes, self._weights / self.probability)
        return self._forecasts[joint]


def _rows(spec: EnvSpec, shown: np.ndarray, copy: int, *columns: Sequence[np.ndarray]) -> list[bytes]:
    groups = range(len(spec.groups))
    return [column[group][copy, shown[spec.groups[group].slots]].tobytes() for column in columns for group in groups]


def _require_frequencies(forecasts: Sequence[_Forecast]) -> None:
    """Compare each frame's count with the tree's, after each history and over all of them.

    A count is a sum of independent trials, whose tails are no heavier than those of a Poisson count.
    """
    observed, expected = Counter[tuple[int, bytes]](), dict[tuple[int, bytes], float]()
    for number, forecast in enumerate(forecasts):
        visits = forecast.counts.total()
        for shown, belief in forecast.beliefs.items() if len(forecast.beliefs) > 1 else ():
            for key in ((number, shown), (-1, shown)):
                observed[key] += forecast.counts[shown]
                expected[key] = expected.get(key, 0.0) + visits * belief.probability
    counts, means = np.array([observed[key] for key in expected]), np.array(list(expected.values()))
    # Chernoff's bound on the probability of a count this far from its mean.
    surprise = scipy.special.kl_div(counts, means)
    if len(counts) and surprise.max() > np.log(2 * len(counts) / FALSE_ALARM):
        worst = surprise.argmax()
        raise Disagrees(f"an outcome of chance came {counts[worst]:,} times, where {means[worst]:,.1f} were expected")
