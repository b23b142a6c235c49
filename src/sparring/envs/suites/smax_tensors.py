"""SMAX on the job's GPU. JAX steps all the battles in one call, and shares its arrays with torch through DLPack."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sparring.envs.contract import EnvSpec, Frame, TensorFrame
from sparring.envs.suites.smax_battles import BLOCK, Rules, SMAXEnv, compiled, libraries
from sparring.lazy import torch
from sparring.ops import devices
from sparring.ops.arrays import Floats, Seeds


def jax_gpu(device: str) -> Any:
    """Return JAX's name for one of torch's CUDA devices, or None for any other or if JAX was installed without CUDA."""
    if not device.startswith("cuda"):
        return None
    try:
        return libraries()[0].devices("cuda")[torch.device(device).index or 0]
    except RuntimeError:
        return None


class SMAXTensorEnv(SMAXEnv):
    """The host's blocks still reset, save and step there. The battles move to wherever they are next needed."""

    def __init__(
        self, spec: EnvSpec, scenario: str, rules: Rules, num_envs: int, time_limit: int | None, jax_device: Any
    ) -> None:
        super().__init__(spec, scenario, rules, num_envs, time_limit)
        self._jax, self._jax_device, size = libraries()[0], jax_device, len(self._actions) * BLOCK
        self._advance_all = compiled(scenario, rules, size, jax_device)[0]
        self._device_limit = self._jax.device_put(self._limit, jax_device)
        self._sides = devices.to_tensor(self._team_index)
        self._padding = 0, 0, 0, size - num_envs
        #: All the battles as one block. If this is set, the host's blocks are out of date.
        self._on_device: list[Any] | None = None
        self.tensor_device = self._sides.device

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        self._on_device = None
        super().reset(seeds, frame)

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        if self._on_device and (state := self.save()):
            self.restore(state)
        super().step(actions, frame)

    def step_tensors(self, actions: Sequence[torch.Tensor], frame: TensorFrame) -> None:
        if self._on_device is None:
            leaves = [leaf.reshape(-1, *leaf.shape[2:]) for leaf in (super().save() or {}).values()]
            self._on_device = self._jax.device_put(leaves, self._jax_device)
        # JAX waits on the device for these actions, and so for torch to have read the arrays of the last step.
        rows = torch.nn.functional.pad(torch.cat(list(actions), 1)[..., 0].int(), self._padding)
        # Torch shares only the tensors of its current GPU.
        with torch.cuda.device_of(rows):
            shared = self._jax.dlpack.from_dlpack(rows)
            self._on_device, *results = self._advance_all(self._on_device, shared, self._device_limit)
            events, now, last = self._jax.tree.map(
                lambda array: torch.utils.dlpack.from_dlpack(array)[: self._num_envs], results
            )
        _write(now, frame.observation, frame.mask, frame.state)
        _write(last, frame.final_observation, frame.final_mask, frame.final_state)
        ended, truncated = events.ended.unsqueeze(1), events.truncated.unsqueeze(1)
        frame.reward[:], frame.ended[:] = events.reward, events.ended
        frame.truncated[:], frame.terminated[:] = truncated, ended & ~truncated
        frame.acting.fill_(True)
        frame.alive.fill_(True)
        alive = events.alive.float()
        lead = alive[:, self._sides] - alive[:, 1 - self._sides]
        frame.info["battle_won"] = lead.relu().where(ended, torch.nan)
        if self._team_index.any():
            frame.outcome[:] = lead.where(ended, torch.nan)

    def save(self) -> dict[str, Any] | None:
        if self._on_device is None:
            return super().save()
        leaves = self._jax.device_get(self._on_device)
        return {str(index): leaf.reshape(-1, BLOCK, *leaf.shape[1:]) for index, leaf in enumerate(leaves)}

    def restore(self, state: dict[str, Any]) -> None:
        self._on_device = None
        super().restore(state)


def _write(view: Any, observations: Sequence[Any], masks: Sequence[Any], state: torch.Tensor) -> None:
    """`view` is a `View` of tensors."""
    for sides, groups in ((view.observations, observations), (view.masks, masks)):
        # Sides of one size are alike, and so one group.
        for part, group in zip([torch.cat(sides, 1)] if len(sides) > len(groups) else sides, groups, strict=True):
            group.copy_(part)
    if state.shape[1]:
        state[:] = view.state
