"""The common interface to which an adapter converts one copy of a Python environment."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, NamedTuple

from sparring.envs.adapters.mask_method import MaskMethod
from sparring.envs.contract import EnvSpec
from sparring.envs.masks import named_mask

_BOTH_FLAGS = (
    "agent '{}' was terminated and truncated in the same step. That counts as termination, so no value is "
    "bootstrapped. If only its time ran out, flag it truncated alone."
)


class TimeStep(NamedTuple):
    """The result of a reset or a step. The episode is over when no agent is alive."""

    observations: Mapping[str, Any]  # at least for those acting or truncated
    infos: Mapping[str, Any]
    acting: Collection[str]
    alive: Collection[str]
    rewards: Mapping[str, Any] = {}
    terminated: Collection[str] = ()
    truncated: Collection[str] = ()
    #: Something that the adapter found suspect, which `check` reports.
    warning: str | None = None
    #: Masks that take precedence over any in the observations and infos.
    masks: Mapping[str, Any] = {}
    #: The global state, if it came with this time step.
    state: list[float] | None = None

    def cut(self, observations: Mapping[str, Any]) -> TimeStep:
        """Return this time step as it would be if a time limit ended the episode, with these last observations."""
        return self._replace(observations=observations, acting=(), alive=(), truncated=[*self.truncated, *self.alive])


class EnvAdapter(ABC):
    #: The API's name, as it is shown to the user.
    api: ClassVar[str]

    def __init__(self, env: Any, spec: EnvSpec) -> None:
        self.env, self.spec = env, spec
        #: The id by which the environment knows each agent, by the agent's name.
        self.ids: dict[str, Any] = {}
        self.mask_method = MaskMethod.of(env, len(spec.spaces))

    @classmethod
    @abstractmethod
    def describe(cls, env: Any) -> EnvSpec | None:
        """Return the game's spec, or None if `env` does not have this API. This may play a few steps."""

    @abstractmethod
    def reset(self, seed: int | None) -> TimeStep:
        """Start an episode. With no seed, the environment's random stream goes on."""

    @abstractmethod
    def step(self, actions: Mapping[str, Any]) -> TimeStep: ...

    def resume(self) -> TimeStep | None:
        """Take over an episode that is in progress. Return its present time step, if the API can be asked for that."""
        return None

    def live_game(self) -> Any:
        """Return the object that holds the game's state."""
        return self.env

    def cut(self, timestep: TimeStep) -> TimeStep:
        """Return `timestep` as it would be if a time limit ended the episode there."""
        return timestep.cut(timestep.observations)

    def state(self) -> Any:
        """Return the global state. This is called only if the spec gives it a size."""
        return self.env.state()

    def with_masks(self, timestep: TimeStep) -> TimeStep:
        """Add the mask method's masks, for the agents that were given no `action_mask`."""
        if (method := self.mask_method) is None:
            return timestep

        def query(agents: Collection[str]) -> dict[str, Any]:
            unmasked = [a for a in agents if not named_mask(timestep.observations.get(a), timestep.infos.get(a))]
            return method.masks({agent: self.ids.get(agent, agent) for agent in unmasked}, self.spec.spaces)

        masks = query(timestep.acting)
        if method.takes_agent or not self.spec.turn_based:
            # Stable-Baselines3 never asks once an episode is over, so the method need not work then.
            with contextlib.suppress(Exception):
                masks |= query(timestep.truncated)
        return timestep._replace(masks=masks)


def endings(terminated: Collection[str], truncated: Collection[str]) -> tuple[set[str], set[str], str | None]:
    """Resolve a game's flags into `terminated`, `truncated` and a warning. Termination takes precedence."""
    ended = set(terminated)
    warning = _BOTH_FLAGS.format(min(both)) if (both := ended.intersection(truncated)) else None
    return ended, set(truncated) - ended, warning


def flagged(flags: Mapping[Any, Any]) -> set[str]:
    return {str(agent) for agent, flag in flags.items() if flag}
