"""Keeping trees in the user's cache folder, so that a game is walked only once. Its caller verifies what it loads."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.metadata
import sys
from pathlib import Path

from sparring import storage
from sparring.envs.contract import EnvSpec
from sparring.envs.trees.game_tree import GameTree
from sparring.errors import Error
from sparring.ops.jit import cache_folder

#: A tree with fewer nodes than this is walked again, which takes a second or two.
MIN_NODES = 20_000
#: The trees that were used longest ago are deleted once all of them take more bytes than this.
MAX_BYTES = 2**31


class CachedTree:
    def __init__(self, identity: bytes | None) -> None:
        """`identity` stands for the game's code and options. With None, nothing is cached."""
        self._path: Path | None = None
        # The folder is named after Sparring's own source.
        if identity is not None and (folder := cache_folder()):
            digest = hashlib.sha256(identity + _versions().encode()).hexdigest()[:32]
            self._path = folder / f"tree-{digest}.safetensors"

    def load(self, spec: EnvSpec) -> GameTree | None:
        with contextlib.suppress(Error, OSError):
            if self._path and self._path.exists():
                self._path.touch()
                return GameTree.deserialize(spec, storage.load_tree(self._path, "tree"))
        return None

    def save(self, tree: GameTree) -> None:
        if self._path is None or not MIN_NODES <= len(tree) <= MAX_BYTES // 100:
            return
        # A cache that cannot be written only costs time.
        with contextlib.suppress(Error, OSError):
            storage.save_tree(self._path, "tree", tree.serialize())
            files, total = self._path.parent.parent.glob("*/tree-*.safetensors"), 0
            for file in sorted(files, key=lambda file: -file.stat().st_mtime):
                if (total := total + file.stat().st_size) > MAX_BYTES:
                    file.unlink()


@functools.cache
def _versions() -> str:
    return repr(
        [sys.version, *sorted(f"{package.name} {package.version}" for package in importlib.metadata.distributions())]
    )
