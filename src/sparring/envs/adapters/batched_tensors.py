"""A user's batched environment that works on torch tensors, and so can step on the job's device."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sparring.envs.adapters.batched import BatchedUserEnv
from sparring.envs.contract import EnvSpec, Frame, TensorFrame
from sparring.errors import EnvError, EnvRaised, Error, describe_exception
from sparring.lazy import torch
from sparring.ops import devices
from sparring.ops.arrays import Floats, Seeds
from sparring.ops.devices import to_array, to_tensor


class BatchedTensorEnv(BatchedUserEnv):
    """A frame on the host is passed to the object as tensors. On the CPU, they share the frame's memory."""

    def __init__(self, spec: EnvSpec, make: Callable[..., Any], env_indices: range) -> None:
        device = devices.current()
        super().__init__(spec, lambda index: make(index, device=device), env_indices)
        # Unlike the name `cuda`, a tensor's device always has an index.
        self.tensor_device = torch.empty(0, device=self.objects[0].tensor_device).device

    def reset_object(self, index: int, seeds: Seeds, frame: Frame) -> None:
        with self._as_tensors(frame) as tensors:
            super().reset_object(index, seeds, tensors)

    def step_object(self, index: int, actions: Sequence[Floats], frame: Frame) -> None:
        self.frame_writer.steps += 1
        try:
            with self._as_tensors(frame) as tensors:
                rows = [to_tensor(group, self.tensor_device) for group in actions]
                self.frame_writer.call(0, self.objects[0].step, rows, tensors)
        except EnvRaised:
            # Nothing that it wrote can be trusted.
            frame.clear()
            raise

    def step_tensors(self, actions: Sequence[torch.Tensor], frame: TensorFrame) -> None:
        try:
            with torch.no_grad():
                self.objects[0].step(actions, frame)
        except Error:
            raise
        except Exception as error:
            raise EnvError(f"on {self.tensor_device}, the environment raised {describe_exception(error)}") from error
        self._check_info(frame)
        # They are read at the end of the batch, and the object may change its own tensors before then.
        frame.info.update({name: values.clone() for name, values in frame.info.items()})

    def save(self) -> dict[str, Any] | None:
        """Tensors are saved as NumPy arrays, so that a checkpoint does not depend on the device."""
        return devices.to_host(_as_arrays(super().save()))

    @contextlib.contextmanager
    def _as_tensors(self, frame: Frame) -> Iterator[TensorFrame]:
        tensors: TensorFrame = frame.map(lambda array: to_tensor(array, self.tensor_device))
        with torch.no_grad():
            yield tensors
        self._check_info(tensors)
        written = tensors.arrays() if not tensors.reward.is_cpu else {}
        arrays, info = devices.to_host(_as_arrays([written, tensors.info]))
        frame.info.update(info)
        for name, array in frame.arrays().items() if arrays else ():
            array[...] = arrays[name]

    def _check_info(self, frame: TensorFrame) -> None:
        for name, values in frame.info.items():
            if not (torch.is_tensor(values) and values.shape in (frame.ended.shape, frame.reward.shape)):
                raise EnvError(
                    f"frame.info['{name}'] should be a tensor [copy] or [copy, agent], but is {values!r:.80}."
                )


def _as_arrays(tree: Any) -> Any:
    """Copy the tensors in nested dicts and lists to arrays on the same device."""
    if isinstance(tree, dict):
        return {key: _as_arrays(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [_as_arrays(value) for value in tree]
    return to_array(tree.clone()) if torch.is_tensor(tree) else tree
