"""A convolution and its ReLU. For float32 on a CPU it runs in the Winograd kernels, and otherwise in torch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.grad import conv2d_input, conv2d_weight

from sparring.ops.arrays import Array, Floats
from sparring.ops.kernels import winograd
from sparring.ops.threads import side_by_side

#: A pass over at least this many images is computed in halves, which two cores can share.
_MIN_SPLIT = 64


def can_leave_torch(*tensors: Tensor) -> bool:
    """Whether a kernel may compute on these tensors: they are plain data on the CPU, and no tracer or autocast runs."""
    is_traced = torch._C._are_functorch_transforms_active() or torch.compiler.is_compiling()
    return not (is_traced or torch.is_autocast_enabled("cpu")) and all(
        type(x) in (Tensor, nn.Parameter) and x.is_cpu and x.dtype in (torch.float32, torch.uint8) for x in tensors
    )


class ConvReLU(nn.Conv2d):
    """`relu(conv(images) + residual)`, on `[image, channel, y, x]`. Images of bytes are scaled to [0, 1].

    The filter is 3×3 with stride 1, or has twice the side of its stride and no padding.
    """

    def __init__(self, inputs: int, outputs: int, side: int, stride: int = 1, padding: int = 0) -> None:
        assert (side, stride) == (3, 1) or (side, padding) == (2 * stride, 0)
        super().__init__(inputs, outputs, side, stride, padding)
        self._stride, self._padding = stride, padding
        self._filters: _Filters | None = None

    def forward(self, images: Tensor, residual: Tensor | None = None) -> Tensor:
        weight, bias, stride, is_bytes = self.weight, self.bias, self._stride, images.dtype == torch.uint8
        assert bias is not None
        if not (can_leave_torch(images, weight) and images.numel()):
            floats = images.contiguous(memory_format=torch.channels_last) * (1 / 255) if is_bytes else images
            sums = super().forward(floats)
            return (sums if residual is None else sums + residual).relu()
        if is_bytes:
            weight = weight * (1 / 255)
            if stride > 1 and images.is_contiguous() and images.shape[3] % stride == 0:
                images, weight, stride = (
                    _space_to_depth(images, stride),
                    nn.functional.pixel_unshuffle(weight, stride),
                    1,
                )
        # Weights are changed in place through NumPy, so only their values show whether they are still the same.
        filters, values = self._filters, weight.detach().numpy()
        if filters is None or not np.array_equal(filters.weight, values):
            self._filters = filters = _Filters(values.copy(), stride, self._padding)
        if torch.is_grad_enabled():
            return _Node.apply(filters, images, weight, bias, residual)
        return _forward(filters, images, bias, residual)


class _Filters:
    """A layer's weight in the forms that the kernels take."""

    def __init__(self, weight: Floats, stride: int, padding: int) -> None:
        self.weight, self.stride, self.padding = weight, stride, padding
        self.transformed = winograd.transform_filters(weight, stride)

    @functools.cached_property
    def transposed(self) -> Floats:
        return np.ascontiguousarray(self.transformed.transpose(0, 2, 1))

    def tiling(self, images: Tensor) -> winograd.Tiling:
        return winograd.tiling(images.shape[1:], len(self.weight), self.weight.shape[2], self.stride, self.padding)


def _forward(filters: _Filters, images: Tensor, bias: Tensor, residual: Tensor | None) -> Tensor:
    tiles, count = filters.tiling(images), images.shape[0]
    result = _empty((count, len(filters.weight), tiles.output_height, tiles.output_width))
    layer = tiles, filters.transformed, bias.detach().numpy()
    inputs, residuals, outputs = _rows(images), _rows(residual, count), _rows(result)
    _in_halves(lambda part: winograd.forward(*layer, inputs[part], residuals[part], outputs[part]), count)
    return result


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, filters: _Filters, images: Tensor, weight: Tensor, bias: Tensor, residual: Tensor | None
    ) -> Tensor:
        context.filters, result = filters, _forward(filters, images, bias, residual)
        context.save_for_backward(images, weight, result)
        return result

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        filters, (images, weight, result) = context.filters, context.saved_tensors
        _, for_images, _, _, for_residual = context.needs_input_grad
        if torch.is_grad_enabled():
            # The gradient will be differentiated in its turn.
            sums, layout = grads[0] * (result > 0), {"stride": filters.stride, "padding": filters.padding}
            image_grads = conv2d_input(images.shape, weight, sums, **layout) if for_images else None
            weight_grads = conv2d_weight(images.float(), weight.shape, sums, **layout)
            return None, image_grads, weight_grads, sums.sum((0, 2, 3)), sums if for_residual else None

        tiles, count = filters.tiling(images), len(images)
        image_grads = _empty(images.shape) if for_images else None
        residual_grads = _empty(result.shape) if for_residual else None
        transposed = filters.transposed if for_images else filters.transformed
        inputs, outputs, output_grads = _rows(images), _rows(result), _rows(grads[0])

        def run(part: slice) -> tuple[Floats, Floats]:
            sum_grads = _rows(residual_grads)[part] if for_residual else np.empty_like(outputs[:1])
            totals = np.zeros_like(filters.transformed), np.zeros(len(weight), np.float32)
            columns = inputs[part], outputs[part], output_grads[part], sum_grads, _rows(image_grads, count)[part]
            winograd.backward(tiles, transposed, *columns, *totals)
            return totals

        filter_grads, bias_grads = (functools.reduce(np.add, x) for x in zip(*_in_halves(run, count), strict=True))
        weight_grads = torch.from_numpy(winograd.weight_gradient(filter_grads, weight.shape, filters.stride))
        return None, image_grads, weight_grads, torch.from_numpy(bias_grads), residual_grads


def _in_halves(run: Callable[[slice], Any], count: int) -> tuple[Any, ...]:
    """The halves are the same with one core as with two, so that the sums of gradients are too."""
    if count < _MIN_SPLIT:
        return (run(slice(None)),)
    return side_by_side(lambda: run(slice(count // 2)), lambda: run(slice(count // 2, None)))


def _empty(shape: tuple[int, ...]) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, memory_format=torch.channels_last)


def _rows(images: Tensor | None, count: int = 0) -> Array:
    """Return `[image, y × x × channel]`, which is a view if the channels are last. None gives `count` empty rows."""
    if images is None:
        return np.empty((count, 0), np.float32)
    return np.ascontiguousarray(images.detach().numpy().transpose(0, 2, 3, 1)).reshape(images.shape[0], -1)


def _space_to_depth(images: Tensor, stride: int) -> Tensor:
    """`pixel_unshuffle` for contiguous bytes, to channels last. It moves each row of a block as one integer."""
    count, channels, height, width = images.shape
    words, order = images.numpy().reshape(count, -1).view(f"u{stride}"), _block_order(channels, height, width, stride)
    blocks = words.take(order, axis=1, mode="wrap").view(np.uint8)
    return torch.from_numpy(blocks.reshape(count, height // stride, width // stride, -1)).permute(0, 3, 1, 2)


@functools.lru_cache(maxsize=32)
def _block_order(channels: int, height: int, width: int, stride: int) -> Array:
    y, x, channel, block_row = np.ogrid[: height // stride, : width // stride, :channels, :stride]
    return ((channel * height + y * stride + block_row) * (width // stride) + x).ravel()
