import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from sparring.ops.adam import EPSILON, Adam
from sparring.ops.jit import kernel
from sparring.ops.kernels import mlp
from sparring.ops.kernels.elementary import exp, log, tanh_in_place
from sparring.ops.kernels.passes import scaled

SIZES = st.lists(st.integers(1, 150), min_size=2, max_size=4)


def network(sizes, activation, rows, seed):
    rng = np.random.default_rng(seed)
    net = mlp.MLPShape(sizes, [activation] * (len(sizes) - 2), np.inf)
    weights = mlp.initial_weights(sizes, 1.0, rng) + rng.normal(0, 0.05, mlp.count_weights(sizes)).astype(np.float32)
    scaling = rng.normal(size=(2, sizes[0])).astype(np.float32)
    return net, weights, scaling, rng.normal(size=(rows, sizes[0])).astype(np.float32)


@given(SIZES, st.sampled_from([mlp.TANH, mlp.RELU]), st.integers(1, 250), st.integers(0, 99))
def test_forward_matches_numpy(sizes, activation, rows, seed):
    net, weights, scaling, inputs = network(sizes, activation, rows, seed)
    expected = ((inputs - scaling[0]) * scaling[1]).astype(np.float64)
    for index, (matrix, bias) in enumerate(mlp.layers(weights, sizes)):
        if index:
            expected = np.tanh(expected) if activation == mlp.TANH else np.maximum(expected, 0)
        expected = expected @ matrix + bias
    np.testing.assert_allclose(mlp.evaluate(net, weights, scaling, inputs, np.arange(rows)), expected, atol=5e-5)


@given(st.integers(0, 9), st.integers(0, 70), st.sampled_from([np.uint8, np.float32]), st.sampled_from([10.0, np.inf]))
def test_scaled_inputs_are_numpys_to_the_bit(rows, features, dtype, bound):
    rng = np.random.default_rng(rows)
    observations = rng.uniform(0, 255, (rows, features)).astype(dtype)
    scaling = rng.normal(0, 0.1, (2, features)).astype(np.float32)
    expected = ((observations - scaling[0]) * scaling[1]).clip(-bound, bound)
    np.testing.assert_array_equal(scaled(bound, scaling, observations), expected, strict=True)


@given(SIZES, st.integers(1, 250), st.integers(0, 99))
def test_a_row_gets_the_same_bits_alone_and_in_a_batch(sizes, rows, seed):
    net, weights, scaling, inputs = network(sizes, mlp.TANH, rows, seed)
    together = mlp.evaluate(net, weights, scaling, inputs, np.arange(rows))
    alone = [mlp.evaluate(net, weights, scaling, inputs, np.array([row]))[0] for row in range(rows)]
    np.testing.assert_array_equal(together, alone)


def test_tanh_is_as_exact_as_float32():
    inputs = np.concatenate([np.linspace(-12, 12, 100_001), [-1e30, 1e30]]).astype(np.float32)[:, None]
    identity, scaling = np.array([1, 0, 1, 0], np.float32), np.array([[0], [1]], np.float32)
    net = mlp.MLPShape([1, 1, 1], [mlp.TANH], np.inf)
    outputs = mlp.evaluate(net, identity, scaling, inputs, np.arange(len(inputs)))
    np.testing.assert_allclose(outputs, np.tanh(inputs.astype(np.float64)), atol=4e-7, rtol=0)


@given(st.integers(1, 100), st.sampled_from([None, 0.5]), st.integers(0, 99))
def test_adam_matches_torch(size, max_norm, seed):
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=size).astype(np.float32)
    theirs = torch.nn.Parameter(torch.tensor(weights))
    ours, reference = Adam(weights), torch.optim.Adam([theirs], lr=0.01, eps=EPSILON)
    for gradient in rng.normal(size=(10, size)).astype(np.float32):
        theirs.grad = torch.tensor(gradient)
        norm = torch.nn.utils.clip_grad_norm_([theirs], max_norm or np.inf)
        reference.step()
        assert np.isclose(ours.step(gradient, 0.01, max_norm), norm, rtol=1e-5)
    np.testing.assert_allclose(weights, theirs.detach(), atol=1e-5)


def test_a_gradient_that_is_not_finite_moves_nothing():
    weights = np.ones(3, np.float32)
    assert np.isnan(Adam(weights).step(np.array([1, np.nan, 1], np.float32), 0.1, 0.5))
    assert weights.tolist() == [1, 1, 1]


@kernel
def _elementary(values):
    results = np.empty((3, len(values)), np.float32)
    for index, value in enumerate(values):
        results[0, index], results[1, index], results[2, index] = value, exp(value), log(abs(value))
    tanh_in_place(results[0], len(values))
    return results


def test_the_elementary_functions_are_right_to_a_few_roundings():
    values = np.concatenate([np.linspace(-60, 60, 200_000), np.geomspace(1e-20, 3, 10_000)]).astype(np.float32)
    exact = values.astype(np.float64)
    np.testing.assert_allclose(_elementary(values), [np.tanh(exact), np.exp(exact), np.log(abs(exact))], rtol=5e-7)
    assert np.isnan(_elementary(np.float32([np.nan]))[:2]).all()
