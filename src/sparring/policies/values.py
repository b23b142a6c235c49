"""The value that a network keeps beside its policy: the rewards that its agent expects from an observation on."""

from __future__ import annotations

import numpy as np

from sparring.ops.arrays import Floats, Ints
from sparring.ops.devices import to_host
from sparring.policies.models import Model, NetworkIO, build
from sparring.policies.network import Network, Value, run_model
from sparring.policies.torch_view import ObsBatch


def joint_model(network: Network) -> Model:
    """Return the network's model with one more output, which is the value."""
    return build(network.model_choice, network.spaces, NetworkIO(network.model.io.outputs + 1, len(network.seats)))


def joint_places(network: Network) -> tuple[Ints, Ints]:
    """Return where the network's weights lie among those of its `joint_model`, and where the value's do."""
    places, units = np.arange(network.model.size), joint_model(network).output_units()
    places[network.model.output_units()] = units[:, :-1]
    return places, units[:, -1]


def joint_weights(network: Network) -> Floats:
    """Return the weights of the `joint_model`, and then any log standard deviations. Without a head, values are 0."""
    (places, value_places), size = joint_places(network), network.model.size
    weights = np.zeros(len(network.weights) + len(value_places), np.float32, like=network.weights)
    weights[places], weights[size + len(value_places) :] = network.weights[:size], network.weights[size:]
    if network.value and network.value.kind == "head":
        weights[value_places] = network.value.weights
    return weights


def value_of(kind: str, weights: Floats, units: Ints, scale: float, shift: float) -> Value:
    """Copy weights whose output layer is at `units[feature + 1]`, and have it multiply by `scale` and add `shift`."""
    weights = weights.copy()
    weights[units] *= scale
    weights[units[-1:]] += shift
    return Value(kind, weights[units] if kind == "head" else weights)


class ValuedNetwork:
    """Computes a network's outputs together with its values."""

    def __init__(self, network: Network) -> None:
        self._network, value = network, network.value
        if value and value.kind == "head":
            self._model, self._weights = joint_model(network), joint_weights(network)
        elif value and value.kind == "critic":
            # Every model's weights are followed by room for the log standard deviations.
            tail = network.weights[network.model.size :]
            self._model, self._weights = network.critic(), np.concatenate([value.weights, tail])

    def __call__(self, rows: ObsBatch) -> tuple[Floats, Floats]:
        """Return the outputs `[row, output]`, and the values `[row]`, which are NaN if the network has none."""
        network, value = self._network, self._network.value
        if value and value.kind == "head":
            both = to_host(run_model(self._model, self._weights, network.scaling(), rows)[0])
            return np.ascontiguousarray(both[:, :-1]), both[:, -1]
        outputs = to_host(network.outputs(rows)[0])
        if value is None:
            return outputs, np.full(len(outputs), np.nan)
        if value.kind == "critic":
            return outputs, to_host(run_model(self._model, self._weights, network.scaling(), rows)[0])[:, 0]
        scale, shift = to_host(value.weights)
        return outputs, np.where(rows.masks, outputs, -np.inf).max(axis=1) * scale + shift
