"""A batch of Python environments, stepped one after another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparring.envs.adapters.env_adapter import EnvAdapter, TimeStep
from sparring.envs.adapters.plain_steps import PlainSteps
from sparring.envs.adapters.user_env_base import UserEnvBase, small_seed
from sparring.envs.contract import EnvSpec, Frame
from sparring.envs.privileged import observed_state
from sparring.envs.renderer import Renderer, renderer_for
from sparring.errors import EnvError
from sparring.ops.arrays import Floats, Ints, Seeds


class SerialVectorEnv(UserEnvBase):
    def __init__(
        self,
        spec: EnvSpec,
        adapter: type[EnvAdapter],
        make: Callable[[int], Any],
        env_indices: range,
        time_limit: int | None,
    ) -> None:
        super().__init__(spec, make, env_indices)
        self._adapter_class, self._time_limit, self._restarts = adapter, time_limit, True
        self._adapters = [adapter(env, spec) for env in self.objects]
        self._plain_steps = PlainSteps(spec)
        #: Each copy's actions in the current step.
        self._chosen: list[dict[str, Any]] = []
        #: [env, feature]: the latest global state that came in the observations.
        self._observed_states = np.zeros((len(env_indices), spec.state_size), np.float32)

    def reset_object(self, index: int, seeds: Seeds, frame: Frame) -> None:
        if self._adapters[index].env is not self.objects[index]:
            self._adapters[index] = self._adapter_class(self.objects[index], self.spec)
        self._begin(index, small_seed(seeds[0]), frame)

    def step_objects(self, actions: Sequence[Floats], frame: Frame) -> None:
        self._chosen = self.frame_writer.all_actions(actions)
        try:
            super().step_objects(actions, frame)
        finally:
            self._plain_steps.flush(frame)

    def step_object(self, index: int, actions: Sequence[Floats], frame: Frame) -> None:
        writer, adapter = self.frame_writer, self._adapters[index]
        timestep = writer.call(index, adapter.step, self._chosen[index])
        if adapter.mask_method:
            timestep = writer.call(index, adapter.with_masks, timestep)
        times_out = self._time_limit and timestep.alive and writer.steps[index] == self._time_limit
        if frame.state.size:
            self._write_state(index, timestep, frame.final_state if times_out or not timestep.alive else frame.state)
        if times_out:
            timestep = writer.call(index, adapter.cut, timestep)
        elif self._plain_steps.add(index, timestep, frame):
            writer.note_step(index, timestep)
            return
        writer.write_step(index, timestep, frame)
        if not timestep.alive and self._restarts:
            self._begin(index, None, frame)

    def states(self, env_indices: Ints) -> Sequence[Any]:
        return [self._adapters[index].live_game() for index in env_indices.tolist()]

    def renderer(self) -> Renderer:
        self._restarts = False
        return renderer_for(self.objects[0], sees_endings=True)

    def _begin(self, index: int, seed: int | None, frame: Frame) -> None:
        adapter = self._adapters[index]
        timestep = self.frame_writer.call(index, lambda: adapter.with_masks(adapter.reset(seed)))
        self.frame_writer.write_start(index, timestep, frame)
        self._write_state(index, timestep, frame.state)

    def _write_state(self, index: int, timestep: TimeStep, states: Floats) -> None:
        if states.shape[1]:
            state = np.ravel(self.frame_writer.call(index, self._state, index, timestep))
            if state.shape != states[index].shape or not np.isfinite(state).all():
                raise EnvError(f"the global state should be {states.shape[1]} finite numbers, but is {state!r:.200}.")
            states[index] = state

    def _state(self, index: int, timestep: TimeStep) -> Any:
        if (layout := self.spec.observed_state) is None:
            return self._adapters[index].state()
        try:
            if (state := observed_state(layout, timestep.observations, timestep.acting)) is not None:
                self._observed_states[index] = state
        except ValueError as error:
            raise EnvError(f"{error}.") from None
        return self._observed_states[index]
