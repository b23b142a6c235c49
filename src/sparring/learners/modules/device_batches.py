"""Moving a batch's numbers to the learner's device. Its flags and indices stay on the host, which plans the updates."""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar

import numpy as np

from sparring.experience.decisions import Decisions
from sparring.experience.joint import JointSteps
from sparring.ops import devices
from sparring.policies.torch_view import ObsBatch

Batch = TypeVar("Batch")


def batch_on_device(batch: Batch) -> Batch:
    """Return `Decisions`, `JointSteps` or an `ObsBatch` on the current device. What is there already is not copied."""
    return batch if devices.current() == devices.CPU else _moved(batch)


def _moved(value: Any) -> Any:
    if isinstance(value, Decisions | JointSteps):
        return dataclasses.replace(value, **{name: _moved(column) for name, column in vars(value).items()})
    if isinstance(value, ObsBatch):
        observations, masks, seat, memory = value
        return ObsBatch(devices.on_device(observations), devices.on_device(masks), seat, devices.on_device(memory))
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_moved, value))
    return devices.on_device(value) if isinstance(value, np.ndarray) and value.dtype.kind == "f" else value
