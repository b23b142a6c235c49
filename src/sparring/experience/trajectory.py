"""A batch of play, as `[time, env, agent]` arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparring.envs.contract import EnvSpec, Frame
from sparring.envs.teams import Team
from sparring.ops.arrays import Array, Bools, Floats, Ints
from sparring.ops.devices import is_on_device
from sparring.ops.jit import inner_kernel
from sparring.ops.kernels.simd import copy_row

#: The row of decisions that earlier batches left waiting, and the row of the batch's first step.
WAITING, FIRST = 0, 1


class Credit(NamedTuple):
    """A trajectory's rewards and flags as its agents learn from them. Each array is `[time, env, agent]`."""

    reward: Floats
    deciding: Bools
    terminated: Bools
    truncated: Bools


@dataclass
class Trajectory:
    """A batch of `length` steps has `length + 2` rows, and needs nothing from any other batch.

    Row `WAITING` holds each agent's latest decision from earlier batches, if its outcome was still open.
    Then come the steps: the action in row `t` is taken on frame `t`, and frame `t + 1` holds the result of
    it. The last row has a frame and no action.

    If a tensor environment played it, the observations, masks, states, actions, log-probabilities and memories are on
    the device. The rewards and flags, which decide what is read from those, are always on the host.
    """

    spec: EnvSpec
    frames: Frame
    action: tuple[Floats, ...]  # for each group, [time, env, agent, size], before clipping
    log_prob: Floats  # [time, env, agent]
    policy: Ints  # [time, env, agent]: an index into `policies`
    version: Ints  # [time, env, agent]: that policy's version when it acted
    memory: Floats  # [time, env, agent, 2, size]: the recurrent state, before and after it acted
    #: [time, env, agent, size]: the acting network's features, for a critic that shares its encoder. They are NaN where
    #: none were ever recorded, which includes row `WAITING`.
    features: Floats
    pending_reward: Floats  # [env, agent]: what a waiting decision has earned so far
    pending_state: Floats  # [env, agent, feature]: the state in which it was made, if states are recorded
    policies: Sequence[str] = ()
    #: The teams whose agents learn from the team's mean reward instead of their individual rewards.
    team_reward: Sequence[Team] = ()
    #: The teams that are valued by their joint steps, in which all of a team's slots decide whenever one does.
    joint_teams: Sequence[Team] = ()
    #: [time, env, agent]: added to the rewards, so that each late reward moves to its agent's last decision.
    reward_shift: Floats | None = None
    #: [time, env, agent]: the decisions that are learned from in another batch, when all their rewards are known.
    withheld: Bools | None = None

    @classmethod
    def allocate(
        cls,
        spec: EnvSpec,
        length: int,
        envs: int,
        with_state: bool = False,
        memory: int = 0,
        features: int = 0,
        like: Any = None,
    ) -> Trajectory:
        """The arrays that may be on a device are on that of the array `like`."""
        shape = (length + 2, envs, len(spec.agents))
        return cls(
            spec,
            Frame.allocate(spec, shape[:2], with_state, like),
            tuple(np.zeros((*shape[:2], g.size, g.spaces.actions.size), np.float32, like=like) for g in spec.groups),
            np.zeros(shape, np.float32, like=like),
            np.zeros(shape, np.int32),
            np.zeros(shape, np.int32),
            np.zeros((*shape, 2, memory), np.float32, like=like),
            np.full((*shape, features), np.nan, np.float32),
            np.zeros(shape[1:], np.float32),
            np.zeros((*shape[1:], spec.central_size * with_state), np.float32, like=like),
        )

    @classmethod
    def join(cls, parts: Sequence[Trajectory]) -> Trajectory:
        """Join trajectories of different copies along the `env` axis."""
        first = parts[0]
        if len(parts) == 1:
            return first
        joined = first._allocate_like(sum(len(part.pending_reward) for part in parts))
        named = [part.arrays() for part in parts]
        for name, array in joined.arrays().items():
            np.concatenate([arrays[name] for arrays in named], axis=1, out=array)
        joined.pending_reward = np.concatenate([part.pending_reward for part in parts])
        joined.pending_state = np.concatenate([part.pending_state for part in parts])
        joined.reward_shift = _join_optional(
            [part.reward_shift for part in parts], [part.frames.reward for part in parts]
        )
        joined.withheld = _join_optional([part.withheld for part in parts], [part.frames.acting for part in parts])
        return joined

    def select(self, envs: Ints) -> Trajectory:
        """Return a new trajectory that has only these copies."""
        selected, arrays = self._allocate_like(len(envs)), self.arrays()
        for name, array in selected.arrays().items():
            array[...] = arrays[name].take(envs, axis=1)
        selected.pending_reward, selected.pending_state = self.pending_reward[envs], self.pending_state[envs]
        selected.reward_shift = None if self.reward_shift is None else self.reward_shift.take(envs, axis=1)
        selected.withheld = None if self.withheld is None else self.withheld.take(envs, axis=1)
        return selected

    def renumber(self, policies: Sequence[str]) -> Ints:
        """Make `policy` index another list, and return each old policy's new index. A missing policy gets index 0."""
        index = {name: position for position, name in enumerate(policies)}
        new_indices = np.array([index.get(name, 0) for name in self.policies], np.int32)
        self.policy[...], self.policies = new_indices[self.policy], policies
        return new_indices

    def save(self) -> dict[str, Any]:
        """Return what was played, as built-in types and arrays."""
        return {"arrays": self.arrays(), **self.pending_arrays(), "policies": self.policies}

    def pending_arrays(self) -> dict[str, Array]:
        """Return the arrays that have no time axis, by their keys in a checkpoint."""
        return {"owed": self.pending_reward, "owed_state": self.pending_state}

    def restored(self, state: dict[str, Any]) -> Trajectory:
        """Rebuild a saved trajectory that has the same length and spec as this one."""
        restored = self._allocate_like(len(state["owed"]))
        for name, array in restored.arrays().items():
            array[...] = state["arrays"][name]
        restored.pending_reward, restored.pending_state[...] = state["owed"], state["owed_state"]
        restored.policies = state["policies"]
        return restored

    def _allocate_like(self, envs: int) -> Trajectory:
        sizes = self.pending_state.size > 0, self.memory.shape[-1], self.features.shape[-1]
        blank = self.allocate(self.spec, len(self.policy) - 2, envs, *sizes, like=self.log_prob)
        blank.policies, blank.team_reward, blank.joint_teams = self.policies, self.team_reward, self.joint_teams
        return blank

    def arrays(self) -> dict[str, Array]:
        """Return every array that has a time axis, by its key in a checkpoint."""
        actions = {f"action.{group}": array for group, array in enumerate(self.action)}
        columns = {"log_prob": self.log_prob, "policy": self.policy, "version": self.version, "memory": self.memory}
        return (
            self.frames.arrays() | actions | columns | ({"features": self.features} if self.features.shape[-1] else {})
        )

    @property
    def steps(self) -> int:
        skipped = self.frames.skipped[FIRST + 1 :]
        return skipped.size - int(np.count_nonzero(skipped))

    def states(self, places: Ints, final: Bools) -> Floats:
        """Return `[place, feature]`: the global state, or else all the agents' observations there, concatenated.

        A place is a flat index into `[time, env, agent]`. Where `final`, it is the state at an agent's truncation.
        """
        frames, at = self.frames, places // len(self.spec.agents)
        over = final & frames.ended.take(at)
        if self.spec.state_size:
            states = _merged(frames.state, 2).take(at, axis=0)
            states[over] = _merged(frames.final_state, 2).take(at[over], axis=0)
        else:
            truncated = _merged(frames.truncated, 2).take(at, axis=0) & final[:, None]
            visible = _merged(frames.acting, 2).take(at, axis=0) & ~over[:, None]
            parts = []
            for group, now, last in zip(self.spec.groups, frames.observation, frames.final_observation, strict=True):
                obs, (index, agent) = _merged(now, 2).take(at, axis=0), np.nonzero(truncated[:, group.slots])
                obs[~visible[:, group.slots]] = 0
                obs[index, agent] = _merged(last, 2)[at[index], agent]
                parts.append(obs.reshape(len(places), group.size * obs.shape[2]))
            states = np.concatenate(parts, axis=1, dtype=np.float32)
        waiting = places < self.pending_reward.size
        states[waiting] = _merged(self.pending_state, 2)[places[waiting]]
        return states

    def take(self, columns: Sequence[Array], group: int, places: Ints) -> Array:
        """Gather `[place, feature]` from a group's array in `columns`, which are `[time, env, agent, feature]`."""
        array, members, agents = columns[group], self.spec.groups[group], len(self.spec.agents)
        places = np.asarray(places, like=array)
        if members.size < agents:
            places = places - places // agents * (agents - members.size) - members.slots.start
        return _merged(array, 3).take(places, axis=0)

    def observations_and_masks(self, group: int, places: Ints, final: Bools) -> tuple[Array, Bools]:
        """Gather a group's observations and masks at `places`. Where `final`, take those from the truncation."""
        frames, places = self.frames, np.asarray(places, like=self.log_prob)
        observations, masks = self.take(frames.observation, group, places), self.take(frames.mask, group, places)
        if final.any():
            rows = np.asarray(np.flatnonzero(final), like=places)
            observations[rows] = self.take(frames.final_observation, group, places[rows])
            last = self.take(frames.final_mask, group, places[rows])
            # An agent that is truncated out of turn may have no legal action. Then all actions count as legal.
            masks[rows] = last | ~self.spec.groups[group].spaces.actions.has_choice(last)[:, None]
        return observations, masks

    def recurrent_states(self, places: Ints, size: int) -> Floats:
        """Return `[place, 2, size]`: the recurrent state at each place, before and after its agent acted."""
        return _merged(self.memory, 3).take(places, axis=0)[..., :size]

    def recurrent_state(self, places: Ints, after: Bools, size: int) -> Floats:
        """Return `[place, size]`: the recurrent state before each place's agent acted, or else `after`."""
        return _merged(self.memory, 4).take(2 * places + after, axis=0)[:, :size]

    def features_of(self, version: int, places: Ints) -> Floats:
        """Return `[place, size]`: the features of decisions, or NaN unless that version made them in this batch."""
        time, env, slot = np.unravel_index(places, self.policy.shape)
        features = self.features[time, env, slot]
        # A column that waited for late rewards counts as skipped.
        features[(self.version[time, env, slot] != version) | self.frames.skipped[time + 1, env]] = np.nan
        return features

    def living(self) -> Bools:
        """Return `[time, env, agent]`: who was in the game. Row `WAITING` is as of its team's open step."""
        frames = self.frames
        living = frames.alive | frames.acting
        living[WAITING] = frames.acting[WAITING] | frames.alive[FIRST] | frames.terminated[WAITING]
        return living

    def credit(self) -> Credit:
        frames = self.frames
        credit = Credit(frames.reward, frames.acting, frames.terminated, frames.truncated)
        teams = [team for team in dict.fromkeys([*self.team_reward, *self.joint_teams]) if len(team.slots) > 1]
        if teams:
            credit = Credit._make(array.copy() for array in credit)
        for team in teams:
            slots = list(team.slots)
            if team in self.team_reward:
                credit.reward[..., slots] = frames.reward[..., slots].mean(axis=-1, keepdims=True)
            # A team's value goes on after one member dies, discounted as for those who live. So an empty
            # slot goes on "deciding", on a blank observation, whenever a teammate does.
            team_acts = np.count_nonzero(frames.acting[..., slots], axis=-1, keepdims=True) > 0
            team_acts[WAITING] = True
            idle = ~frames.alive[..., slots]
            if team in self.joint_teams:
                idle[FIRST:], credit.truncated[..., slots] = True, False
            credit.deciding[..., slots] |= team_acts & idle
            credit.terminated[..., slots] = False
            credit.truncated[..., slots] |= (frames.ended & frames.truncated.any(axis=-1))[..., None]
        return credit if self.reward_shift is None else credit._replace(reward=credit.reward + self.reward_shift)

    def roll_over(self) -> None:
        """Make this the start of the next batch: keep the last frame and the open decisions, clear the rest."""
        frames, credit = self.frames, self.credit()
        closed, over = credit.terminated | credit.truncated, frames.ended | frames.aborted
        made_at = np.full(self.pending_reward.shape, -1)
        if credit.deciding[-1].all():
            self.pending_reward[:] = 0
        else:
            _find_open(credit.deciding, closed, over, credit.reward, self.pending_reward, made_at)
        if (made_at > 0).any():
            self._keep_waiting(made_at)
        if self.joint_teams:
            # A member that has left since its team's open step still has a value in that step.
            was_alive = np.take_along_axis(frames.alive, np.maximum(made_at, FIRST)[None], axis=0)[0]
            was_alive |= frames.terminated[WAITING] & (made_at == WAITING)
            frames.terminated[WAITING] = was_alive & (made_at >= 0) & ~frames.alive[-1]
        frames.acting[WAITING] &= made_at >= 0
        frames.alive[WAITING] = frames.acting[WAITING] | (made_at < 0)

        last_frame = *frames.observation, *frames.mask, frames.key, frames.acting, frames.alive, frames.state
        for array in (*last_frame, self.policy):
            array[FIRST] = array[-1]
        frames[FIRST + 1 :].clear()
        self.reward_shift = self.withheld = None

    def _keep_waiting(self, made_at: Ints) -> None:
        """Move the open decisions from their rows to the row `WAITING`."""
        frames = self.frames
        if self.pending_state.size:
            env, slot = np.nonzero(made_at > 0)
            places = np.ravel_multi_index((made_at[env, slot], env, slot), self.policy.shape)
            self.pending_state[env, slot] = self.states(places, np.zeros(len(env), bool))
        for column in (frames.key, frames.acting, self.log_prob, self.policy, self.version):
            _copy_to_waiting_row(column.reshape(*column.shape, 1), made_at)
        if self.memory.size:
            _copy_to_waiting_row(self.memory.reshape(*self.policy.shape, -1), made_at)
        for group_index, group in enumerate(self.spec.groups):
            group_made_at = np.ascontiguousarray(made_at[:, group.slots])
            for rows in (frames.observation[group_index], frames.mask[group_index], self.action[group_index]):
                _copy_to_waiting_row(rows, group_made_at)


def _merged(array: Array, axes: int) -> Array:
    """Merge the first axes, so that one flat index serves for them all."""
    return array.reshape(math.prod(array.shape[:axes]), *array.shape[axes:])


def _join_optional(arrays: Sequence[Array | None], like: Sequence[Array]) -> Array | None:
    """Join arrays along the `env` axis, with zeros for any that is None."""
    if all(array is None for array in arrays):
        return None
    filled = [np.zeros_like(blank) if array is None else array for array, blank in zip(arrays, like, strict=True)]
    return np.concatenate(filled, axis=1)


@inner_kernel
def _find_open(
    acting: Bools, closed: Bools, over: Bools, reward: Floats, pending_reward: Floats, made_at: Ints
) -> None:
    """Replace the -1 in `made_at[env, agent]` with the row of any open decision, and update `pending_reward`."""
    for env in range(pending_reward.shape[0]):
        for agent in range(pending_reward.shape[1]):
            time = len(acting) - 1
            if not acting[time, env, agent]:
                while time > 0 and not (closed[time, env, agent] | over[time, env]) and made_at[env, agent] < 0:
                    time -= 1
                    made_at[env, agent] = time if acting[time, env, agent] else -1
            earned = pending_reward[env, agent] if made_at[env, agent] == 0 else np.float32(0)
            if made_at[env, agent] >= 0:
                for later in range(time + 1, len(acting)):
                    earned += reward[later, env, agent]
            pending_reward[env, agent] = earned


def _copy_to_waiting_row(array: Array, made_at: Ints) -> None:
    """Copy each agent's row at `made_at[env, agent]` of `array[time, env, agent, feature]`, where that is a step."""
    if not is_on_device(array):
        _copy_rows(array, made_at)
    elif (made_at > WAITING).any():
        env, agent = np.nonzero(made_at > WAITING)
        array[WAITING][env, agent] = array[made_at[env, agent], env, agent]


@inner_kernel
def _copy_rows(array: Array, made_at: Ints) -> None:
    for env in range(made_at.shape[0]):
        for agent in range(made_at.shape[1]):
            if made_at[env, agent] > 0:
                copy_row(array[0, env, agent], array[made_at[env, agent], env, agent])
