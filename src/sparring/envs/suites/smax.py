"""`smax/SCENARIO`: StarCraft's micromanagement tasks, as JaxMARL simulates them."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring import clock
from sparring.envs import teams
from sparring.envs.contract import Env, EnvFactory, EnvSpec, Spaces
from sparring.envs.suites.smax_battles import Rules, SMAXEnv, jaxmarl_env, libraries
from sparring.envs.suites.smax_tensors import SMAXTensorEnv, jax_gpu
from sparring.errors import ConfigError, known_name
from sparring.ops import devices
from sparring.ops.arrays import Array
from sparring.references import Reference

METRIC = "battle_won"
_SCENARIOS = (
    "3m 8m 25m 2s3z 3s5z 5m_vs_6m 10m_vs_11m 27m_vs_30m 3s5z_vs_3s6z 3s_vs_5z 6h_vs_8z "
    "smacv2_5_units smacv2_10_units smacv2_20_units"
)
#: The actions are four moves, this one, and then an attack for each foe.
_STOP = 4
BOT = Reference("sparring.envs.suites.smax:Script")


def names() -> list[str]:
    return _SCENARIOS.split()


def open_env(name: str, options: Mapping[str, Any]) -> tuple[str, EnvFactory]:
    name = known_name("SMAX scenario", name, names())
    rules = Rules.parse(dict(options), "env")
    for key in ("attack_mode", "enemy_shoots"):
        if key in rules.model_fields_set and not rules.scripted:
            raise ConfigError(f"'env.{key}' is for the scripted enemy, which env.opponent=none removes. Leave one out.")
    return name, SMAXFactory(name, rules)


class SMAXFactory(EnvFactory):
    engine, api = "native", "SMAX, in JAX"

    def __init__(self, scenario: str, rules: Rules) -> None:
        self._scenario, self._options = scenario, dict(rules)
        game = jaxmarl_env(scenario, rules)
        observation = spaces.Box(-np.inf, np.inf, (game.obs_size,))
        zero_sum = rules.use_self_play_reward and not rules.scripted
        self.spec = EnvSpec(
            {agent: Spaces(observation, spaces.Discrete(game.action_spaces[agent].n)) for agent in game.agents},
            teams=teams.by_stem(game.agents),
            # Every unit gets its side's reward, so the units' rewards cancel only if the sides are equally large.
            constant_sum=zero_sum and (game.num_allies == game.num_enemies or None),
            state_size=game.state_size,
        )

    def make(self, env_indices: range, time_limit: int | None) -> Env:
        arguments = self.spec, self._scenario, Rules(**self._options), len(env_indices), time_limit
        device = jax_gpu(devices.current())
        return SMAXTensorEnv(*arguments, device) if device else SMAXEnv(*arguments)

    def builtin(self) -> Reference:
        return BOT


class Script:
    """SMAX's scripted enemy, for a unit of either side. It remembers its target, so each episode needs a new one."""

    def __init__(self) -> None:
        self._state = None

    def __call__(self, observation: Array, legal: Array) -> int:
        policy, initial_state = _script(len(observation), len(legal) - _STOP - 1)
        # A bot is given no seed. It is seeded from its observation, so that a run repeats.
        key = np.array([0, zlib.crc32(observation.tobytes())], np.uint32)
        action, self._state = policy(key, initial_state if self._state is None else self._state, observation)
        # The script never looks at the mask, and goes on moving when dead.
        return int(action) if legal[int(action)] else _STOP


@functools.cache
def _script(features: int, foes: int) -> tuple[Any, Any]:
    """Compile the script for a unit with that many foes. Returns it with its initial state."""
    jax, smax = libraries()
    with clock.starting_up():
        any_game = smax.SMAX()
        units = 1 + (features - len(any_game.own_features)) // len(any_game.unit_features)
        policy = smax.heuristic_enemy.create_heuristic_policy(smax.SMAX(units - foes, foes), team=0)
        state = smax.heuristic_enemy.get_heuristic_policy_initial_state()
        state = jax.device_get(jax.tree.map(jax.numpy.asarray, state))
        return jax.jit(policy).lower(np.zeros(2, np.uint32), state, np.zeros(features, np.float32)).compile(), state
