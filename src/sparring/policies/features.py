"""A network's features: the input of its last layer, which comes after its recurrent core."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sparring.lazy import torch
from sparring.policies.models import Model


@functools.lru_cache(maxsize=256)
def feature_size(model: Model) -> int:
    return int(model.mlp.sizes[-2] if model.mlp else model.module().encoder.width)


def recorded_size(model: Model) -> int:
    """How many features the model can record as it acts. The compiled kernels do not expose a hidden layer."""
    return 0 if model.mlp else feature_size(model)


@contextmanager
def appending_features(module: Any) -> Iterator[None]:
    """In this block, a model's torch `module` appends its features to its outputs.

    They then take the same way as the outputs through a recurrent network's windows.
    """
    features = list[torch.Tensor]()

    def record(values: torch.Tensor) -> torch.Tensor:
        features[:] = [values]
        return values

    def append(_module: Any, _inputs: Any, result: tuple[torch.Tensor, Any]) -> tuple[torch.Tensor, Any]:
        return torch.cat([result[0], features[0]], 1), result[1]

    with ExitStack() as undo:
        if not hasattr(module, "out"):
            undo.callback(setattr, module, "activation", activation := module.activation)
            module.activation = lambda values: record(activation(values))
        else:
            undo.enter_context(module.out.register_forward_pre_hook(lambda _, inputs: record(inputs[0])))
        undo.enter_context(module.register_forward_hook(append))
        yield


def split_features(model: Model, both: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Separate the outputs from the features that were appended to them."""
    size = feature_size(model)
    return both[:, :-size], both[:, -size:]
