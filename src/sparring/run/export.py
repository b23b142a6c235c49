"""Writing a strategy to one file."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from sparring import storage
from sparring.errors import ConfigError, Error
from sparring.policies.files import save_strategy
from sparring.policies.strategy import Strategy
from sparring.run.folder import Folder


def export(strategy: Strategy, path: Path, agent: str | None) -> dict[str, Any]:
    is_onnx = path.suffix.lower() == ".onnx"
    if agent is not None and not is_onnx:
        raise ConfigError("only an ONNX file is for one agent. To export one team, name the strategy as RUN#TEAM.")
    _require_replaceable(path)
    if not is_onnx:
        storage.make_room(path)
        save_strategy(path, strategy)
        members = {team: strategy.lineups.marginal(number) for number, team in enumerate(strategy.teams)}
        return {"path": str(path), "format": "safetensors", "members": members}
    from sparring.policies.nets.onnx import to_onnx

    content, manifest = to_onnx(strategy, agent)
    storage.make_room(path)
    storage.write_atomically(path, content)
    return {"path": str(path), **manifest}


def _require_replaceable(path: Path) -> None:
    """An export replaces an earlier export, and nothing else."""
    if path.is_dir():
        raise ConfigError(f"'{path}' is a folder. Name a file, such as '{path / 'policy.safetensors'}'.")
    folder = Folder(path.parent)
    if folder.holds_run() and path in (folder.last, folder.best):
        raise ConfigError(f"'{path}' belongs to the run. Name another file.")
    if path.exists() and path.stat().st_size and not _is_export(path):
        raise ConfigError(f"'{path}' exists, and is not an earlier export. Remove it, or name another file.")


def _is_export(path: Path) -> bool:
    try:
        # An ONNX file's manifest is stored as it is, right after its key.
        return bool(
            re.search(rb'sparring.{2,6}\{"format": "onnx"', path.read_bytes(), re.DOTALL)
            or storage.load_tree(path, "strategy")
        )
    except (Error, OSError):
        return False
