"""Every way of running a GRU or an LSTM, held to torch's own cell."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sparring.policies.nets.cores import CORES

NAMES = ["gru", "lstm"]


def case(name, steps, rows, width):
    torch.manual_seed(steps + rows + width)
    core = CORES[name](width, None).eval()
    return core, torch.randn(steps, rows, width).mul(2).requires_grad_(), torch.randn(rows, core.size).requires_grad_()


def with_torchs_cell(core, features, memory):
    outputs, width = [], features.shape[2]
    for inputs in features:
        is_lstm = core.size > width
        memory = torch.cat(core.cell(inputs, memory.chunk(2, 1)), 1) if is_lstm else core.cell(inputs, memory)
        outputs.append(inputs + memory[:, :width])
    return torch.stack(outputs), memory


def gradients(results, core, *arguments, **options):
    loss = sum(result.float().sin().sum() for result in results) / len(results[1]) ** 0.5
    return torch.autograd.grad(loss, [*arguments, *core.parameters()], **options)


@given(st.sampled_from(NAMES), st.integers(1, 6), st.integers(40, 110), st.integers(1, 70))
def test_the_compiled_cells_have_torchs_outputs_and_gradients(name, steps, rows, width):
    core, *arguments = case(name, steps, rows, width)
    results, expected = core(*arguments), with_torchs_cell(core, *arguments)
    assert type(results[0].grad_fn).__name__ == "_NodeBackward"
    torch.testing.assert_close(results, expected)
    actual = gradients(results, core, *arguments, retain_graph=True)
    torch.testing.assert_close(actual, gradients(expected, core, *arguments), atol=2e-5, rtol=1e-4)
    # TRPO takes many backward passes through one graph.
    torch.testing.assert_close(gradients(results, core, *arguments), actual, atol=0, rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_a_row_of_a_compiled_cell_gets_the_same_bits_in_any_batch(name):
    core, features, memory = case(name, 5, 101, 9)
    together = core(features, memory)[0]
    for row in range(101):
        assert torch.equal(core(features[:, row : row + 1], memory[row : row + 1])[0][:, 0], together[:, row])


@pytest.mark.parametrize("way", ["step_by_step", "whole_sequence"])
@pytest.mark.parametrize("name", NAMES)
def test_the_ways_for_other_devices_agree(name, way):
    core, *arguments = case(name, 4, 3, 5)
    results, expected = getattr(core, way)(*arguments, *core.parameters()), with_torchs_cell(core, *arguments)
    torch.testing.assert_close(results, expected)
    torch.testing.assert_close(gradients(results, core, *arguments), gradients(expected, core, *arguments))


@pytest.mark.parametrize("name", NAMES)
def test_second_derivatives_pass_through_a_compiled_cell(name):
    core, features, memory = case(name, 3, 20, 4)

    def second(results):
        return gradients(gradients(results, core, features, create_graph=True), core, features)

    results, expected = core(features, memory.detach()), with_torchs_cell(core, features, memory)
    assert type(results[0].grad_fn).__name__ == "_NodeBackward"
    torch.testing.assert_close(second(results), second(expected), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_the_whole_sequence_stays_in_float32_under_autocast(name):
    core, features, memory = case(name, 3, 20, 8)
    with torch.autocast("cpu", torch.bfloat16):
        results = core.whole_sequence(features.bfloat16(), memory, *core.parameters())
    torch.testing.assert_close(results, with_torchs_cell(core, features.bfloat16().float(), memory))


@pytest.mark.parametrize("name", NAMES)
def test_a_cell_runs_under_autocast(name):
    core, features, memory = case(name, 3, 20, 8)
    with torch.autocast("cpu", torch.bfloat16):
        results = core(features.bfloat16(), memory)
    expected = with_torchs_cell(core, features, memory)
    torch.testing.assert_close(results, expected, atol=0.1, rtol=0.05, check_dtype=False)
    torch.testing.assert_close(gradients(results, core), gradients(expected, core), atol=0.1, rtol=0.05)
