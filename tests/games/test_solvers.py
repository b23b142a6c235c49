import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from probes import BiasedRps

from sparring.games.solvers import nash, prd, uniform
from sparring.games.tables import is_constant_sum, member_values, nash_gap, symmetrize

RPS = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]], float)
#: Small integers make ties, and so degenerate games.
MATRICES = arrays(
    float, array_shapes(min_dims=2, max_dims=2, max_side=25), elements=st.integers(-3, 3), fill=st.nothing()
)


def zero_sum(matrix):
    return np.stack([matrix, -matrix])


def test_nash_of_biased_rock_paper_scissors():
    for mixture in nash(zero_sum(BiasedRps.TABLE)):
        np.testing.assert_allclose(mixture, np.array([1, 10, 5]) / 16, atol=1e-9)


def test_a_repeated_member_shares_one_weight():
    members = [0, 0, 1, 2]
    for mixture in nash(zero_sum(RPS[np.ix_(members, members)])):
        np.testing.assert_allclose([mixture[:2].sum(), *mixture[2:]], 1 / 3, atol=1e-9)


@given(MATRICES, st.floats(-100, 100), st.sampled_from([1e-4, 1, 1e6]), st.booleans())
def test_nash_leaves_nothing_to_gain(matrix, total, scale, warm):
    table = scale * np.stack([matrix, total - matrix])
    mixtures = nash(table, [np.ones(1), np.ones(1)] if warm else None)
    assert all(mixture.min() >= 0 and np.isclose(mixture.sum(), 1) for mixture in mixtures)
    assert nash_gap(table, mixtures) <= 1e-6 * scale


def test_a_poor_guess_is_widened_to_the_whole_equilibrium():
    table = zero_sum(np.random.default_rng(0).normal(size=(120, 90)))
    assert nash_gap(table, nash(table, [np.ones(1), np.ones(1)])) < 1e-6


def test_prd_approaches_the_equilibrium_of_a_cycle():
    for mixture in prd(zero_sum(BiasedRps.TABLE)):
        np.testing.assert_allclose(mixture, np.array([1, 10, 5]) / 16, atol=0.02)


def test_prd_finds_the_dominant_members_of_three_teams():
    table = np.random.default_rng(0).random((3, 2, 3, 4))
    table[0, 1] += 2
    table[1, :, 2] += 2
    table[2, :, :, 0] += 2
    assert [int(np.flatnonzero(mixture > 0.99)[0]) for mixture in prd(table)] == [1, 2, 0]


@given(array_shapes(min_dims=1, max_dims=4, max_side=4), st.integers(0, 99))
def test_member_values_are_expectations(shape, seed):
    rng = np.random.default_rng(seed)
    table, mixtures = rng.normal(size=(len(shape), *shape)), [rng.dirichlet(np.ones(n)) for n in shape]
    for team, count in enumerate(shape):
        expected = np.zeros(count)
        for cell in np.ndindex(shape):
            others = np.prod([mixtures[other][member] for other, member in enumerate(cell) if other != team])
            expected[cell[team]] += others * table[team][cell]
        np.testing.assert_allclose(member_values(table, mixtures, team), expected, atol=1e-12)


@pytest.mark.parametrize("teams", [2, 3])
def test_a_symmetrized_table_looks_alike_from_every_side(teams):
    table = symmetrize(np.random.default_rng(0).normal(size=(teams, *[4] * teams)))
    mixtures = [np.array([0.1, 0.2, 0.3, 0.4])] * teams
    for team in range(teams):
        np.testing.assert_allclose(member_values(table, mixtures, team), member_values(table, mixtures, 0))
    np.testing.assert_allclose(symmetrize(zero_sum(RPS)), zero_sum(RPS))


def test_constant_sums_and_uniform():
    assert is_constant_sum(np.stack([RPS, 7 - RPS]))
    assert not is_constant_sum(np.stack([RPS, RPS]))
    assert [mixture.tolist() for mixture in uniform(np.zeros((2, 1, 4)))] == [[1], [0.25] * 4]
