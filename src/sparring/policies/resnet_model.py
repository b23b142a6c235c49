"""The model `resnet`. Its layers are in `nets/convolutions.py`."""

from __future__ import annotations

import functools
from typing import Any, Literal

from sparring.options import option
from sparring.policies.models import DenseOptions, Model, Widths


class ResNetModel(Model):
    """Residual blocks of 3×3 convolutions over each board, and then dense layers."""

    class Options(DenseOptions):
        hidden: Widths = option((128,), "The width of each dense layer.")
        activation: Literal["tanh", "relu"] = option("relu", "The activation function after each dense layer.")
        blocks: int = option(4, "The number of residual blocks, of two convolutions each.", ge=1, le=256)
        channels: int = option(32, "The channels of every convolution.", ge=1, le=65536)
        grid: Widths = option(
            (), "Read a flat observation as a grid of this shape, such as [3, 6, 7] for Connect Four.", max_length=3
        )

    grids = True

    def _encoder(self, extra: int) -> Any:
        from sparring.policies.nets.convolutions import ResidualTower
        from sparring.policies.nets.encoders import Encoder

        tower = functools.partial(ResidualTower, blocks=self.options.blocks, channels=self.options.channels)
        return Encoder(self.spaces.observations, self.options, extra, self.grids, self.sets, tower)
