"""Which settings may change once a run has begun."""

from __future__ import annotations

from typing import Any

from sparring.config import layers
from sparring.config.config import PICKED, Config, names_auto
from sparring.config.layers import Key, SettingsDict
from sparring.envs import privileged
from sparring.errors import ConfigError
from sparring.experiment.experiment import Experiment
from sparring.experiment.shared_encoder import recorded_sharing
from sparring.references import is_reference

_CHANGEABLE = {
    ("stop",),
    ("pace",),
    ("rating_share",),
    ("checkpoint",),
    ("rollout", "batches"),
    ("eval", "every"),
    ("eval", "episodes"),
}
#: These say where and how the work is done, so they are fixed while the workers run.
_CHANGEABLE_ON_RESUME = {
    ("runtime",), ("device",), ("log",), ("rollout", "failures"), ("rollout", "lag"), ("learner", "replicas"),
    ("learner", "demos"), ("precision",), ("score", "picks_best"),
}  # fmt: skip
#: For a method, the option that a run from before it existed goes on without.
_OFF_IN_EARLIER_RUNS = {"fsp": "optimism", "psro": "temperature"}


def overlay(recorded: SettingsDict, overrides: SettingsDict) -> SettingsDict:
    """Merge `overrides` into a run's recorded settings. A user's environment may be renamed, and keeps its options."""
    new, old = overrides.get("env", {}).get("name"), recorded["env"]["name"]
    if new is not None and (is_reference(new) == is_reference(old)):
        recorded = recorded | {"env": recorded["env"] | {"name": new}}
    if names_auto(overrides):
        # The run keeps what was picked when it began.
        overrides = overrides | {"method": {key: value for key, value in overrides["method"].items() if key != "name"}}
    method = recorded.get("method", {})
    if (
        method.keys() >= {"response", "add", "warm_start", "initial", "symmetric"}
        and method.get("name") in _OFF_IN_EARLIER_RUNS
    ):
        recorded = recorded | {"method": {_OFF_IN_EARLIER_RUNS[method["name"]]: 0.0} | method}
    if "temperature" in method and "solver" in overrides.get("method", {}):
        # The temperature follows a newly named solver, as it does in a new run.
        recorded = recorded | {"method": method | {"temperature": None}}
    teams = {name: _with_separate_networks(team) for name, team in recorded.get("teams", {}).items()}
    return layers.merge(_with_separate_networks(recorded) | ({"teams": teams} if teams else {}), overrides)


def changed_config(layer: SettingsDict, overrides: SettingsDict) -> Config:
    """Check the settings of a run, in which `overrides` have been merged. Its user may not have chosen its parts."""
    try:
        return Config.of(layer)
    except ConfigError as error:
        if not str(error).startswith(tuple(f"unknown key '{key}." for key in PICKED if key in overrides)):
            raise
        raise ConfigError(
            f"{error} A run keeps the method, learner and model that it began with. To choose them yourself, start "
            "another with method=joint."
        ) from None


def _with_separate_networks(settings: Any) -> Any:
    """A run's or a team's settings. An on-policy learner from before `share_encoder` goes on with it turned off."""
    learner = settings.get("learner") if isinstance(settings, dict) else None
    if isinstance(learner, dict) and learner.keys() >= {"name", "gae_lambda", "anchor", "anchor_weight"}:
        return settings | {"learner": {"share_encoder": False} | learner}
    return settings


def require_allowed(before: dict[str, Any], after: Experiment, running: bool) -> None:
    """Refuse a change to any setting that the saved state depends on. A `running` run also keeps its runtime."""
    for key, old, new in layers.differences(before, after.serialize()):
        is_moved = not running and key[:2] == ("env", "kwargs") and key[-1] in after.game.source.movable
        if not is_moved and not _is_allowed(key, old, new, after.config, running):
            name = ".".join(key).removesuffix(".name")
            raise ConfigError(
                f"'{name}' is {old!r} in this run, and cannot become {new!r} once it has begun. What can change: stop, "
                f"checkpoint, {'' if running else 'runtime, device, precision, log, '}and most options of the "
                "learner and the method. To start a new run, give another `out`."
            )
    for team, spec in after.training.items():
        old = recorded_sharing(before, team)
        if bool(getattr(spec.learner.options, "share_encoder", old)) != old:
            raise ConfigError(
                f"'learner.share_encoder' is {old} for team '{team}', and cannot change once the run has begun. To "
                "start a new run, give another `out`."
            )


def _is_allowed(key: Key, old: Any, new: Any, config: Config, running: bool) -> bool:
    parts = layers.without_team(key)
    if {parts[:1], parts[:2]} & (_CHANGEABLE if running else _CHANGEABLE | _CHANGEABLE_ON_RESUME):
        return True
    if key == ("env", "kwargs", privileged.SETTING):
        return old is None and new is True
    if key == ("env", "name"):
        return not running and is_reference(old) and is_reference(new)
    if key[0] == "teams" and key[2:3] == ("learner",):
        component, options = config.learner_of(key[1]), list(key[3:4] or (new if old is None else ["name"]))
    else:
        component, options = {"learner": config.learner, "method": config.method}.get(key[0]), list(key[1:2])
    if component is None:
        return False
    # A run from before an option existed goes on with its default.
    if (
        old is None
        and len(key) == 2
        and (field := type(component.options).model_fields.get(key[1]))
        and new == field.default
    ):
        return True
    return not any(name == "name" or component.options.is_fixed(name) for name in options)
