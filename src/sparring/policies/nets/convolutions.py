"""Stacks of convolutions, which map the flat rows of one image or grid to flat features."""

from __future__ import annotations

import math
from collections.abc import Sequence

from torch import Tensor, nn

from sparring.policies.nets.conv_layer import ConvReLU


def _orthogonal(layer: ConvReLU, gain: float = math.sqrt(2)) -> ConvReLU:
    assert layer.bias is not None
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


class GridLayers(nn.Module):
    """A subclass sets `layers`, which take `[row, channel, y, x]`, and the `width` of their flattened output."""

    layers: nn.Sequential
    width: int

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape if len(shape) == 3 else (1, *shape)
        first, middle, last = self.shape
        # Two equal adjacent axes are the height and width. Otherwise the channels are the shorter of the two end axes.
        self.channels_last = first == middle if middle in (first, last) else last <= first
        self.depth, *self.size = (last, first, middle) if self.channels_last else self.shape

    def forward(self, rows: Tensor) -> Tensor:
        grid = rows.reshape(-1, *self.shape)
        return self.layers(grid.permute(0, 3, 1, 2) if self.channels_last else grid).flatten(1)


class Convolutions(GridLayers):
    """The layers of Mnih et al. (2015) for an image, and 3×3 ones for a small grid."""

    def __init__(self, shape: tuple[int, ...], channels: Sequence[int]) -> None:
        super().__init__(shape)
        self.layers, depth, size = nn.Sequential(), self.depth, self.size
        for number, width in enumerate(channels):
            if min(size) >= 36 and number == 0:
                kernel, stride, padding = 8, 4, 0
            else:
                kernel, stride, padding = (4, 2, 0) if min(size) >= 16 else (3, 1, int(max(size) < 9 or min(size) < 3))
            self.layers.append(_orthogonal(ConvReLU(depth, width, kernel, stride, padding)))
            depth, size = width, [(side + 2 * padding - kernel) // stride + 1 for side in size]
        self.width = depth * math.prod(size)


class ResidualTower(GridLayers):
    """A 3×3 convolution and then residual blocks, as in AlphaGo Zero (Silver et al., 2017). All keep the board's size.

    There is no batch norm, since a network must compute the same when it acts and when it learns. In its place, each
    block's last layer starts smaller the more blocks there are, so that activations do not grow with the depth.
    """

    def __init__(self, shape: tuple[int, ...], blocks: int, channels: int) -> None:
        super().__init__(shape)
        stem = _orthogonal(ConvReLU(self.depth, channels, 3, padding=1))
        self.layers = nn.Sequential(stem, *(_ResidualBlock(channels, gain=1 / blocks) for _ in range(blocks)))
        self.width = channels * math.prod(self.size)


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int, gain: float) -> None:
        super().__init__()
        self.first = _orthogonal(ConvReLU(channels, channels, 3, padding=1))
        self.second = _orthogonal(ConvReLU(channels, channels, 3, padding=1), gain)

    def forward(self, boards: Tensor) -> Tensor:
        return self.second(self.first(boards), residual=boards)
