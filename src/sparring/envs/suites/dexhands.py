"""`dexhands/TASK`: DexterousHands' two-handed tasks, and one from EnvPool that needs no Isaac Gym."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from sparring.envs.adapters.recognize import PythonEnvFactory
from sparring.envs.adapters.user_env_base import small_seed
from sparring.envs.contract import EnvFactory, EnvSpec, Frame, Spaces
from sparring.envs.suites.dexhands_simulations import Aloha, HandsStep, Isaac, Simulation
from sparring.errors import known_name
from sparring.ops.arrays import Array, Floats, Seeds

_ALOHA = "AlohaHandOver"
_SHADOW = (
    "BlockStack",
    "BottleCap",
    "CatchAbreast",
    "CatchOver2Underarm",
    "CatchUnderarm",
    "DoorCloseInward",
    "DoorCloseOutward",
    "DoorOpenInward",
    "DoorOpenOutward",
    "GraspAndPlace",
    "Kettle",
    "LiftUnderarm",
    "Over",
    "Pen",
    "PushBlock",
    "ReOrientation",
    "Scissors",
    "SwingCup",
    "Switch",
    "TwoCatchUnderarm",
)


def names() -> list[str]:
    return ["AllegroHandCatchUnderarm", "AllegroHandOver", _ALOHA, *(f"ShadowHand{task}" for task in _SHADOW)]


def open_env(name: str, options: Mapping[str, Any]) -> tuple[str, EnvFactory]:
    name = known_name("two-handed task", name, names())
    simulator: Any = Aloha if name == _ALOHA else Isaac
    simulate = functools.partial(simulator, name, simulator.Options.parse(dict(options), "env"))
    factory = PythonEnvFactory(f"dexhands/{name}", functools.partial(Hands, simulate), {})
    if simulator is Aloha:
        # Each copy takes some 160 MB for its meshes. So, like a Python game, it gets few copies, split between workers.
        factory.engine = "python"
    return name, factory


class Hands:
    """A simulation on the batched contract. A copy whose episode has ended spends the next step on its reset."""

    def __init__(self, simulate: Callable[[int], Simulation], copies: int, time_limit: int | None = None) -> None:
        self._simulation, self._time_limit = simulate(copies), time_limit
        self._steps, self._ended = np.zeros(copies, np.int64), np.zeros(copies, bool)
        agents, (obs_size, state_size, action_size) = self._simulation.agents, self._simulation.sizes
        hand = Spaces(Box(-np.inf, np.inf, (obs_size,)), Box(-1, 1, (action_size,)))
        self.spec = EnvSpec(dict.fromkeys(agents, hand), teams={"hands": agents}, state_size=state_size)

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        self._steps[:], self._ended[:] = 0, False
        self._write_observations(self._simulation.reset([small_seed(seed) for seed in seeds]), frame)

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        resetting, playing = self._ended, ~self._ended
        # Isaac Gym plays an action on the step of a reset too, so that action is set to zero.
        result = self._simulation.step(np.where(resetting[:, None, None], 0, actions[0]), resetting)
        self._steps = (self._steps + 1) * playing
        terminated = playing & result.terminated
        truncated = playing & ~terminated & (result.truncated | (self._steps >= (self._time_limit or np.inf)))
        self._ended = terminated | truncated

        frame.skipped[:], frame.ended[:] = resetting, self._ended
        frame.reward[playing] = result.reward[playing, None]
        frame.terminated[terminated], frame.truncated[truncated] = True, True
        frame.final_observation[0][self._ended] = result.observation[self._ended]
        if frame.state.shape[1]:
            frame.final_state[self._ended] = result.state[self._ended]
        if self._ended.any():
            frame.info["success"] = np.where(self._ended, result.success, np.nan)
        self._write_observations(result, frame)

    def render(self) -> Array | None:
        return self._simulation.render()

    def close(self) -> None:
        self._simulation.close()

    def _write_observations(self, result: HandsStep, frame: Frame) -> None:
        frame.observation[0][:] = result.observation
        frame.acting[:] = frame.alive[:] = ~self._ended[:, None]
        if frame.state.shape[1]:
            frame.state[:] = result.state
