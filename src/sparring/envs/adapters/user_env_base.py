"""An `Env` that holds the user's objects. It closes every one of them, and replaces those that break."""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sparring.envs.adapters.frame_writer import FrameWriter
from sparring.envs.contract import Env, EnvSpec, Frame
from sparring.envs.renderer import Renderer, renderer_for
from sparring.envs.user_objects import close
from sparring.errors import EnvError, EnvRaised
from sparring.ops.arrays import Floats, Seeds
from sparring.ops.seeding import named_seed, seeds_of


def small_seed(seed: Any) -> int:
    """Reduce a seed to 31 bits, since the generators of many environments accept no more."""
    return int(seed) % 2**31


class UserEnvBase(Env):
    """A batch made of the user's objects, each of which steps `size` copies of the game."""

    def __init__(self, spec: EnvSpec, make: Callable[[int], Any], first_indices: range, size: int = 1) -> None:
        """`make(first_index)` returns the object whose first copy has that index."""
        self.spec, self.size, self.frame_writer = spec, size, FrameWriter(spec, len(first_indices) * size)
        self._make, self._first_indices, self._max_lost = make, first_indices, 0
        self._seeds = seeds_of(first_indices.start, range(len(first_indices) * size))
        self._tolerated: list[str] = []
        self.objects: list[Any] = []
        try:
            for first_index in first_indices:
                self.objects.append(make(first_index))
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def reset_object(self, object_index: int, seeds: Seeds, frame: Frame) -> None:
        """Start an episode in each of one object's copies, with these seeds."""

    @abstractmethod
    def step_object(self, object_index: int, actions: Sequence[Floats], frame: Frame) -> None: ...

    def env_indices_of(self, object_index: int) -> range:
        return range(object_index * self.size, (object_index + 1) * self.size)

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        self.frame_writer.steps[:], self._seeds = 0, seeds.copy()
        for object_index in range(len(self.objects)):
            try:
                self.reset_object(object_index, seeds[self.env_indices_of(object_index)], frame)
            except EnvRaised as error:
                self._recover(object_index, error, frame)
        self.frame_writer.check(frame)

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        self.step_objects(actions, frame)
        self.frame_writer.check(frame)

    def step_objects(self, actions: Sequence[Floats], frame: Frame) -> None:
        for object_index in range(len(self.objects)):
            try:
                self.step_object(object_index, actions, frame)
            except EnvRaised as error:
                self._recover(object_index, error, frame)

    def tolerate_failures(self, in_a_row: int) -> None:
        self._max_lost = in_a_row

    def tolerated_failures(self) -> list[str]:
        tolerated, self._tolerated = self._tolerated, []
        return tolerated

    def infos(self, env_index: int) -> Mapping[str, Any]:
        return self.frame_writer.latest_infos[env_index]

    def renderer(self) -> Renderer:
        return renderer_for(self.objects[0], sees_endings=False)

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            while self.objects:
                closing.callback(close, self.objects.pop(0))

    def _recover(self, object_index: int, error: EnvError, frame: Frame) -> None:
        """Reset an object that failed. If it fails again before an episode has ended, replace it with a new one."""
        env_indices = self.env_indices_of(object_index)
        while (lost := int(self.frame_writer.lost_episodes[env_indices].min())) < self._max_lost:
            self._tolerated += [str(error)] * self.size
            self.frame_writer.abort(env_indices, frame)
            self._seeds[env_indices] = seeds_of(named_seed(int(self._seeds[env_indices[0]]), "again"), range(self.size))
            try:
                if lost:
                    broken, self.objects[object_index] = self.objects[object_index], None
                    with contextlib.suppress(EnvError):
                        close(broken)
                    self.objects[object_index] = self._make(self._first_indices[object_index])
                return self.reset_object(object_index, self._seeds[env_indices], frame)
            except EnvError as another:
                error = another
        if not lost:
            raise error
        raise EnvError(
            f"the environment keeps failing: one copy lost {lost + 1} episodes in a row, and rollout.failures allows "
            f"{self._max_lost}. The last time, {error}"
        ) from error.__cause__
