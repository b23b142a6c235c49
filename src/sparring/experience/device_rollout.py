"""Playing a batch of a tensor environment on its device, without waiting for any step.

The device draws the line-ups itself, from the same streams as `episodes.begin`. At the end, one download brings the
rewards and flags to the host, which then keeps its books as for any batch, and draws the same line-ups again.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from sparring.envs.actions import ActionCodec
from sparring.envs.adapters.frame_writer import FrameWriter
from sparring.envs.contract import Env
from sparring.experience.episodes import LineupTable, OpenEpisodes
from sparring.experience.trajectory import FIRST, Trajectory
from sparring.lazy import torch
from sparring.ops import devices
from sparring.ops.arrays import Floats, Ints
from sparring.ops.devices import to_array, to_tensor
from sparring.ops.tensor_seeding import DRAW_BITS, fold_in, split, top_bits
from sparring.policies.contract import Memories
from sparring.policies.device_actor import DeviceActor, TensorStep

#: The fields of a frame that the host needs. They are written on the device, and copied once for each batch.
_FLAGS = ("reward", "acting", "alive", "terminated", "truncated", "ended", "skipped", "outcome", "key")


class DeviceRollout:
    def __init__(self, batch: Trajectory, team_of: Ints) -> None:
        """`batch` has its numbers on the current device, and its flags on the host."""
        self._batch, self._team_of, self._rows = batch, to_tensor(team_of), range(len(batch.policy))
        #: A `Frame` whose arrays are tensors.
        self._frames: Any = batch.frames.map(to_tensor)
        self._flags = _FLAGS if batch.spec.keys else _FLAGS[:-1]
        # A view takes as long to make as a small kernel takes to launch, so each is made only once.
        self._frame_at: list[Any] = [self._frames[time] for time in self._rows]
        self._action_at = list(zip(*map(to_tensor, batch.action), strict=True))
        self._log_prob_at, self._memory_at = to_tensor(batch.log_prob).unbind(), to_tensor(batch.memory).unbind()
        self._bounds = [_row_bounds(group.spaces.actions) for group in batch.spec.groups]

    def play(
        self, env: Env, actor: DeviceActor, memories: Memories, episodes: OpenEpisodes, table: LineupTable
    ) -> list[dict[str, Floats]]:
        """Fill the batch's steps and advance `memories`, but leave `episodes` as it is. Return each row's `info`."""
        self._prepare_flags()
        policies, first_seeds = self._draw_episodes(episodes, table)
        #: [env]: the row of its episode in those two.
        episode = torch.arange(0, len(policies), len(policies) // len(episodes.seed), device=policies.device)
        step_seed, memory = to_tensor(episodes.step_seed.view(np.int64)), to_tensor(memories.values)
        head_seed, may_act = int(np.bitwise_xor.reduce(episodes.step_seed)), np.zeros(len(actor.plays), bool)
        may_act[table.policy] = may_act[episodes.lineup] = True
        recorded = min(memory.shape[-1], self._batch.memory.shape[-1])
        for time in self._rows[FIRST:-1]:
            now, after, action = self._frame_at[time], self._frame_at[time + 1], self._action_at[time]
            policy, log_prob = policies.index_select(0, episode), self._log_prob_at[time]
            step = TensorStep(now.observation, now.mask, now.acting, policy, step_seed, memory, action, log_prob)
            if recorded:
                self._memory_at[time][:, :, 0, :recorded] = memory[..., :recorded]
            actor.act_on_device(step, may_act, head_seed + time)
            if recorded:
                self._memory_at[time][:, :, 1, :recorded] = memory[..., :recorded]
            env.step_tensors([rows.clamp(*bounds) for rows, bounds in zip(action, self._bounds, strict=True)], after)
            episode = episode + after.ended
            step_seed = step_seed.where(after.skipped, fold_in(step_seed, -2))
            step_seed = first_seeds.index_select(0, episode).where(after.ended, step_seed)
            if memory.shape[-1]:
                memory.masked_fill_((after.ended.unsqueeze(1) | ~after.alive).unsqueeze(2), 0)
        infos = self._download(episodes)
        memories.episode += self._batch.frames.ended[FIRST + 1 :].sum(axis=0)
        return infos

    def _prepare_flags(self) -> None:
        for name in self._flags:
            getattr(self._frames, name).fill_(np.nan if name == "outcome" else 0)
        self._frame_at[FIRST].acting.copy_(to_tensor(self._batch.frames.acting[FIRST]))
        for frame in self._frame_at:
            frame.info.clear()

    def _draw_episodes(self, episodes: OpenEpisodes, table: LineupTable) -> tuple[torch.Tensor, torch.Tensor]:
        """Draw every episode that could begin in this batch, since doing so step by step would take many more kernels.

        Return who plays in each, `[episode, agent]`, and its first step's seed. Each copy has consecutive rows, of
        which the first is its open episode.
        """
        teams, counts = episodes.lineup.shape[1], to_tensor(episodes.episode_count[:, None] - 1)
        numbers = counts + torch.arange(len(self._rows) - 1, device=counts.device)
        streams = split(fold_in(to_tensor(episodes.seed.view(np.int64)[:, None]), numbers), 2 + teams)
        draws = top_bits(streams)
        component = _pick(table.components, np.array([0, len(table.components)]), 0, draws[..., 1:2])
        mixture = component * teams + torch.arange(teams, device=counts.device)
        lineups = to_tensor(table.policy)[_pick(table.cumulative, table.starts, mixture, draws[..., 2:])]
        lineups[:, 0] = to_tensor(episodes.lineup)
        return lineups.flatten(0, 1).index_select(1, self._team_of), streams[..., 0].flatten()

    def _download(self, episodes: OpenEpisodes) -> list[dict[str, Floats]]:
        frames = self._batch.frames
        flags, infos, is_faulty = devices.to_host(
            (
                {name: to_array(getattr(self._frames, name)[FIRST + 1 :]) for name in self._flags},
                [{name: to_array(values) for name, values in frame.info.items()} for frame in self._frame_at],
                to_array(self._has_fault()),
            )
        )
        for name, values in flags.items():
            getattr(frames, name)[FIRST + 1 :] = values
        if is_faulty:
            self._explain_fault(episodes)
        return infos

    def _has_fault(self) -> torch.Tensor:
        """Return whether any frame would fail `FrameWriter.check`. Termination takes precedence over truncation."""
        frames = self._frames[FIRST + 1 :]
        frames.truncated.logical_and_(~frames.terminated)
        faults = [~frames.reward.isfinite()]
        for index, (spaces, slots) in enumerate(self._batch.spec.groups):
            acting, truncated = frames.acting[..., slots], frames.truncated[..., slots]
            faults.append(acting & ~frames.observation[index].isfinite().all(-1))
            faults.append(truncated & ~frames.final_observation[index].isfinite().all(-1))
            for first, end in pairwise(spaces.actions.head.edges.tolist()):
                faults.append(acting & ~frames.mask[index][..., first:end].any(-1))
        return torch.cat(faults, -1).any()

    def _explain_fault(self, episodes: OpenEpisodes) -> None:
        frames, writer = self._batch.frames.map(devices.to_host), FrameWriter(self._batch.spec, len(episodes.length))
        writer.steps[:] = episodes.length
        for time in self._rows[FIRST + 1 :]:
            writer.steps += 1
            writer.check(frames[time])
            writer.steps[frames.ended[time]] = 0


def _row_bounds(codec: ActionCodec) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the bounds that action rows are clipped to. The categorical parts have none."""
    unbounded = np.full(codec.parts, np.inf)
    low, high = np.append(-unbounded, codec.low), np.append(unbounded, codec.high)
    return to_tensor(low.astype(np.float32)), to_tensor(high.astype(np.float32))


def _pick(cumulative: Floats, starts: Ints, mixture: torch.Tensor | int, draws: torch.Tensor) -> torch.Tensor:
    """Do as `seeding.pick` does between `starts[mixture]` and the next start, for `draws` that are whole numbers.

    Thresholds and draws are replaced by their ranks. Then each mixture can have a range of its own in one sorted list,
    and nothing is rounded.
    """
    levels, ranks = np.unique(np.ceil(cumulative * 2**DRAW_BITS).astype(np.int64), return_inverse=True)
    keys = np.repeat(np.arange(len(starts) - 1), np.diff(starts)) * len(levels) + ranks
    passed = torch.searchsorted(to_tensor(levels), draws.contiguous(), right=True)
    return torch.searchsorted(to_tensor(keys), mixture * len(levels) + passed)
