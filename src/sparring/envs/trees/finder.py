"""What can be known exactly about a game. Each thing is worked out once, when it is first asked for."""

from __future__ import annotations

import contextlib
import functools

from sparring.envs.contract import EnvFactory
from sparring.envs.simulators.contract import Simulator
from sparring.envs.trees.build import build_tree, open_for_sampling
from sparring.envs.trees.game_tree import GameTree
from sparring.envs.trees.info_sets import ExactGame
from sparring.envs.trees.size import TooLarge, estimate_nodes
from sparring.envs.trees.streamed import MAX_HISTORIES, StreamedGame
from sparring.errors import NoTree


class TreeFinder:
    def __init__(self, factory: EnvFactory, refusal: str | None = None) -> None:
        """With a `refusal`, which is the reason for it, the game is never walked."""
        self._factory, self._refusal, self._was_required = factory, refusal, False
        self._tree: GameTree | None = None
        #: Why the game has no tree, once that is known.
        self.obstacle: NoTree | None = NoTree(refusal) if refusal else None

    @property
    def may_fit(self) -> bool:
        """Whether the tree was too large to walk in passing, but may yet be walked if it is required."""
        return isinstance(self.obstacle, TooLarge) and not self._was_required

    def tree(self, required: bool = False) -> GameTree | None:
        """Return the game's tree, if it has one. Unless it is `required`, only one that is quick to walk is made."""
        if self._tree is None and (self.obstacle is None or (required and self.may_fit)):
            try:
                self._tree, self.obstacle = build_tree(self._factory, required), None
            except NoTree as obstacle:
                self.obstacle, self._was_required = obstacle, required
        return self._tree

    @functools.cached_property
    def streamed(self) -> StreamedGame | None:
        """The game as a walk of its compiled rules, if its tree is large and that walk is feasible."""
        if self.tree() or not isinstance(self.obstacle, TooLarge) or not (compiled := self._factory.compiled()):
            return None
        with contextlib.suppress(NoTree), contextlib.closing(self._factory.simulator()) as simulator:
            return StreamedGame(compiled.make_rules(), self._factory.spec, estimate_nodes(simulator, MAX_HISTORIES))
        return None

    def simulator(self) -> Simulator:
        """Return a simulator to sample from, or raise `NoTree`."""
        if self._refusal:
            raise NoTree(self._refusal)
        return open_for_sampling(self._factory)

    def exact(self) -> ExactGame | None:
        """Return the quickest way to exact figures for a game without partners, however long it takes."""
        return self.tree() or self.streamed or self.tree(required=True)
