import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from sparring.games.logit import logit_equilibrium
from sparring.games.tables import uniform


@given(st.integers(1, 60), st.integers(1, 60), st.floats(0.02, 3), st.booleans(), st.integers(0, 99))
def test_each_mixture_is_the_softmax_of_its_payoffs(rows, columns, temperature, from_a_corner, seed):
    payoffs = np.random.default_rng(seed).normal(size=(rows, columns))
    table = np.array([payoffs, 3 - payoffs])
    guess = [np.eye(count)[0] for count in payoffs.shape] if from_a_corner else uniform(table)
    x, y = logit_equilibrium(table, temperature, guess)
    np.testing.assert_allclose(x, softmax(payoffs @ y / temperature), atol=2e-3)
    np.testing.assert_allclose(y, softmax(-x @ payoffs / temperature), atol=2e-3)


def test_at_a_low_temperature_it_is_the_nash_equilibrium():
    payoffs = np.array([[0, -0.25, 0.5], [0.25, 0, -0.05], [-0.5, 0.05, 0]])
    table = np.array([payoffs, -payoffs])
    np.testing.assert_allclose(
        logit_equilibrium(table, 1e-4, uniform(table)), [np.array([1, 10, 5]) / 16] * 2, atol=0.01
    )
