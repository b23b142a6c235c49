"""The user's `reward(agent, observation, action, reward, info) -> float`, which only training sees."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping

import numpy as np

from sparring.envs.contract import Env
from sparring.errors import EnvError, blame
from sparring.experience.trajectory import Trajectory
from sparring.references import Reference


def reshape_rewards(batch: Trajectory, time: int, policy: int, function: Reference, env: Env) -> None:
    """Rewrite what step `time` paid to one policy's agents: those that acted, and those that were paid out of turn.

    The observation and the action are those of the agent's latest decision.
    """
    spec, frames, call = batch.spec, batch.frames, function.load()
    reward, lost = frames.reward[time + 1], frames.skipped[time + 1] | frames.aborted[time + 1]
    due = (batch.policy[time] == policy) & (frames.acting[time] | (reward != 0)) & ~lost[:, None]
    for copy, slot in np.argwhere(due).tolist():
        if not len(decided := np.flatnonzero(frames.acting[: time + 1, copy, slot])):
            continue
        agent, group = spec.agents[slot], spec.group_of(slot)
        at, spaces = (decided[-1], copy, slot - spec.groups[group].slots.start), spec.spaces[agent]
        observation = spaces.observations.decode(frames.observation[group][at])
        action, info = spaces.actions.decode(batch.action[group][at]), env.infos(copy).get(agent)
        try:
            value = call(
                agent, observation, action, float(reward[copy, slot]), info if isinstance(info, Mapping) else {}
            )
        except Exception as error:
            raise EnvError(f"the reward function '{function.name}' raised {blame(error)}") from error
        if not (isinstance(value, numbers.Real | np.bool_) and math.isfinite(value)):
            raise EnvError(
                f"the reward function '{function.name}' gave {value!r:.80} for agent '{agent}', but should give one "
                "finite number."
            )
        reward[copy, slot] = value
