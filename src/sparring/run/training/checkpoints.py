"""Saving a run, and taking it up again.

Snapshots, the ledger and the metrics only grow, so they are written once, outside the checkpoints. A
checkpoint records how long each was, and a resume cuts them back to that.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sparring import storage
from sparring.errors import ConfigError
from sparring.policies.files import save_strategy
from sparring.run.fitting import changes
from sparring.run.folders.folder import Folder
from sparring.run.folders.metrics import MetricsFile
from sparring.run.rounds.driver import Driver
from sparring.run.settings import documents

_EARLIER_POPULATION = ".population"


def save(folder: Folder, driver: Driver, metrics: MetricsFile) -> None:
    """The order of the writes leaves a whole checkpoint, and all that it refers to, wherever they stop."""
    state = driver.state()
    driver.snapshots.folder = folder.snapshots
    population = {
        "snapshots": driver.snapshots.save(),
        "ledger": driver.ledger.state(),
        "members": driver.method.members(),
        "history": state["history"],
    }
    _set_population_aside(folder)
    storage.save_tree(folder.population, "population", population)
    metrics.sync()

    older = _numbered(folder)
    lengths = {"snapshots": len(driver.snapshots), "ledger": len(driver.ledger), "metrics": metrics.size}
    number = int(older[-1].stem) + 1 if older else 0
    storage.save_tree(
        folder.checkpoints / f"{number:06d}.safetensors",
        "checkpoint",
        {"lengths": lengths, "settings": driver.experiment.plain(), "driver": state},
    )
    for path in older[: max(0, len(older) + 1 - driver.experiment.config.settings.checkpoint.keep)]:
        path.unlink()
    driver.custody.checkpointed(functools.partial(_hosts_in, folder))
    publish(folder, driver)


def publish(folder: Folder, driver: Driver) -> None:
    """Write the files that users read."""
    if driver.standing.new_best:
        save_strategy(folder.best, driver.standing.new_best)
        driver.standing.new_best = None
    save_strategy(folder.last, driver.strategy())
    storage.write_atomically(folder.config, documents.dump(driver.experiment.plain()))
    folder.write_json(folder.summary, driver.summary())


def restore(folder: Folder, driver: Driver, say: Callable[[str], None]) -> MetricsFile:
    """Take up the newest checkpoint that is whole."""
    population, is_newest = _population(folder, say)
    checkpoint, damaged = _newest(folder, say, skip=not is_newest)
    # Against the checkpoint's own settings, since config.yaml may have been edited.
    changes.require_allowed(checkpoint["settings"], driver.experiment, running=False)
    lengths = checkpoint["lengths"]
    driver.snapshots.folder = folder.snapshots
    driver.snapshots.restore(population["snapshots"][: lengths["snapshots"]])
    driver.ledger.restore(population["ledger"], lengths["ledger"])
    driver.restore(checkpoint["driver"])
    driver.custody.checkpointed(functools.partial(_hosts_in, folder))
    for path in damaged:
        path.replace(path.with_suffix(".damaged"))
    if not is_newest:
        storage.save_tree(folder.population, "population", population)
    return MetricsFile(folder.metrics, lengths["metrics"])


def _set_population_aside(folder: Folder) -> None:
    """Keep the one that goes with the checkpoint before, where the file system allows a second name for it."""
    with contextlib.suppress(OSError):
        (earlier := folder.checkpoints / _EARLIER_POPULATION).unlink(missing_ok=True)
        earlier.hardlink_to(folder.population)


def _population(folder: Folder, say: Callable[[str], None]) -> tuple[dict[str, Any], bool]:
    try:
        return storage.load_tree(folder.population, "population"), True
    except storage.Damaged as error:
        if not (earlier := folder.checkpoints / _EARLIER_POPULATION).exists():
            raise
        say(f"{error} Trying the checkpoint before it.")
        return storage.load_tree(earlier, "population"), False


def _hosts_in(folder: Folder) -> dict[str, Any]:
    """With no whole checkpoint a replay starts empty, which is no reason to stop."""
    with contextlib.suppress(ConfigError):
        return _newest(folder, lambda _: None)[0]["driver"]["hosts"]
    return {}


def _numbered(folder: Folder) -> list[Path]:
    return sorted(path for path in folder.checkpoints.glob("*.safetensors") if path.stem.isdigit())


def _newest(folder: Folder, say: Callable[[str], None], skip: bool = False) -> tuple[dict[str, Any], list[Path]]:
    newest_first = _numbered(folder)[::-1]
    damaged = newest_first[:skip]
    for path in newest_first[skip:]:
        try:
            return storage.load_tree(path, "checkpoint"), damaged
        except storage.Damaged as error:
            say(f"{error} Trying the checkpoint before it.")
            damaged.append(path)
    raise ConfigError(f"'{folder.checkpoints}' holds no whole checkpoint, so the run cannot go on.")
