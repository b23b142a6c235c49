"""Recognising a user's module as a plain MLP, which the compiled kernels can then run in its place.

The module is run while every torch call that it makes is checked against a short list. Any other call, such as one that
reads a value in order to branch on it, means that it is not plain. For that reason the batch size is hidden too.
`stateless.py` checks the Python code between those calls.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from sparring.ops.kernels.simd_layers import IDENTITY, RELU, TANH
from sparring.policies.nets import stateless

_ACTIVATIONS: dict[Any, int] = {
    **dict.fromkeys((torch.tanh, torch.tanh_, Tensor.tanh, Tensor.tanh_), TANH),
    **dict.fromkeys((torch.relu, torch.relu_, Tensor.relu, Tensor.relu_, functional.relu), RELU),
}
_RESHAPES = (Tensor.view, Tensor.reshape, torch.reshape)
_FLATTENS = (Tensor.flatten, torch.flatten)
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_ROWS = 2


class Layer(NamedTuple):
    outputs: int
    activation: int


def trace(module: nn.Module, observations: Callable[[int], Any]) -> list[Layer] | None:
    """Return the layers if the module is a chain of dense layers and activations, and otherwise None.

    Its parameters must be those layers' weights and biases, in the order of their use, so that they lie in the flat
    weights where the kernels expect them. `observations(rows)` makes an input.
    """
    parameters = list(module.parameters())
    is_trained = all(type(parameter) is nn.Parameter and parameter.requires_grad for parameter in parameters)
    if not is_trained or any(True for _ in module.buffers()) or _has_hooks(module):
        return None
    acting, learning = (_layers(module, observations(_ROWS), parameters, learns) for learns in (False, True))
    return acting if acting == learning and not _has_hooks(module) else None


def _has_hooks(module: nn.Module) -> bool:
    everywhere = any(getattr(nn.modules.module, f"_global{kind}") for kind in _HOOKS)
    on_weights = any(tensor._backward_hooks or tensor._post_accumulate_grad_hooks for tensor in module.parameters())
    return everywhere or on_weights or any(getattr(part, kind) for part in module.modules() for kind in _HOOKS)


def _layers(module: nn.Module, inputs: Any, parameters: list[nn.Parameter], learns: bool) -> list[Layer] | None:
    if not isinstance(inputs, Tensor):
        return None
    tracer = _Tracer(inputs, parameters, learns)
    try:
        with torch.set_grad_enabled(learns), stateless.watching(module) as doubtful, tracer:
            features = module(inputs)
    except Exception:  # The module may have turned the tracer's refusal into any error.
        return None
    is_plain = tracer.is_plain and features is tracer.latest and not (tracer.unused or doubtful)
    return tracer.layers if is_plain else None


class _NotPlain(Exception):
    pass


class _BatchSize:
    """Stands in for the batch size. It can be passed to a reshape, and any other use of it fails."""

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> Any:
        """Having this method lets it pass torch's checks of arguments."""
        raise _NotPlain

    def __eq__(self, _: object) -> bool:
        raise _NotPlain

    def __bool__(self) -> bool:
        raise _NotPlain

    __hash__ = None  # type: ignore[assignment]


class _Tracer(TorchFunctionMode):
    """Follows one tensor from the input to the output. Each call must take the result of the one before."""

    def __init__(self, inputs: Tensor, parameters: list[nn.Parameter], learns: bool) -> None:
        super().__init__()
        self.latest, self.unused = inputs, list(parameters)
        self.layers: list[Layer] = []
        #: False once a call has been refused, even if the module caught the exception.
        self.is_plain = True
        self._learns = learns

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        was_plain, self.is_plain = self.is_plain, False
        same_mode = torch.is_grad_enabled() == self._learns and not torch.is_autocast_enabled("cpu")
        if not (was_plain and same_mode and args and args[0] is self.latest):
            raise _NotPlain
        result = self._call(func, args[1:], kwargs or {})
        self.latest, self.is_plain = result if isinstance(result, Tensor) else self.latest, True
        return result

    def _call(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        values = self.latest
        if func is functional.linear and values.ndim == 2 and self._are_next(*args, *kwargs.values()):
            weight, bias, *self.unused = self.unused
            self.layers.append(Layer(len(bias), IDENTITY))
            return func(values, weight, bias)
        if func in _ACTIVATIONS and self.layers and self.layers[-1].activation == IDENTITY and "out" not in kwargs:
            self.layers[-1] = self.layers[-1]._replace(activation=_ACTIVATIONS[func])
            return func(values, *args, **kwargs)
        if func in (Tensor.float, Tensor.contiguous) or (func is functional.dropout and not kwargs["training"]):
            return values
        if func in _FLATTENS and (flat := func(values, *args, **kwargs)).shape == (_ROWS, values[0].numel()):
            return flat
        if func in _RESHAPES and not kwargs and _flattens(args[0] if len(args) == 1 else args, values[0].numel()):
            return values.flatten(1)
        if func in (Tensor.dim, Tensor.ndim.__get__):  # type: ignore[attr-defined]
            return values.ndim
        if func in (Tensor.size, Tensor.shape.__get__):  # type: ignore[attr-defined]
            shape = (_BatchSize(), *values.shape[1:])
            return shape[axes[0]] if (axes := [*args, *kwargs.values()]) else shape
        raise _NotPlain

    def _are_next(self, *tensors: Any) -> bool:
        """Whether these are the next two parameters, and are a matrix and its bias."""
        are_next = len(tensors) == 2 and list(map(id, tensors)) == list(map(id, self.unused[:2]))
        return are_next and tensors[0].ndim == 2 and tensors[1].shape == tensors[0].shape[:1]


def _flattens(shape: Any, width: int) -> bool:
    rows, columns = shape
    return columns in (-1, width) if isinstance(rows, _BatchSize) else (rows, columns) == (-1, width)
