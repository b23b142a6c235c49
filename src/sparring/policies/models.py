"""The models that a network can have, and their options."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
import pydantic

from sparring import options
from sparring.envs.observations import ObservationCodec
from sparring.ops import clock, mlp
from sparring.ops.arrays import Floats
from sparring.options import Catalog, option

if TYPE_CHECKING:
    import torch

MODELS = Catalog("model", {"mlp": "sparring.policies.models:MlpModel"})


class MlpModel:
    """A multi-layer perceptron on the flattened observation."""

    class Options(options.Options):
        hidden: tuple[Annotated[int, pydantic.Field(ge=1, le=65536)], ...] = option(
            (64, 64), "The width of each hidden layer."
        )
        activation: Literal["tanh", "relu"] = option("tanh", "What follows each hidden layer.")
        normalize: bool = option(False, "Standardise observations by their running mean and variance.")

    def __init__(self, options: Options, observations: ObservationCodec | None, outputs: int) -> None:
        """With no `observations` the model is blind, and its outputs are its biases."""
        sizes = np.array([observations.size if observations else 0, *options.hidden, outputs], np.int64)
        #: The form that the compiled kernels take.
        self.mlp = mlp.Mlp(sizes, mlp.ACTIVATIONS[options.activation], mlp.CLIP if options.normalize else np.inf)
        self.size = mlp.count_weights(sizes)
        #: The output layer's place among the weights.
        self.head = slice(self.size - mlp.count_weights(sizes[-2:]), self.size)

    def initial_weights(self, head_gain: float, rng: np.random.Generator) -> Floats:
        return mlp.initial_weights(self.mlp.sizes, head_gain, rng)

    def module(self) -> torch.nn.Module:
        """The same function in torch, with its parameters in the order of the flat weights."""
        with clock.starting_up():
            from sparring.policies.modules import MlpModule

        return MlpModule(self.mlp)
