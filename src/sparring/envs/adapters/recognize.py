"""The factory for Python environments, which makes one copy and recognises its API from the object."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sparring.envs import privileged
from sparring.envs.adapters import batched, batched_tensors, vector
from sparring.envs.adapters.dicts import KeyedAdapter, ParallelAdapter, RLlibAdapter
from sparring.envs.adapters.env_adapter import EnvAdapter, TimeStep
from sparring.envs.adapters.gymnasium import GymAdapter, GymTupleAdapter
from sparring.envs.adapters.pettingzoo import AECAdapter
from sparring.envs.adapters.serial_vector import SerialVectorEnv
from sparring.envs.adapters.smac import SMACAdapter
from sparring.envs.adapters.user_constructor import INDEX_PARAMETERS, UserConstructor
from sparring.envs.contract import Env, EnvFactory, EnvSpec
from sparring.envs.declared import with_declarations
from sparring.envs.forward_models.environment import EnvModel
from sparring.envs.masks import inferred_mask, named_mask
from sparring.envs.renderer import render_modes
from sparring.envs.simulators.contract import Simulator
from sparring.envs.simulators.environment import EnvSimulator
from sparring.envs.teams import Division, declared_by
from sparring.envs.user_objects import as_env_error, close, unwrapped
from sparring.errors import EnvError, NoTree
from sparring.references import Reference

#: The adapters in the order in which they are tried, with the most specific first.
ADAPTERS: tuple[type[EnvAdapter], ...] = (
    SMACAdapter,
    AECAdapter,
    ParallelAdapter,
    RLlibAdapter,
    KeyedAdapter,
    GymTupleAdapter,
    GymAdapter,
)
BATCHED, VECTOR = "Sparring's batched contract", "Gymnasium vector"
#: A tree lists every action, so one with several parts may have at most this many combinations.
MAX_COMBINATIONS = 2**16
#: Stable-Baselines3's wrappers that leave observations, actions and rewards as they are.
_TRANSPARENT = ("SB3VecEnvWrapper", "SBVecEnvWrapper", "VecMonitor")


class UnknownAPI(EnvError):
    #: The class of what the user's function made.
    made: type = object


class PythonEnvFactory(EnvFactory):
    def __init__(
        self,
        name: str,
        maker: Callable[..., Any] | Reference,
        options: Mapping[str, Any],
        declare_teams: Callable[[list[str]], Division | None] | None = None,
    ) -> None:
        options = dict(options)
        actors_see_state = options.pop(privileged.SETTING, None)
        self._name, self._constructor, self.engine = name, UserConstructor(name, maker, options), "python"
        outer = self._constructor.make(0)
        env = _unwrap(outer)
        self.notes = [] if env is outer else [f"Sparring plays the game inside the {type(outer).__name__}."]
        try:
            with as_env_error(f"while its API and spaces were being found, env '{name}'"):
                self.spec, self._render_modes = self._recognize(env), render_modes(env)
                self.notes += self._note_masks(env)
                if declared := declared_by(unwrapped(env), list(self.spec.spaces)):
                    self.spec = dataclasses.replace(self.spec, teams=declared)
                if self.api != BATCHED:
                    self.spec = with_declarations(self.spec, unwrapped(env))
        finally:
            close(env)
        self._require_supported()
        if self.api != BATCHED:
            self.spec, self.settled = privileged.apply_setting(self.spec, actors_see_state)
            self.notes += privileged.notes(self.spec, self.settled)
        if self.api in (BATCHED, VECTOR):
            self.takes_time_limit = "time_limit" in self._constructor.parameters
            self.default_time_limit = self._constructor.default("time_limit") if self.takes_time_limit else None
        if declare_teams:
            self.spec = dataclasses.replace(self.spec, teams=declare_teams(list(self.spec.spaces)))

    def make(self, env_indices: range, time_limit: int | None) -> Env:
        make = functools.partial(self._constructor.make, time_limit=time_limit or self.default_time_limit)
        if self.api == BATCHED:
            return self._batched(self.spec, functools.partial(make, copies=len(env_indices)), env_indices)
        if self.api == VECTOR:
            return vector.GymVectorEnv(self.spec, make, env_indices, self.env_multiple)
        return SerialVectorEnv(self.spec, self._adapter, self._make_game, env_indices, time_limit)

    def simulator(self) -> Simulator:
        self._require_branching()
        if self._constructor.options.get("render_mode") == "human":
            raise NoTree("it shows every step on the screen. Leave out render_mode")
        if told := set(INDEX_PARAMETERS) & set(self._constructor.parameters):
            raise NoTree(f"its constructor takes '{told.pop()}', so its copies may be different games")
        try:
            with as_env_error("resetting it"):
                return EnvSimulator(self._adapter(self._make_game(0), self.spec))
        except EnvError as error:
            raise NoTree(str(error)) from error

    def forward_model(self) -> EnvModel:
        self._require_branching()
        return EnvModel(self.spec, self._adapter, functools.partial(self._make_game, 0))

    def _require_branching(self) -> None:
        if self.api in (BATCHED, VECTOR, SMACAdapter.api):
            super().simulator()
        for spaces in self.spec.spaces.values():
            if spaces.actions.continuous_size:
                raise NoTree("its actions are continuous")
            if math.prod(np.diff(spaces.actions.head.edges).tolist()) > MAX_COMBINATIONS:
                raise NoTree(f"the parts of an action have more than {MAX_COMBINATIONS:,} combinations")

    def identity(self) -> str | None:
        return f"{self._constructor.identity()} {self.settled}"

    def deep_copied(self) -> PythonEnvFactory:
        """Return the same game, with every copy a deep copy of what the user's function returns."""
        factory = copy.copy(self)
        factory._constructor = dataclasses.replace(self._constructor, returns_one_object=True)
        return factory

    def for_rendering(self, text: bool) -> EnvFactory:
        constructor, rendered = self._constructor, copy.copy(self)
        declared = self._render_modes or (["rgb_array"] if "render_mode" in constructor.parameters else [])
        preferred = ("ansi", "rgb_array") if text else ("rgb_array", "ansi")
        mode = next((mode for mode in preferred if mode in declared), None)
        if mode and constructor.takes("render_mode") and constructor.options.get("render_mode") in (None, "human"):
            options = {**constructor.options, "render_mode": mode}
            rendered._constructor = dataclasses.replace(constructor, options=options)
        return rendered

    def _make_game(self, index: int) -> Any:
        return _unwrap(self._constructor.make(index))

    def _note_masks(self, env: Any) -> list[str]:
        # Resetting SMAC would start StarCraft. A fault in any other game's reset is reported when it is played.
        if self.api not in (BATCHED, SMACAdapter.api):
            with contextlib.suppress(Exception):
                if self.api == VECTOR:
                    name = "action_masks" if vector.mask_method(env) else None
                    return _mask_notes(self.spec, vector.first_timestep(env, self.spec), name)
                method = (adapter := self._adapter(env, self.spec)).mask_method
                return _mask_notes(self.spec, adapter.reset(0), method.name if method else None)
        return []

    def _recognize(self, env: Any) -> EnvSpec:
        if all(callable(getattr(env, name, None)) for name in ("reset", "step")):
            if isinstance(spec := getattr(env, "spec", None), EnvSpec):
                if "copies" not in self._constructor.parameters:
                    raise EnvError(f"env '{self._name}' is batched, so its constructor needs a `copies` parameter.")
                self.api, self.engine = BATCHED, "compiled"
                uses_tensors = getattr(env, "tensor_device", None) is not None
                self._batched = batched_tensors.BatchedTensorEnv if uses_tensors else batched.BatchedUserEnv
                return spec
            if spec := vector.describe(env):
                self.api, self.env_multiple = VECTOR, env.num_envs
                return spec
            for self._adapter in ADAPTERS:
                if spec := self._adapter.describe(env):
                    self.api = self._adapter.api
                    return spec
        error = UnknownAPI(
            f"env '{self._name}' made a {type(env).__name__}, whose API is not one that Sparring knows. It "
            "needs reset and step, and observation_space and action_space (Gymnasium, RLlib), possible_agents "
            "(PettingZoo), or get_env_info (SMAC). A class of rules needs apply_action instead."
        )
        error.made = type(env)
        raise error

    def _require_supported(self) -> None:
        if not self.spec.spaces:
            raise EnvError(f"env '{self._name}' has no agents.")
        for agent, spaces in self.spec.spaces.items():
            try:
                _ = spaces.observations, spaces.actions
            except EnvError as error:
                raise EnvError(f"agent '{agent}' of env '{self._name}': {error}") from None


def _mask_notes(spec: EnvSpec, first: TimeStep, method: str | None) -> list[str]:
    """Say where the masks come from. `first` follows a reset, and `method` names the game's mask method, if any."""
    notes = []
    for agent in first.acting:
        if agent not in spec.spaces or not (actions := spec.spaces[agent].actions).mask_size:
            continue
        observation, info = first.observations.get(agent), first.infos.get(agent)
        named, inferred = named_mask(observation, info), inferred_mask(actions, observation, info)
        places = [named and named.place, method and f"{method}()", inferred and inferred.place]
        if used := next(filter(None, places), None):
            notes.append(f"Action masks come from {used}.")
        elif isinstance(observation, dict) and "mask" in observation:
            notes.append(
                "observation['mask'] is not read as an action mask, which stands beside 'obs' and has a 0 or 1 for "
                "each choice. If it is one, name it 'action_mask'."
            )
    return list(dict.fromkeys(notes))


def _unwrap(env: Any) -> Any:
    """Return the game inside SuperSuit's vector wrappers or Tianshou's PettingZooEnv, or else `env` itself."""
    layer, changing = env, None
    # Only instance attributes count, since a wrapper forwards the others from what it wraps.
    while (inner := getattr(layer, "__dict__", {}).get("venv")) is not None:
        changing = changing or (None if type(layer).__name__ in _TRANSPARENT else type(layer).__name__)
        layer = inner
    attributes = getattr(layer, "__dict__", {})
    if {"agent_idx", "env"} <= attributes.keys() and hasattr(layer.env, "agent_selection"):
        return layer.env
    if "num_envs" not in attributes or not attributes.keys() & {"par_env", "vec_envs", "gym_env", "idx_starts"}:
        return env
    if changing or "idx_starts" in attributes:
        close(env)
        cause, remedy = (
            (f"{changing} changes what it gives", f"Leave out {changing}")
            if changing
            else ("concat_vec_envs_v1 runs it in other processes", "Give concat_vec_envs_v1 num_cpus=0")
        )
        raise EnvError(
            f"the agents of the game inside SuperSuit's vector wrapper cannot be told apart, since {cause}. {remedy}, "
            "or name the PettingZoo environment itself. Sparring makes its own copies and workers."
        )
    if "vec_envs" not in attributes:
        return layer.par_env if "par_env" in attributes else layer.gym_env
    first, *others = layer.vec_envs
    for other in others:
        close(other)
    return _unwrap(first)
