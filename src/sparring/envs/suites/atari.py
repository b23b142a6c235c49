"""`atari/GAME`: PettingZoo's multi-agent Atari (Terry and Black, 2020), with the usual preprocessing.

An action is held for four frames, of which the last two are merged, turned grey and scaled to 84×84. An agent sees the
last four of these screens, and a fifth plane whose shade says which player it is.
"""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
import pettingzoo

from sparring.envs import teams
from sparring.envs.adapters.recognize import PythonEnvFactory
from sparring.envs.contract import EnvFactory
from sparring.envs.suites.packages import require
from sparring.errors import ConfigError, known_name
from sparring.ops.arrays import Array

SKIP, STACK, SCREEN_SIZE = 4, 4, 84
MAX_IDLE_FRAMES = 30


def names() -> list[str]:
    return sorted(_registered())


def open_env(name: str, options: Mapping[str, Any]) -> tuple[str, EnvFactory]:
    name = known_name("Atari game", name, _registered())

    def divide_teams(agents: list[str]) -> teams.Division:
        if len(agents) == 4 and name != "warlords":
            return {"first": agents[::2], "second": agents[1::2]}
        return teams.one(agents) if name.endswith("cooperative") else teams.by_stem(agents)

    return name, PythonEnvFactory(f"atari/{name}", Atari, {**options, "game": name}, divide_teams)


def _registered() -> dict[str, Any]:
    return {entry.name: entry for entry in pettingzoo.parallel_registry.values() if entry.namespace == "atari"}


def _resized(screen: Array) -> Array:
    import cv2

    return cv2.resize(screen, (SCREEN_SIZE, SCREEN_SIZE), interpolation=cv2.INTER_AREA)


class SingleAgentAtari(gymnasium.Wrapper[Any, Any, Any, Any]):
    """One of Gymnasium's Atari games, with the same preprocessing, and a random number of idle frames at the start.

    It gives what Gymnasium's `AtariPreprocessing` and `FrameStackObservation` do, without a colour copy of every frame.
    """

    def __init__(self, entry: gymnasium.envs.registration.EnvSpec, **options: Any) -> None:
        require("cv2", "atari")
        if options.get("frameskip", 1) != 1:
            raise ConfigError(
                f"each action is held for {SKIP} frames. For another frameskip, set env.preprocess=false."
            )
        # The console's memory is the cheapest observation to discard.
        options = {"disable_env_checker": True, **options, "frameskip": 1, "obs_type": "ram"}
        super().__init__(gymnasium.make(entry, **options))
        self._ale = self.get_wrapper_attr("ale")
        self.observation_space = gymnasium.spaces.Box(0, 255, (STACK, SCREEN_SIZE, SCREEN_SIZE), np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        for _ in range(self.np_random.integers(1, MAX_IDLE_FRAMES + 1)):
            _, _, terminated, truncated, latest = self.env.step(0)
            info = self.env.reset(seed=seed, options=options)[1] if terminated or truncated else info | latest
        self._screens = np.stack([_resized(self._ale.getScreenGrayscale())] * STACK)
        return self._screens.copy(), info

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        total, screens = 0.0, []
        for frame in range(SKIP):
            _, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated or frame >= SKIP - 2:
                screens.append(self._ale.getScreenGrayscale())
            if terminated or truncated:
                break
        self._screens[:-1] = self._screens[1:]
        self._screens[-1] = _resized(np.maximum(screens[0], screens[-1]))
        return self._screens.copy(), total, terminated, truncated, info


class Atari:
    """PettingZoo's parallel API, straight on the emulator, since PettingZoo would copy the screen for every frame."""

    metadata: ClassVar = {"render_fps": 60 / SKIP}

    def __init__(self, game: str, sticky: float = 0.25, **options: Any) -> None:
        """With probability `sticky`, a frame repeats a player's last action. Nothing else in the games is random."""
        require("multi_agent_ale_py", "atari")
        require("cv2", "atari")
        self._sticky = sticky
        roms = importlib.util.find_spec("ale_py") or require("ale_py", "atari")
        options = {"auto_rom_install_path": str(Path(str(roms.origin)).parent), **options}
        env = pettingzoo.make("parallel", _registered()[game], obs_type="grayscale_image", **options)
        self._env = env = env.unwrapped
        self.possible_agents, self.action_space, self.close = env.possible_agents, env.action_space, env.close
        self._space = gymnasium.spaces.Box(0, 255, (STACK + 1, SCREEN_SIZE, SCREEN_SIZE), np.uint8)
        #: [agent, plane, y, x]
        self._observations = np.zeros((len(env.possible_agents), *self._space.shape), np.uint8)
        self._observations[:, -1] = np.linspace(0, 255, len(self._observations))[:, None, None]
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> gymnasium.spaces.Box:
        return self._space

    def reset(self, seed: int | None = None) -> tuple[dict[str, Array], dict[str, Any]]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._env.reset(seed=seed)
        self.agents, self._frames = list(self.possible_agents), 0
        self._last_actions = np.zeros(len(self.agents), np.int32)
        self._observations[:, :STACK] = _resized(self._env.ale.getScreenGrayscale())
        return dict(zip(self.agents, self._observations.copy(), strict=True)), {}

    def step(self, actions: Mapping[str, int]) -> tuple[dict[str, Any], ...]:
        ale, agents, screens = self._env.ale, self.possible_agents, []
        chosen = self._env.action_mapping[[actions.get(agent, 0) for agent in agents]]
        rewards = np.zeros(len(agents))
        for frame, sticks in enumerate(self._rng.random((SKIP, len(agents))) < self._sticky):
            self._last_actions = np.where(sticks, self._last_actions, chosen).astype(np.int32)
            rewards += ale.act(self._last_actions)
            if (over := ale.game_over()) or frame >= SKIP - 2:
                screens.append(ale.getScreenGrayscale())
            if over:
                break
        self._frames += SKIP
        self._observations[:, : STACK - 1] = self._observations[0, 1:STACK]
        self._observations[:, STACK - 1] = _resized(np.maximum(screens[0], screens[-1]))
        # A player who is out has -1 lives.
        terminated = np.logical_or(ale.allLives()[: len(agents)] < 0, over)
        truncated = self._frames >= self._env.max_cycles
        present = [(agent, agents.index(agent)) for agent in self.agents]
        self.agents = [agent for agent, index in present if not (terminated[index] or truncated)]
        columns = self._observations.copy(), rewards, terminated, [truncated] * len(agents)
        return *({agent: column[index] for agent, index in present} for column in columns), {}

    def render(self) -> Array:
        return self._env.ale.getScreenRGB()
