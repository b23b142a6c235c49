"""The functions that `sparring` exports. Each command is a thin layer over one of them."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sparring.errors import ConfigError, user_path
from sparring.policies.files import Trust
from sparring.policies.strategy import Strategy
from sparring.run import exploit as exploiting
from sparring.run import layers, opening
from sparring.run.listing import listing
from sparring.run.live import LiveRun, Progress
from sparring.run.naming import find_strategy, label_of
from sparring.run.record import Run

Callback = Callable[[Progress], Any]


def start(experiment: Any = None, /, *, quiet: bool = False, trust: bool = False, **settings: Any) -> LiveRun:
    """Open a run, and leave its loop to the caller.

    `experiment` is a recipe's name, a YAML or JSON file, or a mapping. `settings` are laid over it.

        with sparring.start("leduc-psro") as run:
            for progress in run:
                print(progress.iteration, progress.score)
    """
    return opening.begin(layers.merge(layers.from_experiment(experiment), layers.from_mapping(settings)), quiet, trust)


def train(
    experiment: Any = None,
    /,
    *,
    callback: Callback | None = None,
    quiet: bool = False,
    trust: bool = False,
    **settings: Any,
) -> Run:
    """Run an experiment to its end. `callback` gets each round's `Progress`, and stops the run by returning False."""
    _require_callable(callback)
    return start(experiment, quiet=quiet, trust=trust, **settings).finish(callback)


def resume(
    path: str | os.PathLike[str],
    /,
    *,
    callback: Callback | None = None,
    quiet: bool = False,
    trust: bool = False,
    **settings: Any,
) -> Run:
    """Go on with a run from its last checkpoint, perhaps with another `stop` or `runtime`."""
    _require_callable(callback)
    return opening.go_on(_path(path), layers.from_mapping(settings), quiet, trust).finish(callback)


def open(path: str | os.PathLike[str], /, *, trust: bool = False) -> Run:
    """Read a run's folder. `trust` lets its strategies import the code that they name."""
    return Run(_path(path), Trust(trust))


def load(strategy: Any, /, *, trust: bool = False, **settings: Any) -> Strategy:
    """A strategy by name: `RUN[@last|@best|@SNAPSHOT][#TEAM]`, a file, or, with `env=`, `random` or a bot."""
    env = layers.env_only(layers.from_mapping(settings))
    found = find_strategy(strategy, Trust(trust), lambda: exploiting.open_game(env, label_of(strategy)).teams)
    # A bot that needs trust is refused now, and not when it happens to be drawn.
    for name in found.lineups.names():
        found.policies[name]
    return found


def exploit(strategy: Any, /, *, trust: bool = False, **settings: Any) -> dict[str, Any]:
    """A strategy's exact `nash_conv`, its `exploitability` (that, for each player), and each player's `gains`."""
    return exploiting.exploit(strategy, layers.env_only(layers.from_mapping(settings)), Trust(trust))


def list(what: str | os.PathLike[str] | None = None, /) -> dict[str, Any]:
    """The `recipes`, `envs`, `learners`, `methods`, `models`, `runtimes` or `settings`; or a run's snapshots."""
    return listing(what)


def _path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(f"the run is {path!r:.80}, but should be the path of its folder.")
    return user_path(path).absolute()


def _require_callable(callback: Any) -> None:
    if callback is not None and not callable(callback):
        raise ConfigError(f"'callback' is {callback!r:.80}, but should be a function.")
