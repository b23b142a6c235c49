"""Moving arrays between NumPy, torch and the device of the running job. On the CPU, nothing here copies or waits.

A job on a GPU keeps its numbers there, as `DeviceArray`s: weights, observations, values and gradients. The host keeps
the flags and indices that decide which rows are used. So the host can queue a whole batch's work without waiting for
any result. What it must know later, such as a metric, it asks for with `read_later`.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, SupportsIndex, TypeVar

import numpy as np

from sparring.lazy import torch
from sparring.ops.arrays import Array
from sparring.ops.device_array import DeviceArray, upload

Tree = TypeVar("Tree")

CPU = "cpu"
#: A download that does not wait needs page-locked memory, which torch never gives back. So a larger one waits.
_LARGEST_QUEUED_DOWNLOAD = 2**24

_device = ContextVar("device", default=CPU)
_unread: ContextVar[list[tuple[Any, Callable[[Any], object]]] | None] = ContextVar("unread", default=None)


def current() -> str:
    return _device.get()


@contextmanager
def using(device: str) -> Iterator[None]:
    """Make `device` the one that `on_device` and `to_tensor` move arrays to."""
    token = _device.set(device)
    try:
        with ExitStack() as stack:
            if device.startswith("cuda"):
                stack.enter_context(torch.cuda.device(device))
                # By default cuDNN rounds to 10 bits, and picks algorithms that add up in no fixed order.
                stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False))
            yield
    finally:
        _device.reset(token)


def is_on_device(array: object) -> bool:
    return type(array) is DeviceArray


def on_device(array: Array) -> Array:
    """Return the array on the current device. It is the same object if it is there already."""
    return array if _device.get() == CPU or is_on_device(array) else to_array(to_tensor(array))


def zeros(shape: SupportsIndex | Sequence[SupportsIndex], dtype: Any = np.float32) -> Array:
    """Allocate an array on the current device."""
    return np.zeros(shape, dtype, like=on_device(np.zeros(0)))


def to_tensor(array: Any, device: Any = None) -> torch.Tensor:
    """Return an array as a tensor on `device`, or else on the current one. They share memory if it is there already."""
    if isinstance(array, np.ndarray):
        device = str(device or _device.get())
        return torch.from_numpy(array) if device == CPU else upload(array, device)
    return array.tensor if isinstance(array, DeviceArray) else array


def to_array(tensor: torch.Tensor) -> Array:
    """Return a tensor as an array that shares its memory, without its gradient."""
    array: Any = tensor.detach().numpy() if tensor.is_cpu else DeviceArray(tensor.detach())
    return array


def scalar(value: Any) -> Any:
    """Return a number as a float. On a GPU it stays there, as an array without axes, since reading it would wait."""
    if hasattr(value, "requires_grad"):
        value = to_array(value)
    return value if is_on_device(value) else float(value)


def variable(value: float) -> Any:
    """Return a number that the device will change: a float on the CPU, and else an array without axes."""
    return scalar(on_device(np.array(value)))


def is_known(condition: Any) -> bool:
    """Whether the condition is true and the host can tell without waiting. Use it only to skip needless work."""
    return not is_on_device(condition) and bool(condition)


def load(target: Array, values: Array) -> None:
    """Copy saved `values` into the first rows of `target`. Unlike an assignment, it needs no second copy on a GPU."""
    if is_on_device(target):
        to_tensor(target)[: len(values)].copy_(torch.from_numpy(np.require(values, requirements=["C", "W"])))
    else:
        target[: len(values)] = values


def to_host(tree: Tree) -> Tree:
    """Copy the device's arrays in nested dicts, lists, tuples and dataclasses to NumPy.

    An array without axes becomes a Python number. This waits for the device once, and also completes every
    `read_later`.
    """
    unread = _unread.get() or []
    trees, tensors = [tree, *(values for values, _ in unread)], list[Any]()
    callbacks = [callback for _, callback in unread]
    unread.clear()
    _map(lambda array: tensors.append(array.tensor), trees)
    if tensors:
        copies = iter(_download(tensors))
        trees = _map(lambda array: next(copies).numpy() if array.ndim else next(copies).item(), trees)
    for callback, values in zip(callbacks, trees[1:], strict=True):
        callback(values)
    return trees[0]


def read_later(tree: Any, callback: Callable[[Any], object]) -> None:
    """Call `callback` with a NumPy copy of `tree`, whose arrays must not change until then.

    On the CPU that is at once. In a job on a GPU, it is when the host next waits for the device, which is always before
    the next batch is learned from and before the job ends.
    """
    if _device.get() == CPU:
        callback(tree)
    elif (unread := _unread.get()) is None:
        callback(to_host(tree))
    else:
        unread.append((tree, callback))


@contextmanager
def deferring_reads() -> Iterator[None]:
    """Let `read_later` wait for the next `to_host`, or else for the end of this block."""
    token = _unread.set([])
    try:
        yield
        to_host(None)
    finally:
        _unread.reset(token)


def _download(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """A device copies in order, so only its last copy has to wait. The copy of an empty tensor never does."""
    last = {tensor.device: index for index, tensor in enumerate(tensors) if tensor.numel()}
    return [
        tensor.to(CPU, non_blocking=index != last.get(tensor.device) and tensor.nbytes <= _LARGEST_QUEUED_DOWNLOAD)
        for index, tensor in enumerate(tensors)
    ]


def _map(function: Callable[[DeviceArray], Any], tree: Any) -> Any:
    """Apply `function` to each of the device's arrays. A container that holds none is returned as it is."""
    if isinstance(tree, DeviceArray):
        return function(tree)
    if isinstance(tree, list | tuple):
        items = [_map(function, item) for item in tree]
        return tree if all(map(operator.is_, items, tree)) else getattr(tree, "_make", type(tree))(items)
    if isinstance(tree, dict):
        mapped = _map(function, values := list(tree.values()))
        return tree if mapped is values else dict(zip(tree, mapped, strict=True))
    if dataclasses.is_dataclass(type(tree)):
        mapped = _map(function, fields := {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)})
        return tree if mapped is fields else dataclasses.replace(tree, **mapped)
    return tree
