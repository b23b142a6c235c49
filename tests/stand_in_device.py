"""A device that computes on the CPU, but is as strict as a GPU and counts what would be slow on one.

It is torch's backend for outside accelerators, written in Python. Its tensors cannot be mixed with the CPU's or viewed
by NumPy. It records each download, and each operation that would make the host wait for a GPU.
"""

import functools
import traceback
from dataclasses import dataclass, field

import torch

NAME = "standin"
aten = torch.ops.aten
#: The host must read these operations' results, or learn their shapes.
WAITING = {
    aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten._unique2, aten.unique_dim, aten.unique_consecutive,
    aten.equal, aten.is_nonzero, aten.bincount, aten.repeat_interleave, aten.isin,
}  # fmt: skip
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
FACTORIES = ("empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step", "eye", "eye.m")


@dataclass
class Log:
    #: For each time that the host waited, the innermost line outside torch that caused it.
    waits: list = field(default_factory=list)
    #: The number of elements in each download, and the address of the memory that it came from.
    downloads: list = field(default_factory=list)
    operations: int = 0


log = Log()
#: The downloads that did not wait. They hold zeros until something does.
queued = []


def wait():
    for target, source in queued:
        target.copy_(source)
    queued.clear()
    ours = ("stand_in_device", "/torch/", "ops/device_array", "ops/devices")
    frame = next(f for f in reversed(traceback.extract_stack(limit=40)) if not any(o in f.filename for o in ours))
    log.waits.append(f"{frame.filename.rpartition('/')[2]}:{frame.lineno}")


class StandInTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype, device=f"{NAME}:0"
        )
        tensor.host_values = values
        return tensor

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.host_values = other.host_values

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"StandInTensor({self.host_values})"

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        log.operations += 1
        kwargs, kind = dict(kwargs or {}), operation.overloadpacket
        if kind is aten.copy_:
            return copy(*args, **kwargs)
        leaves_device = torch.device(kwargs.pop("device", None) or NAME).type == "cpu"
        if kind is aten._to_copy and leaves_device:
            target = torch.empty_like(args[0].host_values, dtype=kwargs.get("dtype"))
            return copy(target, args[0], kwargs.get("non_blocking", False))
        tensors = []
        mapped(tensors.append, [*args, *kwargs.values()])
        strays = [tensor for tensor in tensors if not isinstance(tensor, cls)]
        if kind in INDEXING and isinstance(args[0], cls):
            # A GPU takes indices and values from the host, but waits for their upload.
            if strays or any(index is not None and index.dtype == torch.bool for index in args[1]):
                wait()
        elif any(tensor.ndim for tensor in strays) or (
            operation._schema.is_mutable and strays and strays[0] is args[0]
        ):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {operation} got {NAME} and cpu")
        if kind in WAITING:
            wait()
        given = {id(tensor.host_values): tensor for tensor in tensors if isinstance(tensor, cls)}
        kwargs = dict(zip(kwargs, mapped(values_of, list(kwargs.values())), strict=True))
        result = operation(*mapped(values_of, args), **kwargs)
        return result if leaves_device else mapped(lambda out: given[id(out)] if id(out) in given else cls(out), result)


def values_of(tensor):
    return tensor.host_values if isinstance(tensor, StandInTensor) else tensor


def mapped(function, value):
    """Apply a function to the tensors in nested lists. Torch's own version would take most of the tests' time."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(mapped(function, item) for item in value)
    return function(value) if isinstance(value, torch.Tensor) else value


def copy(target, source, non_blocking=False):
    if not target.numel():
        return target
    to_device, from_device = isinstance(target, StandInTensor), isinstance(source, StandInTensor)
    values = source.host_values if from_device else source
    if from_device and not to_device:
        log.downloads.append((values.numel(), values.untyped_storage().data_ptr()))
        if non_blocking:
            queued.append((target.zero_(), values.clone()))
            return target
    if to_device != from_device and not non_blocking:
        wait()
    (target.host_values if to_device else target).copy_(values)
    return target


def make(operation, *args, **kwargs):
    return StandInTensor(operation(*args, **kwargs | {"device": "cpu", "pin_memory": False}))


def gru_cell(input_gates, hidden_gates, hidden, input_bias=None, hidden_bias=None):
    given = (input_gates + (0 if input_bias is None else input_bias)).chunk(3, 1)
    held = (hidden_gates + (0 if hidden_bias is None else hidden_bias)).chunk(3, 1)
    new = (given[2] + (given[0] + held[0]).sigmoid() * held[2]).tanh()
    return new + (given[1] + held[1]).sigmoid() * (hidden - new), hidden.detach()


def lstm_cell(input_gates, hidden_gates, cell, input_bias=None, hidden_bias=None):
    bias = 0 if input_bias is None else input_bias + hidden_bias
    admit, forget, new, output = (input_gates + hidden_gates + bias).chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * new.tanh()
    return output.sigmoid() * cell.tanh(), cell, cell.detach()


@functools.cache
def register():
    """Torch allows this once in a process. The result must be kept."""
    torch.utils.backend_registration._setup_privateuseone_for_python_backend(NAME)
    library = torch.library.Library("aten", "IMPL")
    for name in FACTORIES:
        packet, _, overload = name.partition(".")
        operation = getattr(getattr(aten, packet), overload or "default")
        library.impl(name, functools.partial(make, operation), "PrivateUse1")
    library.impl(
        "_copy_from", lambda source, target, non_blocking=False: copy(target, source, non_blocking), "PrivateUse1"
    )
    # Torch expects every device but the CPU to have these two.
    library.impl("_thnn_fused_gru_cell", gru_cell, "AutogradPrivateUse1")
    library.impl("_thnn_fused_lstm_cell", lstm_cell, "AutogradPrivateUse1")
    return library
