"""`vmas/SCENARIO`: the Vectorized Multi-Agent Simulator (Bettini et al., 2022). One torch call steps every copy.

VMAS resets all its copies at once, or else one by one. So a copy whose episode ends skips steps until all have ended.
In a job on a GPU it runs there. Its own checks wait for the GPU many times in a step, and this adapter waits once more.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sparring.envs import teams
from sparring.envs.adapters import gym_compat
from sparring.envs.adapters.frame_writer import agent_places
from sparring.envs.adapters.recognize import PythonEnvFactory
from sparring.envs.adapters.user_env_base import small_seed
from sparring.envs.canvas import Canvas
from sparring.envs.contract import EnvFactory, EnvSpec, Spaces, TensorFrame
from sparring.envs.spaces import value_at
from sparring.envs.suites import mpe
from sparring.envs.suites.packages import require
from sparring.errors import ConfigError, known_name
from sparring.lazy import torch
from sparring.ops.arrays import Array, Seeds
from sparring.ops.devices import to_array, to_host

_SCENARIOS = (
    *("balance", "ball_passage", "ball_trajectory", "buzz_wire", "discovery", "dispersion", "dropout", "flocking"),
    *("football", "give_way", "joint_passage", "joint_passage_size", "multi_give_way", "navigation", "passage"),
    *("reverse_transport", "road_traffic", "sampling", "transport", "wheel", "wind_flocking", *mpe.SCENARIOS),
)
#: Most scenarios have no time limit. This is the one that BenchMARL usually sets.
DEFAULT_STEPS = 100


def names() -> list[str]:
    return sorted(_SCENARIOS)


def open_env(name: str, options: Mapping[str, Any]) -> tuple[str, EnvFactory]:
    name = known_name("VMAS scenario", name, _SCENARIOS)
    if "max_steps" in options:
        raise ConfigError("VMAS's 'max_steps' is called env.time_limit here. Give that instead.")
    divide_teams = teams.by_stem if name == "football" else mpe.divide_teams
    return name, PythonEnvFactory(f"vmas/{name}", Vmas, {**options, "scenario": name}, divide_teams)


class Vmas:
    def __init__(
        self, copies: int, scenario: str, time_limit: int | None = DEFAULT_STEPS, device: str = "cpu", **options: Any
    ) -> None:
        self._limit, self.tensor_device = time_limit or DEFAULT_STEPS, device
        self._env = env = require("vmas", "vmas").make_env(
            scenario, copies, device, seed=0, clamp_actions=True, **options
        )
        self._rng_state = list(env.vmas_random_state)
        #: VMAS keeps only the CPU's generators to itself. This is the state of its GPU's, if it runs on one.
        self._gpu_states = {gpu: torch.cuda.get_rng_state(gpu) for gpu in [env.device] if gpu.type == "cuda"}
        names = [agent.name for agent in env.agents]
        spaces = map(Spaces, gym_compat.adopt(env.observation_space), gym_compat.adopt(env.action_space))
        self.spec = EnvSpec(dict(zip(names, spaces, strict=True)))
        places = agent_places(self.spec)
        #: Where each of VMAS's agents has its rows in a frame.
        self._places = [places[name] for name in names]
        self._playing, self._time = torch.ones(copies, dtype=torch.bool, device=device), 0

    def reset(self, seeds: Seeds, frame: TensorFrame) -> None:
        self._reset_all(frame, small_seed(seeds[0]))

    def step(self, actions: Sequence[torch.Tensor], frame: TensorFrame) -> None:
        with self._private_rng():
            rows = [actions[place.group][:, place.position].clone() for place in self._places]
            observations, rewards, done, infos = self._env.step(rows)
        playing, self._time = self._playing, self._time + 1
        terminated = playing & done
        ended = playing if self._time >= self._limit else terminated
        self._playing = playing & ~ended
        any_ended, any_playing = to_host(to_array(torch.stack([ended, self._playing]).any(1)))
        for (slot, *_), reward, info in zip(self._places, rewards, infos, strict=True):
            frame.reward[:, slot] = reward.reshape(-1).where(playing, 0)
            for name, values in info.items() if any_ended else ():
                if torch.is_tensor(values) and values.numel() == len(ended):
                    column = frame.info.setdefault(name, torch.full_like(frame.reward, np.nan))
                    column[:, slot] = values.reshape(-1).float().where(ended, np.nan)
        frame.skipped[:], frame.ended[:] = ~playing, ended
        frame.terminated[:], frame.truncated[:] = terminated[:, None], (ended & ~terminated)[:, None]
        if any_playing:
            self._write_observations(observations, frame.observation)
            frame.acting[:] = frame.alive[:] = self._playing[:, None]
        else:
            self._write_observations(observations, frame.final_observation)
            self._reset_all(frame)

    def render(self) -> Array:
        """Draw the first copy's bodies. VMAS's renderer needs a display."""
        world = self._env.world
        # A gap in a wall is a body that is not drawn.
        bodies = [body for body in world.entities if body.is_rendering[0]]
        positions = [body.state.pos[0].numpy(force=True) for body in bodies]
        extent = max(1.2, np.abs(positions).max() + 0.2)
        canvas = Canvas((-extent, -extent), (extent, extent))
        for body, position in zip(bodies, positions, strict=True):
            rgb = np.ravel(body.color[0] if np.ndim(body.color) > 1 else body.color)[:3]
            shape, colour = body.shape, "#" + bytes((255 * rgb).astype(np.uint8)).hex()
            if hasattr(shape, "radius"):
                # A landmark that nothing bumps into is drawn as an outline.
                canvas.disc(position, shape.radius, colour if body.collide or body in world.agents else None, colour)
            else:
                half = shape.length / 2 * np.array([np.cos(angle := float(body.state.rot[0])), np.sin(angle)])
                width = shape.width if type(shape).__name__ == "Box" else 0
                canvas.line([position - half, position + half], colour, width)
        return canvas.picture()

    def _reset_all(self, frame: TensorFrame, seed: int | None = None) -> None:
        with self._private_rng():
            self._write_observations(self._env.reset(seed=seed), frame.observation)
        self._playing, self._time = torch.ones_like(self._playing), 0
        frame.acting[:] = frame.alive[:] = self._playing[:, None]

    def _write_observations(self, observations: Sequence[Any], rows: Sequence[torch.Tensor]) -> None:
        for (_, group, position, spaces), observation in zip(self._places, observations, strict=True):
            for path, _, span in spaces.observations.leaves:
                rows[group][:, position, span] = value_at(observation, path).reshape(len(self._playing), -1)

    @contextlib.contextmanager
    def _private_rng(self) -> Iterator[None]:
        """Swap in this environment's random state. All VMAS environments of a process would otherwise share one."""
        self._env.vmas_random_state[:] = self._rng_state
        with torch.no_grad(), torch.random.fork_rng(devices=list(self._gpu_states)):
            for gpu, state in self._gpu_states.items():
                torch.cuda.set_rng_state(state, gpu)
            yield
            self._gpu_states = {gpu: torch.cuda.get_rng_state(gpu) for gpu in self._gpu_states}
        self._rng_state = list(self._env.vmas_random_state)
