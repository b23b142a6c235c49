"""The user's own environment on Sparring's batched contract. It needs no adapting, only checking."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sparring.envs.adapters.copies import Owner
from sparring.envs.adapters.scribe import Scribe
from sparring.envs.contract import EnvSpec, Frame
from sparring.errors import EnvError
from sparring.ops.arrays import Floats, Seeds


def describe(env: Any) -> EnvSpec | None:
    return env.spec if isinstance(getattr(env, "spec", None), EnvSpec) else None


class Batched(Owner):
    def __init__(self, spec: EnvSpec, env: Any, copies: int) -> None:
        super().__init__([env])
        self._env, self.scribe = env, Scribe(spec, copies)

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        self.scribe.steps[:] = 0
        self.scribe.call(0, self._env.reset, seeds, frame)
        self.scribe.check(frame)

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        self.scribe.steps += 1
        self.scribe.call(0, self._env.step, actions, frame)
        self.scribe.check(frame)
        for name, values in frame.info.items():
            if getattr(values, "shape", None) not in (frame.ended.shape, frame.reward.shape):
                raise EnvError(
                    f"frame.info['{name}'] should be an array [copy] or [copy, agent], but is {values!r:.80}."
                )
        self.scribe.steps[frame.ended | frame.aborted] = 0

    def save(self) -> dict[str, Any] | None:
        return self.scribe.call(0, self._env.save) if hasattr(self._env, "save") else None

    def restore(self, state: dict[str, Any]) -> None:
        self.scribe.call(0, self._env.restore, state)
