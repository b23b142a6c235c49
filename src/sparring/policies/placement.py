"""Where and how a learner computes: on which device, in which precision, and beside which replicas.

Nothing that is saved depends on any of these.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from sparring.ops import devices
from sparring.policies.models import Model
from sparring.policies.replicas import Replicas

if TYPE_CHECKING:
    from sparring.policies.network import Network

#: A network is large if it has this many weights, or if it needs torch and has this many inputs.
LARGE_WEIGHTS, LARGE_INPUTS = 200_000, 4096


class Placement(NamedTuple):
    device: str = devices.CPU
    #: The type in which the matrix products of learning are computed.
    precision: str = "float32"
    replicas: Replicas = Replicas()


CPU = Placement()
_current = ContextVar("placement", default=CPU)


def current() -> Placement:
    return _current.get()


def replicas() -> Replicas:
    return _current.get().replicas


@contextmanager
def using(placement: Placement) -> Iterator[None]:
    """Apply `placement` to the learners that are made or that learn in this block."""
    token = _current.set(placement)
    try:
        with devices.using(placement.device):
            yield
    finally:
        _current.reset(token)


def network_on_device(network: Network) -> Network:
    """Return the network with its weights and its normaliser on the current device."""
    statistics = None if network.statistics is None else devices.on_device(network.statistics)
    return dataclasses.replace(network, weights=devices.on_device(network.weights), statistics=statistics)


def is_large(model: Model) -> bool:
    has_large_inputs = not model.mlp and model.spaces.observations.size >= LARGE_INPUTS
    return not model.needs_tree and (model.size >= LARGE_WEIGHTS or has_large_inputs)
