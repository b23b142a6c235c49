"""`metadrive/SCENARIO`: MetaDrive's multi-agent scenarios (Li et al., 2022), without rendering."""

from __future__ import annotations

import functools
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.envs.contract import EnvFactory
from sparring.envs.suites import traffic
from sparring.envs.suites.packages import require
from sparring.envs.suites.traffic import Car, Ending
from sparring.errors import ConfigError, known_name, unknown_env_key
from sparring.ops.arrays import Floats

METRIC = traffic.METRIC
#: Each scenario's module in `metadrive.envs.marl_envs`, and its class. `bidirection` is left out: its reset fails.
SCENARIOS = {
    "bottleneck": ("marl_bottleneck", "MultiAgentBottleneckEnv"),
    "intersection": ("marl_intersection", "MultiAgentIntersectionEnv"),
    "parking_lot": ("marl_parking_lot", "MultiAgentParkingLotEnv"),
    "pgmap": ("multi_agent_metadrive", "MultiAgentMetaDrive"),
    "roundabout": ("marl_inout_roundabout", "MultiAgentRoundaboutEnv"),
    "tollgate": ("marl_tollgate", "MultiAgentTollgateEnv"),
}
#: Without `force_destroy`, a new car reuses an old one's body. What is left in that changes the physics by rounding
#: errors, so that an episode would depend on those before it.
_DEFAULTS = {"log_level": logging.ERROR, "force_destroy": True}
#: The settings that have to stay false, and why.
_REFUSED = {
    "use_render": "rendering needs MetaDrive's assets, which Sparring does not download",
    "image_observation": "cameras need MetaDrive's assets, which Sparring does not download",
    "truncate_as_terminate": "a time-out would be learned as an ending",
    "force_seed_spawn_manager": "the run's seed places the cars",
}


def names() -> list[str]:
    return list(SCENARIOS)


def open_env(name: str, options: Mapping[str, Any]) -> tuple[str, EnvFactory]:
    name = known_name("MetaDrive scenario", name, SCENARIOS)
    for key, reason in _REFUSED.items():
        if options.get(key):
            raise ConfigError(f"'env.{key}' cannot be turned on: {reason}.")
    if type(count := options.get("num_agents", 1)) is not int or count < 1:
        raise ConfigError(f"'env.num_agents' is {count!r}, but should be a whole number above 0.")
    return name, traffic.traffic_factory(f"metadrive/{name}", functools.partial(MetaDriveRoad, name, dict(options)))


def scenario_class(name: str) -> Any:
    # Every new engine would fetch the models and textures, which only rendering needs.
    require("metadrive.engine.base_engine", "metadrive").BaseEngine.try_pull_asset = staticmethod(lambda: None)
    module, cls = SCENARIOS[name]
    return getattr(require(f"metadrive.envs.marl_envs.{module}", "metadrive"), cls)


class MetaDriveRoad:
    """A `traffic.Road`. There can be only one in a process."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        cls = scenario_class(name)
        known = list(cls.default_config().keys())
        if unknown := [key for key in options if key not in known]:
            raise unknown_env_key(unknown[0], f"metadrive/{name}", known)
        try:
            self.env = cls({**_DEFAULTS, **options, **dict.fromkeys(_REFUSED, False)})
            self.env.lazy_init()
        except (AssertionError, KeyError, TypeError, ValueError) as error:
            raise ConfigError(f"'metadrive/{name}' refused the options {dict(options)}: {error!s:.400}") from None
        _keep_names_of_finished_cars(self.env.agent_manager)
        self._observation_space = self.env.observation_space["agent0"]
        self._action_space = self.env.action_space["agent0"]

    def describe(self) -> tuple[int, spaces.Space[Any], spaces.Space[Any]]:
        return self.env.num_agents, self._observation_space, self._action_space

    def reset(self, seed: int) -> dict[str, Car]:
        """Seed the cars' positions and the sensors' noise separately, since MetaDrive's own seed only picks a map."""
        env, self._rng = self.env, np.random.default_rng(seed)
        env.engine.spawn_manager.np_random = np.random.RandomState(seed)
        np.random.seed(seed)  # noqa: NPY002
        observations, _ = env.reset(seed=env.start_index + int(self._rng.integers(env.num_scenarios)))
        return self._with_motions({name: Car(obs) for name, obs in observations.items()})

    def step(self, actions: Mapping[str, Any]) -> dict[str, Car]:
        # MetaDrive seeds a new generator with this to pick each new car's entrance, so it must change on every step.
        self.env._DEBUG_RANDOM_SEED = int(self._rng.integers(2**31))
        coasting = dict.fromkeys(self.env.agents, _coasting_action(self._action_space))
        observations, rewards, terminated, truncated, infos = self.env.step(coasting | dict(actions))
        cars = {
            name: Car(obs, float(rewards[name]), _ending(terminated[name], truncated[name], infos[name]))
            for name, obs in observations.items()
        }
        return self._with_motions(cars)

    def lanes(self) -> list[tuple[Floats, float]]:
        return [(lane.get_polyline(), lane.width) for lane in self.env.current_map.road_network.get_all_lanes()]

    def close(self) -> None:
        self.env.close()

    def _with_motions(self, cars: dict[str, Car]) -> dict[str, Car]:
        driving = self.env.agents.items()
        return cars | {name: cars[name]._replace(motion=(*car.position, *car.velocity)) for name, car in driving}


def _keep_names_of_finished_cars(manager: Any) -> None:
    """MetaDrive reads the name of a car that has arrived after removing it, when `force_destroy` has erased the name.

    It then raises a KeyError as it adds the next car.
    """
    finish = manager._finish

    def finish_by_name(agent: str, **options: Any) -> None:
        name = manager._agent_to_object[agent]
        finish(agent, **options)
        manager._agents_finished_this_frame[agent] = name

    manager._finish = finish_by_name


def _coasting_action(space: spaces.Space[Any]) -> Any:
    """The action that neither steers, accelerates nor brakes."""
    if isinstance(space, spaces.Discrete):
        return int(space.n) // 2
    return space.nvec // 2 if isinstance(space, spaces.MultiDiscrete) else np.zeros(2, np.float32)


def _ending(terminated: bool, truncated: bool, info: Mapping[str, Any]) -> Ending | None:
    if not terminated:
        return "timeout" if truncated else None
    # MetaDrive counts touching the pavement as both a crash and leaving the road. Here it is only the latter.
    hit = any(info[f"crash_{what}"] for what in ("vehicle", "object", "building", "human"))
    return "success" if info["arrive_dest"] else "crash" if hit else "off_road"
