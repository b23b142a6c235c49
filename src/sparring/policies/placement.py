"""Where a network's layers run: on which device, and divided among which replicas.

Only the layers move. Weights, optimisers and losses stay on the CPU, and every replica has all of them. So neither a
learner's code nor anything that is saved depends on the placement.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, NamedTuple

from sparring.lazy import torch
from sparring.policies.models import Model

#: A network is large if it has this many weights, or if it needs torch and has this many inputs.
LARGE_WEIGHTS, LARGE_INPUTS = 200_000, 4096


class Placement(NamedTuple):
    device: str = "cpu"
    #: The replicas' process group, if there are several.
    group: Any = None

    def for_acting(self, model: Model) -> Placement:
        """A small network acts on the CPU, because that takes less time than the transfer to a device."""
        return Placement(self.device) if self.device != CPU.device and is_large(model) else CPU


CPU = Placement()
_current = ContextVar("placement", default=CPU)


def current() -> Placement:
    return _current.get()


@contextmanager
def using(placement: Placement) -> Iterator[None]:
    """Apply `placement` to the networks that begin to learn in this block, and to those that act in it."""
    token = _current.set(placement)
    try:
        # By default cuDNN rounds to 10 bits, and picks algorithms that add up in no fixed order.
        is_cuda = placement.device.startswith("cuda")
        with (
            torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False) if is_cuda else nullcontext()
        ):
            yield
    finally:
        _current.reset(token)


def is_large(model: Model) -> bool:
    has_large_inputs = not model.mlp and model.spaces.observations.size >= LARGE_INPUTS
    return not model.needs_tree and (model.size >= LARGE_WEIGHTS or has_large_inputs)


def acts_in_kernels(model: Model) -> bool:
    return bool(model.mlp) and current().for_acting(model) == CPU
