"""What both driving suites must do."""

import contextlib

import numpy as np


def drive(road, choose, seed, steps):
    """Each step's cars."""
    history = [road.reset(seed)]
    while len(history) <= steps and (driving := [name for name, car in history[-1].items() if not car.ending]):
        history.append(road.step({name: choose(history[-1][name]) for name in driving}))
    return history


def comes_and_goes(road, choose, steps):
    """Cars end and new ones take their places, and the seed decides where they start. It returns the endings."""
    with contextlib.closing(road):
        first, other, again = (drive(road, choose, seed, steps) for seed in (1, 2, 1))
    assert any(len({name for cars in own for name in cars}) > len(own[0]) for own in (first, other))

    first_sight, other_sight, same_sight = (
        [car.observation for car in own[0].values()] for own in (first, other, again)
    )
    np.testing.assert_allclose(first_sight, same_sight, atol=1e-4)
    assert not np.array_equal(first_sight, other_sight)
    return {car.ending for cars in first + other for car in cars.values()} - {None}
