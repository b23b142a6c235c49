"""The compiled convolutions, held to torch's own in float64."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

import sparring
from sparring.ops import threads
from sparring.policies.models import MODELS, actor_model
from sparring.policies.nets.conv_layer import ConvReLU
from sparring.policies.nets.convolutions import ResidualTower
from sparring.policies.nets.wide_linear import WideLinear
from sparring.policies.torch_view import ObsBatch, TorchView

#: A filter's side, stride and padding.
KINDS = [(8, 4, 0), (4, 2, 0), (3, 1, 0), (3, 1, 1)]


def assert_near(ours, exact):
    for one, other in zip(ours, exact, strict=True):
        torch.testing.assert_close(one.double(), other, rtol=0, atol=1e-5 * (1e-3 + other.abs().max().item()))


def exact_sums(layer, images):
    floats = images.double() / 255 if images.dtype == torch.uint8 else images.double()
    return functional.conv2d(floats, layer.weight.double(), layer.bias.double(), layer.stride, layer.padding)


def assert_like_torch(layer, images, has_residual=False):
    sums = exact_sums(layer, images)
    residual = torch.randn(sums.shape, requires_grad=True) if has_residual else None
    sums, result = sums + residual if has_residual else sums, layer(images, residual)
    assert type(result.grad_fn).__name__ == "_NodeBackward"
    # Where a sum is within rounding of 0, either side of the ReLU is right.
    grads = torch.randn(sums.shape) * (sums.abs() > 1e-4)
    leaves = [x for x in (layer.weight, layer.bias, images, residual) if x is not None and x.requires_grad]
    exact = torch.autograd.grad(sums.relu(), leaves, grads.double())
    assert_near([result, *torch.autograd.grad(result, leaves, grads)], [sums.relu(), *(x.double() for x in exact)])


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    kind=st.sampled_from(KINDS),
    channels=st.tuples(*[st.sampled_from([1, 3, 5, 8, 16, 19, 35])] * 2),
    margins=st.tuples(st.integers(0, 13), st.integers(0, 13)),
    count=st.sampled_from([1, 2, 7, 67]),
    layout=st.sampled_from([torch.contiguous_format, torch.channels_last]),
    is_bytes=st.booleans(),
    has_residual=st.booleans(),
)
def test_outputs_and_gradients_are_torchs(kind, channels, margins, count, layout, is_bytes, has_residual):
    torch.manual_seed(0)
    shape = count, channels[0], *(kind[0] - 2 * kind[2] + margin for margin in margins)
    images = torch.randint(256, shape, dtype=torch.uint8) if is_bytes else torch.randn(shape, requires_grad=True)
    assert_like_torch(ConvReLU(*channels, *kind), images.contiguous(memory_format=layout), has_residual)


@pytest.mark.parametrize("shape", [(4, 84, 84), (5, 39, 44), (1, 36, 36)])
def test_a_stack_of_screens_is_read_as_bytes(shape):
    torch.manual_seed(0)
    assert_like_torch(ConvReLU(shape[0], 32, 8, 4), torch.randint(256, (3, *shape), dtype=torch.uint8))


def test_results_depend_on_neither_the_batch_nor_the_cores():
    torch.manual_seed(0)
    tower, boards, results = ResidualTower((3, 6, 7), 1, 8), torch.randn(131, 126), []
    for cores in (1, 2):
        with threads.using(cores):
            features = tower(boards)
            results.append([features, *torch.autograd.grad(features.square().sum(), list(tower.parameters()))])
    assert all(map(torch.equal, *results))
    assert torch.equal(tower(boards[77:78]), features[77:78])


def test_weights_that_change_behind_torchs_back_are_noticed():
    torch.manual_seed(0)
    layer, images = ConvReLU(2, 4, 3), torch.randn(2, 2, 5, 5)
    layer(images)
    layer.weight.detach().numpy()[-1, -1, -1, -1] += 1
    assert_like_torch(layer, images)


def test_second_derivatives_are_torchs():
    torch.manual_seed(0)
    tower, boards, results = ResidualTower((2, 4, 5), 1, 3), torch.randn(3, 40), []
    for module, rows in ((tower, boards), (copy.deepcopy(tower).double(), boards.double())):
        weights = list(module.parameters())
        grads = torch.autograd.grad(module(rows).square().sum(), weights, create_graph=True)
        results.append(torch.autograd.grad(sum(grad.square().sum() for grad in grads), weights))
    assert_near(*results)


def test_torch_runs_the_layer_where_the_kernels_cannot():
    torch.manual_seed(0)
    layer, images = ConvReLU(2, 4, 4, 2), torch.randint(256, (3, 2, 8, 8), dtype=torch.uint8)
    exact = exact_sums(layer, images).relu()
    with torch.autocast("cpu", torch.bfloat16):
        rounded = layer(images)
    assert rounded.dtype == torch.bfloat16
    torch.testing.assert_close(rounded.double(), exact, rtol=0, atol=0.02)
    assert_near([torch.vmap(layer)(images[None] / 255)[0]], [exact])
    assert layer(images[:0]).shape == (0, *exact.shape[1:])
    assert layer.to("meta")(images.to("meta")).shape == exact.shape


def test_a_number_that_is_not_finite_reaches_the_outputs():
    images = torch.zeros(1, 1, 3, 3)
    images[0, 0, 1, 1] = torch.nan
    assert ConvReLU(1, 2, 3)(images).isnan().all()


@pytest.mark.parametrize("rows", [1, 4, 13, 16, 32, 33])
def test_a_wide_dense_layer_is_torchs(rows):
    torch.manual_seed(0)
    layer, inputs = WideLinear(301, 67), torch.randn(rows, 301)
    with torch.no_grad():
        assert_near([layer(inputs)], [functional.linear(inputs.double(), layer.weight.double(), layer.bias.double())])


def picture(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


@pytest.mark.parametrize(
    ("name", "space", "options", "reads_bytes"),
    [
        ("cnn", picture(4, 40, 44), {}, True),
        ("cnn", picture(37, 41, 3), {"agent_id": True}, True),
        ("cnn", spaces.Dict(front=picture(2, 36, 36), map=picture(9, 9)), {}, True),
        ("cnn", spaces.Dict(front=picture(2, 9, 9), memory=picture(5)), {}, False),
        ("cnn", picture(2, 9, 9), {"channels": []}, False),
        ("cnn", picture(2, 9, 9), {"normalize": True}, False),
        ("resnet", picture(126), {"grid": [3, 6, 7], "blocks": 2}, True),
        ("resnet", spaces.Box(0, 1, (5, 5, 2)), {"blocks": 1, "channels": 5}, False),
    ],
)
@pytest.mark.full_after(3)
def test_a_whole_network_is_torchs_on_scaled_floats(name, space, options, reads_bytes):
    both, rng = sparring.Spaces(space, spaces.Discrete(3)), np.random.default_rng(0)
    model, codec = actor_model(MODELS.choose({"name": name, **options}, "model"), both, 2), both.observations
    view = TorchView(model, model.initial_weights(1.0, rng))
    assert view.module.encoder.reads_bytes == reads_bytes
    observations = rng.integers(2 if options.get("normalize") else 256, size=(17, codec.size)).astype(codec.dtype)
    rows = ObsBatch(observations, np.ones((17, 3), bool), rng.integers(2, size=17), np.zeros((17, 0), np.float32))
    exact_module = copy.deepcopy(view.module).double()
    inputs = torch.from_numpy(observations * codec.scaling[1].astype(np.float64))
    exact, _ = exact_module(inputs, torch.from_numpy(rows.seat), torch.zeros(17, 0))
    exact_grads = torch.autograd.grad(exact.square().sum(), list(exact_module.parameters()))
    outputs, _ = view.step(rows, codec.scaling)
    outputs.square().sum().backward()
    assert_near([outputs, torch.from_numpy(view.grads)], [exact, torch.cat([x.flatten() for x in exact_grads])])


def test_the_activations_of_a_deep_tower_do_not_grow():
    torch.manual_seed(0)
    boards = torch.randn(8, 126)
    shallow, deep = (ResidualTower((3, 6, 7), blocks, 16)(boards).square().mean() for blocks in (1, 40))
    assert 0.2 < deep / shallow < 2
