"""simple_spread and simple_tag in torch, for a job on a GPU. From the same seeds, they play as the ports do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring.envs.compiled.mpe import physics
from sparring.envs.compiled.mpe.env import ParticleEnv, ParticleEnvFactory
from sparring.envs.compiled.mpe.simple_spread import COVERED, Spread
from sparring.envs.compiled.mpe.simple_tag import Tag
from sparring.envs.contract import Env, Frame, TensorFrame
from sparring.lazy import torch
from sparring.ops import devices, tensor_seeding
from sparring.ops.arrays import Floats, Seeds
from sparring.ops.devices import to_array, to_tensor

#: The fields of a body that change in these scenarios: its position and its velocity.
_MOTION = 4
#: [move, axis]: stay, left, right, down and up.
_DIRECTIONS = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]], np.float64)


class _World(NamedTuple):
    motion: torch.Tensor  # [env, body, field]. The last body is NOBODY, and is all zeros.
    time: torch.Tensor  # [env]
    seeds: torch.Tensor  # [env]


class _Gaps(NamedTuple):
    """How each agent lies to every agent and landmark. The rewards and the next step's collisions both need it."""

    position: torch.Tensor  # [env, agent, axis]
    offset: torch.Tensor  # [env, agent, body, axis]: from the body to the agent
    distance: torch.Tensor  # [env, agent, body]
    contact: torch.Tensor  # [agent, body]: the distance at which they touch, or -inf if they cannot


def _score_spread(options: Any, gaps: _Gaps) -> tuple[torch.Tensor, torch.Tensor | None]:
    nearest = gaps.distance[..., options.N :].amin(1)
    total, collisions = nearest.sum(1, True), (gaps.distance < gaps.contact).sum(2)
    reward = ((options.local_ratio - 1) * total).sub(collisions, alpha=0 if options.curriculum else options.local_ratio)
    return reward, (nearest < COVERED).all(1) if options.terminate_on_success else None


def _score_tag(options: Any, gaps: _Gaps) -> tuple[torch.Tensor, torch.Tensor | None]:
    hunters = options.num_adversaries
    prizes = 10.0 * (gaps.distance < gaps.contact)[:, hunters:, :hunters].sum(2)  # [env, prey]
    offset = gaps.position[:, hunters:].abs()
    penalty = (10 * (offset - 0.9)).relu().where(offset < 1, (2 * (offset - 1)).exp().clamp(max=10))
    reward = torch.cat([prizes.sum(1, True).expand(-1, hunters), -prizes - penalty.sum(2)], 1)
    return reward, prizes.all(1) if options.terminate_on_success else None


#: Each returns `reward[env, agent]`, and `terminated[env]` if anything but the time limit ends an episode.
_SCORES: dict[type, Callable[[Any, _Gaps], tuple[torch.Tensor, torch.Tensor | None]]] = {
    Spread: _score_spread,
    Tag: _score_tag,
}


class TensorParticleFactory(ParticleEnvFactory):
    """In a job on a GPU, a scenario gets its tensor form if it has one. None has where the agents' sight is limited."""

    def make(self, env_indices: range, time_limit: int | None) -> Env:
        if devices.current() == devices.CPU or type(self.scenario) not in _SCORES or self.visibility.queries:
            return super().make(env_indices, time_limit)
        max_cycles = self.options.max_cycles
        return TensorParticleEnv(self, len(env_indices), min(max_cycles, time_limit or max_cycles))


class TensorParticleEnv(ParticleEnv):
    """The compiled port still resets, saves and steps on the host. The world moves to wherever it is next needed."""

    def __init__(self, factory: ParticleEnvFactory, num_envs: int, time_limit: int) -> None:
        super().__init__(factory, num_envs, time_limit)
        self._options, self._agents, bodies = factory.options, len(factory.scenario.agents), factory.scenario.bodies
        #: If this is set, the port's own arrays are out of date.
        self._on_device: _World | None = None
        size, extent, thrust, top_speed = self._traits.T[:4]
        solid = np.array([body.solid for body in bodies])
        can_touch = np.outer(solid, solid) & ~np.eye(len(bodies), dtype=bool)
        self._contact = to_tensor(np.where(can_touch, size[:, None] + size, -np.inf)[: self._agents])
        self._extent, self._directions = to_tensor(extent[:, None]), to_tensor(_DIRECTIONS)
        self._thrust = to_tensor(thrust[: self._agents, None])
        self._top_speed = to_tensor(top_speed[: self._agents, None]) if np.isfinite(top_speed).any() else None
        # All the agents' features in a row are the global state.
        body, field, origin, _ = np.concatenate([group.reshape(-1, 4) for group in factory.features]).T.astype(np.int64)
        self._columns = [to_tensor(index % (len(bodies) + 1) * _MOTION + field) for index in (body, origin)]
        self._widths = [group.shape[0] * group.shape[1] for group in factory.features]
        self.tensor_device = self._contact.device

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        self._on_device = None
        super().reset(seeds, frame)

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        self._download()
        self._on_device = None
        super().step(actions, frame)

    def step_tensors(self, actions: Sequence[torch.Tensor], frame: TensorFrame) -> None:
        world = self._on_device or self._upload()
        self._move(world, actions[0] if len(actions) == 1 else torch.cat(list(actions), 1))
        reward, terminated = _SCORES[type(self._scenario)](self._options, self._gaps)
        frame.reward.copy_(reward)
        world.time.add_(1)
        # If only the time limit ends episodes, all end together, and the host knows when.
        self._steps_left -= 1
        if terminated is not None or not self._steps_left:
            self._end_episodes(world, terminated, frame)
        self._write_observations(world, frame.observation, frame.state)
        frame.acting.fill_(True)
        frame.alive.fill_(True)

    def save(self) -> dict[str, Any]:
        self._download()
        return super().save()

    def restore(self, state: dict[str, Any]) -> None:
        self._on_device = None
        super().restore(state)

    def _move(self, world: _World, actions: torch.Tensor) -> None:
        position, offset, distance, contact = self._gaps
        velocity = world.motion[:, : self._agents, 2:]
        if self._options.continuous_actions:
            direction = actions[..., 2::2] - actions[..., 1::2]
        else:
            direction = self._directions[actions[..., 0].long()]
        depth = torch.nn.functional.softplus(contact - distance, 1 / physics.SOFTNESS, physics.SOFT_ZONE)
        # An agent's distance from itself is 0, and so is its depth.
        repulsion = ((depth / distance.clamp(min=1e-30)).unsqueeze(-1) * offset).sum(2)
        force = (self._thrust * direction).add(repulsion, alpha=physics.STIFFNESS)
        position.add_(velocity, alpha=physics.DT)
        velocity.mul_(1 - physics.DRAG).add_(force, alpha=physics.DT)
        if self._top_speed is not None:
            velocity.mul_((self._top_speed / torch.linalg.vector_norm(velocity, dim=-1, keepdim=True)).clamp(max=1))
        self._measure(world)

    def _measure(self, world: _World) -> None:
        position = world.motion[:, : self._agents, :2]
        offset = position.unsqueeze(2) - world.motion[:, None, :-1, :2]
        self._gaps = _Gaps(position, offset, torch.linalg.vector_norm(offset, dim=-1), self._contact)

    def _end_episodes(self, world: _World, terminated: torch.Tensor | None, frame: TensorFrame) -> None:
        """Flag the episodes that are over, and start new ones as `physics.scatter` does."""
        ended = truncated = world.time >= self._time_limit
        if terminated is not None:
            ended, truncated = truncated | terminated, truncated & ~terminated
            frame.terminated.copy_(terminated.unsqueeze(1))
        frame.truncated.copy_(truncated.unsqueeze(1))
        frame.ended.copy_(ended)
        self._write_observations(world, frame.final_observation, frame.final_state)

        next_seeds, streams = tensor_seeding.split(world.seeds, 2).unbind(1)
        draws = tensor_seeding.to_uniform(tensor_seeding.split(streams, 2 * len(self._extent)))
        at_rest = torch.nn.functional.pad(self._extent * (2 * draws.unflatten(1, (-1, 2)) - 1), (0, 2, 0, 1))
        torch.where(ended.view(-1, 1, 1), at_rest, world.motion, out=world.motion)
        torch.where(ended, next_seeds, world.seeds, out=world.seeds)
        world.time.masked_fill_(ended, 0)
        self._steps_left = self._time_limit
        self._measure(world)

    def _write_observations(self, world: _World, groups: Sequence[torch.Tensor], state: torch.Tensor) -> None:
        fields = world.motion.flatten(1)
        features = fields.index_select(1, self._columns[0]) - fields.index_select(1, self._columns[1])
        for observation, part in zip(groups, features.split(self._widths, 1), strict=True):
            observation.copy_(part.view(observation.shape))
        if state.shape[1]:
            state.copy_(features)

    def _upload(self) -> _World:
        motion = self._world[:, :_MOTION].transpose(2, 0, 1)
        self._on_device = _World(*map(to_tensor, (motion, self._time, self._seeds.view(np.int64))))
        self._steps_left = self._time_limit - int(self._time.max())
        self._measure(self._on_device)
        return self._on_device

    def _download(self) -> None:
        if self._on_device:
            motion, self._time[:], seeds = devices.to_host([to_array(tensor) for tensor in self._on_device])
            self._world[:, :_MOTION], self._seeds[:] = motion.transpose(1, 2, 0), seeds.view(np.uint64)
