"""An array that lives on a GPU, and answers to NumPy's functions and operators.

The learners' arithmetic is written once, in NumPy. On the CPU it runs on NumPy's own arrays, without importing torch.
On a GPU, NumPy's dispatch protocols (NEPs 13, 18 and 35) send the same calls here, and torch runs them. Unlike in CuPy,
an operand or an index may be an ordinary array, since the host plans which rows to use. It is uploaded without waiting.

Only a conversion to Python or NumPy, such as `float`, `bool` or `np.asarray`, waits for the device. A function that is
not listed here raises TypeError.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partialmethod
from typing import Any

import numpy as np

from sparring.lazy import torch
from sparring.ops.arrays import Array

#: The ufuncs that are Python's operators, which take a number on either side.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "floor_divide": operator.floordiv, "remainder": operator.mod, "power": operator.pow, "matmul": operator.matmul,
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
    "equal": operator.eq, "not_equal": operator.ne, "bitwise_and": operator.and_, "bitwise_or": operator.or_,
    "invert": operator.invert, "negative": operator.neg,
}  # fmt: skip
#: The ufuncs that have the same name in torch.
_SAME_NAME = {
    "absolute",
    "cos",
    "exp",
    "hypot",
    "isfinite",
    "log",
    "maximum",
    "minimum",
    "sin",
    "sqrt",
    "square",
    "tanh",
}


def upload(array: Array, device: Any) -> torch.Tensor:
    """Copy an array to a device, without waiting for the work that is queued there."""
    device = torch.device(device)
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if device.type == "mps":
        # Apple's GPUs have no float64, and would read the array later, when it may have changed.
        return (tensor.float() if array.dtype == np.float64 else tensor).to(device)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    __slots__ = ("tensor",)

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def ndim(self) -> int:
        return self.tensor.ndim

    @property
    def size(self) -> int:
        return self.tensor.numel()

    @property
    def nbytes(self) -> int:
        return self.tensor.nbytes

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self.tensor.dtype).removeprefix("torch."))

    @property
    def T(self) -> DeviceArray:
        return DeviceArray(self.tensor.permute(tuple(reversed(range(self.ndim)))))

    def __len__(self) -> int:
        return len(self.tensor)

    def __iter__(self) -> Iterator[DeviceArray]:
        return map(DeviceArray, self.tensor.unbind())

    def __repr__(self) -> str:
        return f"DeviceArray({self.tensor})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.tensor.cpu().numpy(), dtype)

    def __float__(self) -> float:
        return float(self.tensor)

    def __bool__(self) -> bool:
        return bool(self.tensor)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process receives an ordinary array."""
        return np.asarray, (np.asarray(self),)

    def __getitem__(self, key: Any) -> DeviceArray:
        return DeviceArray(self.tensor[self._index(key)])

    def __setitem__(self, key: Any, values: Any) -> None:
        self.tensor[self._index(key)] = self._as_tensor(values).to(self.tensor.dtype)

    def take(self, indices: Any, axis: int | None = None) -> DeviceArray:
        return self.ravel()[indices] if axis is None else self[(slice(None),) * (axis % self.ndim) + (indices,)]

    def reshape(self, *shape: Any) -> DeviceArray:
        return DeviceArray(self.tensor.reshape(*shape))

    def ravel(self) -> DeviceArray:
        return self.reshape(-1)

    def copy(self) -> DeviceArray:
        return DeviceArray(self.tensor.clone(memory_format=torch.contiguous_format))

    def astype(self, dtype: Any, copy: bool = True) -> DeviceArray:
        return DeviceArray(self.tensor.to(self._dtype(dtype), copy=copy))

    def view(self, dtype: Any) -> DeviceArray:
        return DeviceArray(self.tensor.view(self._dtype(dtype)))

    def fill(self, value: float) -> None:
        self.tensor.fill_(value)

    def repeat(self, repeats: Any, axis: int | None = None) -> DeviceArray:
        return self.take(np.arange(self.size if axis is None else self.shape[axis]).repeat(repeats), axis)

    def clip(self, min: Any = None, max: Any = None, out: DeviceArray | None = None) -> DeviceArray:
        clipped: Any = self if min is None else np.maximum(self, min)
        return _stored(clipped if max is None else np.minimum(clipped, max), out)

    def cumsum(self, axis: int) -> DeviceArray:
        return DeviceArray(self.tensor.cumsum(axis))

    def _reduce(self, name: str, axis: Any = None, dtype: Any = None, keepdims: bool = False, **more: Any) -> Any:
        tensor = self.tensor if dtype is None else self.tensor.to(self._dtype(dtype))
        return DeviceArray(getattr(tensor, name)(dim=axis, keepdim=keepdims, **more))

    def min(self, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
        return self._with(initial)._reduce("amin", axis, keepdims=keepdims)

    def max(self, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
        return self._with(initial)._reduce("amax", axis, keepdims=keepdims)

    def _with(self, initial: Any) -> DeviceArray:
        return self if initial is None else self._np_concatenate([self.ravel(), self._np_stack([initial])])

    sum, mean = partialmethod(_reduce, "sum"), partialmethod(_reduce, "mean")
    any, all = partialmethod(_reduce, "any"), partialmethod(_reduce, "all")
    var, std = partialmethod(_reduce, "var", correction=0), partialmethod(_reduce, "std", correction=0)
    argmax = partialmethod(_reduce, "argmax")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Sequence[Any] = (None,)) -> Any:
        if method != "__call__" or isinstance(out[0], np.ndarray):
            return NotImplemented
        if (name := ufunc.__name__) in _OPERATORS:
            return _stored(DeviceArray(_OPERATORS[name](*map(self._operand, inputs))), out[0])
        if name in _SAME_NAME:
            return _stored(DeviceArray(getattr(torch, name)(*map(self._as_tensor, inputs))), out[0])
        return NotImplemented

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        handler = getattr(self, f"_np_{function.__name__}", None)
        return handler(*args, **kwargs) if handler else NotImplemented

    # NumPy's functions. In each, `self` only gives the device.

    def _np_asarray(self, array: Any, dtype: Any = None) -> DeviceArray:
        moved = DeviceArray(self._as_tensor(array if isinstance(array, DeviceArray) else np.asarray(array)))
        return moved if dtype is None else moved.astype(dtype, copy=False)

    def _np_ascontiguousarray(self, array: DeviceArray) -> DeviceArray:
        return DeviceArray(array.tensor.contiguous())

    def _np_zeros(self, shape: Any, dtype: Any = np.float64) -> DeviceArray:
        sizes = np.ravel(shape).tolist()
        return DeviceArray(torch.zeros(sizes, dtype=self._dtype(dtype), device=self.tensor.device))

    _np_empty = _np_zeros

    def _np_zeros_like(self, array: DeviceArray) -> DeviceArray:
        return DeviceArray(torch.zeros_like(array.tensor))

    def _np_concatenate(self, arrays: Sequence[Any], axis: int = 0, dtype: Any = None, out: Any = None) -> DeviceArray:
        return _stored(DeviceArray(torch.cat([self._np_asarray(array, dtype).tensor for array in arrays], axis)), out)

    def _np_stack(self, arrays: Sequence[Any], axis: int = 0) -> DeviceArray:
        return DeviceArray(torch.stack([self._as_tensor(array) for array in arrays], axis))

    def _np_where(self, condition: Any, chosen: Any, other: Any) -> DeviceArray:
        return DeviceArray(torch.where(self._as_tensor(condition), self._as_tensor(chosen), self._as_tensor(other)))

    def _np_clip(self, array: DeviceArray, low: Any, high: Any) -> DeviceArray:
        return array.clip(low, high)

    def _np_vdot(self, first: Any, second: Any) -> Any:
        return (first * second).sum()

    def _np_roll(self, array: DeviceArray, shift: int, axis: int) -> DeviceArray:
        return DeviceArray(array.tensor.roll(shift, axis))

    def _np_einsum(self, subscripts: str, *arrays: Any) -> DeviceArray:
        dtype = np.result_type(*(array.dtype for array in arrays))
        return DeviceArray(torch.einsum(subscripts, *(self._np_asarray(array, dtype).tensor for array in arrays)))

    def _np_norm(self, array: DeviceArray, axis: int | None = None) -> DeviceArray:
        return DeviceArray(torch.linalg.vector_norm(array.tensor, dim=axis))

    def _np_sort(self, array: DeviceArray) -> DeviceArray:
        return DeviceArray(array.tensor.sort().values)

    def _np_searchsorted(self, ordered: Any, values: Any) -> DeviceArray:
        return DeviceArray(torch.searchsorted(self._as_tensor(ordered), self._as_tensor(values)))

    def _np_take_along_axis(self, array: Any, indices: Any, axis: int) -> DeviceArray:
        return DeviceArray(self._as_tensor(array).gather(axis, self._as_tensor(indices).long()))

    def _np_put_along_axis(self, array: DeviceArray, indices: Any, value: float, axis: int) -> None:
        array.tensor.scatter_(axis, self._as_tensor(indices).long(), value)

    def _operand(self, value: Any) -> Any:
        """Return a tensor on this device, or a Python number."""
        if isinstance(value, DeviceArray):
            return value.tensor
        value = np.asarray(value)
        return upload(value, self.tensor.device) if value.ndim else value.item()

    def _as_tensor(self, value: Any) -> torch.Tensor:
        operand = self._operand(value)
        if torch.is_tensor(operand):
            return operand
        dtype = self._dtype(type(operand))
        return torch.full((), operand, dtype=dtype, device=self.tensor.device)

    def _index(self, key: Any) -> tuple[Any, ...]:
        """A mask on the host becomes indices there, since the device could not report how many it selects at once."""
        index: list[Any] = []
        for part in key if isinstance(key, tuple) else (key,):
            if isinstance(part, np.ndarray) and part.dtype == bool:
                index += map(self._operand, np.nonzero(part))
            else:
                index.append(self._operand(part) if isinstance(part, DeviceArray | np.ndarray | list) else part)
        return tuple(index)

    def _dtype(self, dtype: Any) -> torch.dtype:
        """Apple's GPUs have no float64."""
        name = np.dtype(dtype).name
        return getattr(torch, "float32" if name == "float64" and self.tensor.is_mps else name)


def _stored(result: DeviceArray, out: DeviceArray | None) -> DeviceArray:
    if out is None:
        return result
    out.tensor.copy_(result.tensor)
    return out
