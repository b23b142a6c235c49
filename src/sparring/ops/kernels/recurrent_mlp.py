"""Dense layers, a GRU or an LSTM, and an output layer, which act and learn without torch.

The flat weights are those of the torch module: the dense layers, the cell's matrices and biases, and the output layer.
"""

from __future__ import annotations

import numpy as np

from sparring.ops.arrays import Array, Floats, Ints
from sparring.ops.kernels import mlp, recurrent
from sparring.ops.kernels.fused_ppo import group_by_row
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
        self,
        weights: Floats,
        scaling: Floats,
        loss: Surrogate,
        memory: Floats,
        obs_index: Ints,
        starts: Ints,
        samples: Ints,
    ) -> Floats:
        """The gradient of `loss` on some `samples`, which are indices into `obs_index` and `starts`.

        The network is unrolled to each sample's row from its `starts` row, beginning with the `memory` recorded there.
        """
        gradient, begins, window_of = np.zeros(len(weights), np.float32), starts[samples], np.zeros(len(memory), int)
        window_of[begins] = 1
        firsts, ages = np.flatnonzero(window_of != 0), obs_index[samples] - begins
        steps = int(ages.max()) + 1
        size = min(len(firsts), max(1, _MAX_STEPS // steps))
        # Each group's rows are `[step, window]`. A window's step lies `stride` places after the one before.
        group_start = np.arange(len(firsts)) // size * size
        origin, stride = np.arange(len(firsts)) + group_start * (steps - 1), np.minimum(size, len(firsts) - group_start)
        window_of[firsts] = np.arange(len(firsts))
        window, places = window_of[begins], np.empty(len(obs_index), np.int64)
        places[samples] = origin[window] + ages * stride[window]
        edges = np.append(0, np.bincount(places[samples], minlength=steps * len(firsts)).cumsum())
        samples = group_by_row(places, steps * len(firsts), samples).samples
        for first in range(0, len(firsts), size):
            # A short window is padded with whatever rows follow it, which cannot affect the earlier outputs.
            rows = np.minimum(np.arange(steps)[:, None] + firsts[first : first + size], len(memory) - 1)
            seen = edges[first * steps : first * steps + rows.size + 1], samples
            self._add_gradient(weights, scaling, loss, rows, memory[rows[0]], seen, gradient)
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
