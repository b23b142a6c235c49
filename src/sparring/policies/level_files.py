"""The file beside a strategy's, in which the levels that were calibrated after it was saved are kept."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs

from sparring import storage
from sparring.errors import Error

#: For each way of playing a strategy, by its modifiers: the amount by which each level is weakened.
Levels = Mapping[str, Sequence[float]]


def read_levels(strategy_path: Path) -> Levels:
    """There are none if the file is missing or damaged, or is of a strategy that has since been replaced."""
    try:
        saved = json.loads(_beside(strategy_path).read_bytes())
        levels = {key: [float(amount) for amount in amounts] for key, amounts in saved["levels"].items()}
        return levels if saved["sha256"] == _digest(strategy_path) else {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def write_levels(strategy_path: Path, levels: Levels) -> None:
    """If the folder cannot be written, they are calibrated again the next time, with the same result."""
    with contextlib.suppress(OSError, Error):
        content = json.dumps({"sha256": _digest(strategy_path), "levels": levels}, indent=1)
        _beside(strategy_path).parent.mkdir(parents=True, exist_ok=True)
        storage.write_atomically(_beside(strategy_path), content + "\n", shared=True)


def _beside(strategy_path: Path) -> Path:
    """The package's own folder is never written to."""
    is_shipped = strategy_path.is_relative_to(Path(__file__).parents[1])
    folder = Path(platformdirs.user_cache_dir("sparring")) if is_shipped else strategy_path.parent
    return folder / f"{strategy_path.stem}.levels.json"


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
