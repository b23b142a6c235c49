"""Writing the time steps of Python environments into frames, and explaining those that do not fit."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring.envs.adapters.env_adapter import TimeStep
from sparring.envs.contract import EnvSpec, Frame, Spaces
from sparring.envs.masks import find_mask
from sparring.errors import EnvError, EnvRaised, Error, describe_exception
from sparring.ops.arrays import Array, Bools, Floats

_ADVICE = "Look for a division by zero, an overflow, or a value that was never set"


class AgentPlace(NamedTuple):
    slot: int
    group: int
    position: int  # within the group
    spaces: Spaces


def agent_places(spec: EnvSpec) -> dict[str, AgentPlace]:
    """Return where each agent's rows are in a frame."""
    return {
        agent: AgentPlace(group.slots.start + position, group_index, position, group.spaces)
        for group_index, group in enumerate(spec.groups)
        for position, agent in enumerate(spec.agents[group.slots])
    }


class FrameWriter:
    """Tracks, for each copy, which agents are to act, how long the episode has lasted, and its agents' infos."""

    def __init__(self, spec: EnvSpec, num_envs: int) -> None:
        self._spec, self._places = spec, agent_places(spec)
        self._acting: list[Collection[str]] = [()] * num_envs
        self._infos: list[dict[str, Any]] = [{} for _ in range(num_envs)]
        #: The infos of each copy's last step.
        self.latest_infos: list[Mapping[str, Any]] = [{}] * num_envs
        self.steps = np.zeros(num_envs, np.int64)
        #: The number of episodes that each copy has lost since it last finished one.
        self.lost_episodes = np.zeros(num_envs, np.int64)
        #: If set, this is called with each time step as the environment gave it.
        self.on_timestep: Callable[[TimeStep], None] | None = None

    def actions(self, env_index: int, rows: Sequence[Floats]) -> dict[str, Any]:
        """Begin a copy's next step, and return the actions of its acting agents in the environment's form."""
        self.steps[env_index] += 1
        actions = {}
        for agent in self._acting[env_index]:
            _, group, position, spaces = self._places[agent]
            actions[agent] = spaces.actions.decode(rows[group][env_index, position])
        return actions

    def all_actions(self, rows: Sequence[Floats]) -> list[dict[str, Any]]:
        """Return what `actions` would for every copy."""
        self.steps += 1
        decoded = [group.spaces.actions.decode_batch(part) for group, part in zip(self._spec.groups, rows, strict=True)]
        chosen: list[dict[str, Any]] = [{} for _ in self._acting]
        for env_index, actions in enumerate(chosen):
            for agent in self._acting[env_index]:
                _, group, position, spaces = self._places[agent]
                if (batch := decoded[group]) is None:
                    actions[agent] = spaces.actions.decode(rows[group][env_index, position])
                else:
                    actions[agent] = batch[env_index][position]
        return chosen

    def write_start(self, env_index: int, timestep: TimeStep, frame: Frame) -> None:
        if self.on_timestep:
            self.on_timestep(timestep)
        if not timestep.alive:
            raise EnvError("the environment has no agents after a reset.")
        self._acting[env_index] = timestep.acting
        self._write_observations(env_index, timestep, frame)

    def write_step(self, env_index: int, timestep: TimeStep, frame: Frame) -> None:
        """Write the result of a step. If no agent is alive, the episode ends, and `write_start` must come next."""
        self.note_step(env_index, timestep)
        self._write_events(env_index, timestep, frame)
        self._write_observations(env_index, timestep, frame)
        if not timestep.alive:
            self._finish(env_index, frame)

    def note_step(self, env_index: int, timestep: TimeStep) -> None:
        """Keep track of a step, without writing it."""
        if self.on_timestep:
            self.on_timestep(timestep)
        self.latest_infos[env_index], self._acting[env_index] = timestep.infos, timestep.acting

    def abort(self, env_indices: range, frame: Frame) -> None:
        """Drop the episodes of these copies, unless they have just ended. `write_start` must come next."""
        for env_index in env_indices:
            if not frame.ended[env_index]:
                frame[env_index : env_index + 1].clear_events()
                frame.aborted[env_index] = True
            frame.acting[env_index] = frame.alive[env_index] = False
            self.steps[env_index], self._infos[env_index], self.latest_infos[env_index] = 0, {}, {}
            self.lost_episodes[env_index] += 1

    def check(self, frame: Frame) -> None:
        """Raise if the frame holds a value that would silently ruin training."""
        # Whole arrays are tested first, which is quicker than testing only the rows that are used.
        if not np.isfinite(frame.reward).all():
            self._refuse(~np.isfinite(frame.reward), 0, f"reward is NaN or infinite. {_ADVICE}")
        for group, (spaces, slots) in enumerate(self._spec.groups):
            observed = (frame.acting, frame.observation[group]), (frame.truncated, frame.final_observation[group])
            for used, rows in observed:
                if rows.dtype.kind == "f" and (used is frame.acting or used.any()) and not np.isfinite(rows).all():
                    broken = used[:, slots] & ~np.isfinite(rows).all(axis=-1)
                    self._refuse(broken, slots.start, f"observation holds NaN or infinity. {_ADVICE}")
            if not frame.mask[group].all():
                problem = "action mask allows nothing, though it has to act. Allow a pass, or end its episode"
                stuck = frame.acting[:, slots] & ~spaces.actions.has_choice(frame.mask[group])
                self._refuse(stuck, slots.start, problem)

    def call(self, env_index: int, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call the user's code, and report an exception in it as `EnvRaised`."""
        try:
            return method(*arguments)
        except Error:
            raise
        except Exception as error:
            raise EnvRaised(f"{self._when(env_index)}, the environment raised {describe_exception(error)}") from error

    def _refuse(self, faulty: Bools, first_slot: int, problem: str) -> None:
        """Raise for the first agent that is marked in `faulty[env, agent]`, if any is."""
        if faulty.any():
            env_index, position = np.argwhere(faulty)[0].tolist()
            raise self._fault(env_index, self._spec.agents[first_slot + position], problem)

    def _finish(self, env_index: int, frame: Frame) -> None:
        frame.ended[env_index] = True
        # A fault in the last step is looked for now, while the step's number is still known.
        finals = [rows[env_index].sum() for rows in frame.final_observation] if frame.truncated[env_index].any() else []
        if not math.isfinite(sum(finals, frame.reward[env_index].sum())):
            self.check(frame)
        for agent, info in self._infos[env_index].items():
            for name, value in metrics_in(info) if agent in self._places else ():
                if name not in frame.info:
                    frame.info[name] = np.full(frame.reward.shape, np.nan)
                frame.info[name][env_index, self._places[agent].slot] = value
        self.steps[env_index], self.lost_episodes[env_index], self._infos[env_index] = 0, 0, {}

    def _write_events(self, env_index: int, timestep: TimeStep, frame: Frame) -> None:
        rewards = frame.reward[env_index]
        for agent, reward in timestep.rewards.items():
            slot = self._place(env_index, agent).slot
            try:
                rewards[slot] = reward if isinstance(reward, float) else float(np.asarray(reward).item())
            except (TypeError, ValueError):
                raise self._fault(env_index, agent, f"reward is {reward!r:.200}, but should be one number") from None
        for agent, info in timestep.infos.items():
            if info and isinstance(info, Mapping):
                self._infos[env_index].setdefault(agent, {}).update(info)
        for agent in timestep.terminated:
            frame.terminated[env_index, self._place(env_index, agent).slot] = True
        for agent in timestep.truncated:
            frame.truncated[env_index, self._place(env_index, agent).slot] = True
        for agent in (*timestep.terminated, *timestep.truncated):
            if timestep.observations.get(agent) is not None:
                has_mask = self._observe(env_index, agent, timestep, frame.final_observation, frame.final_mask)
                _, group, position, spaces = self._places[agent]
                mask = frame.final_mask[group][env_index, position]
                # Games often mask everything once an agent cannot move, but its value is that of going on.
                if has_mask and agent in timestep.truncated and not spaces.actions.has_choice(mask):
                    mask[:] = True
            elif agent in timestep.truncated:
                # With no last observation there is nothing to bootstrap from.
                frame.truncated[env_index, self._places[agent].slot] = False
                frame.terminated[env_index, self._places[agent].slot] = True

    def _write_observations(self, env_index: int, timestep: TimeStep, frame: Frame) -> None:
        for agent in timestep.alive:
            frame.alive[env_index, self._place(env_index, agent).slot] = True
        for agent in timestep.acting:
            frame.acting[env_index, self._places[agent].slot] = True
            if agent not in timestep.observations:
                problem = "observation is missing, though it has to act. Give one for every agent that is in the game"
                raise self._fault(env_index, agent, problem)
            self._observe(env_index, agent, timestep, frame.observation, frame.mask)

    def _observe(
        self, env_index: int, agent: str, timestep: TimeStep, rows: Sequence[Array], masks: Sequence[Bools]
    ) -> bool:
        """Write an agent's observation and mask, and return whether the game gave a mask."""
        _, group, position, spaces = self._places[agent]
        observation, part = timestep.observations[agent], "observation"
        try:
            spaces.observations.encode(observation, rows[group][env_index, position])
            part = "action mask"
            mask = find_mask(spaces.actions, observation, timestep.infos.get(agent), timestep.masks.get(agent))
            spaces.actions.encode_mask(mask, masks[group][env_index, position])
        except ValueError as error:
            raise self._fault(env_index, agent, f"{part} {error}") from None
        return mask is not None

    def _place(self, env_index: int, agent: str) -> AgentPlace:
        if agent not in self._places:
            raise EnvError(
                f"the environment named an agent '{agent}' {self._when(env_index)}, which it had not declared. "
                f"Its agents are: {', '.join(self._places)}. List all that may ever appear in `possible_agents`."
            )
        return self._places[agent]

    def _fault(self, env_index: int, agent: str, problem: str) -> EnvError:
        return EnvError(f"agent '{agent}', {self._when(env_index)}: its {problem}.")

    def _when(self, env_index: int) -> str:
        return f"at step {self.steps[env_index]} of an episode" if self.steps[env_index] else "on a reset"


def metrics_in(info: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Yield the names and the values of the numbers in an info."""
    for key, value in info.items():
        if isinstance(value, Mapping) and prefix.count(".") < 2:
            yield from metrics_in(value, f"{prefix}{key}.")
        value = value.item() if isinstance(value, np.ndarray | np.generic) and not value.ndim else value
        if isinstance(value, numbers.Real) and not (isinstance(value, int) and abs(value) > 1e300):
            yield f"{prefix}{key}", float(value)
