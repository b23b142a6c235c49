"""A convolution with its bias, residual and ReLU, by Winograd's minimal filtering (Lavin and Gray, 2016).

For a 4×4 tile `d` of the input and a filter `g`, the outputs are `Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A`. Summed over the input
channels, each of the 16 points of that elementwise product is one matrix product. A 3×3 filter gives 2×2 outputs and a
2×2 filter gives 3×3, so either takes 16 multiplications in place of 36. A filter of side 2s with stride s is a 2×2
filter over blocks of s×s pixels. The backward pass applies the transpose of each step.

Images are `[image, y × x × channel]`. As in `simd.py`, an image's result does not depend on the rest of its batch.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from sparring.ops.arrays import Array, Floats, Ints
from sparring.ops.jit import inner_kernel, kernel
from sparring.ops.kernels.simd import multiply_add
from sparring.ops.kernels.tile_transforms import from_planes, to_planes

# The polynomials are evaluated at 0, 1, -1 and infinity. `_A` and `_G` are keyed by the side of the filter.
_B_T = ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, -1, 0, 1))
_A = {2: ((1, 0, 0), (1, 1, 1), (1, -1, 1), (0, 0, 1)), 3: ((1, 0), (1, 1), (1, -1), (0, 1))}
_G = {2: ((1, 0), (0.5, 0.5), (0.5, -0.5), (0, 1)), 3: ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))}
_FILTER_TRANSFORMS = {side: np.kron(matrix, matrix).astype(np.float32) for side, matrix in _G.items()}
_SIDE, _POINTS = 4, 16
#: The point (1, 1) is added once to every output of its tile, so it carries the bias.
_BIAS_POINT = 5
#: Images are taken in groups of about this many tiles, so that their planes stay in the cache.
_GROUP_TILES = 96
#: The numbers in a cache line.
_LINE = 16

_transform_inputs, _add_input_grads = to_planes(_B_T), from_planes(_B_T, accumulate=True)
_write_3x3_outputs, _transform_3x3_grads = from_planes(_A[2]), to_planes(_A[2])
_write_2x2_outputs, _transform_2x2_grads = from_planes(_A[3]), to_planes(_A[3])


class Tiling(NamedTuple):
    """Where the tiles of a layer lie in its input and in its output. An offset is -1 outside the image."""

    #: [tile × row of a block, 16]. A row of a block is `stride` adjacent pixels, which are read as one.
    reads: Ints
    #: The numbers in a row of a block.
    read_width: int
    #: [tile, 4 or 9]
    writes: Ints
    output_height: int
    output_width: int


@functools.lru_cache(maxsize=256)
def tiling(input_shape: tuple[int, int, int], outputs: int, side: int, stride: int, padding: int) -> Tiling:
    """`input_shape` is `(channels, height, width)`. The filter is 3×3 with stride 1, or has side 2 × `stride`."""
    channels, height, width = input_shape
    step = _SIDE + 1 - side // stride
    rows, columns = ((length + 2 * padding - side) // stride + 1 for length in (height, width))
    down, across = -(-rows // step), -(-columns // step)

    top, left, block_row, y, x = np.ogrid[:down, :across, :stride, :_SIDE, :_SIDE]
    y, x = (top * step + y) * stride + block_row - padding, (left * step + x) * stride - padding
    reads = np.where((y >= 0) & (y < height) & (x >= 0) & (x + stride <= width), (y * width + x) * channels, -1)
    top, left, y, x = np.ogrid[:down, :across, :step, :step]
    y, x = top * step + y, left * step + x
    writes = np.where((y < rows) & (x < columns), (y * columns + x) * outputs, -1)
    return Tiling(reads.reshape(-1, _POINTS), stride * channels, writes.reshape(-1, step**2), rows, columns)


def transform_filters(weight: Floats, stride: int) -> Floats:
    """Return `G g Gᵀ` as `[point, block row × block column × input, output]`, from `weight[output, input, y, x]`."""
    outputs, inputs, side = *weight.shape[:2], weight.shape[2] // stride
    blocks = weight.reshape(outputs, inputs, side, stride, side, stride).transpose(2, 4, 3, 5, 1, 0)
    return (_FILTER_TRANSFORMS[side] @ blocks.reshape(side**2, -1)).reshape(_POINTS, -1, outputs)


def weight_gradient(filter_grads: Floats, shape: tuple[int, ...], stride: int) -> Floats:
    """The transpose of `transform_filters`, for a weight of this shape."""
    outputs, inputs, side = *shape[:2], shape[2] // stride
    blocks = _FILTER_TRANSFORMS[side].T @ filter_grads.reshape(_POINTS, -1)
    return blocks.reshape(side, side, stride, stride, inputs, outputs).transpose(5, 4, 0, 2, 1, 3).reshape(shape)


class _Workspace(NamedTuple):
    #: How many images are taken at a time.
    group: int
    inputs: Floats  # [point, tile × input]
    outputs: Floats  # [point, tile × output]
    zeros: Floats
    discarded: Floats


@kernel
def _workspace(images: int, tiles: int, depth: int, width: int) -> _Workspace:
    group, spare = max(1, min(images, _GROUP_TILES // tiles)), np.empty(2 * max(depth, width), np.float32)
    for index in range(len(spare)):
        spare[index] = 0
    zeros, discarded = spare[: len(spare) // 2], spare[len(spare) // 2 :]
    return _Workspace(group, _planes(group * tiles * depth), _planes(group * tiles * width), zeros, discarded)


@kernel
def _planes(size: int) -> Floats:
    """Each plane starts on a cache line and has an odd number of them, so that a tile's points share no cache set."""
    size = _LINE * (-(-size // _LINE) | 1)
    memory = np.empty(_POINTS * size + _LINE, np.float32)
    first = -np.int64(memory.ctypes.data) // memory.itemsize % _LINE
    return memory[first : first + _POINTS * size].reshape(_POINTS, size)


@kernel
def forward(tiles: Tiling, filters: Floats, bias: Floats, images: Array, residuals: Floats, outputs: Floats) -> None:
    """`outputs = relu(images ∗ filters + bias + residuals)`. `residuals` has no columns if there are none."""
    count, (_, depth, width) = len(tiles.writes), filters.shape
    work = _workspace(len(images), count, depth, width)
    for first in range(0, len(images), work.group):
        group = min(work.group, len(images) - first)
        for n in range(group):
            start = n * count * depth
            _transform_inputs(work.inputs, start, images[first + n], tiles.reads, tiles.read_width, work.zeros)
        for point in range(_POINTS):
            initial = bias if point == _BIAS_POINT else work.zeros
            product(work.outputs[point], initial, work.inputs[point], filters[point], group * count)
        for n in range(group):
            _write_outputs(tiles, work, n * count * width, width, residuals[first + n], outputs[first + n])


@kernel
def backward(
    tiles: Tiling,
    transposed_filters: Floats,
    images: Array,
    outputs: Floats,
    output_grads: Floats,
    sum_grads: Floats,
    image_grads: Floats,
    filter_grads: Floats,
    bias_grads: Floats,
) -> None:
    """Add to `filter_grads` and `bias_grads`, and write `image_grads` unless it has no columns.

    `sum_grads` receives the gradient before the ReLU, which is also the residuals'. It may have just one row, as
    scratch space. `transposed_filters` is `[point, output, input]`.
    """
    count, (_, depth, width) = len(tiles.writes), filter_grads.shape
    work = _workspace(len(images), count, depth, width)
    for first in range(0, len(images), work.group):
        group = min(work.group, len(images) - first)
        for n in range(group):
            image, start = first + n, n * count * depth
            _transform_inputs(work.inputs, start, images[image], tiles.reads, tiles.read_width, work.zeros)
            before_relu = sum_grads[image % len(sum_grads)]
            _read_grads(tiles, work, n * count * width, outputs[image], output_grads[image], before_relu, bias_grads)
        for point in range(_POINTS):
            _add_transposed_product(filter_grads[point], work.inputs[point], work.outputs[point], group * count)
            if image_grads.shape[1]:
                product(work.inputs[point], work.zeros, work.outputs[point], transposed_filters[point], group * count)
        for n in range(group if image_grads.shape[1] else 0):
            _write_image_grads(tiles, work, n * count * depth, image_grads[first + n])


@inner_kernel
def _write_outputs(tiles: Tiling, work: _Workspace, start: int, width: int, residual: Floats, output: Floats) -> None:
    if tiles.writes.shape[1] == 9:
        _write_3x3_outputs(work.outputs, start, output, tiles.writes, width, work.discarded)
    else:
        _write_2x2_outputs(work.outputs, start, output, tiles.writes, width, work.discarded)
    for index in range(len(residual)):
        output[index] += residual[index]
    for index in range(len(output)):
        output[index] = np.float32(0) if output[index] < 0 else output[index]


@inner_kernel
def _read_grads(
    tiles: Tiling, work: _Workspace, start: int, output: Floats, grads: Floats, before_relu: Floats, bias_grads: Floats
) -> None:
    width = len(bias_grads)
    for index in range(len(output)):
        grad = grads[index]
        before_relu[index] = np.float32(0) if output[index] <= 0 else grad
    if tiles.writes.shape[1] == 9:
        _transform_3x3_grads(work.outputs, start, before_relu, tiles.writes, width, work.zeros)
    else:
        _transform_2x2_grads(work.outputs, start, before_relu, tiles.writes, width, work.zeros)
    for tile in range(len(tiles.writes)):
        for channel in range(width):
            bias_grads[channel] += work.outputs[_BIAS_POINT, np.uint64(start + tile * width + channel)]


@inner_kernel
def _write_image_grads(tiles: Tiling, work: _Workspace, start: int, grads: Floats) -> None:
    for index in range(len(grads)):
        grads[index] = 0
    _add_input_grads(work.inputs, start, grads, tiles.reads, tiles.read_width, work.discarded)


@inner_kernel
def product(out: Floats, bias: Floats, a: Floats, b: Floats, rows: int) -> None:
    """`out = bias + a @ b`, where `out` and `a` are flat and have this many rows."""
    multiply_add(out, bias, a, b, (rows, b.shape[0], b.shape[1]), (0, b.shape[0]), False)


@inner_kernel
def _add_transposed_product(out: Floats, a: Floats, b: Floats, rows: int) -> None:
    multiply_add(out, out, a, b, (out.shape[0], rows, out.shape[1]), (out.shape[1], out.shape[0]), True)
