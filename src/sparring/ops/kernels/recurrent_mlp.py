"""Dense layers, a GRU or an LSTM, and an output layer, which act and learn without torch.

The flat weights are those of the torch module: the dense layers, the cell's matrices and biases, and the output layer.
"""

from __future__ import annotations

import numpy as np

from sparring.ops.arrays import Array, Floats, Ints
from sparring.ops.jit import inner_kernel
from sparring.ops.kernels import mlp, recurrent
from sparring.ops.kernels.fused_ppo import Minibatch
from sparring.ops.kernels.mlp import MLPShape
from sparring.ops.kernels.surrogate import Surrogate

#: Windows are learned from in groups of about this many steps in all, which bounds the memory of their activations.
_MAX_STEPS = 4096


class RecurrentMLP:
    def __init__(self, encoder: MLPShape, gates: int, outputs: int) -> None:
        self._encoder, self._gates, self._units = encoder, gates, encoder.outputs
        self._head = MLPShape([self._units, outputs], [], np.inf, transposed=True)
        self._unscaled = np.array([[0], [1]], np.float32).repeat(self._units, axis=1)

    def step(self, weights: Floats, scaling: Floats, observations: Array, memory: Floats) -> tuple[Floats, Floats]:
        """Return the outputs `[row, output]` and the next memory."""
        (encoder, matrices, biases, head), rows = self._split(weights), np.arange(len(observations))
        features = mlp.evaluate(self._encoder, encoder, scaling, observations, rows)
        features, memory, _ = recurrent.forward(matrices, biases, features[None], memory, keep=False)
        return mlp.evaluate(self._head, head, self._unscaled, features[0], rows), memory

    def gradient(
        self, weights: Floats, scaling: Floats, loss: Surrogate, memory: Floats, window_starts: Ints, batch: Minibatch
    ) -> Floats:
        """The gradient of `loss`. The network is unrolled to each sample's row from the row `window_starts[sample]`.

        It begins with the `memory` that was recorded there. A window's rows are consecutive.
        """
        gradient, begins = np.zeros(len(weights), np.float32), window_starts[batch.samples[batch.starts[:-1]]]
        # [window + 1]: where each window's rows begin in the minibatch.
        edges = np.concatenate([[0], np.flatnonzero(begins[1:] != begins[:-1]) + 1, [len(begins)]])
        steps, ordered, position = int((batch.rows - begins).max()) + 1, np.empty_like(batch.samples), 0
        size = max(1, _MAX_STEPS // steps)
        for first in range(0, len(edges) - 1, size):
            group = edges[first : first + size + 1]
            # A short window is padded with whatever rows follow it, which cannot affect the earlier outputs.
            rows = np.minimum(np.arange(steps)[:, None] + begins[group[:-1]], len(memory) - 1)
            starts = np.full(rows.size + 1, position)
            position = _order_by_step(rows, group[:-1].copy(), group[1:], *batch, starts, ordered)
            self._add_gradient(weights, scaling, loss, rows, memory[rows[0]], (starts, ordered), gradient)
        return gradient

    def _add_gradient(
        self,
        weights: Floats,
        scaling: Floats,
        loss: Surrogate,
        rows: Ints,
        memory: Floats,
        seen: tuple[Ints, Ints],
        gradient: Floats,
    ) -> None:
        (encoder, matrices, biases, head), every = self._split(weights), np.arange(rows.size)
        inputs, encoded = mlp.forward(self._encoder, encoder, scaling, loss.data.observations, rows.ravel(), keep=True)
        inputs = inputs.reshape(*rows.shape, -1)
        features, _, records = recurrent.forward(matrices, biases, inputs, memory)
        outputs, read = mlp.forward(self._head, head, self._unscaled, features.reshape(rows.size, -1), every, keep=True)

        encoder_grads, matrix_grads, bias_grads, head_grads = self._split(gradient)
        grads = loss.output_grads(outputs, rows.ravel(), *seen, head_grads[self._head.count :])
        grads = mlp.backward(self._head, head, read, grads, head_grads, self._units)
        cell_grads = recurrent.backward(matrices, inputs, records, grads.reshape(inputs.shape), np.zeros_like(memory))
        matrix_grads += cell_grads[0]
        bias_grads += cell_grads[1]
        mlp.backward(self._encoder, encoder, encoded, grads, encoder_grads)

    def _split(self, flat: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Views of the encoder's numbers, the cell's matrices and biases, and the rest."""
        shape, cell = (2, self._gates, self._units), self._encoder.count
        biases = cell + 2 * self._gates * self._units**2
        head = biases + 2 * self._gates * self._units
        return flat[:cell], flat[cell:biases].reshape(*shape, -1), flat[biases:head].reshape(shape), flat[head:]


@inner_kernel
def _order_by_step(
    rows: Ints, upcoming: Ints, ends: Ints, seen: Ints, seen_starts: Ints, samples: Ints, starts: Ints, ordered: Ints
) -> int:
    """List the samples of each of `rows[step, window]` in `ordered`, from `starts[0]` on, and return where they end.

    A window's rows that have samples are `seen[upcoming[window]:ends[window]]`.
    """
    position = starts[0]
    for step in range(rows.shape[0]):
        for window in range(rows.shape[1]):
            index = upcoming[window]
            if index < ends[window] and seen[index] == rows[step, window]:
                upcoming[window] += 1
                for sample in range(seen_starts[index], seen_starts[index + 1]):
                    ordered[position] = samples[sample]
                    position += 1
            starts[step * rows.shape[1] + window + 1] = position
    return position
