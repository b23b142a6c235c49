"""Opening a run for training, new or resumed. Everything is checked before anything is written.

The environment is played while it is checked, and may print, so the output is lossy here as it is in training.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from pathlib import Path
from typing import NamedTuple

from sparring import progress
from sparring.config import layers
from sparring.config.config import Config, EnvSettings
from sparring.config.layers import SettingsDict
from sparring.envs import privileged
from sparring.errors import ConfigError, user_path
from sparring.experiment import changes, checking, scoring
from sparring.experiment.experiment import Experiment
from sparring.experiment.resolved_env import ResolvedEnv
from sparring.policies.trust import Trust
from sparring.references import references_in, refuse_while_importing
from sparring.reports.run_data import PLAIN_METHOD
from sparring.rundir import code
from sparring.rundir.metrics import MetricsFile
from sparring.rundir.run_dir import RunDir, versions
from sparring.runtimes import output
from sparring.runtimes.contract import Runtime, ShouldStop
from sparring.training import checkpoints, learner_configurator, loggers
from sparring.training.display import Display
from sparring.training.driver import Driver
from sparring.training.live import LiveRun, Session
from sparring.training.signals import Signals


class RunControl(NamedTuple):
    """How a sweep controls one of its runs."""

    #: Once this returns True, the run stops as it does on SIGTERM.
    should_stop: ShouldStop = bool
    #: Whether to report the runtime's long waits, even if the run is quiet.
    reports_waits: bool = False


UNCONTROLLED = RunControl()


@output.lossy()
def begin(
    layer: SettingsDict,
    quiet: bool,
    trust_all: bool = False,
    scratch: bool = False,
    control: RunControl = UNCONTROLLED,
    game: ResolvedEnv | None = None,
) -> LiveRun:
    """Open a new run. Pass the `game` of the settings if it is open already. A `scratch` run's folder is temporary."""
    refuse_while_importing()
    output.reopen_closed()
    config = Config.of(layer)
    loggers.require_installed(config.settings.log)
    folder = None if config.settings.out is None else RunDir(user_path(config.settings.out).absolute())
    if config.settings.resume == "auto":
        if folder is None:
            raise ConfigError("resume=auto needs `out`, the folder in which to look for the run.")
        if folder.holds_run():
            return resume(folder.path, layer, quiet, trust_all, control)
    if folder:
        folder.require_free()
        folder.require_writable()

    signals, trust = Signals(control.should_stop), _trust(layer, trust_all)
    with progress.shown(not quiet):
        experiment = Experiment.of(config, trust, game)
    config = experiment.config
    display = _display(config, quiet)
    runtime = _runtime(config, signals, display, control)
    driver = Driver(experiment, runtime, trust)
    driver.start()
    warnings = checking.before_training(experiment.game, experiment.rollout_spec().envs)

    with contextlib.ExitStack() as undo, signals.caught():
        undo.callback(runtime.close)
        runtime.connect()
        learner_configurator.require_device(runtime, config.settings.device)
        folder = folder or RunDir.fresh(f"{experiment.game.name.rpartition('/')[2]}-{_algorithm(experiment)}")
        folder.acquire(create=True)
        undo.callback(folder.release)
        folder.require_free()
        metrics = MetricsFile(folder, display.say)
        checkpoints.save(folder, driver, metrics)
        folder.write_manifest(config.settings.seed, experiment.game.division, code.keep_copies(folder, config.layer))
        undo.pop_all()
    display.log_to(folder.log)
    _print_heading(driver, display, "Training" if scratch else f"Training in {folder.path}")
    for warning in warnings:
        display.say(f"Warning: {warning}")
    return LiveRun(Session(folder, runtime, signals, display, trust, scratch), driver, metrics)


@output.lossy()
def resume(
    path: Path, overrides: SettingsDict, quiet: bool, trust_all: bool = False, control: RunControl = UNCONTROLLED
) -> LiveRun:
    """Open the run in a folder at its newest complete checkpoint."""
    refuse_while_importing()
    output.reopen_closed()
    folder = RunDir(user_path(path).absolute())
    manifest = folder.read_manifest()
    if "out" in overrides and user_path(str(overrides["out"])).resolve() != folder.path.resolve():
        raise ConfigError(f"'out' cannot change on a resume. Move or copy the folder '{folder.path}' instead.")
    notes: list[str] = []
    recorded = layers.from_file(folder.config)
    layer = changes.overlay(recorded, overrides)
    layer = code.redirect(layer, folder, notes.append)
    config = changes.changed_config(layer, overrides)
    loggers.require_installed(config.settings.log)
    display, signals, trust = _display(config, quiet), Signals(control.should_stop), _trust(layer, trust_all)

    with contextlib.ExitStack() as undo:
        folder.acquire()
        undo.callback(folder.release)
        runtime = _runtime(config, signals, display, control)
        undo.callback(runtime.close)
        if "device" not in overrides and learner_configurator.lacks_device(runtime, device := config.settings.device):
            notes.append(f"The run had device={device}, and there is none here. It goes on with device=auto.")
            config = Config.of(layer | {"device": "auto"})
        learner_configurator.require_device(runtime, config.settings.device)
        with progress.shown(not quiet):
            experiment = Experiment.of(config, trust)
        if privileged.SETTING in experiment.game.source.settled.keys() - EnvSettings.of(recorded["env"]).kwargs.keys():
            # The run is from before that setting, and goes on with the observations that it was trained on.
            config = Config.of(layers.merge(config.layer, {"env": {privileged.SETTING: True}}))
            experiment = Experiment.of(config, trust)
        if config.settings.score.picks_best is None:
            # A run of the first release does not record whether its score was the user's choice or a default.
            score = scoring.with_best_decided(experiment.score, config.settings, experiment.sides, chosen=False)
            experiment = dataclasses.replace(experiment, score=score)
        driver = Driver(experiment, runtime, trust)
        metrics = checkpoints.restore(folder, driver, display.say)
        if not driver.reached():
            code.keep_edits(folder, layer, driver.counters.steps, notes.append)
        undo.pop_all()
    display.log_to(folder.log)
    installed = versions()
    notes += [
        f"The run began with {name} {old}, and this is {installed.get(name)}."
        for name, old in manifest["versions"].items()
        if name != "platform" and installed.get(name) != old
    ]
    if not driver.reached():
        _print_heading(driver, display, f"Resuming {folder.path} at step {driver.counters.steps:,}")
    for note in notes:
        display.say(note)
    return LiveRun(Session(folder, runtime, signals, display, trust), driver, metrics)


def _display(config: Config, quiet: bool) -> Display:
    return Display(quiet, live=not config.runtime.cls.in_process)


def _runtime(config: Config, signals: Signals, display: Display, control: RunControl) -> Runtime:
    notify = functools.partial(display.say, always=control.reports_waits)
    return config.runtime.cls(config.runtime.options, signals.should_stop, notify, display.quiet)


def _trust(layer: SettingsDict, everything: bool) -> Trust:
    """Training runs the code that its settings name. Any other code in a strategy that they name must be trusted."""
    return Trust(everything, tuple(references_in(layer)))


def _algorithm(experiment: Experiment) -> str:
    """Return the method's name, or under `joint` the learners' names, such as `mmd`."""
    if experiment.method.name != PLAIN_METHOD:
        return experiment.method.name
    return " and ".join(dict.fromkeys(spec.learner.name.rpartition(":")[2] for spec in experiment.training.values()))


def _print_heading(driver: Driver, display: Display, where: str) -> None:
    experiment = driver.experiment
    game, tree = experiment.game, experiment.tree
    size = f", a tree of {len(tree):,} nodes" if tree else ""
    display.say(
        f"{experiment.method.cls.title or _algorithm(experiment)} on {game.name} ({experiment.source.api}{size})"
    )
    for reason in experiment.reasons:
        display.say(f"  {reason}")
    for team in game.teams:
        training = experiment.training.get(team.name)
        agents = ", ".join(team.agents[:8]) + (f" and {len(team.agents) - 8} more" if len(team.agents) > 8 else "")
        role = f"{training.learner.name}, {training.model.name}" if training else "fixed"
        display.say(f"  team {team.name}: {agents} ({role})")
    for note in driver.notes():
        display.say(f"  {note}")
    if experiment.score.picks_best is False:
        display.say(f"  {scoring.RATED if experiment.is_rated else scoring.why_no_best(experiment.score)}")
    limits = " or ".join(f"{name}={limit:,}" for name, limit in experiment.stop.limits().items())
    display.say(f"{where}, until {limits}")
