"""Writing a strategy to one file."""

from __future__ import annotations

import dataclasses
import re
from pathlib import Path
from typing import Any

from sparring import storage
from sparring.config.credentials import without_credentials
from sparring.errors import ConfigError
from sparring.policies.files import save_strategy
from sparring.policies.strategy import Strategy
from sparring.rundir.run_dir import RunDir


def require_exportable(path: Path, agent: str | None) -> None:
    if agent is not None and not _is_onnx(path):
        raise ConfigError("only an ONNX file is for one agent. To export one team, name the strategy as RUN#TEAM.")
    folder = RunDir(path.parent)
    if folder.holds_run() and path in (folder.last, folder.best):
        raise ConfigError(f"'{path}' belongs to the run. Name another file.")
    storage.require_replaceable(path, "export", _is_export)


def export(strategy: Strategy, path: Path, agent: str | None) -> dict[str, Any]:
    require_exportable(path, agent)
    if not _is_onnx(path):
        storage.make_room(path)
        save_strategy(path, dataclasses.replace(strategy, env=without_credentials(strategy.env)))
        members = {team: strategy.lineups.marginal(index) for index, team in enumerate(strategy.teams)}
        return {"path": str(path), "format": "safetensors", "members": members}
    from sparring.policies.nets.onnx import to_onnx

    content, manifest = to_onnx(strategy, agent)
    storage.make_room(path)
    storage.write_atomically(path, content)
    return {"path": str(path), **manifest}


def _is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def _is_export(path: Path) -> object:
    # An ONNX file stores its manifest as plain bytes, right after the key, so the file need not be parsed.
    is_onnx = re.search(rb'sparring.{2,6}\{"format": "onnx"', path.read_bytes(), re.DOTALL)
    return is_onnx or storage.load_tree(path, "strategy")
