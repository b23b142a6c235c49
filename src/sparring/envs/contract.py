"""The batched `Env` contract. An environment steps many copies of a game, and never knows which policies play."""

from __future__ import annotations

import operator
import pickle
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from gymnasium.spaces import Box

from sparring.envs.actions import ActionCodec
from sparring.envs.observations import ObservationCodec, is_image
from sparring.envs.renderer import Renderer
from sparring.envs.spaces import Space, deserialize, serialize, sketch
from sparring.envs.symmetries import Symmetry
from sparring.errors import ConfigError, NoTree
from sparring.ops.arrays import Array, Bools, Floats, Ints, Seeds
from sparring.references import Reference

if TYPE_CHECKING:
    import torch

    from sparring.envs.compiled.rules_env import CompiledRulesFactory
    from sparring.envs.forward_models.contract import ForwardModel
    from sparring.envs.simulators.contract import Simulator

_NOT_COPIED = "its states cannot be copied. A PettingZoo game's can, and so can those of a rules class"


@dataclass(frozen=True, eq=False)
class Spaces:
    """One agent's observation and action spaces. Agents with equal spaces form a group."""

    observation: Space
    action: Space

    @cached_property
    def observations(self) -> ObservationCodec:
        return ObservationCodec(self.observation)

    @cached_property
    def actions(self) -> ActionCodec:
        return ActionCodec(self.action)

    @cached_property
    def _signature(self) -> tuple[str, tuple[bool, ...], bytes]:
        # The bounds of an observation change nothing that a policy computes, unless they make it an image.
        images = tuple(is_image(leaf) for _, leaf, _ in self.observations.leaves)
        boxes = [leaf.space for leaf in self.actions.leaves if isinstance(leaf.space, Box)]
        bounds = b"".join(
            np.array([box.low, box.high], np.float64).tobytes() + b"f" * (box.dtype.kind == "f") for box in boxes
        )
        return str(self), images, bounds

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spaces) and self._signature == other._signature

    def __hash__(self) -> int:
        return hash(self._signature)

    def __reduce__(self) -> tuple[Any, ...]:
        # Every pickled policy holds its spaces. The cache lets a process build their codecs only once.
        return _unpickle_spaces, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps(self.serialize())

    def __str__(self) -> str:
        return f"observes {sketch(self.observation)} and acts in {sketch(self.action)}"

    def serialize(self) -> dict[str, Any]:
        return {"observation": serialize(self.observation), "action": serialize(self.action)}

    @classmethod
    def deserialize(cls, serialized: Mapping[str, Any]) -> Spaces:
        return cls(deserialize(serialized["observation"]), deserialize(serialized["action"]))


@lru_cache(maxsize=64)
def _unpickle_spaces(pickled: bytes) -> Spaces:
    return Spaces.deserialize(pickle.loads(pickled))


class Group(NamedTuple):
    """Agents with equal spaces. Their slots on the agent axis are contiguous."""

    spaces: Spaces
    slots: slice

    @property
    def size(self) -> int:
        return self.slots.stop - self.slots.start


class ObservedState(NamedTuple):
    """A global state that comes under the `state` key of these agents' observations."""

    codec: ObservationCodec
    agents: tuple[str, ...]


@dataclass(frozen=True)
class EnvSpec:
    """Everything that is known about a game without playing it."""

    #: The spaces of every agent that may ever appear.
    spaces: Mapping[str, Spaces]
    turn_based: bool = False
    #: The teams, if the suite declares them.
    teams: Mapping[str, Sequence[str]] | None = None
    #: Whether the agents' returns always have the same sum; None if the game does not say.
    constant_sum: bool | None = None
    #: The length of the global state, or 0 if there is none.
    state_size: int = 0
    #: If this is not 0, each pair of an observation and a mask is identified by a key below this number.
    keys: int = 0
    #: Whether the game says that all of its agents always get the same return.
    identical_payoffs: bool = False
    #: The adapters set this if the global state comes inside the observations.
    observed_state: ObservedState | None = None
    #: Whether the game says that nothing is hidden from the player who is to move.
    perfect_information: bool = False
    #: The most that an agent can earn in an episode, if the game says.
    max_return: float | None = None
    symmetries: tuple[Symmetry, ...] = ()
    #: Why the symmetries that it declares could not be read, if they could not.
    symmetries_fault: str | None = None
    #: If the observation is flat but holds a board, its shape.
    grid: tuple[int, ...] = ()

    @cached_property
    def agents(self) -> tuple[str, ...]:
        """The agents in the order of their slots."""
        return tuple(agent for group in self.groups for agent, spaces in self.spaces.items() if spaces == group.spaces)

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        groups, start = [], 0
        for spaces, size in Counter(self.spaces.values()).items():
            groups.append(Group(spaces, slice(start, start + size)))
            start += size
        return tuple(groups)

    @property
    def central_size(self) -> int:
        """The length of a central critic's input, which is the global state or else all observations joined."""
        return self.state_size or sum(spaces.observations.size for spaces in self.spaces.values())

    def group_of(self, slot: int) -> int:
        return next(index for index, group in enumerate(self.groups) if slot < group.slots.stop)


@dataclass(slots=True)
class Frame:
    """What an environment writes on a reset or a step. The caller owns the arrays.

    A copy whose episode ends starts the next at once. Then `reward`, `terminated`, `truncated`, `outcome`, `info` and
    the `final_` arrays describe the episode that ended, and the others describe the one that begins. Rewards and flags
    arrive cleared, so an environment sets only those that apply.
    """

    #: For each group, [env, agent, feature]. Only the rows of `acting` agents are read.
    observation: tuple[Array, ...]
    #: For each group, [env, agent, choice]. Only the rows of `acting` agents are read.
    mask: tuple[Bools, ...]
    #: The last observation and mask of an agent's episode. They are required for `truncated` agents.
    final_observation: tuple[Array, ...]
    final_mask: tuple[Bools, ...]
    key: Ints  # [env, agent], if the spec has keys
    reward: Floats  # [env, agent], for every agent, whoever's turn it was
    acting: Bools  # [env, agent]: must choose an action now
    alive: Bools  # [env, agent]: is in the game, though perhaps waiting for its turn
    terminated: Bools  # [env, agent]: has left the game, but may still be rewarded until the episode ends
    truncated: Bools  # [env, agent]: was cut off by a limit, and would have gone on
    ended: Bools  # [env]: the episode is over
    skipped: Bools  # [env]: this copy made no step, and its actions were not used
    aborted: Bools  # [env]: the episode was lost, and a new one has begun
    outcome: Floats  # [env, agent]: where `ended`, who did better, if the game says; else NaN
    state: Floats  # [env, feature]: the global state, whose width is 0 if no learner needs it
    final_state: Floats  # [env, feature]
    #: The metrics of the episodes that `ended`, as {name: [env] or [env, agent]}. A missing value is NaN.
    info: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def allocate(cls, spec: EnvSpec, shape: tuple[int, ...], with_state: bool = False, like: Any = None) -> Frame:
        """Allocate cleared arrays whose leading axes are `shape`, which is `(envs,)` or `(time, envs)`.

        The observations, masks and states are on the device of the array `like`. The rest are always on the host.
        """
        agents, state = (*shape, len(spec.agents)), (*shape, spec.state_size * with_state)

        def observations() -> tuple[Array, ...]:
            codecs = [(group.size, group.spaces.observations) for group in spec.groups]
            return tuple(np.zeros((*shape, size, codec.size), codec.dtype, like=like) for size, codec in codecs)

        def masks() -> tuple[Bools, ...]:
            return tuple(~np.zeros((*shape, g.size, g.spaces.actions.mask_size), bool, like=like) for g in spec.groups)

        return cls(
            observation=observations(),
            mask=masks(),
            final_observation=observations(),
            final_mask=masks(),
            key=np.zeros(agents, np.int32),
            reward=np.zeros(agents, np.float32),
            acting=np.zeros(agents, bool),
            alive=np.zeros(agents, bool),
            terminated=np.zeros(agents, bool),
            truncated=np.zeros(agents, bool),
            ended=np.zeros(shape, bool),
            skipped=np.zeros(shape, bool),
            aborted=np.zeros(shape, bool),
            outcome=np.full(agents, np.nan, np.float32),
            state=np.zeros(state, np.float32, like=like),
            final_state=np.zeros(state, np.float32, like=like),
        )

    def arrays(self) -> dict[str, Array]:
        """Return every array by name. The arrays of group 0 have names such as `observation.0`."""
        named = {}
        for name in self.__slots__:
            value = getattr(self, name)
            if isinstance(value, tuple):
                named.update({f"{name}.{group}": array for group, array in enumerate(value)})
            elif name != "info":
                named[name] = value
        return named

    def map(self, function: Callable[[Any], Any]) -> Frame:
        """Return a frame of the results of `function` for each array, with no `info`."""
        values = (getattr(self, name) for name in self.__slots__ if name != "info")
        results: list[Any] = [tuple(map(function, v)) if isinstance(v, tuple) else function(v) for v in values]
        return Frame(*results)

    def __getitem__(self, index: int | slice) -> Frame:
        """Return a view along the leading axis."""
        return self.map(operator.itemgetter(index))

    def clear_events(self) -> None:
        """Clear the rewards, endings and infos of the last step. Keep the observations, `acting` and `alive`."""
        for array in (self.reward, self.terminated, self.truncated, self.ended, self.skipped, self.aborted):
            array.fill(0)
        self.outcome.fill(np.nan)
        self.info.clear()

    def clear(self) -> None:
        self.clear_events()
        self.acting.fill(False)
        self.alive.fill(False)


#: A `Frame` whose arrays are torch tensors.
TensorFrame: TypeAlias = Any


class StepTimeout(Exception):
    """A step was waiting for an external simulator when the caller's deadline passed."""


class Env(ABC):
    """A batch of copies of one game."""

    #: The device on which `step_tensors` works, or None if the game has no tensor form.
    tensor_device: torch.device | None = None

    @abstractmethod
    def reset(self, seeds: Seeds, frame: Frame) -> None:
        """Start an episode in every copy. From now on, all of the randomness of copy `i` derives from `seeds[i]`."""

    @abstractmethod
    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        """Play each group's `actions[env, agent, size]`, for the agents that the last frame marked as `acting`."""

    def step_tensors(self, actions: Sequence[torch.Tensor], frame: TensorFrame) -> None:
        """Do as `step` does, on `tensor_device` and without waiting for it. Calls of the two may alternate."""
        raise NotImplementedError

    def infos(self, env_index: int) -> Mapping[str, Any]:
        """Return each agent's info from the last step of one copy, if the game gives any."""
        return {}

    def states(self, env_indices: Ints) -> Sequence[Any] | None:
        """Return these copies' games as they are now, for the factory's forward model, or None if it has none."""
        return None

    def tolerate_failures(self, in_a_row: int) -> None:  # noqa: B027
        """From now on, an exception in the game only aborts its episode, up to `in_a_row` times in one copy."""

    def tolerated_failures(self) -> list[str]:
        """Return the messages of the failures that were tolerated since the last call."""
        return []

    def give_up_when(self, past_deadline: Callable[[], bool]) -> None:  # noqa: B027
        """From now on, a step that waits for an external simulator raises `StepTimeout` once `past_deadline()`."""

    def drain(self) -> bool:
        """Whether a job that has used its budget should play another batch, in which episodes end but none begins."""
        return False

    def release(self) -> None:  # noqa: B027
        """Abandon the open episodes. The caller must reset before it steps again."""

    def renderer(self) -> Renderer:
        """Return a renderer, after a reset. If it `sees_endings`, the first copy no longer resets automatically."""
        return Renderer()

    def save(self) -> dict[str, Any] | None:
        """Return the state of all copies as plain data and arrays, or None if it cannot be saved."""
        return None

    def can_restore(self, state: dict[str, Any]) -> bool:
        """Whether `state` is of this game as it is stepped now. If it is not, new episodes begin."""
        return type(self).restore is not Env.restore

    def restore(self, state: dict[str, Any]) -> None:
        """Restore a state that `save` returned."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Release the resources that the copies hold."""


class EnvFactory(ABC):
    """Makes batches of one game, in whichever process it is sent to."""

    spec: EnvSpec
    #: The kind of code that runs a step, which sets the default size of a batch.
    engine: Literal["compiled", "native", "python", "external"]
    #: The name of the game's API, as it is shown to the user.
    api: str
    #: The number of copies in a batch must be a multiple of this.
    env_multiple = 1
    takes_time_limit = True
    #: The game's default time limit, if a `time_limit` that is passed to `make` would replace it.
    default_time_limit: int | None = None
    #: The options that were discovered on opening the game. A run records them beside the user's.
    settled: Mapping[str, Any] = {}
    #: The options that only say where the game runs, and that may therefore change on a resume.
    movable: Sequence[str] = ()
    #: Sentences for the user on how the game was read, such as where its masks come from.
    notes: Sequence[str] = ()

    @abstractmethod
    def make(self, env_indices: range, time_limit: int | None) -> Env:
        """Make the copies with these indices. Their episodes are truncated after `time_limit` steps.

        A game that has a tensor form is made on `devices.current()`.
        """

    def prepare(self, time_limit: int | None) -> None:  # noqa: B027
        """Raise now, before a run has written anything, the errors that `make` would raise later."""

    def round_num_envs(self, num_envs: int) -> int:
        """Round a number of copies down to a multiple of `env_multiple`, but not to zero."""
        return max(1, num_envs // self.env_multiple) * self.env_multiple

    def builtin(self) -> Reference:
        """Return the suite's built-in bot."""
        raise ConfigError("this environment has no built-in bot. Name another strategy, such as random.")

    def for_rendering(self, text: bool) -> EnvFactory:
        """Return the same game set up for rendering. If it can render both text and pictures, `text` chooses."""
        return self

    def simulator(self) -> Simulator:
        """Open the game in a form whose states can be branched, or raise `NoTree`. The caller closes it."""
        raise NoTree(_NOT_COPIED)

    def forward_model(self) -> ForwardModel:
        """Return the game in the form that a search runs on, or raise `NoTree`."""
        raise NoTree(_NOT_COPIED)

    def identity(self) -> str | None:
        """Return text that changes whenever the game's code or options do, or None if its tree must not be cached."""
        return None

    def compiled(self) -> CompiledRulesFactory | None:
        """Return the game on its compiled rules, if it has some."""
        return None
