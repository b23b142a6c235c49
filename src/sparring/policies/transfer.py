"""Carrying a network's weights over to a game whose observations or actions have changed.

Inputs and outputs are matched by their keys, and by their positions within an array. A new input starts with weights
of 0, and a new action with the mean of the others' weights. So at first the network prefers what it preferred before.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.envs.actions import ActionCodec
from sparring.envs.observations import CONTENT_KEYS, ObservationCodec
from sparring.envs.spaces import Path
from sparring.ops.arrays import Ints
from sparring.ops.kernels import mlp
from sparring.policies.models import Model
from sparring.policies.network import Network

#: A layer's place in the flat weights, as `[output, input, ...]`, and a label for each of its inputs.
Layer = tuple[Ints, Sequence[Hashable]]


def carry_over(old: Network, new: Network) -> tuple[Network, str]:
    """Return the untrained network `new` with the weights of `old` that fit it, and a sentence on those.

    Raises ValueError if nothing fits.
    """
    inputs = _matches(_input_labels(old.spaces.observations), _input_labels(new.spaces.observations))
    outputs = _matches(_output_labels(old.spaces.actions), _output_labels(new.spaces.actions))
    if not len(inputs[0]) or not len(outputs[0]):
        raise ValueError(
            f"it {old.spaces}, and that has no {'action' if len(inputs[0]) else 'input'} in common with this"
        )
    network, old_layers, is_carried = new.copy(), _layers(old.model), np.zeros(len(new.weights), bool)
    for name, (places, labels) in _layers(new.model).items():
        old_places, old_labels = old_layers.get(name, (np.zeros((0, 0), int), ()))
        source, target = _matches(old_labels, labels)
        if len(source) and (len(places), places.shape[2:]) == (len(old_places), old_places.shape[2:]):
            network.weights[places] = 0
            network.weights[places[:, target]], is_carried[places[:, target]] = old.weights[old_places[:, source]], True

    if old_layers and not is_carried.any():
        raise ValueError("its layers have other sizes. Leave `model` out, and the team takes that strategy's")
    if not new.model.has_head and len(units := new.model.output_units()) == len(old.model.output_units()):
        old_units, choices = old.weights[old.model.output_units()], old.spaces.actions.mask_size
        if choices:
            network.weights[units[:, : new.spaces.actions.mask_size]] = old_units[:, :choices].mean(1, keepdims=True)
        network.weights[units[:, outputs[1]]], is_carried[units[:, outputs[1]]] = old_units[:, outputs[0]], True
    # The log standard deviations come last in the weights, as the continuous actions do in the outputs.
    is_continuous = outputs[1] >= new.spaces.actions.mask_size
    old_tail, tail = (
        each[is_continuous] - net.spaces.actions.outputs for each, net in zip(outputs, (old, new), strict=True)
    )
    network.weights[tail], is_carried[tail] = old.weights[old_tail], True
    if network.statistics is not None and old.statistics is not None:
        network.statistics[:, inputs[1]] = old.statistics[:, inputs[0]]
    if old.value and old.value.kind == "head" and len(old.value.weights) == len(new.model.output_units()):
        network = dataclasses.replace(network, value=old.value)

    counts = (
        f"{len(inputs[0]):,} of the {new.spaces.observations.size:,} inputs and {len(outputs[0]):,} of the "
        f"{new.spaces.actions.outputs:,} outputs"
    )
    share = f"{is_carried.sum():,} of {len(is_carried):,}"
    return network, f"Matched by key and position, {counts} keep their weights: {share} are carried over."


def _matches(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[Ints, Ints]:
    """Return the positions of the labels that are in both: among the old, and among the new."""
    positions = {label: position for position, label in enumerate(old)}
    pairs = [(positions[label], position) for position, label in enumerate(new) if label in positions]
    sources, targets = np.array(pairs, int).reshape(-1, 2).T
    return sources, targets


def _content_path(path: Path) -> Path:
    """An observation is the same one after it has been put in a Dict beside its mask."""
    return path[1:] if path[:1] and path[0] in CONTENT_KEYS else path


def _input_labels(codec: ObservationCodec) -> list[Hashable]:
    labels: list[Hashable] = []
    for path, leaf, _ in codec.leaves:
        places: Any = np.ndindex(leaf.shape)
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            counts = np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec)
            parts = zip(places, np.ravel(leaf.start).tolist(), counts.tolist(), strict=True)
            places = [(place, value) for place, start, count in parts for value in range(start, start + count)]
        labels += [(_content_path(path), place) for place in places]
    return labels


def _output_labels(codec: ActionCodec) -> list[Hashable]:
    choices, continuous, counts = list[Hashable](), list[Hashable](), np.diff(codec.head.edges)
    for path, space, span, lowest in codec.leaves:
        if lowest is None:
            continuous += [(path, place) for place in np.ndindex(space.shape)]
        else:
            parts = zip(np.ndindex(space.shape), lowest.tolist(), counts[span].tolist(), strict=True)
            choices += [(path, place, value) for place, low, count in parts for value in range(low, low + count)]
    return choices + continuous


def _layers(model: Model) -> dict[Hashable, Layer]:
    """Return every tensor before the output layer, under a name that does not depend on the spaces."""
    features, places = _input_labels(model.spaces.observations), np.arange(model.size)
    if model.mlp and not model.mlp.transposed:
        layers: dict[Hashable, Layer] = {}
        for number, (matrix, bias) in enumerate(list(mlp.layers(places, model.mlp.sizes))[:-1]):
            layers[number, "matrix"] = matrix.T, _numbered(len(matrix)) if number else features
            layers[number, "bias"] = bias[:, None], [0]
        return layers

    from sparring.policies.nets.net import named_tensors

    module, layers = model.module(), {}
    names, inputs = _encoder_layout(module.encoder, model.spaces.observations, features)
    for name, tensor in named_tensors(module):
        own, places = (
            places[: tensor.numel()].reshape(*tensor.shape, *[1] * (2 - tensor.ndim)),
            places[tensor.numel() :],
        )
        # A convolution's channels are matched by their numbers. Other inputs match only if there are as many.
        labels: Sequence[Hashable] = range(own.shape[1]) if own.ndim > 2 else _numbered(own.shape[1])
        if name in inputs:
            labels = [*inputs[name], *_numbered(own.shape[1] - len(inputs[name]))]
        elif name.startswith("encoder.module.") and own.shape[1:] == (len(features),) and not layers:
            labels = features
        branch = ".".join(name.split(".")[:3])
        if not name.startswith("out."):
            layers[names.get(branch, branch), name.removeprefix(branch)] = own, labels
    return layers


def _encoder_layout(
    encoder: Any, codec: ObservationCodec, features: Sequence[Hashable]
) -> tuple[dict[str, Hashable], dict[str, list[Hashable]]]:
    """For a built-in encoder: the key that each branch reads, and the inputs of the layers that depend on the keys."""
    if not hasattr(encoder, "trunk"):
        return {}, {}
    path_at = {span.start: _content_path(path)[:1] for path, _, span in codec.leaves}
    names: dict[str, Hashable] = {}
    inputs: dict[str, list[Hashable]] = {}
    joined: list[Hashable] = []
    for number, (layers, spans) in enumerate(zip(encoder.keys, encoder.key_spans, strict=True)):
        branch, read = f"encoder.keys.{number}", [label for span in spans for label in features[span]]
        names[branch], inputs[f"{branch}.0.weight"] = ("keys", path_at[spans[0].start] * codec.has_keys), read
        joined += _numbered(layers[0].out_features, names[branch]) if len(layers) else read
    for kind, parts, spans in (("grids", encoder.grids, encoder.grid_spans), ("sets", encoder.sets, encoder.set_spans)):
        for number, (part, span) in enumerate(zip(parts, spans, strict=True)):
            names[f"encoder.{kind}.{number}"] = name = kind, path_at[span.start or 0]
            size: tuple[int, ...] = getattr(part, "size", ())
            is_board = kind == "grids" and part.width % math.prod(size) == 0
            cells = np.ndindex(part.width // math.prod(size), *size) if is_board else _numbered(part.width)
            joined += [(name, cell) for cell in cells]
    return names, inputs | {"encoder.trunk.0.weight": joined}


def _numbered(count: int, owner: Hashable = None) -> list[Hashable]:
    """Return labels that match only those of a layer with as many units."""
    return [(owner, count, unit) for unit in range(count)]
