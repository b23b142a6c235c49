"""A GRU or an LSTM over a sequence, forward and backward, with the equations and the order of gates of torch's cells.

A few rows at a time go through all the steps, so that their gates stay in the processor's cache. The input has as many
features as the cell has units, and is added to the output.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sparring.ops.arrays import Floats
from sparring.ops.jit import inner_kernel
from sparring.ops.kernels.elementary import sigmoid_in_place, tanh_in_place
from sparring.ops.kernels.matrices import add_column_sums, add_outer, aligned, product, transpose
from sparring.ops.kernels.simd import copy_row

GRU_GATES = 3
_TILE = 48
_ONE: Any = np.float32(1)


class Activations(NamedTuple):
    """What the backward pass needs. The last axis of each is `[row, unit]`, flattened."""

    inputs: Floats  # [step, row * unit]
    hidden: Floats  # [step + 1, row * unit]: before each step, and then after the last
    #: [step + 1, row * unit]: an LSTM's cell state. For a GRU, the hidden state's term in the step's candidate.
    cell: Floats
    gates: Floats  # [step, gate, row * unit]


def forward(matrices: Floats, biases: Floats, inputs: Floats, memory: Floats) -> tuple[Floats, Floats, Activations]:
    """Return the outputs `[step, row, unit]`, the last memory and the activations.

    `matrices[2, gate, unit, input]` and `biases[2, gate, unit]` are for the input and then for the hidden state.
    `memory[row]` is the hidden state, followed by an LSTM's cell state.
    """
    (steps, rows, units), gates = inputs.shape, biases.shape[1]
    outputs, hidden, cell = aligned(steps, rows, units), *aligned(2, steps + 1, rows, units)
    hidden[0] = memory[:, :units]
    if gates > GRU_GATES:
        cell[0] = memory[:, units:]
    flat = (array.reshape(len(array), -1) for array in (inputs, hidden, cell))
    activations = Activations(*flat, aligned(steps, gates, rows * units))  # type: ignore[call-arg]
    folded, added = biases.copy(), slice(None) if gates > GRU_GATES else slice(2)
    folded[0, added] += biases[1, added]
    transposed = aligned(2, gates, units * units)
    _transpose_each(transposed.reshape(2 * gates, -1), matrices.reshape(2 * gates, -1), units)
    _forward(transposed, folded, *activations, outputs.reshape(steps, -1))
    return outputs, np.hstack([hidden[-1], cell[-1]][: memory.shape[1] // units]), activations


def backward(
    matrices: Floats, activations: Activations, output_grads: Floats, memory_grads: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the gradients of the arguments of `forward`."""
    (steps, rows, units), gates = output_grads.shape, matrices.shape[1]
    matrix_grads, bias_grads = aligned(2, gates, units * units), aligned(2, gates, units)
    input_grads, carried = aligned(steps, rows * units), aligned(memory_grads.shape[1] // units, rows, units)
    matrix_grads[:], bias_grads[:], input_grads[:] = 0, 0, output_grads.reshape(steps, -1)
    carried[:] = memory_grads.reshape(rows, -1, units).swapaxes(0, 1)
    matrices, work = matrices.reshape(matrix_grads.shape), aligned(4, _TILE * units)
    _backward(matrices, *activations, input_grads, carried.reshape(len(carried), -1), matrix_grads, bias_grads, work)
    added = slice(None) if gates > GRU_GATES else slice(2)
    bias_grads[1, added] = bias_grads[0, added]
    return matrix_grads, bias_grads, input_grads.reshape(output_grads.shape), np.hstack(list(carried))


@inner_kernel
def _transpose_each(targets: Floats, sources: Floats, units: int) -> None:
    for index in range(len(targets)):
        transpose(targets[index], sources[index], units, units)


@inner_kernel
def _forward(
    matrices: Floats, biases: Floats, inputs: Floats, hidden: Floats, cell: Floats, gates: Floats, outputs: Floats
) -> None:
    """The hidden state's biases have been added to the input's, except for that of a GRU's candidate."""
    _, num_gates, units = biases.shape
    for first in range(0, inputs.shape[1], _TILE * units):
        tile = slice(first, first + _TILE * units)
        for step in range(len(inputs)):
            x, before, after, state = (
                inputs[step][tile],
                hidden[step][tile],
                hidden[step + 1][tile],
                cell[step + 1][tile],
            )
            shape, now = (len(x) // units, units, units), gates[step]
            for gate in range(num_gates):
                values = now[gate][tile]
                product(values, biases[0, gate], x, matrices[0, gate], shape, (0, units))
                if num_gates == GRU_GATES and gate == 2:
                    product(state, biases[1, gate], before, matrices[1, gate], shape, (0, units))
                    _add_product(values, now[0][tile], state)
                else:
                    product(values, values, before, matrices[1, gate], shape, (units, units))
                if gate == 2:
                    tanh_in_place(values)
                else:
                    sigmoid_in_place(values)
            result, second, candidate = outputs[step][tile], now[1][tile], now[2][tile]
            if num_gates == GRU_GATES:
                for index in range(len(x)):
                    after[index] = candidate[index] + second[index] * (before[index] - candidate[index])
            else:
                _lstm_update(now[0][tile], second, candidate, now[3][tile], cell[step][tile], state, after)
            for index in range(len(x)):
                result[index] = x[index] + after[index]


@inner_kernel
def _add_product(total: Floats, one: Floats, other: Floats) -> None:
    for index in range(len(total)):
        total[index] += one[index] * other[index]


@inner_kernel
def _lstm_update(
    input_gate: Floats, forget: Floats, candidate: Floats, output_gate: Floats, old: Floats, new: Floats, hidden: Floats
) -> None:
    for index in range(len(new)):
        new[index] = hidden[index] = forget[index] * old[index] + input_gate[index] * candidate[index]
    tanh_in_place(hidden)
    for index in range(len(new)):
        hidden[index] *= output_gate[index]


@inner_kernel
def _backward(
    matrices: Floats,
    inputs: Floats,
    hidden: Floats,
    cell: Floats,
    gates: Floats,
    grads: Floats,
    carried: Floats,
    matrix_grads: Floats,
    bias_grads: Floats,
    work: Floats,
) -> None:
    """`grads` are the outputs' and become the inputs'. `carried` are the last memory's and become the first's."""
    _, num_gates, units = bias_grads.shape
    for first in range(0, inputs.shape[1], _TILE * units):
        tile = slice(first, first + _TILE * units)
        hidden_grads = carried[0][tile]
        for step in range(len(inputs) - 1, -1, -1):
            x, before, x_grads, now = inputs[step][tile], hidden[step][tile], grads[step][tile], gates[step]
            if num_gates == GRU_GATES:
                _gru_grads(now, first, before, cell[step + 1][tile], x_grads, hidden_grads, work)
            else:
                _lstm_grads(
                    now, first, cell[step][tile], cell[step + 1][tile], x_grads, hidden_grads, carried[1][tile], work
                )
            rows = len(x) // units
            for gate in range(num_gates):
                for side in range(2):
                    # The reset gate lies between a GRU's hidden state and its candidate, so their gradients differ.
                    is_reset = num_gates == GRU_GATES and gate == 2 and side == 1
                    gate_grads, total = work[gate + is_reset], hidden_grads if side else x_grads
                    product(total, total, gate_grads, matrices[side, gate], (rows, units, units), (units, units))
                    add_outer(matrix_grads[side, gate], gate_grads, before if side else x, (units, rows, units), units)
                    if is_reset or not side:
                        add_column_sums(bias_grads[side, gate], gate_grads, rows, units)


@inner_kernel
def _gru_grads(
    gates: Floats, first: int, before: Floats, added: Floats, output_grads: Floats, hidden_grads: Floats, work: Floats
) -> None:
    """Write the gradients of the gates' sums and of `added`. Leave the hidden state's direct part in `hidden_grads`."""
    reset, update, candidate = gates[0][first:], gates[1][first:], gates[2][first:]
    reset_grads, update_grads, candidate_grads, added_grads = work[0], work[1], work[2], work[3]
    for index in range(len(before)):
        grad, kept, new = hidden_grads[index] + output_grads[index], update[index], candidate[index]
        update_grads[index] = grad * (before[index] - new) * kept * (_ONE - kept)
        candidate_grads[index] = grad * (_ONE - kept) * (_ONE - new * new)
        hidden_grads[index] = grad * kept
    for index in range(len(before)):
        added_grads[index] = grad = candidate_grads[index] * reset[index]
        reset_grads[index] = grad * added[index] * (_ONE - reset[index])


@inner_kernel
def _lstm_grads(
    gates: Floats,
    first: int,
    old: Floats,
    new: Floats,
    output_grads: Floats,
    hidden_grads: Floats,
    cell_grads: Floats,
    work: Floats,
) -> None:
    """Write the gradients of the gates' sums, and take `cell_grads` one step back."""
    input_gate, forget, candidate, output_gate = gates[0][first:], gates[1][first:], gates[2][first:], gates[3][first:]
    input_grads, forget_grads, candidate_grads, squashed = work[0], work[1], work[2], work[3][: len(new)]
    copy_row(squashed, new)
    tanh_in_place(squashed)
    for index in range(len(new)):
        grad, value = (hidden_grads[index] + output_grads[index]) * output_gate[index], squashed[index]
        cell_grads[index] += grad * (_ONE - value * value)
        # The output gate's gradient takes the place of the value.
        squashed[index], hidden_grads[index] = grad * value * (_ONE - output_gate[index]), 0
    for index in range(len(new)):
        grad, value = cell_grads[index] * input_gate[index], candidate[index]
        input_grads[index] = grad * value * (_ONE - input_gate[index])
        candidate_grads[index] = grad * (_ONE - value * value)
    for index in range(len(new)):
        cell_grads[index] *= forget[index]
        forget_grads[index] = cell_grads[index] * old[index] * (_ONE - forget[index])
