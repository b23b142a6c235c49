"""A GRU or an LSTM over a sequence, forward and backward, with the equations and the order of gates of torch's cells.

The input has as many features as the cell has units, and is added to the output. `matrices[2, gate, unit, input]` and
`biases[2, gate, unit]` are for the input and then for the hidden state. A memory is the hidden state, followed by an
LSTM's cell state. A few rows at a time go through all the steps, so that their gates stay in the processor's cache.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparring.ops.arrays import Floats
from sparring.ops.jit import inner_kernel
from sparring.ops.kernels.elementary import sigmoid_in_place, tanh_in_place
from sparring.ops.kernels.matrices import LINE, add_outer, aligned, product, transpose
from sparring.ops.kernels.simd import Pointer, copy, pointer
from sparring.ops.kernels.simd_layers import IDENTITY, differentiate

_GRU = 3
GATES = {"gru": _GRU, "lstm": 4}
#: A wider cell's matrices do not stay in the processor's cache, and torch's products are then the faster.
MAX_UNITS = 256
_TILE = 48
#: The third gate of either cell is the candidate, which has a tanh where the others have a sigmoid.
_CANDIDATE = 2
_ONE: Any = np.float32(1)


def forward(
    matrices: Floats, biases: Floats, inputs: Floats, memory: Floats, keep: bool = True
) -> tuple[Floats, Floats, Floats]:
    """Return the outputs for `inputs[step, row, unit]`, the last memory, and if `keep` what `backward` needs.

    That is a record for each tile and step: the hidden state and the cell state before the step, and then its gates.
    In place of a cell state, a GRU's next record has the hidden state's term in the candidate.
    """
    (steps, rows, units), gates = inputs.shape, biases.shape[1]
    tile_size = (steps + 1) * (2 + gates) * _TILE * units
    records = np.empty(LINE + tile_size * (-(-rows // _TILE) if keep else 1), np.float32)
    outputs, memory, folded = np.empty_like(inputs), np.array(memory, order="C"), biases.copy()
    # The reset gate multiplies the last bias of a GRU. Every other pair of biases acts as one.
    added = slice(_CANDIDATE if gates == _GRU else None)
    folded[0, added] += biases[1, added]
    scratch = np.empty(LINE + matrices.size, np.float32)
    _forward(matrices, folded, inputs, memory, tile_size * keep, scratch, records, outputs)
    return outputs, memory, records


def backward(
    matrices: Floats, inputs: Floats, records: Floats, grads: Floats, memory_grads: Floats
) -> tuple[Floats, Floats]:
    """Return the gradients of the matrices and of the biases.

    `grads` are the outputs' and become the inputs'. `memory_grads` are the last memory's and become the first's.
    """
    matrix_grads, bias_grads = np.zeros_like(matrices), np.zeros(matrices.shape[:3], np.float32)
    work = np.empty(LINE + 6 * _TILE * inputs.shape[2], np.float32)
    _backward(matrices, inputs, records, grads, memory_grads, work, matrix_grads, bias_grads)
    added = slice(_CANDIDATE if matrices.shape[1] == _GRU else None)
    bias_grads[1, added] = bias_grads[0, added]
    return matrix_grads, bias_grads


@inner_kernel
def _forward(
    matrices: Floats,
    biases: Floats,
    inputs: Floats,
    memory: Floats,
    tile_stride: int,
    scratch: Floats,
    records: Floats,
    outputs: Floats,
) -> None:
    (steps, rows, units), gates, flipped = inputs.shape, biases.shape[1], aligned(scratch)
    block, square = _TILE * units, units * units
    for matrix in range(2 * gates):
        transpose(pointer(flipped, matrix * square), pointer(matrices, matrix * square), units, units)
    for first in range(0, rows, _TILE):
        count = _TILE if first + _TILE < rows else rows - first
        before, size = pointer(aligned(records), first // _TILE * tile_stride), count * units
        _move_memory(memory, first, count, before, units, False)
        for step in range(steps):
            x, after = pointer(inputs, (step * rows + first) * units), pointer(before, (2 + gates) * block)
            reset, term, shape = pointer(before, 2 * block), pointer(after, block), (count, units, units)
            for gate in range(gates):
                values, recurrent = pointer(before, (2 + gate) * block), pointer(flipped, (gates + gate) * square)
                product(values, pointer(biases, gate * units), x, pointer(flipped, gate * square), shape, 0)
                if gates == _GRU and gate == _CANDIDATE:
                    product(term, pointer(biases, (gates + gate) * units), before, recurrent, shape, 0)
                    for index in range(size):
                        values[index] += reset[index] * term[index]
                else:
                    product(values, values, before, recurrent, shape, units)
                if gate == _CANDIDATE:
                    tanh_in_place(values, size)
                else:
                    sigmoid_in_place(values, size)
            result = pointer(outputs, (step * rows + first) * units)
            if gates == _GRU:
                _gru_update(before, after, block, size, x, result)
            else:
                _lstm_update(before, after, block, size, x, result)
            before = after
        _move_memory(memory, first, count, before, units, True)


@inner_kernel
def _move_memory(memory: Floats, first: int, count: int, states: Pointer, units: int, outwards: bool) -> None:
    """Copy some rows of a memory to a tile's `[state, row, unit]`, or from there if `outwards`."""
    for state in range(memory.shape[1] // units):
        for row in range(count):
            outer = pointer(memory, (first + row) * memory.shape[1] + state * units)
            inner = pointer(states, (state * _TILE + row) * units)
            copy(outer if outwards else inner, inner if outwards else outer, units)


@inner_kernel
def _gru_update(before: Pointer, after: Pointer, block: int, size: int, x: Pointer, result: Pointer) -> None:
    update, candidate = pointer(before, 3 * block), pointer(before, 4 * block)
    for index in range(size):
        after[index] = hidden = candidate[index] + update[index] * (before[index] - candidate[index])
        result[index] = x[index] + hidden


@inner_kernel
def _lstm_update(before: Pointer, after: Pointer, block: int, size: int, x: Pointer, result: Pointer) -> None:
    old, input_gate, forget = pointer(before, block), pointer(before, 2 * block), pointer(before, 3 * block)
    candidate, output_gate, new = pointer(before, 4 * block), pointer(before, 5 * block), pointer(after, block)
    for index in range(size):
        new[index] = after[index] = forget[index] * old[index] + input_gate[index] * candidate[index]
    tanh_in_place(after, size)
    for index in range(size):
        after[index] = hidden = after[index] * output_gate[index]
        result[index] = x[index] + hidden


@inner_kernel
def _backward(
    matrices: Floats,
    inputs: Floats,
    records: Floats,
    grads: Floats,
    memory_grads: Floats,
    work: Floats,
    matrix_grads: Floats,
    bias_grads: Floats,
) -> None:
    """`work` is laid out as a record is, and holds the gradients of the states and of the gates' sums."""
    (steps, rows, units), gates, state_grads = inputs.shape, bias_grads.shape[1], aligned(work)
    block = _TILE * units
    for first in range(0, rows, _TILE):
        count = _TILE if first + _TILE < rows else rows - first
        _move_memory(memory_grads, first, count, state_grads, units, False)
        for step in range(steps - 1, -1, -1):
            before = pointer(aligned(records), (first // _TILE * (steps + 1) + step) * (2 + gates) * block)
            x, x_grads = pointer(inputs, (step * rows + first) * units), pointer(grads, (step * rows + first) * units)
            if gates == _GRU:
                _gru_grads(before, x_grads, state_grads, block, count * units)
            else:
                _lstm_grads(before, x_grads, state_grads, block, count * units)
            for gate in range(gates):
                for side in range(2):
                    is_term = gates == _GRU and gate == _CANDIDATE and side == 1
                    gate_grads, number = pointer(state_grads, (2 + gate + is_term) * block), side * gates + gate
                    total, offset = state_grads if side else x_grads, number * units * units
                    product(total, total, gate_grads, pointer(matrices, offset), (count, units, units), units)
                    add_outer(pointer(matrix_grads, offset), gate_grads, before if side else x, (units, count, units))
                    if is_term or not side:
                        differentiate(gate_grads, x, pointer(bias_grads, number * units), count, units, IDENTITY)
        _move_memory(memory_grads, first, count, state_grads, units, True)


@inner_kernel
def _gru_grads(before: Pointer, output_grads: Pointer, grads: Pointer, block: int, size: int) -> None:
    """After the gates' gradients comes that of the hidden state's term. That state keeps only its direct part."""
    reset, update, candidate = pointer(before, 2 * block), pointer(before, 3 * block), pointer(before, 4 * block)
    reset_grads, update_grads = pointer(grads, 2 * block), pointer(grads, 3 * block)
    candidate_grads, term_grads, term = pointer(grads, 4 * block), pointer(grads, 5 * block), pointer(before, 6 * block)
    for index in range(size):
        grad, kept, new = grads[index] + output_grads[index], update[index], candidate[index]
        update_grads[index] = grad * (before[index] - new) * kept * (_ONE - kept)
        candidate_grads[index] = grad * (_ONE - kept) * (_ONE - new * new)
        grads[index] = grad * kept
    for index in range(size):
        term_grads[index] = grad = candidate_grads[index] * reset[index]
        reset_grads[index] = grad * term[index] * (_ONE - reset[index])


@inner_kernel
def _lstm_grads(before: Pointer, output_grads: Pointer, grads: Pointer, block: int, size: int) -> None:
    old, input_gate, forget = pointer(before, block), pointer(before, 2 * block), pointer(before, 3 * block)
    candidate, output_gate, new = pointer(before, 4 * block), pointer(before, 5 * block), pointer(before, 7 * block)
    cell_grads, input_grads, forget_grads = pointer(grads, block), pointer(grads, 2 * block), pointer(grads, 3 * block)
    candidate_grads, squashed = pointer(grads, 4 * block), pointer(grads, 5 * block)
    copy(squashed, new, size)
    tanh_in_place(squashed, size)
    for index in range(size):
        grad, value = (grads[index] + output_grads[index]) * output_gate[index], squashed[index]
        cell_grads[index] += grad * (_ONE - value * value)
        # The output gate's gradient takes the place of the value.
        squashed[index], grads[index] = grad * value * (_ONE - output_gate[index]), 0
    for index in range(size):
        grad, value = cell_grads[index] * input_gate[index], candidate[index]
        input_grads[index] = grad * value * (_ONE - input_gate[index])
        candidate_grads[index] = grad * (_ONE - value * value)
    for index in range(size):
        cell_grads[index] = grad = cell_grads[index] * forget[index]
        forget_grads[index] = grad * old[index] * (_ONE - forget[index])
